//! Blocks workloads in a namespace until the ResourceQuotas of all its pools are enforced.
//!
//! The leader then sets [`READY_LABEL`]. The API server calls the gate only for namespaces without
//! that label, so labelled namespaces admit workloads during an outage.

use std::collections::BTreeSet;

use super::{NativeQuota, Pool, parse_pool_name};
use crate::Labels;
use crate::common::text::hash_text;

/// Marks a namespace in which the ResourceQuota of every selecting pool is enforced.
pub const READY_LABEL: &str = "plimsoll.dev/pool-ready";

impl Pool {
    /// Returns the resources whose creation waits for the pool's quota. ResourceQuotas are
    /// excluded, or the quota itself would be blocked.
    pub(crate) fn get_gated_kinds(&self) -> BTreeSet<&str> {
        let kinds = self.limited_keys.iter().map(|key| key.group_resource.as_str());
        kinds.filter(|kind| *kind != "resourcequotas").collect()
    }

    /// Equal for two pools if the gate intercepts the same requests for them.
    pub fn get_gate_digest(&self) -> u64 {
        let selectors = Vec::from_iter(self.selectors().iter().map(|it| it.to_label_selector()));
        hash_text(&serde_json::json!([selectors, self.get_gated_kinds()]).to_string())
    }

    /// Whether `quota` is this pool's, and Kubernetes enforces it.
    pub fn is_enforced_by(&self, quota: &NativeQuota) -> bool {
        parse_pool_name(&quota.name) == Some(self.name())
            && quota.owner.as_ref() == Some(&self.uid)
            && quota.was_ever_counted()
    }

    /// The denial for a request in `namespace` that timed out waiting for this pool's quota.
    pub fn explain_missing_quota(&self, namespace: &str) -> String {
        format!(
            "ResourcePool {} has no ResourceQuota in force in namespace {namespace} yet; try again shortly. \
             If this persists, ask an administrator to read the pool's status.",
            self.name()
        )
    }
}

/// Whether a namespace should have [`READY_LABEL`]. `pools` are the enforcing ones, and `quotas`
/// are those in the namespace.
pub fn is_namespace_ready(pools: &[&Pool], labels: &Labels, quotas: &[&NativeQuota]) -> bool {
    let mut selecting = pools.iter().filter(|pool| pool.selects(labels)).peekable();
    selecting.peek().is_some()
        && selecting.all(|pool| quotas.iter().any(|quota| pool.is_enforced_by(quota)))
}

/// Whether [`READY_LABEL`] is still true after a write that changes a namespace's labels from
/// `old_labels` to `new_labels`. `pools` are the enforcing ones.
pub fn keeps_ready_label(pools: &[&Pool], old_labels: &Labels, new_labels: &Labels) -> bool {
    old_labels.contains_key(READY_LABEL)
        && pools.iter().all(|pool| pool.selects(old_labels) || !pool.selects(new_labels))
}
