//! The interface through which the protocol reads a quota.

use crate::amounts::Amounts;
use crate::limit::Limit;
use crate::types::Name;

/// A quota's limits, namespace selector and cost function.
pub trait QuotaDefinition: PartialEq {
    /// The namespace labels that [`Self::selects_namespace`] matches.
    type Labels: Default + PartialEq;
    /// The cached projection of an object.
    type Object: Clone + PartialEq;

    /// Unique among quotas. A request acquires capacity from its quotas in name order.
    fn name(&self) -> &str;

    fn limits(&self) -> &[Limit];

    /// False in Audit mode, where the quota only reports the requests that it would deny.
    fn is_enforced(&self) -> bool;

    /// Also called with [`crate::CLUSTER_SCOPE`], for cluster-scoped objects.
    fn selects_namespace(&self, namespace: &str, labels: &Self::Labels) -> bool;

    /// Returns one amount for each limit. A negative amount frees capacity for other objects.
    fn compute_cost(&self, group_resource: &str, object: &Self::Object) -> Amounts;

    /// False if `object` lacks a field that this definition reads, for example because it was
    /// cached before the quota was created. The quota then grants no capacity until the object is
    /// amended or deleted.
    fn can_evaluate(&self, _group_resource: &str, _object: &Self::Object) -> bool {
        true
    }

    /// Whether the quota's status lists individual objects, and so can change while the totals do
    /// not.
    fn has_per_object_status(&self) -> bool {
        false
    }

    /// The resources of all limits, including duplicates.
    fn group_resources(&self) -> impl Iterator<Item = &str> {
        self.limits().iter().flat_map(|limit| &limit.group_resources).map(Name::as_str)
    }

    fn counts_resource(&self, group_resource: &str) -> bool {
        self.group_resources().any(|counted| counted == group_resource)
    }
}
