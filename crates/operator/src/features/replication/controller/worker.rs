//! The task that reconciles one replication, from its creation until its inventory is deleted.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::{AccountReference, Mode};
use plimsoll_policy::replication::status::{
    MEMORY_LIMIT_REASON, NotReadyReason, StatusInput, describe_cordon, describe_disabled,
    describe_missing_account,
};
use plimsoll_policy::replication::{Plan, Replication, find_blocking_dependency};
use plimsoll_runtime::client::ApiError;
use plimsoll_runtime::controller::status_writer::StatusWrite;
use plimsoll_runtime::throttled_log::log_object_failure;
use tokio::time::{Instant, sleep, timeout_at};

use super::cleanup::{CleanupResult, clean_up_deleted_replication};
use super::context::ReplicationContext;
use super::inventory::list_inventories;
use super::limits::{TenantLimits, acquire_batch_permits, create_reservation};
use super::memory::{INVENTORY_ENTRY_BYTES, Reservation, WORKER_BYTES};
use super::plan_cache::{PlanCache, PlanError};
use super::reconciler::Reconciler;
use super::retry_timer::RetryTimer;
use super::status::DesiredStatus;
use super::worker_handle::{PendingChanges, WorkerHandle};
use crate::features::replication::leader_state::ReplicationStats;

/// Coalesces a burst of changes, and slows down a template that reads its own output.
const MIN_RECONCILE_INTERVAL: Duration = Duration::from_millis(100);

/// Why a reconcile stopped before or while applying objects.
enum Interruption {
    NotReady(NotReadyReason),
    MemoryLimit(String),
    /// Holds the error that blocks the cleanup of a deleted replication with the same name.
    CleaningUp(String),
    InventoryFailed(ApiError),
    /// It is retried, and not reported in the status.
    SpecUnavailable,
}

impl From<PlanError> for Interruption {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::InvalidSpec(reason) => Self::NotReady(reason),
            PlanError::MemoryLimit(message) => Self::MemoryLimit(message),
            PlanError::SpecUnavailable => Self::SpecUnavailable,
        }
    }
}

pub(super) struct Worker {
    context: Arc<ReplicationContext>,
    handle: Arc<WorkerHandle>,
    /// The limits of the namespace's Tenant. `None` for a GlobalTenantResource.
    tenant_limits: Option<Arc<TenantLimits>>,
    inventory_memory: Reservation,
    plan_cache: PlanCache,
    reconciler: Option<Box<Reconciler>>,
    /// Whether the stored inventory may differ from `handle.inventory`.
    is_inventory_stale: bool,
    /// For the plan, the inventory, the status and the cleanup. The reconciler has its own timers.
    retry_timer: RetryTimer,
    status_due_at: Option<Instant>,
}

pub(super) async fn run_worker(context: Arc<ReplicationContext>, handle: Arc<WorkerHandle>) {
    if context.replications.is_enabled() {
        let mut sync_state = context.index_sync_state.subscribe();
        let _ = sync_state.wait_for(|it| it.has_tenants && it.has_namespaces).await;
    }
    let mut worker = Worker::new(context, handle);
    loop {
        worker.reconcile().await;
        let is_done = !worker.is_inventory_stale && worker.handle.inventory.lock().has_no_pages();
        if is_done && worker.context.remove_worker(&worker.handle.id) {
            return worker.context.publish_guarded_resources();
        }
        sleep(MIN_RECONCILE_INTERVAL).await;
        let notified = worker.handle.notified.notified();
        match worker.next_deadline() {
            Some(deadline) => drop(timeout_at(deadline, notified).await),
            None => notified.await,
        }
    }
}

impl Worker {
    pub(super) fn new(context: Arc<ReplicationContext>, handle: Arc<WorkerHandle>) -> Self {
        Self {
            context,
            handle,
            tenant_limits: None,
            inventory_memory: Reservation::default(),
            plan_cache: PlanCache::default(),
            reconciler: None,
            is_inventory_stale: false,
            retry_timer: RetryTimer::default(),
            status_due_at: None,
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let reconciler_retry_at = self.reconciler.as_ref().and_then(|it| it.next_retry_at());
        let deadlines = [reconciler_retry_at, self.retry_timer.due_at(), self.status_due_at];
        deadlines.into_iter().flatten().min()
    }

    pub(super) async fn reconcile(&mut self) {
        self.retry_timer.cancel();
        self.status_due_at = None;
        // The store is read first, so that a deletion that it shows is also in the pending changes.
        let replication = self.context.get_replication(&self.handle.id);
        let mut changes = mem::take(&mut *self.handle.pending_changes.lock());
        let deleted = mem::take(&mut changes.deleted_replications).into_iter().map(|it| (it, true));
        for (state, has_ended) in deleted.chain(replication.iter().map(|it| (it.clone(), false))) {
            self.handle.inventory.lock().record_deletion_policy(&state, has_ended);
        }
        let replication = replication.filter(|it| !it.is_terminating);
        let account =
            replication.as_ref().and_then(|it| self.context.replications.resolve_account(it));
        self.release_outdated_state(replication.as_deref());

        let result = self.reconcile_objects(replication.as_ref(), account.as_ref(), changes).await;
        // The count limits do not cover the worker of a deleted replication.
        let worker_bytes = if replication.is_none() { WORKER_BYTES } else { 0 };
        let entry_count = self.handle.inventory.lock().len();
        self.inventory_memory.force_resize(worker_bytes + entry_count * INVENTORY_ENTRY_BYTES);
        let mut base_input = StatusInput::default();
        if let Err(interruption) = result {
            let Some(input) = self.handle_interruption(interruption) else { return };
            base_input = input;
        }
        base_input.account = account;
        self.report_status(replication.as_deref(), &base_input).await;
    }

    fn schedule_retry(&mut self, failure_count: usize) {
        self.retry_timer.schedule_retry(failure_count, Instant::now());
    }

    /// Returns the input for the status, or `None` if the status must not change.
    fn handle_interruption(&mut self, interruption: Interruption) -> Option<StatusInput> {
        self.reconciler = None;
        let (reason, failure) = match interruption {
            Interruption::NotReady(reason) => (reason, None),
            Interruption::MemoryLimit(message) => {
                self.schedule_retry(0);
                ((MEMORY_LIMIT_REASON, message), None)
            }
            Interruption::CleaningUp(blocker) => {
                let message =
                    format!("an earlier replication of this name is being cleaned up: {blocker}");
                (("CleaningUp", message), Some(blocker))
            }
            Interruption::InventoryFailed(error) => {
                let name = self.handle.id.to_string();
                log_object_failure(
                    "failed to update a replication's inventory",
                    Some(&name),
                    &error,
                );
                self.is_inventory_stale = true;
                self.schedule_retry(0);
                (("Failed", format!("the inventory cannot be updated: {error}")), None)
            }
            Interruption::SpecUnavailable => {
                self.schedule_retry(0);
                return None;
            }
        };
        Some(StatusInput {
            failures: failure.into_iter().collect(),
            ..StatusInput::not_ready(reason)
        })
    }

    /// Updates the metrics. Returns the cached replication and its desired status, unless the spec
    /// has changed since `reconciled`, in which case the reconcile may have been cut short.
    fn compute_status(
        &self,
        reconciled: Option<&Replication>,
        base_input: &StatusInput,
    ) -> Option<(Arc<Replication>, Box<DesiredStatus>)> {
        let mut input = base_input.clone();
        self.reconciler.iter().for_each(|reconciler| reconciler.fill_status_input(&mut input));
        input.size = self.handle.inventory.lock().iter().filter(|it| !it.1.uid.is_empty()).count();
        let mut stats = self.handle.metrics.stats.lock();
        *stats = ReplicationStats {
            is_ready: stats.is_ready && reconciled.is_some(),
            object_count: input.size,
            failure_count: input.failures.len(),
            missing_source_count: input.missing.len(),
        };
        drop(stats);
        let cached = self.context.get_replication(&self.handle.id)?;
        let desired = Box::new(DesiredStatus::new(&cached, &input));
        cached.has_same_spec(reconciled?).then_some((cached, desired))
    }

    async fn report_status(&mut self, reconciled: Option<&Replication>, base_input: &StatusInput) {
        let (mut computed, mut _permits) = (self.compute_status(reconciled, base_input), None);
        if let Some(limits) = &self.tenant_limits
            && computed.take_if(|(_, desired)| !desired.is_unchanged).is_some()
        {
            // The status is dropped and recomputed, because any number of workers can wait here.
            _permits = Some(limits.acquire_status_permits().await);
            computed = self.compute_status(reconciled, base_input);
        }
        let Some((cached, desired)) = computed else { return };
        let write = Box::pin(desired.write(&self.context, &cached)).await;
        self.handle.metrics.stats.lock().is_ready =
            desired.is_ready() && !matches!(write, StatusWrite::NotFound | StatusWrite::Failed(_));
        match write {
            StatusWrite::Deferred(delay) => self.status_due_at = Some(Instant::now() + delay),
            StatusWrite::Failed(_) => self.schedule_retry(0),
            _ => {}
        }
    }

    /// Frees the plan of an older spec, and the memory that counts against a former Tenant.
    fn release_outdated_state(&mut self, replication: Option<&Replication>) {
        // The namespaces without a Tenant share the limits of the empty name.
        let tenant_limits = (!self.handle.id.is_global()).then(|| {
            let tenant_index = self.context.tenant_index.read();
            let tenant = tenant_index.get_tenant_label(&self.handle.id.namespace);
            self.context.limits.get_tenant_limits(tenant.unwrap_or_default())
        });
        let has_tenant_changed =
            tenant_limits.as_ref().map(Arc::as_ptr) != self.tenant_limits.as_ref().map(Arc::as_ptr);
        if has_tenant_changed || replication.is_none_or(|it| !self.plan_cache.is_for(it)) {
            (self.reconciler, self.plan_cache, *self.handle.plan.lock()) = Default::default();
        }
        if has_tenant_changed {
            self.inventory_memory = create_reservation(tenant_limits.as_deref());
            self.tenant_limits = tenant_limits;
        }
    }

    async fn reconcile_objects(
        &mut self,
        replication: Option<&Arc<Replication>>,
        account: Option<&AccountReference>,
        changes: PendingChanges,
    ) -> Result<(), Interruption> {
        if !self.context.replications.is_enabled() {
            return Err(Interruption::NotReady(describe_disabled()));
        }
        let mode = self.context.replications.settings.borrow().mode;
        let blocker = self.prepare_inventory(replication.map(|it| it.uid.as_str()), mode).await;
        if let Some(blocker) = blocker.map_err(Interruption::InventoryFailed)? {
            return Err(Interruption::CleaningUp(blocker));
        }
        let Some(replication) = replication else { return Ok(()) };
        let plan = self.load_plan(replication).await?;
        let account = self.check_preconditions(replication, &plan, account);
        let account = account.map_err(Interruption::NotReady)?;

        let is_enforcing = replication.is_enforced(mode);
        self.reconciler.take_if(|it| !it.is_for(replication, account, is_enforcing));
        let reconciler = self.reconciler.get_or_insert_with(|| {
            if is_enforcing {
                self.handle.inventory.lock().claim_for_replication(replication, account);
            }
            Box::new(Reconciler::new(
                (self.context.clone(), self.handle.clone()),
                (replication.clone(), plan),
                account.clone(),
                is_enforcing,
                self.tenant_limits.clone(),
            ))
        });
        Box::pin(reconciler.reconcile(changes)).await.map_err(Interruption::InventoryFailed)?;
        reconciler.memory_error.take().map_or(Ok(()), |it| Err(Interruption::MemoryLimit(it)))
    }

    /// Synchronizes the inventory with its stored pages. If it belongs to a deleted replication
    /// instead of `current_uid`, cleans up its objects, and returns the error that blocks that.
    async fn prepare_inventory(
        &mut self,
        current_uid: Option<&str>,
        mode: Mode,
    ) -> Result<Option<String>, ApiError> {
        if self.is_inventory_stale {
            Box::pin(self.reload_inventory()).await?;
        }
        self.context.save_inventory(&self.handle).await?;
        if !self.handle.inventory.lock().is_orphaned(current_uid) {
            return Ok(None);
        }
        self.reconciler = None;
        if mode == Mode::Audit {
            return Ok(Some("the PlimsollConfiguration is in Audit".into()));
        }
        let _permits = acquire_batch_permits(self.tenant_limits.as_deref()).await;
        let has_successor = current_uid.is_some();
        let result =
            Box::pin(clean_up_deleted_replication(&self.context, &self.handle, has_successor))
                .await;
        match result? {
            CleanupResult::Done => Ok(None),
            CleanupResult::WatchLags => {
                self.schedule_retry(0);
                Ok(Some("the watch of replications lags".into()))
            }
            CleanupResult::Blocked { blocker, failure_count } => {
                self.schedule_retry(failure_count);
                // An administrator abandons the cleanup by deleting the stored inventory.
                self.is_inventory_stale = true;
                Ok(Some(blocker))
            }
        }
    }

    async fn reload_inventory(&mut self) -> Result<(), ApiError> {
        let id = &self.handle.id;
        let mut inventories = list_inventories(self.context.client(), Some(id)).await?;
        let mut stored = inventories.remove(id).unwrap_or_default();
        let owner = self.handle.inventory.lock().owner().clone();
        if stored.owner().uid == owner.uid {
            stored.set_owner(owner);
        }
        self.handle.replace_inventory(stored);
        self.is_inventory_stale = false;
        self.context.publish_guarded_resources();
        Ok(())
    }

    async fn load_plan(
        &mut self,
        replication: &Arc<Replication>,
    ) -> Result<Arc<Plan>, Interruption> {
        let over_limit_reason = {
            let store = self.context.tenant_resources.read();
            let siblings = store.iter_namespace(&replication.id.namespace);
            replication.check_count_limit(siblings.map(|(_, sibling)| &**sibling))
        };
        if let Some(reason) = over_limit_reason {
            return Err(Interruption::NotReady(reason));
        }
        let (client, limits) = (self.context.client(), self.tenant_limits.as_deref());
        let plan = self.plan_cache.load_plan(client, replication, limits).await?;
        if self.handle.plan.lock().replace(plan.clone()).is_none() {
            // Without a plan, the worker was not notified of a change of its namespace's Tenant.
            self.handle.notified.notify_one();
        }
        Ok(plan)
    }

    fn check_preconditions<'a>(
        &self,
        replication: &Replication,
        plan: &Plan,
        account: Option<&'a AccountReference>,
    ) -> Result<&'a AccountReference, NotReadyReason> {
        let (id, account) = (&replication.id, account.ok_or_else(describe_missing_account)?);
        if replication.spec.cordoned {
            return Err(describe_cordon());
        }
        // The sources in a terminating namespace are being deleted, which must not prune their copies.
        if !id.is_global() && !self.context.tenant_index.read().is_active(&id.namespace) {
            return Err(("NamespaceClosed", format!("namespace {} takes no writes", id.namespace)));
        }
        let store = self.context.get_store(id).read();
        let siblings = store.iter_namespace(&id.namespace).map(|(_, sibling)| &**sibling);
        find_blocking_dependency(replication, plan, siblings).map_or(Ok(account), Err)
    }
}
