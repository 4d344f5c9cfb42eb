//! The pod status that a simulated node reports.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodSpec, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

/// Returns the patch that updates the status of `pod`, or `None` if the status is current.
pub(crate) fn build_status_patch(
    pod: &Pod,
    is_ready: bool,
    allocate_address: impl FnOnce() -> Ipv4Addr,
) -> Option<Value> {
    let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
    let was_ready = status.container_statuses.iter().flatten().all(|it| it.ready);
    match status.phase.as_deref() {
        Some("Succeeded" | "Failed") => return None,
        Some("Running") if was_ready == is_ready && are_resources_current(spec, status) => {
            return None;
        }
        _ => {}
    }
    let is_finished = pod.owner_references().iter().any(|owner| owner.kind == "Job");
    let start_time = status.start_time.clone().unwrap_or_else(|| Time(Timestamp::now()));
    let address = status.pod_ip.clone().unwrap_or_else(|| allocate_address().to_string());
    let build_condition = |condition_type: &str, is_true: bool| json!({"type": condition_type, "status": if is_true { "True" } else { "False" }, "lastTransitionTime": start_time});
    let init_containers = spec.init_containers.iter().flatten();
    Some(json!({
        "phase": if is_finished { "Succeeded" } else { "Running" },
        "startTime": start_time,
        "hostIP": Ipv4Addr::LOCALHOST,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [
            build_condition("Initialized", true),
            build_condition("ContainersReady", is_ready && !is_finished),
            build_condition("Ready", is_ready && !is_finished),
        ],
        "initContainerStatuses": init_containers.map(|container| build_container_status(container, !is_finished && is_sidecar(container), is_ready, &start_time)).collect::<Value>(),
        "containerStatuses": spec.containers.iter().map(|container| build_container_status(container, !is_finished, is_ready, &start_time)).collect::<Value>(),
    }))
}

fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

/// False after an in-place resize that the status does not reflect yet.
fn are_resources_current(spec: &PodSpec, status: &PodStatus) -> bool {
    let container_statuses =
        || status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    spec.containers.iter().chain(spec.init_containers.iter().flatten()).all(|container| {
        let desired = container.resources.clone().unwrap_or_default();
        container_statuses().any(|container_status: &ContainerStatus| {
            let reported = container_status.resources.clone().unwrap_or_default();
            container_status.name == container.name
                && reported.requests == desired.requests
                && reported.limits == desired.limits
        })
    })
}

fn build_container_status(
    container: &Container,
    is_running: bool,
    is_ready: bool,
    start_time: &Time,
) -> Value {
    let state = if is_running {
        json!({"running": {"startedAt": start_time}})
    } else {
        json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": start_time, "finishedAt": start_time}})
    };
    let resources = container.resources.clone().unwrap_or_default();
    let mut status = json!({
        "name": container.name,
        "image": container.image,
        "imageID": "",
        "ready": is_running && is_ready,
        "started": is_running,
        "restartCount": 0,
        "state": state,
        "resources": resources,
    });
    if let Some(requests) = resources.requests {
        status["allocatedResources"] = json!(requests);
    }
    status
}
