//! The resources that a spec makes Plimsoll list and watch.

use plimsoll_api::{QuotaSpec, TenantSpec};

use super::{HARD_PATH, MAX_KEYS, QuotaKey};
use crate::common::limit::build_key_path;

/// One key of a quota, and the resource that it counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CountedKey {
    /// The key's field path, such as `spec.quota.hard[secrets]`.
    pub path: String,
    /// As in `deployments.apps`.
    pub group_resource: String,
}

impl CountedKey {
    /// For `spec.quota` of a GlobalResourceQuota. Invalid keys are skipped.
    pub fn list_for_quota(spec: &QuotaSpec) -> Vec<Self> {
        Self::list_at_path(HARD_PATH, spec)
    }

    /// For a Tenant's budgets. Kubernetes counts its `resourceQuotas`.
    pub fn list_for_tenant(spec: &TenantSpec) -> Vec<Self> {
        let mut counted_keys = Vec::new();
        for (rule_index, rule) in spec.rules.iter().enumerate() {
            for (index, entry) in rule.quota.iter().enumerate() {
                let path = format!("spec.rules[{rule_index}].quota[{index}].hard");
                counted_keys.extend(Self::list_at_path(&path, &entry.quota));
            }
        }
        counted_keys
    }

    fn list_at_path(path: &str, spec: &QuotaSpec) -> Vec<Self> {
        let keys = spec.hard.iter().take(MAX_KEYS);
        keys.filter_map(|(name, value)| QuotaKey::parse(name, value).ok())
            .map(|key| Self {
                path: build_key_path(path, &key.name),
                group_resource: key.group_resource.into(),
            })
            .collect()
    }
}
