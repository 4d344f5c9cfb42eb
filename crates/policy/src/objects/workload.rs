//! Workloads that autoscalers target, and the owner chain from a pod to its workload.

use serde::Deserialize;
use smallvec::SmallVec;

use super::cost::{Nullable, ObjectUsage, PodUsage};
use super::{PackedLabels, PartialObject, Pod, PodSize, Target, WorkloadKind};

/// The spec of any [`WorkloadKind`].
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    replicas: Option<i64>,
    template: Nullable<Pod>,
    job_template: Option<Box<PartialObject<WorkloadSpec>>>,
}

#[derive(Debug, PartialEq)]
pub struct Workload {
    pub(crate) controller: Option<Target>,
    pub(crate) replicas: Option<i64>,
    /// `None` if another workload owns this one. Autoscalers ignore such workloads, and they are
    /// numerous.
    pub(crate) template: Option<Box<PodTemplate>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct PodTemplate {
    pub(crate) labels: PackedLabels,
    pub(crate) size: PodSize,
    /// The pod's usage, for matching quota scopes.
    pub(crate) usage: ObjectUsage,
}

impl Workload {
    pub fn from_object(object: &PartialObject<WorkloadSpec>) -> Self {
        let (controller, spec) = (object.metadata.controller(), &object.spec);
        let is_owned_by_workload =
            controller.as_ref().is_some_and(|it| it.workload_kind().is_some());
        let template = (!is_owned_by_workload).then(|| {
            let pod = spec.job_template.as_ref().map_or(&spec.template, |job| &job.spec.template);
            Box::new(PodTemplate {
                labels: pod.metadata.labels.clone(),
                size: pod.compute_size(),
                usage: ObjectUsage::Pod(PodUsage::from_scope_traits(&pod.spec, false).into()),
            })
        });
        Self { controller, replicas: spec.replicas, template }
    }

    pub fn controller(&self) -> Option<&Target> {
        self.controller.as_ref()
    }

    /// Returns the labels of the pod template.
    pub fn labels(&self) -> Option<&PackedLabels> {
        self.template.as_ref().map(|template| &template.labels)
    }
}

/// Returns the direct and indirect controllers of `pod` that an autoscaler may target.
///
/// `find_controller` returns `None` for an uncached workload. A pod is created within milliseconds
/// of its ReplicaSet or Job, so the parent of an uncached one is inferred from its name.
pub fn list_pod_owners(
    pod: &Pod,
    find_controller: impl Fn(WorkloadKind, &str) -> Option<Option<Target>>,
) -> SmallVec<Target, 2> {
    const MAX_OWNER_DEPTH: usize = 4;
    let mut owners = SmallVec::new();
    let mut next = pod.metadata.controller();
    for _ in 0..MAX_OWNER_DEPTH {
        let Some(owner) = next else { break };
        next = owner.workload_kind().and_then(|kind| {
            find_controller(kind, &owner.name)
                .unwrap_or_else(|| infer_parent_from_name(kind, &owner.name, pod))
        });
        if next.as_ref().is_none_or(|parent| parent.workload_kind().is_none()) {
            owners.push(owner);
        }
    }
    owners
}

/// Returns the Deployment or CronJob that would have generated the child name `name`.
fn infer_parent_from_name(kind: WorkloadKind, name: &str, pod: &Pod) -> Option<Target> {
    /// A CronJob appends the minutes since 1970.
    const MINUTE_DIGITS: usize = 8;
    let (parent_name, suffix) = name.rsplit_once('-')?;
    match kind {
        WorkloadKind::ReplicaSet if pod.metadata.labels.get("pod-template-hash")? == suffix => {
            Some(WorkloadKind::Deployment.to_target(parent_name))
        }
        WorkloadKind::Job if suffix.len() == MINUTE_DIGITS && suffix.parse::<u32>().is_ok() => {
            Some(WorkloadKind::CronJob.to_target(parent_name))
        }
        _ => None,
    }
}
