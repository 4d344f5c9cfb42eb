//! The state that a worker shares with the event handlers, its own watches and other workers.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_policy::replication::webhook_rules::GuardedResources;
use plimsoll_policy::replication::{Id, ObjectKey, Plan, Replication};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;

use super::inventory::Inventory;
use crate::features::replication::leader_state::WorkerMetrics;

pub(super) struct WorkerHandle {
    pub id: Id,
    pub pending_changes: Mutex<PendingChanges>,
    pub notified: Notify,
    /// Decides which changes of Tenants and namespaces notify the worker. `None` while the
    /// replication has no valid plan.
    pub plan: Mutex<Option<Arc<Plan>>>,
    pub inventory: Mutex<Inventory>,
    /// The resources of the objects that the stored inventory records as created.
    pub guarded_resources: Mutex<GuardedResources>,
    pub metrics: Arc<WorkerMetrics>,
}

/// The changes since the start of the worker's last reconcile.
#[derive(Default)]
pub(super) struct PendingChanges {
    pub has_tenant_index_changed: bool,
    pub sources: BTreeSet<ObjectKey>,
    /// Set when `sources` is incomplete, so that any source may have changed.
    pub has_unknown_source_changes: bool,
    pub copies: BTreeSet<ObjectKey>,
    /// The final states of deleted replications with this worker's name.
    pub deleted_replications: Vec<Arc<Replication>>,
}

impl WorkerHandle {
    pub(super) fn new(id: Id, notification_count: Counter) -> Self {
        Self {
            id,
            pending_changes: Mutex::default(),
            notified: Notify::new(),
            plan: Mutex::default(),
            inventory: Mutex::default(),
            guarded_resources: Mutex::default(),
            metrics: Arc::new(WorkerMetrics { stats: Mutex::default(), notification_count }),
        }
    }

    pub(super) fn notify(&self) {
        self.metrics.notification_count.inc();
        self.notified.notify_one();
    }

    /// Applies `update` to the pending changes, and notifies the worker.
    pub(super) fn record_change(&self, update: impl FnOnce(&mut PendingChanges)) {
        update(&mut self.pending_changes.lock());
        self.notify();
    }

    pub(super) fn replace_inventory(&self, inventory: Inventory) {
        *self.guarded_resources.lock() = inventory.collect_guarded_resources();
        *self.inventory.lock() = inventory;
    }

    /// Moves the deleted replications from the pending changes into the inventory's owner.
    pub(super) fn record_deletions(&self) {
        let deleted = std::mem::take(&mut self.pending_changes.lock().deleted_replications);
        deleted.iter().for_each(|it| self.inventory.lock().record_deletion_policy(it, true));
    }
}
