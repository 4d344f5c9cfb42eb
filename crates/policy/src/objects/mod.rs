//! Partial Pod, workload and LimitRange types that several features read, and the cost of objects.

pub(crate) mod cache_limits;
pub mod cost;
mod limit_range;
mod object;
mod pod;
mod target;
mod workload;

use std::fmt;
use std::ops::{Index, IndexMut};

use plimsoll_quantity::Quantity;

use cost::ResourceAmounts;
pub(crate) use limit_range::{Bounds, LimitRangeItem, LimitType};
pub use limit_range::{LimitRange, LimitRangeSpec};
pub use object::{PackedLabels, PartialMetadata, PartialObject};
pub(crate) use pod::{ContainerRole, ContainerSize, ResourceSize};
pub use pod::{Pod, PodSize};
pub(crate) use target::truncate_name;
pub use target::{Target, WorkloadKind};
pub(crate) use workload::PodTemplate;
pub use workload::{Workload, WorkloadSpec, list_pod_owners};

/// The resources that overcommit classes and autoscalers set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    pub(crate) const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|resource| resource.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    /// Returns the smallest amount that a node can allocate: a millicore or a byte.
    pub(crate) fn granularity(self) -> Quantity {
        match self {
            Self::Cpu => Quantity::from_nanos(NANOS_PER_MILLI),
            Self::Memory => Quantity::ONE,
        }
    }

    pub(crate) fn get_amount(self, amounts: &ResourceAmounts) -> Option<Quantity> {
        match self {
            Self::Cpu => amounts.cpu,
            Self::Memory => amounts.memory,
        }
    }
}

pub(crate) const NANOS_PER_MILLI: i128 = 1_000_000;

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One value for each [`Resource`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PerResource<T>([T; 2]);

impl<T> PerResource<T> {
    pub(crate) fn new(value: impl FnMut(Resource) -> T) -> Self {
        Self(Resource::ALL.map(value))
    }
}

impl<T> Index<Resource> for PerResource<T> {
    type Output = T;

    fn index(&self, resource: Resource) -> &T {
        &self.0[resource as usize]
    }
}

impl<T> IndexMut<Resource> for PerResource<T> {
    fn index_mut(&mut self, resource: Resource) -> &mut T {
        &mut self.0[resource as usize]
    }
}
