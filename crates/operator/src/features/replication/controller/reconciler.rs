//! Reconciles one generation of a replication as one service account, and tracks which of its
//! targets must be rendered.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use plimsoll_api::AccountReference;
use plimsoll_policy::replication::status::StatusInput;
use plimsoll_policy::replication::{
    DesiredObjects, DiscoveredKind, GroupVersionKind, ObjectKey, Plan, ReadResults, RenderedObject,
    Replication, SourceRead, SourceWatch, Target,
};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::ApiError;
use tokio::time::Instant;

use super::context::ReplicationContext;
use super::impersonating_client::ImpersonatingClient;
use super::limits::{TenantLimits, acquire_batch_permits, create_reservation};
use super::memory::{NAME_BYTES, OBJECT_BYTES, RECONCILER_BYTES, Reservation};
use super::renderer::Renderer;
use super::retry_timer::RetryTimer;
use super::watches::{DriftState, ReplicationWatches};
use super::worker_handle::{PendingChanges, WorkerHandle};

pub(super) struct Reconciler {
    pub context: Arc<ReplicationContext>,
    pub handle: Arc<WorkerHandle>,
    pub replication: Arc<Replication>,
    pub plan: Arc<Plan>,
    pub account_client: ImpersonatingClient,
    pub is_enforcing: bool,
    /// `None` for a GlobalTenantResource.
    pub tenant_limits: Option<Arc<TenantLimits>>,
    pub watches: ReplicationWatches,
    pub targets: BTreeMap<Name, Box<TargetState>>,
    /// The targets to render.
    pub due_targets: BTreeSet<Name>,
    pub desired_objects: DesiredObjects,
    pub allowed_namespaces: Option<BTreeSet<Name>>,
    /// A failed discovery is cached only until the end of the reconcile.
    pub discovered_kinds: BTreeMap<GroupVersionKind, Result<DiscoveredKind, String>>,
    /// The sources that are the same for all targets, cached until the end of the reconcile.
    pub shared_source_objects: ReadResults,
    /// Remembers until the end of the reconcile which templates exceeded a limit.
    pub renderer: Renderer,
    pub prune_diagnostics: Diagnostics,
    /// Set when a reservation fails. Nothing is applied or pruned afterwards.
    pub memory_error: Option<String>,
    /// For pruning and for watches. Each target has its own timer.
    retry_timer: RetryTimer,
    tenants: Vec<String>,
    are_targets_current: bool,
    failed_watch_count: usize,
    target_memory: Reservation,
    object_memory: Reservation,
}

#[derive(Default)]
pub(super) struct TargetState {
    pub target: Target,
    pub reads: Vec<SourceRead>,
    /// The watch of each of `reads`.
    pub source_watches: Vec<SourceWatch>,
    /// Unless the last render succeeded, the target's desired objects are unknown.
    pub is_rendered: bool,
    pub diagnostics: Diagnostics,
    /// The objects whose last apply failed. They are read before the next apply.
    pub failed_keys: BTreeSet<ObjectKey>,
    retry_timer: RetryTimer,
}

/// Lines for the status.
#[derive(Default)]
pub(super) struct Diagnostics {
    pub failures: Vec<String>,
    pub missing: Vec<String>,
    pub pending: Vec<String>,
}

impl Reconciler {
    pub(super) fn new(
        (context, handle): (Arc<ReplicationContext>, Arc<WorkerHandle>),
        (replication, plan): (Arc<Replication>, Arc<Plan>),
        account: AccountReference,
        is_enforcing: bool,
        tenant_limits: Option<Arc<TenantLimits>>,
    ) -> Self {
        let account_client = ImpersonatingClient::new(context.client(), &handle.id, account);
        let client = account_client.client.clone();
        Self {
            target_memory: create_reservation(tenant_limits.as_deref()),
            object_memory: create_reservation(tenant_limits.as_deref()),
            watches: ReplicationWatches::new(handle.clone(), client, tenant_limits.clone()),
            context,
            handle,
            replication,
            plan,
            account_client,
            is_enforcing,
            tenant_limits,
            targets: BTreeMap::new(),
            due_targets: BTreeSet::new(),
            desired_objects: DesiredObjects::default(),
            allowed_namespaces: None,
            discovered_kinds: BTreeMap::new(),
            shared_source_objects: ReadResults::new(),
            renderer: Renderer::default(),
            prune_diagnostics: Diagnostics::default(),
            memory_error: None,
            retry_timer: RetryTimer::default(),
            tenants: Vec::new(),
            are_targets_current: false,
            failed_watch_count: 0,
        }
    }

    pub(super) fn is_for(
        &self,
        replication: &Replication,
        account: &AccountReference,
        is_enforcing: bool,
    ) -> bool {
        self.replication.has_same_spec(replication)
            && (&self.account_client.account, self.is_enforcing) == (account, is_enforcing)
    }

    /// Fails only if the inventory cannot be saved. Other failures are recorded as diagnostics.
    pub(super) async fn reconcile(&mut self, changes: PendingChanges) -> Result<(), ApiError> {
        let now = Instant::now();
        let is_retry = self.retry_timer.take_due(now);
        if is_retry {
            self.watches.retry_failed_watches();
            self.watches.wait_for_lists().await;
        }
        let should_update_targets = changes.has_tenant_index_changed || !self.are_targets_current;
        if should_update_targets {
            self.update_targets();
        }
        // The list of a recovered watch does not report what was deleted while the watch failed.
        let has_watch_recovered = self.watches.count_failed_watches() < self.failed_watch_count;
        if changes.has_unknown_source_changes || has_watch_recovered {
            self.due_targets.extend(self.targets.keys().cloned());
        }
        self.enqueue_due_targets(&changes.sources, now);
        let has_undesired_change = self.handle_copy_changes(&changes.copies, now);
        drop(changes);
        if is_retry || should_update_targets || has_undesired_change || !self.due_targets.is_empty()
        {
            self.apply_and_prune().await?;
        }
        self.schedule_retries();
        Ok(())
    }

    async fn apply_and_prune(&mut self) -> Result<(), ApiError> {
        while !self.due_targets.is_empty()
            && self.memory_error.is_none()
            && self.context.is_current(&self.replication)
        {
            let _permits = acquire_batch_permits(self.tenant_limits.as_deref()).await;
            Box::pin(self.reconcile_batch()).await?;
        }
        if self.memory_error.is_some() {
            return self.context.save_inventory(&self.handle).await;
        }
        self.shared_source_objects.clear();
        self.renderer = Renderer::default();
        self.discovered_kinds.retain(|_, result| result.is_ok());
        // A newer spec may render the objects that this spec would prune.
        self.are_targets_current = self.context.is_current(&self.replication);
        if self.are_targets_current {
            Box::pin(self.prune_objects()).await;
        }
        self.context.save_inventory(&self.handle).await?;
        let sources = self.targets.values().flat_map(|it| &it.source_watches).collect();
        let inventory = self.handle.inventory.lock();
        let copies = inventory.iter().map(|(key, _)| key).chain(self.desired_objects.objects());
        self.watches.retain_watches(sources, copies);
        Ok(())
    }

    fn update_targets(&mut self) {
        let tenant_index = self.context.tenant_index.read();
        let targets = self.plan.list_targets(&tenant_index);
        let allowed_namespaces = self.plan.list_allowed_namespaces(&tenant_index);
        let tenants = self.plan.list_tenants(&tenant_index);
        self.tenants = tenants.iter().map(|(name, _)| name.to_string()).collect();
        drop(tenant_index);
        self.are_targets_current = true;

        let namespace_bytes = allowed_namespaces.as_ref().map_or(0, |it| it.len() * NAME_BYTES);
        let target_bytes = targets.len() * self.plan.estimate_target_bytes();
        let total_bytes = RECONCILER_BYTES + namespace_bytes + target_bytes;
        if let Err(message) = self.target_memory.try_resize(total_bytes) {
            self.memory_error = Some(message);
            return;
        }
        let has_new_namespaces = self.allowed_namespaces != allowed_namespaces;
        self.allowed_namespaces = allowed_namespaces;
        for (name, _) in self.targets.extract_if(.., |name, _| !targets.contains_key(name)) {
            let next_writers = self.desired_objects.set_target_objects(&name, BTreeMap::new());
            self.due_targets.extend(next_writers);
        }
        for (name, target) in targets {
            let state = self.targets.entry(name.clone()).or_default();
            let previous = mem::replace(&mut state.target, target);
            let may_read_sources = !(state.is_rendered && state.reads.is_empty());
            if (has_new_namespaces && may_read_sources)
                || !self.plan.renders_identically(&previous, &state.target)
            {
                self.due_targets.insert(name);
            }
        }
    }

    /// Reserves memory for the objects of all targets, with those in `rendered` replacing their
    /// targets' previous objects. Returns false if the reservation fails.
    pub(super) fn reserve_object_memory(
        &mut self,
        rendered: &[(Name, Vec<RenderedObject>)],
    ) -> bool {
        let count_objects = |target: &Name| self.desired_objects.count_objects(target);
        let added_count: usize = rendered.iter().map(|(_, objects)| objects.len()).sum();
        let replaced_count: usize = rendered.iter().map(|(target, _)| count_objects(target)).sum();
        let object_count = self.desired_objects.count_all_objects() + added_count - replaced_count;
        self.memory_error = self.object_memory.try_resize(object_count * OBJECT_BYTES).err();
        self.memory_error.is_none()
    }

    /// Schedules the repair of each drifted copy. Returns whether one is no longer desired.
    fn handle_copy_changes(&mut self, changed_keys: &BTreeSet<ObjectKey>, now: Instant) -> bool {
        let (inventory, mut has_undesired_change) = (self.handle.inventory.lock(), false);
        for key in changed_keys {
            let drift_state = inventory.get(key).map(|entry| self.watches.get_drift_state(entry));
            if drift_state.is_none_or(|state| state == DriftState::InSync) {
                continue;
            }
            let writer = self.desired_objects.get_writer(key);
            match writer.and_then(|writer| self.targets.get_mut(writer)) {
                Some(state) => state.retry_timer.schedule_retry(0, now),
                None => has_undesired_change = true,
            }
        }
        has_undesired_change
    }

    /// Enqueues the targets that read one of `changed_sources`, or whose retry is due.
    fn enqueue_due_targets(&mut self, changed_sources: &BTreeSet<ObjectKey>, now: Instant) {
        for (name, state) in &mut self.targets {
            let is_retry = state.retry_timer.take_due(now);
            if is_retry && !state.diagnostics.failures.is_empty() {
                // The failure may be due to a CRD that was changed or deleted after discovery.
                self.discovered_kinds.clear();
            }
            if is_retry || state.reads.iter().any(|read| read.covers_any(changed_sources)) {
                self.due_targets.insert(name.clone());
            }
        }
    }

    pub(super) fn record_failure(&mut self, target: &str, failure: Option<String>) {
        if let Some(state) = self.targets.get_mut(target) {
            state.diagnostics.failures.extend(failure);
        }
    }

    fn schedule_retries(&mut self) {
        let failed = self.targets.values_mut().filter(|it| !it.diagnostics.failures.is_empty());
        let (failed, now) = (Vec::from_iter(failed), Instant::now());
        let failure_count = failed.len();
        failed.into_iter().for_each(|state| state.retry_timer.schedule_retry(failure_count, now));
        self.failed_watch_count = self.watches.count_failed_watches();
        let prune_failure_count = self.prune_diagnostics.failures.len();
        if prune_failure_count + self.failed_watch_count > 0 {
            self.retry_timer.schedule_retry(prune_failure_count, now);
        }
    }

    pub(super) fn next_retry_at(&self) -> Option<Instant> {
        let timers = self.targets.values().map(|it| &it.retry_timer).chain([&self.retry_timer]);
        timers.filter_map(RetryTimer::due_at).min()
    }

    pub(super) fn fill_status_input(&self, input: &mut StatusInput) {
        let registered_resources = self.context.registered_resources.lock().clone();
        let is_guarded = self.handle.guarded_resources.lock().is_subset(&registered_resources);
        input.is_audit = !self.is_enforcing;
        input.awaits_webhook = self.is_enforcing && !is_guarded;
        input.tenants.clone_from(&self.tenants);
        input.failures.extend(self.desired_objects.list_conflicts());
        input.failures.extend(self.watches.describe_failures());
        let target_diagnostics = self.targets.values().map(|state| &state.diagnostics);
        for diagnostics in target_diagnostics.chain([&self.prune_diagnostics]) {
            input.failures.extend(diagnostics.failures.iter().cloned());
            input.missing.extend(diagnostics.missing.iter().cloned());
            input.pending.extend(diagnostics.pending.iter().cloned());
        }
    }
}
