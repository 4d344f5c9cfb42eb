//! The selectors of all policies that choose namespaces by label.

use std::sync::Arc;

use plimsoll_api::Mode;
use plimsoll_policy::namespace_labels::PolicySelector;
use plimsoll_policy::replication::ReplicationSelector;

/// A snapshot of one feature's policies.
pub(crate) trait PolicySelectors: Send + Sync {
    /// `cluster_mode` is the mode of the configuration.
    fn list_namespace_selectors(&self, _cluster_mode: Mode) -> Vec<PolicySelector<'_>> {
        Vec::new()
    }

    fn list_replication_selectors(&self) -> &[Arc<ReplicationSelector>] {
        &[]
    }
}

/// The snapshots of all features.
pub(crate) struct SelectingPolicies {
    pub(super) snapshots: Vec<Box<dyn PolicySelectors>>,
    pub(super) cluster_mode: Mode,
}

impl SelectingPolicies {
    /// The selectors of quotas, pools and overcommit restrictions.
    pub(crate) fn list_resource_selectors(&self) -> impl Iterator<Item = PolicySelector<'_>> {
        self.snapshots.iter().flat_map(|it| it.list_namespace_selectors(self.cluster_mode))
    }

    /// The namespace selector of each global replication. It applies only within the Tenants that
    /// the replication selects.
    pub(crate) fn list_replication_selectors(
        &self,
    ) -> impl Iterator<Item = (&ReplicationSelector, PolicySelector<'_>)> {
        self.iter_replications().map(|it| (it, it.to_namespace_selector(self.cluster_mode)))
    }

    /// The selectors that read the labels of Tenants.
    pub(crate) fn list_tenant_selectors(&self) -> impl Iterator<Item = PolicySelector<'_>> {
        self.iter_replications().map(|it| it.to_tenant_selector(self.cluster_mode))
    }

    fn iter_replications(&self) -> impl Iterator<Item = &ReplicationSelector> {
        self.snapshots.iter().flat_map(|it| it.list_replication_selectors()).map(Arc::as_ref)
    }
}
