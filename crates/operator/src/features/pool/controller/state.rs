//! The state that the planner and the namespace reconcilers share, and the changes that enqueue
//! them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceQuota;
use parking_lot::Mutex;
use plimsoll_api::ResourcePoolClaim;
use plimsoll_policy::pool::{
    Claim, DesiredQuota, NamespaceAllocation, NativeQuota, READY_LABEL, parse_pool_name,
};
use plimsoll_runtime::controller::managed_object::{ManagedObject, ObjectIdentity};
use plimsoll_runtime::controller::work_queue::WorkQueue;
use plimsoll_runtime::informer::store::{Change, ObjectKey, Projection, Store, build_object_key};

use crate::cache::namespaces::CachedNamespace;
use crate::context::Context;
use crate::features::pool::cache::Pools;

/// A burst of claim changes is planned after this long with no change, or after
/// `MAX_DEBOUNCE_DELAY`. Each plan within a burst would rewrite the same ResourceQuotas, and
/// Kubernetes would rewrite their status.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(60);
const MAX_DEBOUNCE_DELAY: Duration = Duration::from_secs(2);

pub(super) struct PoolController {
    pub pools: Arc<Pools>,
    pub context: Arc<Context>,
    pub claims: Store<Claim, ClaimProjection>,
    pub quotas: Store<NativeQuota, QuotaProjection>,
    /// By pool name. Claims that belong to no pool are under the empty name.
    pub desired_states: Mutex<BTreeMap<String, PoolDesiredState>>,
    /// The last permanent error of a ResourceQuota write, by pool name and namespace.
    pub failures: Mutex<BTreeMap<(String, String), String>>,
    /// Has only the empty key, since one plan covers all pools.
    pub plan_queue: WorkQueue,
    pub namespace_queue: WorkQueue,
}

/// The desired state that is derived from one stored revision of a pool's status.
#[derive(Default)]
pub(super) struct PoolDesiredState {
    pub pool_uid: String,
    pub revision: i64,
    /// By namespace.
    pub allocations: BTreeMap<String, NamespaceAllocation>,
}

impl PoolController {
    pub(super) fn new(pools: Arc<Pools>) -> Self {
        Self {
            context: pools.context.clone(),
            pools,
            claims: Store::default(),
            quotas: Store::default(),
            desired_states: Mutex::default(),
            failures: Mutex::default(),
            plan_queue: WorkQueue::default(),
            namespace_queue: WorkQueue::default(),
        }
    }

    pub(super) fn enqueue_plan(&self) {
        self.plan_queue.add_after("", DEBOUNCE_INTERVAL);
    }

    pub(super) fn handle_claim_changes(&self, changes: &[Change<Claim>]) {
        if changes.iter().any(|change| change.differs(Claim::has_same_spec)) {
            self.plan_queue.add_debounced("", DEBOUNCE_INTERVAL, MAX_DEBOUNCE_DELAY);
        } else if self.claims.read().is_from_response() {
            // The namespace reconciler has just written this status.
            return;
        }
        changes.iter().for_each(|change| self.namespace_queue.add(&change.key.0));
    }

    /// Usage and drift affect one namespace. Its reconciler enqueues a plan if the planner waits
    /// for that quota.
    pub(super) fn handle_quota_changes(&self, changes: &[Change<NativeQuota>]) {
        // The caller of a write or a live read uses the response itself.
        if self.quotas.read().is_from_response() {
            return;
        }
        let changed = changes.iter().filter(|change| change.differs(NativeQuota::has_same_content));
        changed.for_each(|change| self.namespace_queue.add(&change.key.0));
    }

    /// Enqueues a plan, and the namespaces whose `READY_LABEL` may now be wrong. The planner
    /// enqueues those that join or leave a pool.
    pub(super) fn handle_namespace_changes(&self, changes: &[Change<CachedNamespace>]) {
        let is_same = |old: &CachedNamespace, new: &CachedNamespace| {
            old.labels == new.labels && old.is_terminating == new.is_terminating
        };
        for change in changes.iter().filter(|change| change.differs(is_same)) {
            if change.old.iter().chain(&change.new).any(|it| it.labels.contains_key(READY_LABEL)) {
                self.namespace_queue.add(&change.key.1);
            }
            self.enqueue_plan();
        }
    }

    /// Replaces the desired state of `pool`, and enqueues each namespace whose allocation changed.
    pub(super) fn set_desired_state(&self, pool: &str, state: Option<PoolDesiredState>) {
        let (mut states, empty) = (self.desired_states.lock(), PoolDesiredState::default());
        let old = &states.get(pool).unwrap_or(&empty).allocations;
        let new = &state.as_ref().unwrap_or(&empty).allocations;
        let removed = old.keys().filter(|namespace| !new.contains_key(*namespace));
        let changed = new.keys().filter(|namespace| old.get(*namespace) != new.get(*namespace));
        removed.chain(changed).for_each(|namespace| self.namespace_queue.add(namespace));
        match state {
            Some(state) => states.insert(pool.into(), state),
            None => states.remove(pool),
        };
    }
}

pub(super) struct ClaimProjection;

impl Projection<Claim> for ClaimProjection {
    type Object = ResourcePoolClaim;

    fn key(claim: &ResourcePoolClaim) -> ObjectKey {
        build_object_key(&claim.metadata)
    }

    fn project(claim: ResourcePoolClaim) -> Option<Claim> {
        claim.metadata.deletion_timestamp.is_none().then(|| claim.into())
    }
}

pub(super) struct QuotaProjection;

impl Projection<NativeQuota> for QuotaProjection {
    type Object = ResourceQuota;

    fn key(quota: &ResourceQuota) -> ObjectKey {
        build_object_key(&quota.metadata)
    }

    /// Kubernetes enforces a terminating ResourceQuota, so it stays in the cache.
    fn project(quota: ResourceQuota) -> Option<NativeQuota> {
        parse_pool_name(quota.metadata.name.as_deref()?)?;
        Some(quota.into())
    }
}

impl ManagedObject<NativeQuota> for QuotaProjection {
    type Desired = DesiredQuota;
    const EXCLUSIVE_FIELDS: &'static [&'static str] = &["spec"];

    fn identity(quota: &NativeQuota) -> ObjectIdentity<'_> {
        let resource_version = Some(quota.resource_version.as_str());
        ObjectIdentity { name: &quota.name, uid: &quota.uid, resource_version }
    }

    fn matches_desired(quota: &NativeQuota, desired: &DesiredQuota) -> bool {
        desired.matches(quota)
    }

    fn can_update_to(quota: &NativeQuota, desired: &DesiredQuota) -> bool {
        desired.can_update_in_place(quota)
    }
}
