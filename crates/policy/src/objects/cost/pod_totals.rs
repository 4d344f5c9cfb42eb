//! Adds up a pod's requests and limits.

use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use jiff::{SignedDuration, Timestamp};
use plimsoll_quantity::Quantity;
use smallvec::SmallVec;

use super::amounts::{ResourceAmounts, Resources};
use super::pod::{Container, ContainerStatus, Spec};
use super::pod_usage::limit_other_amounts;
use super::{ComputeResource, CostSource, Metadata, ObjectUsage, Pod, PodUsage};

impl CostSource for Pod {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn compute_usage(&self) -> ObjectUsage {
        let usage = if self.has_finished() {
            PodUsage::from_finished_pod(self)
        } else {
            PodUsage::from_live_pod(self)
        };
        ObjectUsage::Pod(Arc::new(usage))
    }

    /// `deletionTimestamp` already includes the grace period. Like Kubernetes' ResourceQuota, this
    /// waits for a second grace period before it stops charging for the pod.
    fn compute_expiry(&self) -> Option<(Timestamp, ObjectUsage)> {
        let grace = SignedDuration::from_secs(self.metadata.deletion_grace_period_seconds?);
        let expiry_time = self.metadata.deletion_timestamp?.checked_add(grace).ok()?;
        (!self.has_finished())
            .then(|| (expiry_time, ObjectUsage::Pod(Arc::new(PodUsage::from_finished_pod(self)))))
    }

    /// A finished pod's addresses are reused by other pods, and a host network pod has its node's
    /// addresses.
    fn addresses(&self) -> &[IpAddr] {
        if *self.spec.host_network || self.has_finished() { &[] } else { &self.status.addresses }
    }
}

impl PodUsage {
    /// The usage of a pod that has finished, or whose deletion grace period has expired twice.
    fn from_finished_pod(pod: &Pod) -> Self {
        Self::from_scope_traits(&pod.spec, pod.is_best_effort())
    }

    /// A usage with no amounts, and only the properties that scopes select on.
    pub(crate) fn from_scope_traits(spec: &Spec, is_best_effort: bool) -> Self {
        Self {
            has_deadline: spec.active_deadline_seconds.is_some(),
            is_best_effort,
            crosses_namespaces: spec.affinity.crosses_namespaces(),
            priority_class: Some((*spec.priority_class_name).clone())
                .filter(|name| !name.is_empty()),
            ..Self::default()
        }
    }

    fn from_live_pod(pod: &Pod) -> Self {
        let statuses = pod.sort_statuses_by_name();
        let requests = pod.compute_total(RequirementType::Requests, &statuses);
        let limits = pod.compute_total(RequirementType::Limits, &statuses);
        let compute = [requests.cpu, requests.memory, limits.cpu, limits.memory];
        let others = [("limits.", &limits), ("requests.", &requests)].into_iter().flat_map(
            |(requirement_type, total)| {
                let amounts = total.others.iter().filter(|(_, amount)| amount.is_positive());
                amounts.map(move |(name, amount)| {
                    (CompactString::new(requirement_type) + name, amount.nanos())
                })
            },
        );
        let unspecified_mask = ComputeResource::ALL
            .into_iter()
            .filter(|&amount| pod.list_containers_without(amount).next().is_some());
        Self {
            compute: compute.map(|amount| amount.unwrap_or_default().nanos()),
            others: limit_other_amounts(others.collect()),
            unspecified_mask: unspecified_mask.map(ComputeResource::bit).sum(),
            is_live: true,
            ..Self::from_finished_pod(pod)
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum RequirementType {
    Requests,
    Limits,
}

impl RequirementType {
    fn select_amounts(self, resources: &Resources) -> &ResourceAmounts {
        match self {
            Self::Requests => &resources.requests,
            Self::Limits => &resources.limits,
        }
    }
}

impl Pod {
    /// The names of the containers that must specify `amount` and do not. If the pod has any
    /// pod-level resource, no container must.
    pub(crate) fn list_containers_without(
        &self,
        amount: ComputeResource,
    ) -> impl Iterator<Item = &str> {
        let has_pod_level_resources = self
            .list_pod_level_amounts(RequirementType::Requests)
            .chain(self.list_pod_level_amounts(RequirementType::Limits))
            .next()
            .is_some();
        self.all_containers()
            .filter(move |container| {
                !has_pod_level_resources && amount.get_specified(&container.resources).is_none()
            })
            .map(|container| container.name.as_str())
    }

    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.containers.iter().chain(self.spec.init_containers.iter())
    }

    fn list_pod_level_amounts(
        &self,
        requirement_type: RequirementType,
    ) -> impl Iterator<Item = (&str, Quantity)> {
        requirement_type
            .select_amounts(&self.spec.resources)
            .iter()
            .filter(|(name, _)| is_pod_level(name))
    }

    /// The API server sets `status.qosClass` before admission, and it never changes. The class is
    /// computed here only for a pod without that field.
    fn is_best_effort(&self) -> bool {
        if !self.status.qos_class.is_empty() {
            return *self.status.qos_class == "BestEffort";
        }
        let containers = self.all_containers().map(|container| &container.resources);
        !containers.chain([&self.spec.resources]).any(|resources| {
            ComputeResource::ALL
                .iter()
                .any(|amount| amount.get_specified(resources).is_some_and(Quantity::is_positive))
        })
    }

    fn sort_statuses_by_name(&self) -> SmallVec<&ContainerStatus, 8> {
        let all =
            self.status.container_statuses.iter().chain(self.status.init_container_statuses.iter());
        let mut statuses: SmallVec<_, 8> = all.collect();
        statuses.sort_unstable_by_key(|status| status.name.as_str());
        statuses
    }

    fn compute_total(
        &self,
        requirement_type: RequirementType,
        statuses: &[&ContainerStatus],
    ) -> ResourceAmounts {
        let get_running_amounts =
            |container| (true, compute_running_amounts(container, requirement_type, statuses));
        let init = self.spec.init_containers.iter().map(|container| match container.is_sidecar() {
            true => get_running_amounts(container),
            false => (false, requirement_type.select_amounts(&container.resources).clone()),
        });
        let mut total =
            compute_peak_amounts(init.chain(self.spec.containers.iter().map(get_running_amounts)));
        for (name, amount) in self.list_pod_level_amounts(requirement_type) {
            *total.entry_mut(name) = amount;
        }
        for (name, overhead) in self.spec.overhead.iter() {
            // A pod with no limit stays unlimited, whatever its overhead.
            if requirement_type == RequirementType::Requests || total.get(name).is_positive() {
                *total.entry_mut(name) += overhead;
            }
        }
        total
    }
}

/// Whether `resource` may appear in a pod's `spec.resources`.
pub(crate) fn is_pod_level(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory") || resource.starts_with("hugepages-")
}

/// The peak of the amounts that `containers` use concurrently. They are in start order, each with
/// whether it keeps running.
pub(crate) fn compute_peak_amounts(
    containers: impl Iterator<Item = (bool, ResourceAmounts)>,
) -> ResourceAmounts {
    let mut total = ResourceAmounts::default();
    let mut init_peak = ResourceAmounts::default();
    for (keeps_running, amounts) in containers {
        if keeps_running {
            total.add(amounts.iter());
        } else {
            // An init container runs beside the sidecars listed before it, which are all that
            // `total` includes so far.
            init_peak
                .raise_to(amounts.iter().map(|(name, amount)| (name, amount + total.get(name))));
        }
    }
    total.raise_to(init_peak.iter());
    total
}

/// The larger of a container's spec and its status, which differ during a resize.
///
/// Kubernetes' ResourceQuota ignores the spec while a resize is `Infeasible`. That admits a resize
/// of any size at no cost, which takes effect once the condition clears. Here the spec always
/// counts.
fn compute_running_amounts(
    container: &Container,
    requirement_type: RequirementType,
    statuses: &[&ContainerStatus],
) -> ResourceAmounts {
    let mut amounts = requirement_type.select_amounts(&container.resources).clone();
    let first = statuses.partition_point(|status| *status.name < *container.name);
    for status in statuses[first..].iter().take_while(|status| *status.name == *container.name) {
        let Some(resources) = &status.resources else { continue };
        amounts.raise_to(requirement_type.select_amounts(resources).iter());
        if requirement_type == RequirementType::Requests {
            amounts.raise_to(status.allocated_resources.iter());
        }
    }
    amounts
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::objects::cost::pod_usage::MAX_OTHER_AMOUNTS;
    use crate::testing::{decode, parse_quantity};

    #[test]
    fn a_pod_with_very_many_resources_is_bounded_and_never_undercounted() {
        let build_usage = |count: usize| {
            let requests: Value = (1..=count).map(|n| (format!("example.com/r{n}"), n)).collect();
            let containers = json!([{"resources": {"requests": requests}}]);
            PodUsage::from_live_pod(&decode(&json!({"spec": {"containers": containers}})))
        };
        let keys = ["r1", "r1000", "absent"].map(|name| format!("requests.example.com/{name}"));
        let [exact, bounded] = [MAX_OTHER_AMOUNTS, 1000].map(build_usage);
        assert_eq!(
            keys.each_ref().map(|key| exact.get_other_amount(key)),
            ["1", "0", "0"].map(parse_quantity)
        );
        assert_eq!(
            keys.each_ref().map(|key| bounded.get_other_amount(key)),
            ["936", "1000", "936"].map(parse_quantity)
        );
        assert_eq!(bounded.others.len(), MAX_OTHER_AMOUNTS + 1);
    }
}
