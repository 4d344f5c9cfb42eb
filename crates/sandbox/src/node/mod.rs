//! Simulated nodes, which update pod status as a kubelet would but run no containers.

pub(crate) mod chart_pod;
pub(crate) mod status;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::{controller, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::task::{self, Task};
use chart_pod::get_replica_flags;

/// The simulated nodes ignore a pod while it has a label or annotation with this key.
pub const UNMANAGED_POD_KEY: &str = "sandbox.plimsoll.dev/hands-off";

/// Pod addresses come from 127.128.0.0/9, which excludes the Service ranges and 127.0.0.1.
const POD_NETWORK: Ipv4Addr = Ipv4Addr::new(127, 128, 0, 0);
const POD_ADDRESS_COUNT: u32 = (1 << 23) - 2;
const RECONCILE_CONCURRENCY: u16 = 16;
const RETRY_DELAY: Duration = Duration::from_millis(500);

struct Kubelet {
    client: Client,
    allocated_address_count: AtomicU32,
    runs_replicas_locally: bool,
}

pub(crate) async fn start_nodes(
    client: Client,
    node_count: usize,
    runs_replicas_locally: bool,
) -> Result<Task> {
    for number in 1..=node_count {
        register_node(&client, &format!("node-{number}"))
            .await
            .context("cannot register a simulated node")?;
    }
    let scheduled = watcher::Config::default().fields("spec.nodeName!=");
    let controller = Controller::new(Api::<Pod>::all(client.clone()), scheduled)
        .with_config(controller::Config::default().concurrency(RECONCILE_CONCURRENCY))
        .run(
            reconcile_pod,
            |_, _, _| Action::requeue(RETRY_DELAY),
            Arc::new(Kubelet {
                client,
                allocated_address_count: AtomicU32::new(0),
                runs_replicas_locally,
            }),
        );
    Ok(task::spawn(controller.for_each(|_| async {})))
}

async fn register_node(client: &Client, name: &str) -> Result<()> {
    let capacity = json!({"cpu": "1M", "memory": "1Pi", "ephemeral-storage": "1Pi", "pods": "1M"});
    // The node has no address, so the API server never connects to a kubelet.
    let node = serde_json::from_value(json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    }))?;
    let nodes = Api::<Node>::all(client.clone());
    nodes.create(&PostParams::default(), &node).await?;
    // Admission taints every new node as not ready, and the controller that removes the taint does
    // not run.
    nodes
        .patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": {"taints": null}})))
        .await?;
    Ok(())
}

async fn reconcile_pod(pod: Arc<Pod>, kubelet: Arc<Kubelet>) -> kube::Result<Action> {
    if pod.labels().contains_key(UNMANAGED_POD_KEY)
        || pod.annotations().contains_key(UNMANAGED_POD_KEY)
        || (kubelet.runs_replicas_locally && get_replica_flags(&pod).is_some())
    {
        return Ok(Action::await_change());
    }
    if pod.metadata.deletion_timestamp.is_some() {
        delete_pod(&kubelet.client, &pod).await?;
    } else if let Some(status) =
        status::build_status_patch(&pod, true, || kubelet.allocate_address())
    {
        patch_pod_status(&kubelet.client, &pod, status).await?;
    }
    Ok(Action::await_change())
}

fn build_pod_api(client: &Client, pod: &Pod) -> Api<Pod> {
    Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default())
}

/// Like [`patch_pod_status`], this has a version precondition, so it fails if the pod has since
/// received [`UNMANAGED_POD_KEY`].
pub(crate) async fn delete_pod(client: &Client, pod: &Pod) -> kube::Result<()> {
    if pod.metadata.deletion_grace_period_seconds != Some(0) {
        let preconditions =
            Preconditions { resource_version: pod.resource_version(), uid: pod.uid() };
        let params = DeleteParams::default().grace_period(0).preconditions(preconditions);
        build_pod_api(client, pod).delete(&pod.name_any(), &params).await?;
    }
    Ok(())
}

pub(crate) async fn patch_pod_status(
    client: &Client,
    pod: &Pod,
    status: Value,
) -> kube::Result<()> {
    let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
    let (options, patch) = (PatchParams::default(), Patch::Strategic(patch));
    build_pod_api(client, pod).patch_status(&pod.name_any(), &options, &patch).await.map(drop)
}

impl Kubelet {
    fn allocate_address(&self) -> Ipv4Addr {
        let offset =
            self.allocated_address_count.fetch_add(1, Ordering::Relaxed) % POD_ADDRESS_COUNT;
        Ipv4Addr::from_bits(POD_NETWORK.to_bits() + offset + 1)
    }
}
