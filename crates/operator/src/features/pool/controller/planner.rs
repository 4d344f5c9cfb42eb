//! Computes the allocations of all pools, and writes them to each pool's status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ResourceQuota;
use plimsoll_api::ResourcePoolClaim;
use plimsoll_policy::pool::{
    Claim, Namespace, PlanInput, Pool, PoolPlan, READY_LABEL, StatusChange, plan_pools,
};
use plimsoll_runtime::client::{ApiError, ResourceEndpoint};
use plimsoll_runtime::controller::status_writer::{StatusUpdate, StatusWrite, StatusWriter};
use plimsoll_runtime::controller::work_queue::ReconcileResult;
use plimsoll_runtime::informer::store::{Projection, Store};
use plimsoll_runtime::informer::{InformerSet, SyncState, WatchSource};
use plimsoll_runtime::throttled_log::log_failure;

use super::state::{PoolController, PoolDesiredState};
use crate::cache::Listener;
use crate::cache::namespaces::CachedNamespace;
use crate::features::pool::cache;
use crate::features::pool::metrics::ReconcileScope;
use crate::webhook_configuration::{RegistrationState, WebhookType};

/// The minimum time before a status write that changes no allocation.
const MIN_REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// The minimum time before a status write that changes an allocation, unless writes are slow.
const MIN_ALLOCATION_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_TO_WRITE_RATIO: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RequiredWatch {
    Claims,
    /// Runs while a pool exists, and afterwards until no namespace has `READY_LABEL`.
    Quotas,
}

struct Planner {
    controller: Arc<PoolController>,
    informers: InformerSet<RequiredWatch>,
    /// Set while the watch of ResourceQuotas has synced, since the namespaces that it enqueues
    /// cannot be reconciled before that.
    namespace_listener: Option<Listener>,
    status_writer: StatusWriter,
    /// By pool UID.
    write_states: BTreeMap<String, PoolWriteState>,
    /// The UIDs of claims whose namespace no longer exists.
    orphaned_claims: BTreeSet<String>,
}

struct PoolWriteState {
    /// The caches are at least as recent as those of the writer of this status revision.
    revision: i64,
    /// The minimum time from the last status write to one that changes an allocation.
    allocation_interval: Duration,
}

pub(super) async fn run(controller: Arc<PoolController>) {
    let PoolController { pools, context, plan_queue, .. } = &*controller;
    let mut pool_changes = pools.changed.subscribe();
    let mut policy_changes = context.policies_changed.subscribe();
    let mut registration_changes = pools.registration.subscribe();
    let enqueue_on_change = async {
        loop {
            tokio::select! {
                _ = pool_changes.changed() => {}
                _ = policy_changes.changed() => {}
                _ = registration_changes.changed() => {}
            }
            controller.enqueue_plan();
        }
    };
    let mut planner = Planner::new(controller.clone());
    plan_queue.add("");
    let run_planner = async {
        loop {
            let item = plan_queue.next().await;
            item.finish(match pools.registration.get(WebhookType::Validating) {
                Some(registration) => planner.reconcile(&registration).await,
                None => ReconcileResult::done(),
            });
        }
    };
    tokio::select! {
        () = enqueue_on_change => {}
        () = run_planner => {}
    }
}

fn list_objects<V: PartialEq, P: Projection<V>>(store: &Store<V, P>) -> Vec<Arc<V>> {
    store.read().iter().map(|(_, object)| object.clone()).collect()
}

fn to_pool_namespace(namespace: &CachedNamespace) -> Namespace {
    Namespace { labels: namespace.labels.clone(), is_terminating: namespace.is_terminating }
}

impl Planner {
    fn new(controller: Arc<PoolController>) -> Self {
        let (client, factory) = (&controller.context.client, &controller.context.informers);
        let failure_message = "failed to update ResourcePool status";
        Self {
            informers: InformerSet::new(factory.clone()),
            namespace_listener: None,
            status_writer: StatusWriter::new(client.clone(), failure_message, MIN_REPORT_INTERVAL),
            write_states: BTreeMap::new(),
            orphaned_claims: BTreeSet::new(),
            controller,
        }
    }

    async fn reconcile(&mut self, registration: &RegistrationState) -> ReconcileResult {
        let controller = self.controller.clone();
        let pools = controller.pools.list_all();
        self.wait_for_fresh_caches(&pools).await;
        let claims = list_objects(&controller.claims);
        if !pools.is_empty()
            && let Err(error) = self.read_missing_objects(&pools, &claims).await
        {
            log_failure("failed to read a namespace or its pool's ResourceQuota", &error);
            // All pools wait for this reconcile, so its delay does not grow.
            return ReconcileResult::requeue_after(MIN_REPORT_INTERVAL);
        }

        let (quotas, failures) =
            (list_objects(&controller.quotas), controller.failures.lock().clone());
        let mut namespaces = Vec::new();
        if self.namespace_listener.is_some() {
            // The labels are copied after the lock is released, since reviews take it too.
            let store = controller.context.namespaces.store.read();
            let cached = Vec::from_iter(store.iter().map(|(key, it)| (key.1.clone(), it.clone())));
            drop(store);
            namespaces.extend(cached.into_iter().map(|(name, it)| (name, to_pool_namespace(&it))));
        }
        let settings = controller.context.configuration.get_settings();
        let mut input = PlanInput::new(
            &settings,
            pools.iter().map(Arc::as_ref),
            claims.iter().map(Arc::as_ref),
            quotas.iter().map(Arc::as_ref),
            namespaces.iter().map(|(name, namespace)| (name.as_str(), namespace)),
        );
        input.not_ready_reasons.extend(pools.iter().filter_map(|pool| {
            let is_registered = registration.digests.contains(&pool.get_gate_digest());
            Some((pool.name(), registration.find_not_ready_reason(is_registered)?))
        }));
        input.failures.extend(failures.iter().map(|((pool, namespace), error)| {
            ((pool.as_str(), namespace.as_str()), error.as_str())
        }));
        let plan = plan_pools(&input, Timestamp::now());
        controller.pools.metrics.reconciles.increment(ReconcileScope::Plan);

        let mut deleted_pools = Vec::from_iter(controller.desired_states.lock().keys().cloned());
        deleted_pools.retain(|name| !name.is_empty() && pools.iter().all(|it| it.name() != name));
        deleted_pools.iter().for_each(|name| controller.set_desired_state(name, None));
        let unassigned =
            PoolDesiredState { allocations: plan.unassigned_claims, ..PoolDesiredState::default() };
        controller.set_desired_state("", Some(unassigned));
        let mut delays = Vec::new();
        for pool_plan in plan.pools {
            delays.extend(self.write_status(pool_plan).await);
        }
        delays.into_iter().min().map_or(ReconcileResult::done(), ReconcileResult::requeue_after)
    }

    /// Waits until the caches are at least as recent as the stored status of each of `pools`.
    ///
    /// The writer of a status may have observed claims that this replica has not. The planner would
    /// treat such a claim as deleted, and revoke its grant.
    async fn wait_for_fresh_caches(&mut self, pools: &[Arc<Pool>]) {
        let (context, started_at) = (self.controller.context.clone(), Instant::now());
        let mut relisted_watches = Vec::new();
        if self.record_revisions(pools) {
            // A watch that is not running yet starts with a new list.
            relisted_watches.extend(self.informers.list_handles().into_iter().map(|it| it.1));
            relisted_watches.push(context.namespaces.handle.clone());
            relisted_watches.iter().for_each(|watch| watch.request_relist());
        }
        let watches_quotas = self.update_watches(!pools.is_empty());
        for watch in relisted_watches {
            watch.wait_for_list_since(started_at).await;
        }
        let mut states = self.informers.subscribe();
        let _ = states.wait_for(|states| states.values().all(|it| *it == SyncState::Synced)).await;
        if watches_quotas && self.namespace_listener.is_none() {
            let shared = self.controller.clone();
            let listener = context
                .namespaces
                .subscribe(move |changes| shared.handle_namespace_changes(changes));
            self.namespace_listener = Some(listener);
        }
    }

    /// Returns whether a pool has a status revision that this planner has neither written nor
    /// observed before.
    fn record_revisions(&mut self, pools: &[Arc<Pool>]) -> bool {
        self.write_states.retain(|uid, _| pools.iter().any(|pool| pool.uid == *uid));
        let mut has_unknown_revision = false;
        for pool in pools {
            let initial = PoolWriteState { revision: 0, allocation_interval: Duration::ZERO };
            let state = self.write_states.entry(pool.uid.clone()).or_insert(initial);
            has_unknown_revision |= state.revision != pool.status.revision;
            state.revision = pool.status.revision;
        }
        has_unknown_revision
    }

    /// Returns whether ResourceQuotas are watched.
    fn update_watches(&mut self, has_pools: bool) -> bool {
        let controller = &self.controller;
        let has_labelled_namespace = || {
            let namespaces = controller.context.namespaces.store.read();
            namespaces
                .iter()
                .any(|(_, it)| it.labels.contains_key(READY_LABEL) && !it.is_terminating)
        };
        let watches_quotas =
            has_pools || (self.namespace_listener.is_some() && has_labelled_namespace());
        if !watches_quotas {
            self.namespace_listener = None;
        }
        let quotas = watches_quotas.then_some(RequiredWatch::Quotas);
        self.informers.update(
            quotas.into_iter().chain([RequiredWatch::Claims]),
            |watch, starter| {
                let shared = controller.clone();
                match watch {
                    RequiredWatch::Claims => starter.subscribe(
                        WatchSource::All(ResourceEndpoint::for_type::<ResourcePoolClaim>()),
                        controller.claims.sink(move |changes| shared.handle_claim_changes(changes)),
                    ),
                    RequiredWatch::Quotas => starter.subscribe(
                        WatchSource::All(ResourceEndpoint::for_type::<ResourceQuota>()),
                        controller.quotas.sink(move |changes| shared.handle_quota_changes(changes)),
                    ),
                }
            },
        );
        watches_quotas
    }

    async fn read_missing_objects(
        &mut self,
        pools: &[Arc<Pool>],
        claims: &[Arc<Claim>],
    ) -> Result<(), ApiError> {
        self.read_missing_namespaces(claims).await?;
        self.read_missing_quotas(pools).await
    }

    /// Reads each namespace that has a claim but is not cached. The watch can deliver a claim
    /// before its namespace, and the claim must not lose its queue position.
    async fn read_missing_namespaces(&mut self, claims: &[Arc<Claim>]) -> Result<(), ApiError> {
        let (context, mut orphaned_claims) = (&self.controller.context, BTreeSet::new());
        for claim in claims {
            let is_orphaned = context.namespaces.get(&claim.namespace).is_none()
                && (self.orphaned_claims.contains(&claim.uid)
                    || context
                        .namespaces
                        .fetch(&context.client, &claim.namespace)
                        .await?
                        .is_none());
            if is_orphaned {
                orphaned_claims.insert(claim.uid.clone());
            }
        }
        self.orphaned_claims = orphaned_claims;
        Ok(())
    }

    /// Reads the pool's ResourceQuota from the API server for each namespace that no longer matches
    /// the pool's selectors and has no cached quota. The planner releases the namespace's retained
    /// capacity if the quota is absent, so a stale cache could grant that capacity twice.
    async fn read_missing_quotas(&self, pools: &[Arc<Pool>]) -> Result<(), ApiError> {
        let PoolController { context, quotas, .. } = &*self.controller;
        let mode = self.controller.pools.get_cluster_mode();
        for pool in pools.iter().filter(|pool| pool.is_enforced(mode)) {
            let name = pool.build_quota_name();
            for namespace in pool.status.claims.keys().chain(pool.status.retained.keys()) {
                let is_missing = quotas.read().get(namespace, &name).is_none();
                let is_deselected = |it: Arc<_>| pool.is_deselected(&to_pool_namespace(&it));
                if is_missing && context.namespaces.get(namespace).is_some_and(is_deselected) {
                    let endpoint =
                        ResourceEndpoint::for_type::<ResourceQuota>().in_namespace(namespace);
                    if let Some(quota) = context.client.get(&endpoint, &name).await? {
                        quotas.upsert_from_response(quota);
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes a pool's status if the rate limit allows, and publishes the desired state once the
    /// allocations are stored. Returns the delay after which another plan is needed, if any.
    async fn write_status(&mut self, plan: PoolPlan<'_>) -> Option<Duration> {
        let PoolPlan { pool, status, status_change, namespace_allocations: allocations } = plan;
        let state = self.write_states.get_mut(&pool.uid)?;
        let changes_allocation = status_change == StatusChange::Allocation;
        let is_unchanged = status_change == StatusChange::Unchanged;
        let (endpoint, name) = (cache::get_endpoint(), pool.name());
        let mut update =
            StatusUpdate::with_comparison(endpoint, name, &pool.uid, &status, is_unchanged)
                .with_resource_version(&pool.resource_version);
        if changes_allocation {
            update = update.with_min_interval(state.allocation_interval);
        }

        let started_at = Instant::now();
        let write = self.status_writer.write(update).await;
        let is_stored = !changes_allocation || matches!(write, StatusWrite::Written(_));
        let interval_after_write = (started_at.elapsed() * IDLE_TO_WRITE_RATIO)
            .clamp(MIN_ALLOCATION_INTERVAL, MIN_REPORT_INTERVAL);
        let delay = match write {
            StatusWrite::Unchanged => None,
            StatusWrite::Deferred(delay) => Some(delay),
            write => {
                state.allocation_interval = interval_after_write;
                match write {
                    StatusWrite::Written(response) => {
                        state.revision = status.revision;
                        self.controller.pools.store.upsert_from_response(response);
                    }
                    StatusWrite::Failed(error) if !error.is_conflict() => {
                        state.allocation_interval = MIN_REPORT_INTERVAL;
                    }
                    _ => {}
                }
                // New allocations can change which pool serves a claim that names no pool.
                Some(state.allocation_interval)
            }
        };
        if is_stored {
            let (pool_uid, revision) = (pool.uid.clone(), state.revision);
            let desired_state = PoolDesiredState { pool_uid, revision, allocations };
            self.controller.set_desired_state(name, Some(desired_state));
        }
        delay
    }
}
