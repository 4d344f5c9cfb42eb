//! The sizes of the benchmark clusters.

use std::fmt;

pub(crate) const DEFAULT_NAMESPACE_COUNT: usize = 50;
pub(crate) const LARGE_NAMESPACE_COUNT: usize = 1000;
const LARGE_QUOTA_COUNT: usize = 5000;

/// Every namespace count that a case's quota selects.
pub(crate) const QUOTA_NAMESPACE_COUNTS: [usize; 3] =
    [1, DEFAULT_NAMESPACE_COUNT, LARGE_NAMESPACE_COUNT];

/// The size of a cluster that cases share. Large clusters are separate, so that they do not slow
/// other cases.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClusterProfile {
    Standard,
    ManyNamespaces,
    ManyQuotas,
}

impl ClusterProfile {
    pub(crate) const ALL: [Self; 3] = [Self::Standard, Self::ManyNamespaces, Self::ManyQuotas];

    pub(crate) fn namespace_count(self) -> usize {
        if self == Self::ManyNamespaces { LARGE_NAMESPACE_COUNT } else { DEFAULT_NAMESPACE_COUNT }
    }

    /// The number of Plimsoll quotas in addition to the measured one.
    pub(crate) fn background_quota_count(self) -> usize {
        if self == Self::ManyQuotas { LARGE_QUOTA_COUNT - 1 } else { 0 }
    }
}

impl fmt::Display for ClusterProfile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} namespaces and {} other quotas",
            self.namespace_count(),
            self.background_quota_count()
        )
    }
}
