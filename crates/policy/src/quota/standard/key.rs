//! The keys of `hard`: which resource each one counts, and what it measures.

use compact_str::CompactString;
use plimsoll_api::RawQuantity;
use plimsoll_quantity::Quantity;

use super::countable::check_countable;
use crate::common::limit::parse_limit;
use crate::common::names::{NAME_SYNTAX, is_qualified_name};
use crate::objects::cost::{
    ComputeResource, DEVICE_CLAIMS, ObjectUsage, PODS, SERVICES, VOLUME_CLAIMS,
};

const STORAGE_CLASS_SUFFIX: &str = ".storageclass.storage.k8s.io";
const DEVICE_CLASS_SUFFIX: &str = ".deviceclass.resource.k8s.io";

/// One limit of a quota.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaKey {
    pub name: String,
    /// The resource whose objects are charged.
    pub group_resource: CompactString,
    pub hard: Quantity,
    pub(crate) measure: Measure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Measure {
    Objects,
    LivePods,
    Compute(ComputeResource),
    /// Any other resource of a pod, by its `requests.` or `limits.` key.
    PodResource(CompactString),
    NodePorts,
    LoadBalancers,
    Storage,
    StorageOfClass(CompactString),
    ClaimsOfClass(CompactString),
    DevicesOfClass(CompactString),
}

impl QuotaKey {
    /// Parses one entry of `hard`. An error has the messages for both its name and its value.
    pub(crate) fn parse(name: &str, value: &RawQuantity) -> Result<Self, Vec<String>> {
        let parsed_name = parse_key_name(name);
        let requires_integer =
            parsed_name.as_ref().is_ok_and(|(_, measure)| measure.requires_integer_limit());
        match (parsed_name, parse_limit(value, requires_integer)) {
            (Ok((group_resource, measure)), Ok(hard)) => Ok(Self {
                name: name.to_owned(),
                group_resource: group_resource.into(),
                hard,
                measure,
            }),
            (parsed_name, hard) => Err(parsed_name.err().into_iter().chain(hard.err()).collect()),
        }
    }
}

impl Measure {
    /// The cost of an object of the key's resource.
    pub(super) fn compute_cost(&self, usage: &ObjectUsage) -> Quantity {
        let one_if = |condition: bool| if condition { Quantity::ONE } else { Quantity::ZERO };
        match (self, usage) {
            (Self::LivePods, ObjectUsage::Pod(pod)) => one_if(pod.is_live),
            (Self::Objects | Self::LivePods, _) => Quantity::ONE,
            (Self::Compute(amount), ObjectUsage::Pod(pod)) => pod.get_compute_amount(*amount),
            (Self::PodResource(key), ObjectUsage::Pod(pod)) => pod.get_other_amount(key),
            (Self::NodePorts, ObjectUsage::Service(service)) => {
                i64::from(service.node_ports).into()
            }
            (Self::LoadBalancers, ObjectUsage::Service(service)) => {
                one_if(service.is_load_balancer)
            }
            (Self::Storage, ObjectUsage::VolumeClaim(claim)) => claim.storage,
            (Self::StorageOfClass(class), ObjectUsage::VolumeClaim(claim))
                if claim.storage_class == class =>
            {
                claim.storage
            }
            (Self::ClaimsOfClass(class), ObjectUsage::VolumeClaim(claim)) => {
                one_if(claim.storage_class == class)
            }
            (Self::DevicesOfClass(class), ObjectUsage::DeviceClaim(claim)) => {
                claim.count_devices(class)
            }
            _ => Quantity::ZERO,
        }
    }

    fn requires_integer_limit(&self) -> bool {
        !matches!(self, Self::Compute(_) | Self::PodResource(_) | Self::Storage)
    }
}

fn parse_key_name(name: &str) -> Result<(&str, Measure), String> {
    if !is_qualified_name(name) {
        return Err(format!("a key is an optional domain and '/', then {NAME_SYNTAX}"));
    }
    let Some((domain, rest)) = name.split_once('/') else {
        return parse_unqualified_key_name(name);
    };
    if domain == "count" {
        return check_countable(rest).map(|()| (rest, Measure::Objects));
    }
    if let Some(class) = domain.strip_suffix(STORAGE_CLASS_SUFFIX) {
        return match rest {
            "requests.storage" => Ok((VOLUME_CLAIMS, Measure::StorageOfClass(class.into()))),
            VOLUME_CLAIMS => Ok((VOLUME_CLAIMS, Measure::ClaimsOfClass(class.into()))),
            _ => Err(format!(
                "nothing counts this key; use {domain}/requests.storage or {domain}/{VOLUME_CLAIMS}"
            )),
        };
    }
    if let Some(class) = domain.strip_suffix(DEVICE_CLASS_SUFFIX) {
        return match rest {
            "devices" => Ok((DEVICE_CLAIMS, Measure::DevicesOfClass(class.into()))),
            _ => Err(format!("nothing counts this key; use {domain}/devices")),
        };
    }
    if domain.ends_with("kubernetes.io") {
        return Err("resources in a kubernetes.io domain are never counted; remove the key".into());
    }
    if domain.starts_with("requests.") {
        return Ok((PODS, Measure::PodResource(name.into())));
    }
    let resource = name.strip_prefix("limits.").unwrap_or(name);
    Err(format!("nothing counts this key; for an extended resource use requests.{resource}"))
}

fn parse_unqualified_key_name(name: &str) -> Result<(&str, Measure), String> {
    let request = name.strip_prefix("requests.").unwrap_or(name);
    let build_pod_request =
        || (PODS, Measure::PodResource(CompactString::new("requests.") + request));
    Ok(match name {
        PODS => (PODS, Measure::LivePods),
        "cpu" | "requests.cpu" => (PODS, Measure::Compute(ComputeResource::CpuRequest)),
        "memory" | "requests.memory" => (PODS, Measure::Compute(ComputeResource::MemoryRequest)),
        "limits.cpu" => (PODS, Measure::Compute(ComputeResource::CpuLimit)),
        "limits.memory" => (PODS, Measure::Compute(ComputeResource::MemoryLimit)),
        "ephemeral-storage" | "requests.ephemeral-storage" => build_pod_request(),
        "limits.ephemeral-storage" => (PODS, Measure::PodResource(name.into())),
        "services.nodeports" => (SERVICES, Measure::NodePorts),
        "services.loadbalancers" => (SERVICES, Measure::LoadBalancers),
        "requests.storage" => (VOLUME_CLAIMS, Measure::Storage),
        SERVICES
        | VOLUME_CLAIMS
        | "configmaps"
        | "secrets"
        | "replicationcontrollers"
        | "resourcequotas" => (name, Measure::Objects),
        _ => match request.strip_prefix("hugepages-").map(str::parse::<Quantity>) {
            Some(Ok(size)) if size.is_positive() => build_pod_request(),
            Some(_) => return Err("a page size must follow hugepages-, as in hugepages-2Mi".into()),
            None => return Err(format!("nothing counts this key; {}", suggest_key(name))),
        },
    })
}

fn suggest_key(name: &str) -> String {
    let resource = name.strip_prefix("limits.").unwrap_or(name);
    if resource == "storage" || resource.starts_with("hugepages-") {
        return format!("use requests.{resource}");
    }
    "use pods, services, requests.cpu, limits.memory, requests.storage or the like, \
     requests.<domain>/<name> for an extended resource, or count/<plural>.<group> for any kind"
        .into()
}
