//! The fields of a pod that affect its cost.

use std::net::IpAddr;

use compact_str::CompactString;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use smallvec::SmallVec;

use super::amounts::{ResourceAmounts, Resources};
use super::{Metadata, Nullable};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub(super) metadata: Nullable<Metadata>,
    pub(super) spec: Nullable<Spec>,
    pub(super) status: Nullable<Status>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub(crate) containers: Nullable<Vec<Container>>,
    pub(crate) init_containers: Nullable<Vec<Container>>,
    pub(crate) resources: Nullable<Resources>,
    pub(crate) overhead: Nullable<ResourceAmounts>,
    pub(super) active_deadline_seconds: Option<IgnoredAny>,
    pub(crate) priority_class_name: Nullable<CompactString>,
    pub(super) affinity: Nullable<Affinity>,
    pub(super) host_network: Nullable<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub(crate) name: Nullable<CompactString>,
    pub(crate) resources: Nullable<Resources>,
    restart_policy: Nullable<CompactString>,
}

impl Container {
    /// Meaningful only for an init container.
    pub(crate) fn is_sidecar(&self) -> bool {
        *self.restart_policy == "Always"
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    phase: Nullable<CompactString>,
    pub(super) qos_class: Nullable<CompactString>,
    pub(super) container_statuses: Nullable<Vec<ContainerStatus>>,
    pub(super) init_container_statuses: Nullable<Vec<ContainerStatus>>,
    #[serde(rename = "podIPs", deserialize_with = "deserialize_valid_addresses")]
    pub(super) addresses: Addresses,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    pub(super) name: Nullable<CompactString>,
    pub(super) resources: Option<Resources>,
    pub(super) allocated_resources: Nullable<ResourceAmounts>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Affinity {
    pod_affinity: Nullable<AffinityTerms>,
    pod_anti_affinity: Nullable<AffinityTerms>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct AffinityTerms {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Nullable<Vec<AffinityTerm>>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Nullable<Vec<Preference>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    pod_affinity_term: Nullable<AffinityTerm>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AffinityTerm {
    namespaces: Nullable<Vec<IgnoredAny>>,
    namespace_selector: Option<IgnoredAny>,
}

impl Affinity {
    pub(super) fn crosses_namespaces(&self) -> bool {
        [&self.pod_affinity, &self.pod_anti_affinity].into_iter().any(|terms| {
            let preferred = terms.preferred.iter().map(|preference| &*preference.pod_affinity_term);
            let mut terms = terms.required.iter().chain(preferred);
            terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
        })
    }
}

type Addresses = SmallVec<IpAddr, 2>;

fn deserialize_valid_addresses<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Addresses, D::Error> {
    #[derive(Deserialize)]
    struct PodIp {
        ip: Option<CompactString>,
    }
    let entries = Nullable::<SmallVec<Option<PodIp>, 2>>::deserialize(deserializer)?;
    Ok(entries.iter().flatten().filter_map(|entry| entry.ip.as_ref()?.parse().ok()).collect())
}

pub(crate) fn is_final_phase(phase: &str) -> bool {
    matches!(phase, "Succeeded" | "Failed")
}

impl From<Spec> for Pod {
    fn from(spec: Spec) -> Self {
        let mut pod = Self::default();
        *pod.spec = spec;
        pod
    }
}

impl Pod {
    pub(super) fn has_finished(&self) -> bool {
        is_final_phase(&self.status.phase)
    }
}
