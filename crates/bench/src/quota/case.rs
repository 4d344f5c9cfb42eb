//! The benchmark cases: a base case, and variants that each change one parameter.

use clap::ValueEnum;

use super::subject::Subject::{Capsule, Native, NoAdmission, Noop, Plimsoll1, Plimsoll2};
use super::subject::{QuotaSetup, Subject};
use crate::harness::pod::PodSize;
use crate::harness::profile::{ClusterProfile, DEFAULT_NAMESPACE_COUNT, LARGE_NAMESPACE_COUNT};
use crate::harness::value_name::impl_value_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Case {
    /// 64 clients create tiny pods in 50 namespaces, under a quota far from its limit
    Base,
    #[value(name = "clients-1")]
    Clients1,
    #[value(name = "clients-16")]
    Clients16,
    #[value(name = "clients-256")]
    Clients256,
    /// Pods of about 8 KB
    LargePod,
    /// Twice as many creates as the quota allows
    Filling,
    /// The quota is at its limit
    Full,
    /// Each admitted create is followed by a delete
    Churn,
    /// A GlobalCustomQuota sums the pods' CPU requests by a path
    Custom,
    /// Reviews are sent directly to the webhook
    Replay,
    #[value(name = "namespaces-1")]
    Namespaces1,
    #[value(name = "namespaces-1000")]
    Namespaces1000,
    /// As replay, with 5,000 quotas defined
    #[value(name = "replay-5000")]
    Replay5000,
}

impl_value_name!(Case);

impl Case {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    pub(crate) fn client_count(self) -> usize {
        match self {
            Self::Clients1 => 1,
            Self::Clients16 => 16,
            Self::Clients256 => 256,
            _ => 64,
        }
    }

    pub(crate) fn namespace_count(self, subject: Subject) -> usize {
        match self {
            _ if subject == Native => 1,
            Self::Namespaces1 => 1,
            Self::Namespaces1000 => LARGE_NAMESPACE_COUNT,
            _ => DEFAULT_NAMESPACE_COUNT,
        }
    }

    pub(crate) fn pod_size(self) -> PodSize {
        if self == Self::LargePod { PodSize::Large } else { PodSize::Tiny }
    }

    pub(crate) fn quota_setup(self) -> QuotaSetup {
        let (limit, existing_pod_count) = match self {
            Self::Filling => (128, 0),
            Self::Full => (50, 50),
            Self::Churn => (1000, 100),
            _ => (10_000_000, 0),
        };
        QuotaSetup { limit, existing_pod_count, is_custom: self == Self::Custom }
    }

    pub(crate) fn is_replay(self) -> bool {
        matches!(self, Self::Replay | Self::Replay5000)
    }

    pub(crate) fn cluster_profile(self) -> ClusterProfile {
        match self {
            Self::Namespaces1 | Self::Namespaces1000 => ClusterProfile::ManyNamespaces,
            Self::Replay5000 => ClusterProfile::ManyQuotas,
            _ => ClusterProfile::Standard,
        }
    }

    /// Returns the subjects that the targets need or that are most informative, or with
    /// `include_all`, every subject that supports the case.
    pub(crate) fn list_subjects(self, include_all: bool) -> Vec<Subject> {
        match (self, include_all) {
            (Self::Replay5000, _) | (Self::Replay, false) => vec![Noop, Plimsoll1],
            (Self::Custom, false) => vec![Noop, Plimsoll2, Capsule],
            (Self::Custom, true) => vec![NoAdmission, Noop, Plimsoll1, Plimsoll2, Capsule],
            (Self::Replay, true) => vec![Noop, Plimsoll1, Capsule],
            (Self::Namespaces1000, true) => vec![NoAdmission, Noop, Plimsoll1, Plimsoll2, Capsule],
            (Self::Filling | Self::Full, true) => vec![Native, Plimsoll1, Plimsoll2, Capsule],
            (Self::Base, _) | (_, true) => Subject::value_variants().to_vec(),
            (Self::Clients1, _) => vec![Noop, Native, Plimsoll2, Capsule],
            (Self::Clients16 | Self::Clients256 | Self::LargePod, _) => vec![Noop, Plimsoll2],
            (Self::Filling | Self::Full | Self::Churn, _) => vec![Native, Plimsoll2, Capsule],
            (Self::Namespaces1 | Self::Namespaces1000, _) => vec![Plimsoll2],
        }
    }
}
