//! What this replica knows of itself and its peers.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use plimsoll_ledger::Name;
use plimsoll_runtime::ResourceVersion;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::leader_election::LeaderElector;

use super::peers::{PeerCache, PeerState};
use crate::cache::observed_versions::{ObservedVersions, VersionKey};
use crate::certificates::Certificates;
use crate::names::LEADER_LEASE;
use crate::options::Options;

pub(crate) fn lease_endpoint(options: &Options) -> ResourceEndpoint {
    ResourceEndpoint::for_type::<Lease>().in_namespace(&options.namespace)
}

/// The share protocol's side of membership. The protocol decides when a Lease has expired, since a
/// replica may spend its shares only while it holds one.
pub(crate) trait ShareProtocol: Send + Sync {
    /// The name of this replica's Lease, while the Lease is valid.
    fn get_identity(&self) -> Option<Name>;
    fn list_live_peers(&self) -> Vec<Name>;
    /// `sent_at` is when the request that created the Lease was sent.
    fn on_lease_created(&self, identity: Name, sent_at: Instant);
    fn on_lease_renewed(&self, sent_at: Instant);
    fn on_lease_lost(&self);
    /// Each entry has a Lease's name, its version, and whether its holder has left.
    fn on_leases_listed(&self, sent_at: Instant, leases: &[(Name, ResourceVersion, bool)]);
    /// `version` is None if the Lease was deleted.
    fn on_lease_changed(&self, name: &Name, version: Option<ResourceVersion>, has_left: bool);
    fn on_leadership_changed(&self, is_leader: bool);
    /// Stops admitting, and starts to return this replica's shares.
    fn start_leaving(&self);
    fn has_no_share(&self) -> bool;
}

pub(crate) struct Membership {
    pub elector: LeaderElector,
    /// Identifies this process in Leases and Events.
    pub process_name: String,
    pub(super) lease_endpoint: ResourceEndpoint,
    pub(super) certificates: Arc<Certificates>,
    /// Never call the protocol under this lock: the protocol takes it under the admission lock.
    pub(super) peer_cache: Mutex<PeerCache>,
    own_versions: Mutex<ObservedVersions>,
    protocol: OnceLock<Arc<dyn ShareProtocol>>,
}

impl Membership {
    pub(crate) fn new(
        options: &Options,
        certificates: Arc<Certificates>,
        process_name: String,
    ) -> Self {
        let lease_endpoint = lease_endpoint(options);
        Self {
            elector: LeaderElector::new(lease_endpoint.clone(), LEADER_LEASE, process_name.clone()),
            process_name,
            lease_endpoint,
            certificates,
            peer_cache: Mutex::default(),
            own_versions: Mutex::default(),
            protocol: OnceLock::new(),
        }
    }

    pub(crate) fn set_protocol(&self, protocol: Arc<dyn ShareProtocol>) {
        self.protocol.get_or_init(|| protocol);
    }

    pub(super) fn with_protocol<R: Default>(
        &self,
        call: impl FnOnce(&dyn ShareProtocol) -> R,
    ) -> R {
        self.protocol.get().map(|protocol| call(&**protocol)).unwrap_or_default()
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.elector.is_leader()
    }

    pub(crate) fn holds_lease(&self) -> bool {
        self.with_protocol(|protocol| protocol.get_identity()).is_some()
    }

    /// Records that the caches reflect `version` of a watch. The next renewal publishes it.
    pub(crate) fn observe_version(&self, key: VersionKey, version: ResourceVersion) {
        self.own_versions.lock().set(key, version);
    }

    pub(super) fn get_own_state(&self) -> PeerState {
        PeerState {
            versions: self.own_versions.lock().clone(),
            authorities: self.certificates.required_authorities.borrow().clone(),
        }
    }

    /// Whether a list of the Leases was sent at or after `instant`. Until then, a replica that had
    /// joined by `instant` may be unknown.
    pub(crate) fn has_listed_since(&self, instant: Instant) -> bool {
        self.peer_cache.lock().last_list_sent_at >= Some(instant)
    }

    /// Names the live peers that have not published the `required` versions.
    pub(crate) fn find_lagging_replicas(
        &self,
        required: &[(VersionKey, ResourceVersion)],
    ) -> Option<String> {
        let live_peers = self.with_protocol(|protocol| protocol.list_live_peers());
        self.find_lagging_among(&live_peers, required)
    }

    /// Like [`Self::find_lagging_replicas`], for a caller that holds the admission lock.
    pub(crate) fn find_lagging_among<'a>(
        &self,
        live_peers: impl IntoIterator<Item = &'a Name>,
        required: &[(VersionKey, ResourceVersion)],
    ) -> Option<String> {
        let cache = self.peer_cache.lock();
        let is_lagging = |name: &&str| {
            !cache.peers.get(*name).is_some_and(|it| it.versions.has_reached(required))
        };
        let lagging = Vec::from_iter(live_peers.into_iter().map(Name::as_str).filter(is_lagging));
        (!lagging.is_empty()).then(|| lagging.join(", "))
    }
}
