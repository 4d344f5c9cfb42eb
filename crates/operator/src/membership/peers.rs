//! What the replicas publish in their Leases.

use std::collections::BTreeMap;
use std::time::Instant;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use plimsoll_ledger::Name;
use plimsoll_runtime::ResourceVersion;
use plimsoll_runtime::leader_election::get_holder;

use crate::cache::observed_versions::ObservedVersions;
use crate::names::REPLICA_LEASE_PREFIX;

const AUTHORITIES_ANNOTATION: &str = "plimsoll.dev/authorities";

pub(super) struct PeerState {
    pub versions: ObservedVersions,
    /// The CA bundle that the replica's certificates need.
    pub authorities: String,
}

impl PeerState {
    /// Returns None if `lease` is not that of a running replica.
    fn from_lease(lease: &Lease) -> Option<Self> {
        let annotations = lease.annotations();
        (is_replica_lease(lease) && !get_holder(lease).is_empty()).then(|| Self {
            versions: ObservedVersions::from_annotations(annotations),
            authorities: annotations.get(AUTHORITIES_ANNOTATION).cloned().unwrap_or_default(),
        })
    }

    pub(super) fn into_annotations(self) -> BTreeMap<String, String> {
        let mut annotations = self.versions.to_annotations();
        annotations.insert(AUTHORITIES_ANNOTATION.into(), self.authorities);
        annotations
    }
}

pub(super) fn is_replica_lease(lease: &Lease) -> bool {
    lease.metadata.name.as_ref().is_some_and(|name| name.starts_with(REPLICA_LEASE_PREFIX))
}

#[derive(Default)]
pub(super) struct PeerCache {
    pub peers: BTreeMap<Name, PeerState>,
    pub last_list_sent_at: Option<Instant>,
    /// The resource version that `peers` reflects. Live lists run beside the watch, so either can
    /// deliver an older state.
    version: ResourceVersion,
    updated_at: Option<Instant>,
}

impl PeerCache {
    /// Returns false if the list is older than the cache, and was ignored.
    pub(super) fn apply_list(
        &mut self,
        leases: &[Lease],
        version: ResourceVersion,
        sent_at: Instant,
        now: Instant,
    ) -> bool {
        self.last_list_sent_at = self.last_list_sent_at.max(Some(sent_at));
        // A list that was sent after the last update wins even if an etcd restore lowered versions.
        if version < self.version && Some(sent_at) <= self.updated_at {
            return false;
        }
        (self.version, self.updated_at) = (version, Some(now));
        let to_entry =
            |lease: &Lease| Some((lease.name_any().into(), PeerState::from_lease(lease)?));
        self.peers = leases.iter().filter_map(to_entry).collect();
        true
    }

    /// Returns false if the event is older than the cache, and was ignored.
    pub(super) fn apply_event(
        &mut self,
        lease: &Lease,
        exists: bool,
        version: ResourceVersion,
        now: Instant,
    ) -> bool {
        if version <= self.version {
            return false;
        }
        (self.version, self.updated_at) = (version, Some(now));
        let name = Name::from(lease.name_any());
        match PeerState::from_lease(lease).filter(|_| exists) {
            Some(peer) => self.peers.insert(name, peer),
            None => self.peers.remove(&name),
        };
        true
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    const PEER: &str = "plimsoll-replica-a";

    fn build_lease(authorities: &str) -> Lease {
        let metadata = json!({"name": PEER, "annotations": {AUTHORITIES_ANNOTATION: authorities}});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"holderIdentity": "a"}}))
            .unwrap()
    }

    fn get_authorities(cache: &PeerCache) -> Option<&str> {
        cache.peers.get(PEER).map(|peer| peer.authorities.as_str())
    }

    /// Returns five instants in ascending order.
    fn build_times() -> [Instant; 5] {
        let start = Instant::now();
        [0, 1, 2, 3, 4].map(|seconds| start + Duration::from_secs(seconds))
    }

    #[test]
    fn an_older_list_does_not_overwrite_a_watch_event() {
        let (mut cache, times) = (PeerCache::default(), build_times());
        cache.apply_event(&build_lease("new"), true, 10, times[2]);
        for list in [&[][..], &[build_lease("old")]] {
            cache.apply_list(list, 9, times[1], times[3]);
            assert_eq!(get_authorities(&cache), Some("new"));
        }
    }

    #[test]
    fn an_older_watch_event_does_not_overwrite_a_list() {
        let (mut cache, times) = (PeerCache::default(), build_times());
        cache.apply_list(&[build_lease("new")], 10, times[1], times[2]);
        cache.apply_event(&build_lease("old"), true, 9, times[3]);
        assert_eq!(get_authorities(&cache), Some("new"));
        cache.apply_event(&build_lease("new"), false, 11, times[4]);
        assert_eq!(get_authorities(&cache), None);
    }

    #[test]
    fn a_list_after_an_etcd_restore_resets_the_version() {
        let (mut cache, times) = (PeerCache::default(), build_times());
        cache.apply_event(&build_lease("lost"), true, 100, times[1]);
        cache.apply_list(&[], 10, times[2], times[3]);
        cache.apply_event(&build_lease("restored"), true, 11, times[4]);
        assert_eq!(get_authorities(&cache), Some("restored"));
    }
}
