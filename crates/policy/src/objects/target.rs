//! References to workloads, and the built-in kinds that create pods.

use std::fmt;

use compact_str::CompactString;

use crate::common::text::truncate_text;

/// One more than the length of the longest valid name, so that a truncated name stays invalid.
const MAX_NAME_BYTES: usize = 254;

pub(crate) fn truncate_name(name: &str) -> CompactString {
    name[..name.ceil_char_boundary(MAX_NAME_BYTES)].into()
}

/// A reference to an object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// `None` matches any group.
    pub group: Option<CompactString>,
    pub kind: CompactString,
    pub name: CompactString,
}

impl Target {
    pub fn new(api_version: &str, kind: &str, name: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let group = (!api_version.is_empty()).then(|| truncate_name(group));
        Self { group, kind: truncate_name(kind), name: truncate_name(name) }
    }

    /// Whether `self` and `other` may refer to the same object.
    pub fn matches(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.name == other.name
            && self.group.as_ref().zip(other.group.as_ref()).is_none_or(|(a, b)| a == b)
    }

    /// Returns the fields that exceed Kubernetes' length limits, each with its limit in bytes.
    pub fn list_oversized_fields(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let group = self.group.as_deref().unwrap_or_default();
        [
            ("apiVersion", group, 253),
            ("kind", self.kind.as_str(), 63),
            ("name", self.name.as_str(), 253),
        ]
        .into_iter()
        .filter_map(|(field, value, max_bytes)| {
            (value.len() > max_bytes).then_some((field, max_bytes))
        })
    }

    pub fn workload_kind(&self) -> Option<WorkloadKind> {
        WorkloadKind::ALL.into_iter().find(|known| {
            let (group, kind, _) = known.group_kind_plural();
            self.kind == kind && self.group.as_ref().is_none_or(|own_group| own_group == group)
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", truncate_text(&self.kind, 63), truncate_text(&self.name, 253))
    }
}

/// The built-in kinds that create pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkloadKind {
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
}

impl WorkloadKind {
    pub const ALL: [Self; 7] = [
        Self::CronJob,
        Self::DaemonSet,
        Self::Deployment,
        Self::Job,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::StatefulSet,
    ];

    pub fn from_group_kind(group: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| {
            (known.group_kind_plural().0, known.group_kind_plural().1) == (group, kind)
        })
    }

    pub fn from_resource(group: &str, plural: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| {
            (known.group_kind_plural().0, known.group_kind_plural().2) == (group, plural)
        })
    }

    pub fn group_kind_plural(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::CronJob => ("batch", "CronJob", "cronjobs"),
            Self::DaemonSet => ("apps", "DaemonSet", "daemonsets"),
            Self::Deployment => ("apps", "Deployment", "deployments"),
            Self::Job => ("batch", "Job", "jobs"),
            Self::ReplicaSet => ("apps", "ReplicaSet", "replicasets"),
            Self::ReplicationController => ("", "ReplicationController", "replicationcontrollers"),
            Self::StatefulSet => ("apps", "StatefulSet", "statefulsets"),
        }
    }

    pub fn has_replicas(self) -> bool {
        !matches!(self, Self::CronJob | Self::DaemonSet | Self::Job)
    }

    pub fn to_target(self, name: &str) -> Target {
        let (group, kind, _) = self.group_kind_plural();
        Target { group: Some(group.into()), kind: kind.into(), name: name.into() }
    }
}
