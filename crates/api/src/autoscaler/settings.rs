//! The `autoscalers` section of the PlimsollConfiguration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The mode of each rule for vertical pod autoscalers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerRules {
    /// Each container policy has a name of its own.
    pub names: RuleMode,

    /// Bounds, controlled resources and the other fields are sound.
    pub policy: RuleMode,

    /// No other active vertical autoscaler in the namespace has the same target.
    pub overlap: RuleMode,

    /// No HorizontalPodAutoscaler scales the target on a request that the autoscaler sets.
    pub horizontal: RuleMode,

    /// The namespace's LimitRanges can be satisfied within the bounds.
    pub limit_range: RuleMode,

    /// A pod at its minimums fits each ResourceQuota and GlobalResourceQuota.
    pub quota: RuleMode,

    /// The target and the named containers exist. This rule only ever warns.
    pub target: RuleMode,

    /// There are replicas to spare for an eviction, and a node that fits. This only ever warns.
    pub capacity: RuleMode,

    /// No OvercommitClass covers the same requests. This rule only ever warns.
    pub overcommit: RuleMode,
}

impl Default for AutoscalerRules {
    fn default() -> Self {
        Self {
            names: RuleMode::Enforce,
            policy: RuleMode::Enforce,
            overlap: RuleMode::Enforce,
            horizontal: RuleMode::Audit,
            limit_range: RuleMode::Audit,
            quota: RuleMode::Audit,
            target: RuleMode::Audit,
            capacity: RuleMode::Audit,
            overcommit: RuleMode::Audit,
        }
    }
}

/// Whether a rule refuses, warns or is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RuleMode {
    Enforce,
    Audit,
    Off,
}
