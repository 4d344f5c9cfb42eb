//! The state of the pool feature that every replica keeps.

use std::sync::{Arc, OnceLock};

use plimsoll_api::{Mode, ResourcePool};
use plimsoll_policy::namespace_labels::PolicySelector;
use plimsoll_policy::pool::{Pool, READY_LABEL};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::Sink;
use plimsoll_runtime::informer::store::{Change, ObjectKey, Projection, Store, build_object_key};
use tokio::sync::{broadcast, watch};

use super::metrics::PoolMetrics;
use crate::cache::Listener;
use crate::context::Context;
use crate::features::namespace_labels::PolicySelectors;
use crate::webhook_configuration::WebhookRegistration;

const MAX_UNREAD_DELETIONS: usize = 1024;
const MAX_UNREAD_NAMESPACES: usize = 256;

type WarningSource = Box<dyn Fn(&Pool) -> Option<String> + Send + Sync>;

pub(crate) struct Pools {
    pub(super) context: Arc<Context>,
    pub(super) store: Store<Pool, PoolProjection>,
    pub(super) changed: watch::Sender<()>,
    /// The last state of each deleted pool.
    pub(super) deleted: broadcast::Sender<Arc<Pool>>,
    /// The name of each namespace that changes and then has `READY_LABEL`.
    pub(super) ready_namespaces: broadcast::Sender<Name>,
    pub(super) registration: WebhookRegistration,
    pub(super) metrics: PoolMetrics,
    /// Set by the tenant feature. Warns about the effect of an enforcing pool on Tenants.
    pub tenant_warning: OnceLock<WarningSource>,
}

impl Pools {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            store: Store::default(),
            changed: watch::Sender::default(),
            deleted: broadcast::Sender::new(MAX_UNREAD_DELETIONS),
            ready_namespaces: broadcast::Sender::new(MAX_UNREAD_NAMESPACES),
            registration: WebhookRegistration::default(),
            metrics: PoolMetrics::default(),
            tenant_warning: OnceLock::new(),
        }
    }

    pub(super) fn has_pools(&self) -> bool {
        self.store.read().iter().next().is_some()
    }

    pub(crate) fn list_all(&self) -> Vec<Arc<Pool>> {
        self.store.read().iter().map(|(_, pool)| pool.clone()).collect()
    }

    pub(crate) fn list_enforced_pools(&self) -> Vec<Arc<Pool>> {
        let mut pools = self.list_all();
        let mode = self.get_cluster_mode();
        pools.retain(|pool| pool.is_enforced(mode));
        pools
    }

    pub(super) fn get_cluster_mode(&self) -> Mode {
        self.context.configuration.get_settings().mode
    }

    fn handle_changes(&self, changes: &[Change<Pool>]) {
        let has_same_webhook_rules = |old: &Pool, new: &Pool| {
            old.is_enforced(Mode::Enforce) == new.is_enforced(Mode::Enforce)
                && old.get_gate_digest() == new.get_gate_digest()
        };
        for deleted in changes.iter().filter_map(|it| it.get_deleted_object(|pool| &pool.uid)) {
            // The send fails only if this replica is not the leader.
            let _ = self.deleted.send(deleted.clone());
        }
        if changes.iter().any(|change| change.differs(has_same_webhook_rules)) {
            self.context.notify_policies_changed();
        }
        self.changed.send_replace(());
    }
}

pub(super) fn get_endpoint() -> ResourceEndpoint {
    ResourceEndpoint::for_type::<ResourcePool>()
}

pub(super) fn build_sink(pools: &Arc<Pools>) -> impl Sink<Object = ResourcePool> + use<> {
    let shared = pools.clone();
    pools.store.sink(move |changes| shared.handle_changes(changes))
}

/// Fills `ready_namespaces`.
pub(super) fn watch_ready_namespaces(pools: &Pools) -> Listener {
    let sender = pools.ready_namespaces.clone();
    pools.context.namespaces.subscribe(move |changes| {
        for Change { key: (_, name), new, .. } in changes {
            if new.as_ref().is_some_and(|new| new.labels.contains_key(READY_LABEL)) {
                // The send fails only if no request is waiting.
                let _ = sender.send(name.clone());
            }
        }
    })
}

pub(super) struct PoolProjection;

impl Projection<Pool> for PoolProjection {
    type Object = ResourcePool;

    fn key(pool: &ResourcePool) -> ObjectKey {
        build_object_key(&pool.metadata)
    }

    fn project(pool: ResourcePool) -> Option<Pool> {
        pool.metadata.deletion_timestamp.is_none().then(|| pool.into())
    }
}

pub(super) struct PoolSelectors(pub Vec<Arc<Pool>>);

impl PolicySelectors for PoolSelectors {
    fn list_namespace_selectors(&self, mode: Mode) -> Vec<PolicySelector<'_>> {
        self.0.iter().map(|pool| PolicySelector::from_pool(pool, mode)).collect()
    }
}
