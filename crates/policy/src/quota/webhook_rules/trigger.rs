//! The requests that can raise a quota's usage.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;

use crate::common::selector::Selector;
use crate::objects::cost::{DEVICE_CLAIMS, PODS, SERVICES, VOLUME_CLAIMS};
use crate::quota::custom;
use crate::quota::custom::RequiredFields;
use crate::quota::standard::{Measure, Quota};
use crate::webhook_rules::build_rule;

/// An intercepted operation, and the group resource that it applies to.
pub(super) type Trigger<'a> = (InterceptedOperation, &'a str);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum InterceptedOperation {
    Create,
    PodResize,
    PodDeadline,
    ServiceUpdate,
    VolumeClaimUpdate,
    /// The remaining variants are for custom quotas. Their match conditions are fixed, so that no
    /// quota can widen what is intercepted in the namespaces of another.
    LabelUpdate,
    ObjectUpdate,
    Scale,
}

/// One resource that a custom quota counts.
pub struct CountedResource<'a> {
    pub quota: &'a custom::Quota,
    pub is_enforced: bool,
    pub group_resource: &'a str,
    pub required_fields: RequiredFields,
    pub is_cluster_scoped: bool,
    pub has_scale: bool,
}

impl<'a> CountedResource<'a> {
    /// Returns None for a cluster-scoped resource, which namespace selectors do not apply to.
    pub(crate) fn selectors(&self) -> Option<&'a [Selector]> {
        (!self.is_cluster_scoped).then(|| self.quota.selectors())
    }

    pub(super) fn list_triggers(&self) -> BTreeSet<Trigger<'a>> {
        let update = match self.required_fields {
            RequiredFields::Nothing => None,
            RequiredFields::Labels => Some(InterceptedOperation::LabelUpdate),
            RequiredFields::Metadata | RequiredFields::Whole => {
                Some(InterceptedOperation::ObjectUpdate)
            }
        };
        let scale = (self.has_scale && self.required_fields == RequiredFields::Whole)
            .then_some(InterceptedOperation::Scale);
        [Some(InterceptedOperation::Create), update, scale]
            .into_iter()
            .flatten()
            .map(|it| (it, self.group_resource))
            .collect()
    }
}

pub(super) fn list_standard_triggers(quota: &Quota) -> BTreeSet<Trigger<'_>> {
    let mut triggers = BTreeSet::new();
    for key in quota.keys() {
        let by_amount = match key.measure {
            Measure::Compute(_) => Some(InterceptedOperation::PodResize),
            Measure::NodePorts | Measure::LoadBalancers => {
                Some(InterceptedOperation::ServiceUpdate)
            }
            Measure::Storage | Measure::StorageOfClass(_) | Measure::ClaimsOfClass(_) => {
                Some(InterceptedOperation::VolumeClaimUpdate)
            }
            Measure::Objects
            | Measure::LivePods
            | Measure::PodResource(_)
            | Measure::DevicesOfClass(_) => None,
        };
        // A deadline can be added but not removed, so no update brings a pod into NotTerminating.
        let by_scope = [
            quota.selects_terminating_pods().then_some(InterceptedOperation::PodDeadline),
            quota.selects_by_attributes_class().then_some(InterceptedOperation::VolumeClaimUpdate),
        ];
        triggers.insert((InterceptedOperation::Create, key.group_resource.as_str()));
        let updates = by_scope.into_iter().chain([by_amount]).flatten();
        triggers.extend(updates.map(|operation| (operation, operation.group_resource())));
    }
    triggers
}

/// One rule for each API group, version and scope among `group_resources`.
pub(crate) fn build_trigger_rules(
    intercepted: InterceptedOperation,
    group_resources: &[&str],
    versions: &BTreeMap<String, String>,
    cluster_scoped: &BTreeSet<&str>,
) -> Vec<RuleWithOperations> {
    let mut by_api = BTreeMap::<_, Vec<_>>::new();
    for &group_resource in group_resources {
        let (plural, group) = crate::split_group_resource(group_resource);
        let version = if group.is_empty() || group_resource == DEVICE_CLAIMS {
            // The cost of these resources depends on their fields, so they must arrive in the
            // version that is decoded.
            "v1"
        } else {
            versions.get(group_resource).map_or("*", String::as_str)
        };
        let scope = if cluster_scoped.contains(group_resource) { "Cluster" } else { "Namespaced" };
        let resources = intercepted
            .subresources(group_resource)
            .iter()
            .map(|suffix| format!("{plural}{suffix}"));
        by_api.entry((group, version, scope)).or_default().extend(resources);
    }
    let operation = if intercepted == InterceptedOperation::Create { "CREATE" } else { "UPDATE" };
    let rules = by_api.into_iter().map(|((group, version, scope), resources)| RuleWithOperations {
        resources: Some(resources),
        scope: Some(scope.into()),
        ..build_rule(&[operation], group, version, &[])
    });
    rules.collect()
}

impl InterceptedOperation {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::PodResize => "pod-resize",
            Self::PodDeadline => "pod-deadline",
            Self::ServiceUpdate => "service-update",
            Self::VolumeClaimUpdate => "volume-claim-update",
            Self::LabelUpdate => "relabel",
            Self::ObjectUpdate => "edit",
            Self::Scale => "scale",
        }
    }

    /// The group resource that an update under a GlobalResourceQuota applies to.
    fn group_resource(self) -> &'static str {
        match self {
            Self::ServiceUpdate => SERVICES,
            Self::VolumeClaimUpdate => VOLUME_CLAIMS,
            _ => PODS,
        }
    }

    fn subresources(self, group_resource: &str) -> &'static [&'static str] {
        match (self, group_resource) {
            // A write to the status of a missing Service creates the Service.
            (Self::Create, SERVICES) => &["", "/status"],
            (Self::PodResize, _) => &["/resize"],
            (Self::ObjectUpdate, PODS) => &["", "/ephemeralcontainers", "/resize"],
            (Self::Scale, _) => &["/scale"],
            _ => &[""],
        }
    }
}
