//! The state that the workers share during one term of leadership.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use plimsoll_policy::replication::webhook_rules::GuardedResources;
use plimsoll_policy::replication::{Id, Replication, Tenant, TenantIndex};
use plimsoll_runtime::client::{ApiClient, ApiError};
use plimsoll_runtime::controller::status_writer::StatusWriter;
use plimsoll_runtime::informer::store::Store;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Notify, watch};

use super::inventory::{Inventory, write_page};
use super::limits::ConcurrencyLimits;
use super::worker_handle::WorkerHandle;
use crate::features::replication::cache::ReplicationProjection;
use crate::features::replication::counters::WriteVerb;
use crate::features::replication::leader_state::LeaderState;
use crate::features::replication::state::Replications;

pub(super) type ReplicationStore = Store<Replication, ReplicationProjection>;

/// Which parts of the tenant index have been listed. Until both have, a missing Tenant or namespace
/// may exist, so no worker reconciles.
#[derive(Clone, Copy, Default)]
pub(super) struct IndexSyncState {
    pub has_tenants: bool,
    pub has_namespaces: bool,
}

pub(super) struct ReplicationContext {
    pub replications: Arc<Replications>,
    /// The stores hold summaries of a fixed size. Each worker fetches its own spec.
    pub global_replications: ReplicationStore,
    pub tenant_resources: ReplicationStore,
    pub tenants: Store<Tenant, ReplicationProjection>,
    pub tenant_index: RwLock<TenantIndex>,
    pub index_sync_state: watch::Sender<IndexSyncState>,
    /// One for each replication, and for each deleted replication that still has an inventory.
    pub workers: Mutex<BTreeMap<Id, Arc<WorkerHandle>>>,
    /// The workers whose task has not been spawned.
    pub unstarted_workers: Mutex<Vec<Arc<WorkerHandle>>>,
    pub supervisor_notified: Notify,
    /// The resources that the stored webhook configuration guards.
    pub registered_resources: Mutex<GuardedResources>,
    pub limits: ConcurrencyLimits,
    pub status_writer: StatusWriter,
    leader_state: Arc<LeaderState>,
    tenant_notification_count: Counter,
}

impl ReplicationContext {
    pub(super) fn new(replications: Arc<Replications>, status_writer: StatusWriter) -> Self {
        let leader_state = Arc::default();
        *replications.leader_state.lock() = Arc::downgrade(&leader_state);
        let memory_limit_bytes = replications.context.options.get_replication_memory_bytes();
        Self {
            replications,
            global_replications: Store::default(),
            tenant_resources: Store::default(),
            tenants: Store::default(),
            tenant_index: RwLock::default(),
            index_sync_state: watch::Sender::default(),
            workers: Mutex::default(),
            unstarted_workers: Mutex::default(),
            supervisor_notified: Notify::new(),
            registered_resources: Mutex::default(),
            limits: ConcurrencyLimits::new(memory_limit_bytes),
            status_writer,
            leader_state,
            tenant_notification_count: Counter::default(),
        }
    }

    /// The operator's own client, which must never read or write a replicated object.
    pub(super) fn client(&self) -> &ApiClient {
        &self.replications.context.client
    }

    pub(super) fn count_write(&self, verb: WriteVerb) {
        self.replications.counters.writes.increment(verb);
    }

    pub(super) fn get_store(&self, id: &Id) -> &ReplicationStore {
        if id.is_global() { &self.global_replications } else { &self.tenant_resources }
    }

    pub(super) fn get_replication(&self, id: &Id) -> Option<Arc<Replication>> {
        self.get_store(id).read().get(&id.namespace, &id.name).cloned()
    }

    /// False once `replication` has been edited or deleted, in which case its worker is notified.
    pub(super) fn is_current(&self, replication: &Replication) -> bool {
        self.get_replication(&replication.id).is_some_and(|it| it.has_same_spec(replication))
    }

    pub(super) fn get_or_create_worker(&self, id: &Id) -> Arc<WorkerHandle> {
        let mut workers = self.workers.lock();
        let handle = workers.entry(id.clone()).or_insert_with(|| {
            let notification_count = match id.is_global() {
                true => Counter::default(),
                false => self.tenant_notification_count.clone(),
            };
            let handle = Arc::new(WorkerHandle::new(id.clone(), notification_count));
            self.leader_state.worker_metrics.lock().insert(id.clone(), handle.metrics.clone());
            self.unstarted_workers.lock().push(handle.clone());
            self.supervisor_notified.notify_one();
            handle
        });
        handle.clone()
    }

    /// Returns false, and keeps the worker, if a replication named `id` exists.
    pub(super) fn remove_worker(&self, id: &Id) -> bool {
        let mut workers = self.workers.lock();
        if self.get_replication(id).is_some() {
            return false;
        }
        self.leader_state.worker_metrics.lock().remove(id);
        workers.remove(id).is_some()
    }

    /// Has the webhook configuration guard the resources of all workers' created objects.
    pub(super) fn publish_guarded_resources(&self) {
        let workers = self.workers.lock();
        let resources = workers.values().flat_map(|it| it.guarded_resources.lock().clone());
        let resources = Some(resources.collect());
        let mut published = self.leader_state.guarded_resources.lock();
        if mem::replace(&mut *published, resources) != *published {
            self.replications.context.notify_policies_changed();
        }
    }

    /// Writes the changed pages of an inventory. After an error, the inventory must be reloaded.
    pub(super) async fn save_inventory(&self, handle: &WorkerHandle) -> Result<(), ApiError> {
        let dirty_pages = handle.inventory.lock().build_dirty_pages(&handle.id);
        if dirty_pages.is_empty() {
            return Ok(());
        }
        for (page_index, page) in dirty_pages {
            let entry_count = page.spec.entries.len();
            let resource_version = Box::pin(write_page(self.client(), page)).await?;
            handle.inventory.lock().record_page_write(page_index, resource_version, entry_count);
        }
        let resources = handle.inventory.lock().collect_guarded_resources();
        if mem::replace(&mut *handle.guarded_resources.lock(), resources.clone()) != resources {
            self.publish_guarded_resources();
        }
        Ok(())
    }

    /// Creates a worker for each stored inventory, so that those of deleted replications are pruned.
    pub(super) fn load_inventories(&self, inventories: BTreeMap<Id, Inventory>) {
        for (id, inventory) in inventories {
            self.get_or_create_worker(&id).replace_inventory(inventory);
        }
        self.publish_guarded_resources();
    }
}
