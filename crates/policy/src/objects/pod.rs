//! The requests and limits of a pod, container by container.

use compact_str::CompactString;
use plimsoll_quantity::Quantity;
use serde::Deserialize;
use smallvec::SmallVec;

use super::cost::{
    Nullable, PodSpec, ResourceAmounts, Resources, compute_peak_amounts, is_final_phase,
};
use super::{PartialObject, PerResource, Resource};

/// A pod, or the template of one.
pub type Pod = PartialObject<PodSpec, PodStatus>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    phase: Nullable<CompactString>,
}

impl Pod {
    pub fn has_finished(&self) -> bool {
        is_final_phase(&self.status.phase)
    }

    pub fn compute_size(&self) -> PodSize {
        let init = self.spec.init_containers.iter().enumerate().map(|(index, container)| {
            (
                if container.is_sidecar() { ContainerRole::Sidecar } else { ContainerRole::Init },
                index,
                container,
            )
        });
        let app_containers = self
            .spec
            .containers
            .iter()
            .enumerate()
            .map(|(index, it)| (ContainerRole::App, index, it));
        let containers = init.chain(app_containers).map(|(role, index, container)| {
            ContainerSize::new(&container.name, role, index, &container.resources)
        });
        let pod_level = ContainerSize::new("", ContainerRole::Pod, 0, &self.spec.resources);
        PodSize { containers: containers.collect(), pod_level }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct ResourceSize {
    /// Defaults to the limit, as in the API server.
    pub(crate) request: Option<Quantity>,
    pub(crate) limit: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) enum ContainerRole {
    App,
    Sidecar,
    Init,
    /// The pod-level `resources`.
    #[default]
    Pod,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct ContainerSize {
    pub(crate) name: CompactString,
    pub(crate) role: ContainerRole,
    /// The index in `containers` or `initContainers`.
    pub(crate) index: usize,
    pub(crate) sizes: PerResource<ResourceSize>,
    /// Whether `requests` has any entry.
    pub(crate) has_requests: bool,
}

impl ContainerSize {
    fn new(name: &str, role: ContainerRole, index: usize, resources: &Resources) -> Self {
        let sizes = PerResource::new(|resource| {
            let limit = resource.get_amount(&resources.limits);
            ResourceSize { request: resource.get_amount(&resources.requests).or(limit), limit }
        });
        let has_requests = resources.requests.iter().next().is_some();
        Self { name: name.into(), role, index, sizes, has_requests }
    }

    fn is_guaranteed(&self) -> bool {
        Resource::ALL.into_iter().all(|resource| {
            let ResourceSize { request, limit } = self.sizes[resource];
            request == limit && limit.is_some_and(Quantity::is_positive)
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct PodSize {
    /// The init containers, then the app containers.
    pub(crate) containers: SmallVec<ContainerSize, 3>,
    pub(crate) pod_level: ContainerSize,
}

impl PodSize {
    /// Every container, and then the pod level.
    pub(crate) fn containers_and_pod_level(&self) -> impl Iterator<Item = &ContainerSize> {
        self.containers.iter().chain([&self.pod_level])
    }

    pub(crate) fn app_containers(&self) -> impl Iterator<Item = &ContainerSize> {
        self.containers.iter().filter(|container| container.role == ContainerRole::App)
    }

    /// Returns the peak total of `amount` over the containers that run concurrently.
    pub(crate) fn compute_total(
        &self,
        amount: impl Fn(&ContainerSize) -> Option<Quantity>,
    ) -> Quantity {
        let amounts = self.containers.iter().map(|container| {
            (
                container.role != ContainerRole::Init,
                ResourceAmounts { cpu: amount(container), ..ResourceAmounts::default() },
            )
        });
        compute_peak_amounts(amounts).cpu.unwrap_or_default()
    }

    pub(crate) fn sum_requests(&self, resource: Resource) -> Quantity {
        self.compute_total(|container| container.sizes[resource].request)
    }

    /// Returns what determines the QoS class: the pod level if it sets any resource, and otherwise
    /// the containers.
    fn get_qos_containers(&self) -> &[ContainerSize] {
        match self.pod_level.sizes == PerResource::default() {
            true => &self.containers,
            false => std::slice::from_ref(&self.pod_level),
        }
    }

    pub(crate) fn is_guaranteed(&self) -> bool {
        self.get_qos_containers().iter().all(ContainerSize::is_guaranteed)
    }

    pub(crate) fn has_whole_cores(&self) -> bool {
        let mut limits = self
            .get_qos_containers()
            .iter()
            .filter_map(|container| container.sizes[Resource::Cpu].limit);
        limits.any(Quantity::is_whole)
    }
}
