//! The spec of a vertical autoscaler: upstream's fields, and those of Katalyst's two versions.
//!
//! Modes are plain text and unknown fields are skipped, as both projects keep adding to them.

use compact_str::CompactString;
use plimsoll_api::RawQuantity;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::bounded::{BoundedList, BoundedMap};
use crate::objects::Target;
use crate::objects::cost::Nullable;

pub(super) const POLICIES_PATH: &str = "spec.resourcePolicy.containerPolicies";
pub(super) const TARGET_PATH: &str = "spec.targetRef";
const MAX_POLICIES: usize = 256;
/// The limit on entries in each list or map of one container policy.
const MAX_RESOURCES: usize = 16;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerSpec {
    pub(super) target_ref: Nullable<TargetReference>,
    pub(super) update_policy: Option<UpdatePolicy>,
    pub(super) resource_policy: Nullable<ResourcePolicy>,
    pub(super) recommenders: Nullable<Vec<IgnoredAny>>,
    pub(super) startup_boost: Nullable<StartupBoost>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TargetReference {
    api_version: Nullable<CompactString>,
    kind: Nullable<CompactString>,
    name: Nullable<CompactString>,
}

impl TargetReference {
    pub(super) fn to_target(&self) -> Target {
        Target::new(&self.api_version, &self.kind, &self.name)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UpdatePolicy {
    pub(super) update_mode: Option<CompactString>,
    pub(super) min_replicas: Option<i64>,
    #[serde(rename = "evictAfterOOMSeconds")]
    pub(super) evict_after_oom_seconds: Option<i64>,
    pub(super) pod_updating_strategy: Nullable<CompactString>,
    pub(super) pod_matching_strategy: Nullable<CompactString>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ResourcePolicy {
    pub(super) container_policies: Nullable<BoundedList<ContainerPolicy, MAX_POLICIES>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerPolicy {
    pub(super) container_name: Nullable<CompactString>,
    pub(super) mode: Nullable<CompactString>,
    pub(super) min_allowed: Nullable<BoundedMap<RawQuantity, MAX_RESOURCES>>,
    pub(super) max_allowed: Nullable<BoundedMap<RawQuantity, MAX_RESOURCES>>,
    pub(super) controlled_resources: Option<BoundedList<CompactString, MAX_RESOURCES>>,
    pub(super) controlled_values: Nullable<CompactString>,
    pub(super) controlled_resources_policies:
        Option<BoundedList<SingleResourcePolicy, MAX_RESOURCES>>,
    pub(super) oom_bump_up_ratio: Option<RawQuantity>,
    pub(super) oom_min_bump_up: Option<RawQuantity>,
    pub(super) memory_aggregation_interval_seconds: Option<i64>,
    pub(super) memory_aggregation_interval_count: Option<i64>,
    pub(super) startup_boost: Nullable<StartupBoost>,
}

/// An entry of `controlledResourcesPolicies` in Katalyst's `v1alpha2`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SingleResourcePolicy {
    pub(super) resource_name: Nullable<CompactString>,
    pub(super) min_allowed: Option<RawQuantity>,
    pub(super) max_allowed: Option<RawQuantity>,
    pub(super) controlled_values: Nullable<CompactString>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct StartupBoost {
    pub(super) cpu: Option<Boost>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Boost {
    pub(super) r#type: Nullable<CompactString>,
    pub(super) factor: Option<i64>,
    pub(super) quantity: Option<RawQuantity>,
    pub(super) duration_seconds: Option<i64>,
}
