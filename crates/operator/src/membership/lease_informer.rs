//! Delivers the Leases to the share protocol, the peer cache and leader election.

use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::ListParams;
use plimsoll_runtime::ResourceVersion;
use plimsoll_runtime::client::{ApiClient, ApiError, parse_resource_version};
use plimsoll_runtime::informer::{Item, Sink, Versioned, WatchEvent, visit_list};
use plimsoll_runtime::leader_election::get_holder;

use super::peers::is_replica_lease;
use super::state::Membership;
use crate::certificates::bundle::merge_bundles;
use crate::names::{LEADER_LEASE, TARGET_LOCK_LABEL};

/// Lists the Leases from the API server, and applies them ahead of the watch.
pub(crate) async fn list_leases(
    client: &ApiClient,
    membership: &Arc<Membership>,
) -> Result<(), ApiError> {
    let (sent_at, sink, mut leases) = (Instant::now(), LeaseSink(membership.clone()), Vec::new());
    let parameters = ListParams::default().labels(&format!("!{TARGET_LOCK_LABEL}"));
    let add_item = |item| sink.on_list_item(&mut leases, item);
    let page = visit_list(client, &membership.lease_endpoint, &parameters, add_item).await?;
    sink.on_list_done(leases, parse_resource_version(&page.resource_version).unwrap_or(0), sent_at);
    Ok(())
}

/// Updates the protocol before the peer cache. A live peer that the peer cache lacks counts as
/// lagging, whereas a peer that the protocol lacks would be overlooked.
pub(crate) struct LeaseSink(pub Arc<Membership>);

impl LeaseSink {
    fn update_peer_authorities(&self) {
        let cache = self.0.peer_cache.lock();
        let merged = merge_bundles(cache.peers.values().map(|peer| &*peer.authorities));
        let authorities = &self.0.certificates.peer_authorities;
        authorities.send_if_modified(|bundle| std::mem::replace(bundle, merged) != *bundle);
    }
}

impl Sink for LeaseSink {
    type Object = Lease;
    type Batch = Vec<Lease>;

    fn on_list_item(&self, leases: &mut Vec<Lease>, item: Item<Lease>) {
        leases.extend(item.into_decoded());
    }

    fn on_list_done(&self, leases: Vec<Lease>, version: ResourceVersion, sent_at: Instant) {
        let replica_leases = leases.iter().filter(|lease| is_replica_lease(lease));
        let observations = Vec::from_iter(replica_leases.map(|lease| {
            let lease_version = parse_resource_version(lease.raw_resource_version()).unwrap_or(0);
            (lease.name_any().into(), lease_version, get_holder(lease).is_empty())
        }));
        self.0.with_protocol(|protocol| protocol.on_leases_listed(sent_at, &observations));
        if self.0.peer_cache.lock().apply_list(&leases, version, sent_at, Instant::now()) {
            let leader_lease = leases.into_iter().find(|lease| lease.name_any() == LEADER_LEASE);
            self.0.elector.observe_lease(leader_lease);
        }
        self.update_peer_authorities();
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<Lease>)>) {
        for (version, event) in events {
            let (lease, exists) = match event {
                WatchEvent::Changed(Item::Decoded(lease)) => (lease, true),
                WatchEvent::Deleted(Item::Decoded(lease)) => (lease, false),
                _ => continue,
            };
            let name = lease.name_any().into();
            if is_replica_lease(&lease) {
                let has_left = get_holder(&lease).is_empty();
                self.0.with_protocol(|protocol| {
                    protocol.on_lease_changed(&name, exists.then_some(version), has_left);
                });
            }
            let is_new =
                self.0.peer_cache.lock().apply_event(&lease, exists, version, Instant::now());
            if is_new && name == LEADER_LEASE {
                self.0.elector.observe_lease(exists.then_some(lease));
            }
        }
        self.update_peer_authorities();
    }
}
