//! What an object will cost once it is applied, and whether that fits.
//!
//! A [`NamespaceContext`] applies to a pod template the defaults and checks that the API server and
//! Plimsoll's webhooks would apply to its pods. A [`UsageDelta`] lists the objects that an apply
//! adds and removes. A [`QuotaUsage`] computes their cost with the functions that admission uses,
//! and a [`Finding`] describes a violated limit.

mod admission;
mod class_defaults;
mod cost_function;
mod costed_object;
mod custom_kinds;
mod diagnostic;
mod field_path;
mod finding;
mod limit_ranges;
mod live_pod;
mod namespace_context;
mod nodes;
mod pod_security;
mod pod_sets;
mod quota_usage;
mod stored_cost;
mod strategy;
mod suggestion;
mod template_scan;
#[cfg(test)]
mod tests;
mod usage_delta;
pub mod webhook_rules;
mod workload;
mod workload_delta;

pub use crate::common::decode::{decode_at_path, join_field_path};
pub use admission::{AdmissionContext, Classes, export_tenant_rules, import_tenant_rules};
pub use class_defaults::{ClassDefault, ClassDefaultKind, ClassObject};
pub use cost_function::{CostFunction, CustomCostFunction};
pub use costed_object::CostedObject;
pub use custom_kinds::{is_built_in_group, may_create_pods, may_resource_create_pods};
pub use diagnostic::{Diagnostic, KeyShortfall, PodCounts, Reason};
pub use field_path::check_pod_set_rule;
pub use finding::{Finding, FindingKind, KeyDeficit, diagnose_excess};
pub use live_pod::{LivePod, MAX_OWNER_DEPTH, get_controller, get_owner, read_reference};
pub use namespace_context::NamespaceContext;
pub use nodes::{Node, NodeCount, NodeSpec};
pub use pod_security::get_enforced_level;
pub use pod_sets::{KindContext, PodSet, PodSets, ScaleDefinition, get_template_reference};
pub use quota_usage::{KeyUsage, NativeStatus, QuotaSource, QuotaUsage, build_tenant_usage};
pub use stored_cost::StoredCost;
pub use usage_delta::{KeyDelta, UsageDelta};
pub use workload::Workload;
pub use workload_delta::LiveState;
