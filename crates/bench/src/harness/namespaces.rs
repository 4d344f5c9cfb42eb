//! The names and labels of the benchmarks' namespaces.

use serde_json::{Value, json};

pub(crate) const PLIMSOLL_NAMESPACE: &str = "plimsoll-system";
pub(crate) const CAPSULE_NAMESPACE: &str = "capsule-system";
pub(crate) const INDITEX_NAMESPACE: &str = "inditex-system";

pub(crate) fn format_namespace_name(index: usize) -> String {
    format!("team-{index:04}")
}

/// Builds a selector for the first `count` namespaces. `count` must be in
/// [`super::profile::QUOTA_NAMESPACE_COUNTS`].
pub(crate) fn build_namespace_selector(count: usize) -> Value {
    json!({"matchLabels": {format_namespace_count_label(count): "true"}})
}

pub(crate) fn format_namespace_count_label(count: usize) -> String {
    format!("among-first-{count}")
}
