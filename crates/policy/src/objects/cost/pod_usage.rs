//! What a pod costs, in a form of bounded size.

use compact_str::CompactString;
use plimsoll_quantity::Quantity;

use super::Resources;

/// Bounds the memory of a cached pod. Real pods have far fewer resources.
pub(super) const MAX_OTHER_AMOUNTS: usize = 64;

/// The four amounts that nearly every pod has, and that a quota on them requires a pod to specify.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ComputeResource {
    CpuRequest,
    MemoryRequest,
    CpuLimit,
    MemoryLimit,
}

impl ComputeResource {
    pub(super) const ALL: [Self; 4] =
        [Self::CpuRequest, Self::MemoryRequest, Self::CpuLimit, Self::MemoryLimit];

    pub(crate) fn bit(self) -> u8 {
        1 << self as u8
    }

    pub(super) fn get_specified(self, resources: &Resources) -> Option<Quantity> {
        match self {
            Self::CpuRequest => resources.requests.cpu,
            Self::MemoryRequest => resources.requests.memory,
            Self::CpuLimit => resources.limits.cpu,
            Self::MemoryLimit => resources.limits.memory,
        }
    }
}

/// What a pod costs, and the properties that quota scopes select on.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct PodUsage {
    /// Nano-units, indexed by [`ComputeResource`]. They take half the memory of quantities.
    pub(super) compute: [i128; 4],
    /// The other amounts above zero, sorted by quota key, such as `requests.example.com/gpu`.
    /// An entry with an empty key is the amount for every key that is not listed.
    pub(super) others: Box<[(CompactString, i128)]>,
    /// The [`ComputeResource::bit`] of each amount that some container does not specify.
    pub(crate) unspecified_mask: u8,
    /// False once the pod counts only towards `count/pods`.
    pub(crate) is_live: bool,
    pub(crate) has_deadline: bool,
    pub(crate) is_best_effort: bool,
    pub(crate) crosses_namespaces: bool,
    pub(crate) priority_class: Option<CompactString>,
}

impl PodUsage {
    pub(crate) fn get_compute_amount(&self, amount: ComputeResource) -> Quantity {
        Quantity::from_nanos(self.compute[amount as usize])
    }

    pub(crate) fn get_other_amount(&self, key: &str) -> Quantity {
        let search_result = self.others.binary_search_by(|(name, _)| name.as_str().cmp(key));
        let get_fallback = || self.others.first().filter(|(name, _)| name.is_empty());
        let entry = search_result.map_or_else(|_| get_fallback(), |index| self.others.get(index));
        Quantity::from_nanos(entry.map_or(0, |(_, amount)| *amount))
    }
}

/// Keeps the largest amounts. Every other key then costs the largest amount that was dropped, so
/// padding a pod with resources can never lower its cost.
pub(super) fn limit_other_amounts(
    mut amounts: Vec<(CompactString, i128)>,
) -> Box<[(CompactString, i128)]> {
    if amounts.len() > MAX_OTHER_AMOUNTS {
        amounts.sort_by_key(|(_, amount)| std::cmp::Reverse(*amount));
        amounts.truncate(MAX_OTHER_AMOUNTS + 1);
        amounts[MAX_OTHER_AMOUNTS].0 = CompactString::default();
        amounts.sort_unstable();
    }
    amounts.into()
}
