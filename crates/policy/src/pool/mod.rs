//! ResourcePool and ResourcePoolClaim: allocates grants, and derives each namespace's
//! ResourceQuota.
//!
//! A pool's status is the only record of its grants. Capacity moves in this order, so that the pool
//! is never overcommitted:
//!
//! 1. A grant is stored in the status before any quota is raised for it.
//! 2. Capacity that a claim releases is first stored as *retained* by its namespace.
//! 3. The quota is lowered and annotated with that status revision, which fences older writers.
//! 4. Once Kubernetes enforces the lower quota, unused retained capacity returns to the pool.
//!
//! Every write is a compare-and-swap, so correctness does not depend on a single leader.

mod allocations;
mod amounts;
mod assignment;
mod claim;
mod claim_state;
mod claim_status;
mod gate;
mod input;
pub(crate) mod kinds;
mod namespace_allocation;
mod plan;
mod policy_selector;
mod queue;
mod resource_quota;
mod status;
#[cfg(test)]
mod tests;
mod usage;
mod validation;
pub mod webhook_rules;

use plimsoll_api::{
    Mode, PoolConfig, PoolReference, QuotaSpec, ResourcePool, ResourcePoolSpec, ResourcePoolStatus,
};
use plimsoll_quantity::ResourceList;

use crate::common::condition::{READY, is_true};
use crate::common::limit::build_key_path;
pub use crate::common::well_known::{QUOTA_PREFIX, parse_pool_name};
use crate::quota::standard::{Quota, QuotaKey};
use crate::{FieldError, Labels};
pub use claim::{Claim, RELEASE_ANNOTATION};
pub use claim_state::ClaimState;
pub use claim_status::{BOUND, EXHAUSTED, build_claim_status};
pub use gate::{READY_LABEL, is_namespace_ready, keeps_ready_label};
pub use input::PlanInput;
pub use namespace_allocation::{NamespaceAllocation, QuotaWrites};
pub use plan::{Plan, PoolPlan, StatusChange, plan_pools};
pub use resource_quota::{DesiredQuota, NativeQuota};
pub use validation::{
    PoolValidation, check_claim_in_use, describe_managed_quota_denial, validate_claim,
    validate_pool_update,
};

const SELECTORS_PATH: &str = "spec.selectors";
const MAX_PER_NAMESPACE_PATH: &str = "spec.maxPerNamespace";

/// A stored pool, compiled.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub uid: String,
    pub resource_version: String,
    pub config: PoolConfig,
    pub status: ResourcePoolStatus,
    generation: i64,
    quota: Quota,
    /// `spec.quota`, whose scopes are copied verbatim to the namespaces' ResourceQuotas.
    quota_spec: QuotaSpec,
    hard: ResourceList,
    defaults: ResourceList,
    namespace_limits: ResourceList,
    /// The keys of `hard` and of `defaults`.
    limited_keys: Vec<QuotaKey>,
    /// A pool with any error changes no grant or quota, because its intended spec is unknown.
    errors: Vec<FieldError>,
}

impl From<ResourcePool> for Pool {
    fn from(ResourcePool { metadata, spec, status }: ResourcePool) -> Self {
        let ResourcePoolSpec {
            mode,
            selectors,
            quota: quota_spec,
            defaults,
            max_per_namespace,
            config,
        } = spec;
        let name = metadata.name.unwrap_or_default();
        let (quota, mut errors) =
            Quota::from_parts(&name, mode, (SELECTORS_PATH, &selectors), &quota_spec);
        let defaults = quota.compile_scoped_keys("spec.defaults", &defaults, &mut errors);
        let namespace_limits =
            quota.compile_scoped_keys(MAX_PER_NAMESPACE_PATH, &max_per_namespace, &mut errors);
        errors.extend(
            namespace_limits.iter().filter(|key| !quota_spec.hard.contains_key(&key.name)).map(
                |key| {
                    let message =
                        "the pool does not offer this key; remove it, or add it to spec.quota.hard";
                    FieldError::new(build_key_path(MAX_PER_NAMESPACE_PATH, &key.name), message)
                },
            ),
        );
        Self {
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            status: status.unwrap_or_default(),
            hard: amounts::collect_limits(quota.keys()),
            defaults: amounts::collect_limits(&defaults),
            namespace_limits: amounts::collect_limits(&namespace_limits),
            limited_keys: quota.keys().iter().cloned().chain(defaults).collect(),
            config,
            quota,
            quota_spec,
            errors,
        }
    }
}

impl Pool {
    pub fn name(&self) -> &str {
        self.quota.name()
    }

    /// `cluster_mode` is the mode of the PlimsollConfiguration.
    pub fn is_enforced(&self, cluster_mode: Mode) -> bool {
        self.quota.mode().enforces_under(cluster_mode)
    }

    /// Whether a selected namespace gets any capacity without a claim.
    pub(crate) fn has_defaults(&self) -> bool {
        self.defaults.values().any(|amount| amount.is_positive())
    }

    pub fn is_ready(&self) -> bool {
        self.status.observed_generation == self.generation
            && is_true(&self.status.conditions, READY)
    }

    pub fn reference(&self) -> PoolReference {
        PoolReference { name: self.name().into(), uid: self.uid.clone() }
    }

    /// Whether `namespace` is active and does not match the pool's selectors.
    pub fn is_deselected(&self, namespace: &Namespace) -> bool {
        !namespace.is_terminating && !self.quota.selects(&namespace.labels)
    }

    /// Returns the grant of `claim` in the stored status.
    pub fn find_grant(&self, claim: &Claim) -> Option<&ResourceList> {
        let grants = self.status.claims.get(&claim.namespace)?;
        grants.iter().find(|grant| grant.uid == claim.uid).map(|grant| &grant.claims)
    }

    /// A key that both pools would limit in a namespace that both select.
    fn find_shared_key(&self, other: &Self) -> Option<&str> {
        let is_shared = |key: &&QuotaKey| {
            other
                .limited_keys
                .iter()
                .any(|it| it.group_resource == key.group_resource && it.measure == key.measure)
        };
        let can_conflict =
            self.name() != other.name() && self.quota.has_compatible_scopes(&other.quota);
        can_conflict.then(|| self.limited_keys.iter().find(is_shared))?.map(|key| key.name.as_str())
    }
}

/// The fields of a namespace that pools read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub labels: Labels,
    pub is_terminating: bool,
}
