//! Rule 6: tracks Leases, to decide whether this replica may spend and when a peer has terminated.

use std::collections::{BTreeMap, BTreeSet};

use crate::timing::{COMMIT_DEADLINE, LEASE_DURATION, LIVE_READ_INTERVAL, RETRY_DELAY};
use crate::types::{Name, ResourceVersion, Time};

#[derive(Default)]
pub(crate) struct Membership {
    identity: Option<Name>,
    valid_until: Time,
    /// Earlier identities of this process. It still has their holds, so it owns their shares.
    former_identities: BTreeSet<Name>,
    peers: BTreeMap<Name, Peer>,
    /// The send time of the last Lease list that was applied.
    listed_at: Option<Time>,
    list_requested_at: Option<Time>,
}

struct Peer {
    discovered_at: Time,
    lease: Option<LeaseObservation>,
    has_left: bool,
    delete_requested_at: Option<Time>,
}

/// One observed version of a Lease, and the period in which live reads confirm that it did not
/// change.
struct LeaseObservation {
    /// `None` if the Lease does not exist. A Lease is never created twice under one identity.
    version: Option<ResourceVersion>,
    since: Time,
    confirmed_until: Time,
    terminated_at: Option<Time>,
}

impl LeaseObservation {
    fn unchanged_duration(&self) -> Time {
        self.confirmed_until.saturating_sub(self.since)
    }
}

impl Peer {
    fn observe_lease(
        &mut self,
        now: Time,
        version: Option<ResourceVersion>,
    ) -> &mut LeaseObservation {
        // A terminated peer's Lease is deleted. That change must not clear `terminated_at`.
        let terminated_at = self.terminated_at();
        self.lease.take_if(|lease| lease.version != version);
        self.lease.get_or_insert(LeaseObservation {
            version,
            since: now,
            confirmed_until: now,
            terminated_at,
        })
    }

    /// Whether the observed Lease is newer than `version`, or deleted.
    fn has_newer_lease(&self, version: Option<ResourceVersion>) -> bool {
        let Some((lease, version)) = self.lease.as_ref().zip(version) else { return false };
        lease.version.is_none_or(|observed| observed > version)
    }

    fn terminated_at(&self) -> Option<Time> {
        self.lease.as_ref()?.terminated_at
    }

    fn is_live(&self) -> bool {
        let is_unexpired = |lease: &LeaseObservation| {
            lease.terminated_at.is_none() && lease.unchanged_duration() < LEASE_DURATION
        };
        !self.has_left && self.lease.as_ref().is_none_or(is_unexpired)
    }

    /// Whether a Lease list now could show that the peer's Lease has expired or that the peer has
    /// terminated.
    fn is_lease_read_due(&self, now: Time) -> bool {
        self.lease.as_ref().is_none_or(|lease| {
            // The first read is after `LEASE_DURATION` even for a peer that has left, since the
            // observation may be stale.
            let delay = if lease.unchanged_duration() < LEASE_DURATION {
                LEASE_DURATION
            } else {
                LEASE_DURATION + COMMIT_DEADLINE
            };
            lease.terminated_at.is_none() && now >= lease.since + delay
        })
    }
}

impl Membership {
    /// The identity under which this replica may spend and write at `now`. `None` if its Lease has
    /// expired.
    pub(crate) fn identity(&self, now: Time) -> Option<&Name> {
        self.identity.as_ref().filter(|_| now < self.valid_until)
    }

    pub(crate) fn is_current(&self, replica: &str) -> bool {
        self.identity.as_deref() == Some(replica)
    }

    pub(crate) fn is_own(&self, replica: &str) -> bool {
        self.is_current(replica) || self.former_identities.contains(replica)
    }

    pub(crate) fn join(&mut self, identity: Name, sent_at: Time) {
        self.peers.remove(&identity);
        if let Some(former) = self.identity.replace(identity) {
            self.get_or_insert_peer(sent_at, &former).has_left = true;
            self.former_identities.insert(former);
        }
        self.valid_until = sent_at + LEASE_DURATION;
    }

    pub(crate) fn renew_lease(&mut self, now: Time, sent_at: Time) {
        if now < self.valid_until {
            self.valid_until = self.valid_until.max(sent_at + LEASE_DURATION);
        }
    }

    pub(crate) fn invalidate_lease(&mut self) {
        self.valid_until = Time::ZERO;
    }

    fn get_or_insert_peer(&mut self, now: Time, replica: &Name) -> &mut Peer {
        let new_peer =
            Peer { discovered_at: now, lease: None, has_left: false, delete_requested_at: None };
        self.peers.entry(replica.clone()).or_insert(new_peer)
    }

    /// Starts tracking a replica that is named in a ledger.
    pub(crate) fn track_peer(&mut self, now: Time, replica: &Name) {
        if !self.is_current(replica) {
            self.get_or_insert_peer(now, replica);
        }
    }

    pub(crate) fn observe_peer_lease(
        &mut self,
        now: Time,
        replica: &Name,
        version: Option<ResourceVersion>,
        has_left: bool,
    ) {
        if !self.is_current(replica) {
            let peer = self.get_or_insert_peer(now, replica);
            peer.has_left |= has_left;
            if !peer.has_newer_lease(version) {
                peer.observe_lease(now, version);
            }
        }
    }

    pub(crate) fn apply_lease_list(
        &mut self,
        now: Time,
        sent_at: Time,
        leases: &[(Name, ResourceVersion, bool)],
    ) {
        for (replica, version, has_left) in leases {
            self.observe_peer_lease(now, replica, Some(*version), *has_left);
        }
        for (replica, peer) in &mut self.peers {
            // A list sent before the peer was discovered may predate its Lease. A list sent after
            // the last observation is authoritative even if the version decreased, as it does after
            // an etcd restore.
            if sent_at < peer.lease.as_ref().map_or(peer.discovered_at, |lease| lease.since) {
                continue;
            }
            let found = leases.iter().find(|(name, ..)| name == replica);
            let lease = peer.observe_lease(now, found.map(|(_, version, _)| *version));
            lease.confirmed_until = lease.confirmed_until.max(sent_at);
            if lease.unchanged_duration() >= LEASE_DURATION + COMMIT_DEADLINE {
                lease.terminated_at.get_or_insert(now);
            }
        }
        self.listed_at = self.listed_at.max(Some(sent_at));
    }

    pub(crate) fn has_listed_since(&self, since: Time) -> bool {
        self.listed_at >= Some(since)
    }

    pub(crate) fn is_any_lease_read_due(&self, now: Time) -> bool {
        self.peers.values().any(|peer| peer.is_lease_read_due(now))
    }

    /// Records a request for a Lease list. Returns false if the previous request is too recent.
    pub(crate) fn try_request_lease_list(&mut self, now: Time) -> bool {
        let interval =
            if self.listed_at >= self.list_requested_at { RETRY_DELAY } else { LIVE_READ_INTERVAL };
        let may_request = self
            .list_requested_at
            .is_none_or(|list_requested_at| now >= list_requested_at + interval);
        if may_request {
            self.list_requested_at = Some(now);
        }
        may_request
    }

    /// When it was proven that no request admitted by `replica` can still be stored.
    pub(crate) fn terminated_at(&self, replica: &str) -> Option<Time> {
        self.peers.get(replica)?.terminated_at()
    }

    /// Peers that may be admitting requests.
    pub(crate) fn live_peers(&self) -> impl Iterator<Item = &Name> {
        self.peers.iter().filter(|(_, peer)| peer.is_live()).map(|(replica, _)| replica)
    }

    /// Peers that may have holds.
    pub(crate) fn unterminated_peers(&self) -> impl Iterator<Item = &Name> {
        self.peers
            .iter()
            .filter(|(_, peer)| peer.terminated_at().is_none())
            .map(|(replica, _)| replica)
    }

    /// Returns the terminated peers whose Leases are due for deletion, and records the attempt.
    pub(crate) fn start_lease_deletions(&mut self, now: Time) -> Vec<Name> {
        let mut replicas = Vec::new();
        for (replica, peer) in &mut self.peers {
            let is_deletable =
                |lease: &LeaseObservation| lease.terminated_at.is_some() && lease.version.is_some();
            let may_request = peer
                .delete_requested_at
                .is_none_or(|requested_at| now >= requested_at + LEASE_DURATION);
            if may_request && peer.lease.as_ref().is_some_and(is_deletable) {
                peer.delete_requested_at = Some(now);
                replicas.push(replica.clone());
            }
        }
        replicas
    }

    /// Removes the terminated peers that have no Lease and appear in no ledger.
    pub(crate) fn prune_peers(&mut self, is_in_any_ledger: impl Fn(&Name) -> bool) {
        self.peers.retain(|replica, peer| {
            let is_deleted =
                |lease: &LeaseObservation| lease.terminated_at.is_some() && lease.version.is_none();
            !peer.lease.as_ref().is_some_and(is_deleted) || is_in_any_ledger(replica)
        });
        self.former_identities.retain(|replica| self.peers.contains_key(replica));
    }
}
