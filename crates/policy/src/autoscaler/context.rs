//! The related objects that an autoscaler is validated against.

use std::borrow::Cow;
use std::sync::Arc;

use plimsoll_api::{GlobalResourceQuotaSpec, QuotaSpec};
use plimsoll_quantity::Quantity;
use serde::Deserialize;

use super::container_policy::ANY_CONTAINER;
use super::{Autoscaler, HorizontalAutoscaler, MAX_CONTAINERS};
use crate::objects::cache_limits::has_too_many_scopes;
use crate::objects::cost::{ComputeResource, Nullable, ResourceAmounts};
use crate::objects::{
    ContainerRole, ContainerSize, LimitRange, PartialObject, PerResource, PodSize, PodTemplate,
    Workload,
};
use crate::quota::standard::{Measure, Quota};

/// The result of looking up an autoscaler's target.
#[derive(Clone, Debug, Default)]
pub enum TargetLookup {
    /// The target is of a custom kind, or its kind has not been listed yet.
    #[default]
    Unknown,
    NoSuchKind,
    Missing,
    Found(Arc<Workload>),
}

/// The objects that affect the autoscalers of one target.
#[derive(Debug, Default)]
pub struct AutoscalerContext {
    pub workload: TargetLookup,
    /// The vertical autoscalers of the target, which may include the one being validated.
    pub autoscalers: Vec<Arc<Autoscaler>>,
    pub horizontal_autoscalers: Vec<Arc<HorizontalAutoscaler>>,
    pub limit_ranges: Vec<Arc<LimitRange>>,
    pub quota_limits: Vec<QuotaLimit>,
    /// The distinct node sizes in the cluster.
    pub nodes: Arc<[NodeSize]>,
    /// The class that sets the requests of the target's pods.
    pub class: Option<OvercommitSummary>,
}

/// What the autoscaler rules need to know about an OvercommitClass.
#[derive(Debug)]
pub struct OvercommitSummary {
    /// The name and ratios of the class, for messages.
    pub(crate) description: String,
    /// Whether the class lowers the requests of each resource.
    pub(crate) is_scaled: PerResource<bool>,
}

impl TargetLookup {
    pub fn workload(&self) -> Option<&Workload> {
        match self {
            Self::Found(workload) => Some(workload),
            _ => None,
        }
    }

    pub(super) fn template(&self) -> Option<&PodTemplate> {
        self.workload()?.template.as_deref()
    }
}

impl AutoscalerContext {
    /// Returns the size of the target's pod or, if that is unknown, of a pod with one container for
    /// each policy. Returns `None` above `MAX_CONTAINERS`.
    pub(super) fn get_pod_size(&self, autoscaler: &Autoscaler) -> Option<Cow<'_, PodSize>> {
        let template_size = self.workload.template().map(|template| &template.size);
        if template_size.map_or(0, |pod| pod.containers.len()).max(autoscaler.policies.len())
            > MAX_CONTAINERS
        {
            return None;
        }
        if let Some(pod) = template_size {
            return Some(Cow::Borrowed(pod));
        }
        let names = autoscaler.policies.iter().map(|policy| policy.container.clone());
        let names = names.chain(autoscaler.policies.is_empty().then(|| ANY_CONTAINER.into()));
        let containers = names.map(|name| ContainerSize {
            name,
            role: ContainerRole::App,
            ..Default::default()
        });
        Some(Cow::Owned(PodSize { containers: containers.collect(), ..PodSize::default() }))
    }
}

/// A compiled ResourceQuota. One with too many scopes is compiled with no keys.
#[derive(Debug, PartialEq)]
pub struct NativeQuota(pub Quota);

impl NativeQuota {
    pub fn from_object<Status>(object: &PartialObject<QuotaSpec, Status>) -> Self {
        let quota = Some(&*object.spec).filter(|spec| !has_too_many_scopes(spec));
        let spec = GlobalResourceQuotaSpec {
            quota: quota.cloned().unwrap_or_default(),
            ..Default::default()
        };
        Self(Quota::compile(&object.metadata.name, &spec).0)
    }
}

/// A quota's limit on cpu or memory.
#[derive(Debug)]
pub struct QuotaLimit {
    /// Names the limit in messages, as in `requests.cpu of ResourceQuota compute`.
    pub(super) description: String,
    pub(super) compute: ComputeResource,
    pub(super) hard: Quantity,
}

impl QuotaLimit {
    /// Returns the limits of `quota` that the pods of `workload` count against. `kind` is the
    /// quota's kind.
    pub fn list_applicable(
        kind: &str,
        quota: &Quota,
        workload: &TargetLookup,
    ) -> impl Iterator<Item = Self> {
        let applies = quota.counts_pod(workload.template().map(|template| &template.usage));
        quota.keys().iter().filter(move |_| applies).filter_map(move |key| {
            let Measure::Compute(amount) = key.measure else { return None };
            let description = format!("{} of {kind} {}", key.name, quota.name());
            Some(Self { description, compute: amount, hard: key.hard })
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    allocatable: Nullable<ResourceAmounts>,
}

/// A node's allocatable CPU and memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeSize(pub(super) PerResource<Quantity>);

impl NodeSize {
    pub fn from_object<Spec>(node: &PartialObject<Spec, NodeStatus>) -> Self {
        Self(PerResource::new(|resource| {
            resource.get_amount(&node.status.allocatable).unwrap_or_default()
        }))
    }
}
