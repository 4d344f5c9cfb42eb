//! Vertical pod autoscalers, upstream's and Katalyst's: the requests that they control, and their
//! validation, alone and against related objects.

mod bounded;
mod capacity;
mod container_policy;
mod context;
mod horizontal;
mod kind;
mod rules;
mod spec;
mod spec_validation;
#[cfg(test)]
mod tests;
mod validation;
pub mod webhook_rules;

use std::collections::BTreeMap;
use std::fmt;

use compact_str::CompactString;
use jiff::Timestamp;

use crate::objects::{PartialObject, Resource, Target};
use container_policy::{
    ANY_CONTAINER, CompiledPolicy, ControlledValues, ResourceControl, controls_by_default,
};
pub use context::{
    AutoscalerContext, NativeQuota, NodeSize, NodeStatus, OvercommitSummary, QuotaLimit,
    TargetLookup,
};
pub use horizontal::{HorizontalAutoscaler, HorizontalAutoscalerSpec};
pub use kind::Kind;
pub use rules::{Finding, Outcome, Rule, Rules, ValidationResult};
pub use spec::AutoscalerSpec;

/// The cost of checks against other objects is the product of list lengths that a team controls.
/// They therefore skip a pod with more than `MAX_CONTAINERS` containers, and read at most
/// `MAX_PEERS` autoscalers or metrics.
const MAX_CONTAINERS: usize = 100;
pub const MAX_PEERS: usize = 16;

#[derive(Debug, PartialEq)]
pub struct Autoscaler {
    pub kind: Kind,
    pub name: CompactString,
    pub uid: CompactString,
    pub generation: i64,
    pub created_at: Option<Timestamp>,
    pub target: Target,
    /// Whether `updateMode` is `Off`. A startup boost still applies.
    is_off: bool,
    is_active: bool,
    has_boost: bool,
    /// The replica count below which the autoscaler evicts no pod, or `None` if it never evicts.
    min_replicas: Option<i64>,
    /// The container policies, in the order of the spec.
    policies: Vec<CompiledPolicy>,
    /// The index in `policies` of the effective policy, by container name.
    policy_indexes: BTreeMap<CompactString, usize>,
    /// The findings that depend on no other object.
    field_findings: Vec<Finding>,
}

impl Autoscaler {
    pub fn from_object(kind: Kind, object: &PartialObject<AutoscalerSpec>) -> Self {
        const DEFAULT_MIN_REPLICAS: i64 = 2;
        let (metadata, spec) = (&object.metadata, &*object.spec);
        let (policies, field_findings) = spec_validation::compile_policies(kind, spec);
        let update = spec.update_policy.as_ref();
        // Katalyst sets the resources of new pods whatever its strategy, and evicts none.
        let mode = (kind == Kind::Upstream)
            .then(|| update.and_then(|it| it.update_mode.as_deref()).unwrap_or("Recreate"));
        let evicts = matches!(mode, Some("Auto" | "Recreate" | "InPlaceOrRecreate"));
        let min_replicas = update.and_then(|it| it.min_replicas).unwrap_or(DEFAULT_MIN_REPLICAS);
        let mut policy_indexes: Vec<_> =
            policies.iter().map(|it| it.container.clone()).zip(0..).collect();
        // Of two policies for one name, upstream takes the first and Katalyst the last.
        if kind == Kind::Upstream {
            policy_indexes.reverse();
        }
        let has_boost = spec.startup_boost.cpu.is_some();
        let is_off = mode == Some("Off");
        Self {
            kind,
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            created_at: metadata.creation_timestamp,
            target: spec.target_ref.to_target(),
            is_off,
            is_active: !is_off || has_boost || policies.iter().any(|policy| policy.has_boost),
            has_boost,
            min_replicas: evicts.then_some(min_replicas),
            policies,
            policy_indexes: policy_indexes.into_iter().collect(),
            field_findings,
        }
    }

    /// Whether the autoscaler mutates pods.
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// Whether `self` and `other` are distinct active autoscalers with the same target. They must
    /// be in the same namespace.
    pub fn overlaps(&self, other: &Self) -> bool {
        (self.kind, &self.name) != (other.kind, &other.name)
            && self.is_active()
            && other.is_active()
            && self.target.matches(&other.target)
    }

    /// Whether this autoscaler is active on a target that `old` was not active on.
    pub fn acquires_new_target(&self, old: Option<&Self>) -> bool {
        self.is_active() && !old.is_some_and(|old| old.is_active() && old.target == self.target)
    }

    /// Whether `self` wins over `other` if they overlap. The older wins, with ties broken by name.
    pub fn precedes(&self, other: &Self) -> bool {
        (self.created_at, &self.name, self.kind) < (other.created_at, &other.name, other.kind)
    }

    fn find_policy(&self, container: &str) -> Option<&CompiledPolicy> {
        let wildcard =
            || self.policy_indexes.get(ANY_CONTAINER).filter(|_| self.kind == Kind::Upstream);
        self.policies.get(*self.policy_indexes.get(container).or_else(wildcard)?)
    }

    /// Returns the control for the `resource` request of `container`, if the autoscaler sets that
    /// request.
    fn find_control(&self, container: &str, resource: Resource) -> Option<&ResourceControl> {
        static UNBOUNDED: ResourceControl =
            ResourceControl { values: ControlledValues::RequestsAndLimits, min: None, max: None };
        let control = match self.find_policy(container) {
            Some(policy) => policy.controls[resource].as_ref()?,
            None => controls_by_default(self.kind, resource).then_some(&UNBOUNDED)?,
        };
        (!self.is_off && control.values != ControlledValues::LimitsOnly).then_some(control)
    }

    /// Whether the autoscaler sets this request, permanently or during a startup boost.
    pub(crate) fn writes_request(&self, container: &str, resource: Resource) -> bool {
        let boosts =
            || self.has_boost || self.find_policy(container).is_some_and(|it| it.has_boost);
        self.find_control(container, resource).is_some() || (resource == Resource::Cpu && boosts())
    }
}

impl fmt::Display for Autoscaler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.name)
    }
}
