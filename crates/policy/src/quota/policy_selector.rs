//! The namespace selectors of quotas, for the guard on namespace labels.

use super::standard::Quota;
use super::{QuotaReference, custom};
use crate::namespace_labels::{PolicyKind, PolicySelector};

impl PolicyKind {
    pub const QUOTA: Self =
        Self { rank: 0, plural: "globalresourcequotas", display_name: "GlobalResourceQuota" };
    pub const CUSTOM_QUOTA: Self =
        Self { rank: 1, plural: "globalcustomquotas", display_name: "GlobalCustomQuota" };
}

impl<'a> PolicySelector<'a> {
    pub fn from_quota(quota: &'a Quota, is_enforced: bool) -> Self {
        Self {
            kind: PolicyKind::QUOTA,
            name: quota.name(),
            selectors: quota.selectors(),
            is_enforced,
        }
    }

    /// Returns None for a CustomQuota, which does not select by labels.
    pub fn from_custom_quota(quota: &'a custom::Quota, is_enforced: bool) -> Option<Self> {
        let (name, selectors) = (QuotaReference::parse(quota.name()).name, quota.selectors());
        quota.is_global().then_some(Self {
            kind: PolicyKind::CUSTOM_QUOTA,
            name,
            selectors,
            is_enforced,
        })
    }
}
