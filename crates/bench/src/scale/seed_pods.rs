//! Seeds the cluster with running pods.
//!
//! One pod is created through the API server and given a kubelet's status. The others are copies of
//! its etcd value, written directly to etcd, which is twenty times as fast.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_sandbox::{HttpRequest, Sandbox};
use serde_json::{Value, json};

use crate::harness::cluster::BenchmarkCluster;
use crate::harness::namespaces::format_namespace_name;
use crate::harness::pod::build_typical_pod;

pub(super) const PODS_PER_NAMESPACE: usize = 15;
const PODS_PER_WORKLOAD: usize = 3;
/// An etcd transaction is limited to 128 operations and 1.5 MiB.
const PUT_BATCH_SIZE: usize = 100;

/// The fields that differ between pods. Each has a fixed length, so it can be overwritten in the
/// protobuf encoding.
struct PodFields {
    namespace: String,
    name: String,
    owner: String,
    uid: String,
    address: String,
    cpu: String,
    memory: String,
}

impl PodFields {
    fn from_number(number: usize) -> Self {
        let workload = number / PODS_PER_WORKLOAD;
        let mut rng = fastrand::Rng::with_seed(workload as u64);
        let owner = format!("checkout-api-{workload:010x}");
        let [high, middle, low] = [number / 10_000, number / 100 % 100, number % 100];
        Self {
            namespace: format_namespace_name(number / PODS_PER_NAMESPACE),
            name: format!("{owner}-{:05}", number % PODS_PER_WORKLOAD),
            uid: format!("00000000-0000-4000-8000-{number:012}"),
            address: format!("127.{}.{}.{}", 200 + high, 100 + middle, 100 + low),
            cpu: format!("{}m", rng.u32(100..1000)),
            memory: format!("{}Mi", rng.u32(100..256)),
            owner,
        }
    }

    fn values(&self) -> [&str; 7] {
        let Self { namespace, name, owner, uid, address, cpu, memory } = self;
        [namespace, name, owner, uid, address, cpu, memory]
    }

    fn etcd_key(&self) -> String {
        BASE64_STANDARD.encode(format!("/registry/pods/{}/{}", self.namespace, self.name))
    }
}

pub(super) async fn seed_pods(cluster: &BenchmarkCluster, count: usize) -> Result<()> {
    let mut first = PodFields::from_number(0);
    first.uid = create_running_pod(cluster, &first).await?;
    let template = read_stored_pod(&cluster.sandbox, &first).await?;
    let offsets =
        first.values().map(|text| Vec::from_iter(memchr::memmem::find_iter(&template, text)));
    let put = |number| {
        let (pod, mut bytes) = (PodFields::from_number(number), template.clone());
        for (text, offsets) in pod.values().into_iter().zip(&offsets) {
            for &start in offsets {
                bytes[start..start + text.len()].copy_from_slice(text.as_bytes());
            }
        }
        json!({"requestPut": {"key": pod.etcd_key(), "value": BASE64_STANDARD.encode(bytes)}})
    };
    for start in (1..count).step_by(PUT_BATCH_SIZE) {
        let puts = Value::from_iter((start..count.min(start + PUT_BATCH_SIZE)).map(put));
        cluster.sandbox.call_etcd("kv/txn", &json!({"success": puts})).await?;
    }
    Ok(())
}

/// Creates a pod with a Running status, and returns its UID.
async fn create_running_pod(cluster: &BenchmarkCluster, fields: &PodFields) -> Result<String> {
    let PodFields { namespace, name, owner, address, cpu, memory, .. } = fields;
    let mut pod = build_typical_pod();
    let reference = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "controller": true,
        "uid": "22222222-0000-4000-8000-000000000000",
    });
    pod["metadata"]["name"] = json!(name);
    pod["metadata"]["ownerReferences"] = json!([reference]);
    pod["spec"]["nodeName"] = "node".into();
    pod["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": cpu, "memory": memory});
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    let mut pod = cluster.create(&pods, &pod).await?;

    let (container, since) = (&pod["spec"]["containers"][0], &pod["metadata"]["creationTimestamp"]);
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
            .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": since}));
    pod["status"] = json!({
        "phase": "Running", "qosClass": "Burstable", "startTime": since, "conditions": conditions,
        "hostIP": "127.0.0.1", "podIP": address, "podIPs": [{"ip": address}],
        "containerStatuses": [{
            "name": container["name"], "image": container["image"], "imageID": container["image"],
            "containerID": format!("containerd://{}", "fedcba9876543210".repeat(4)),
            "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": since}},
            "resources": container["resources"], "allocatedResources": container["resources"]["requests"],
        }],
    });
    let status_request =
        HttpRequest::post(format!("{pods}/{name}/status?fieldManager=kubelet"), pod.to_string());
    let pod = cluster.send(HttpRequest { method: "PUT".parse()?, ..status_request }).await?;
    eprintln!("A pod's JSON has {} bytes", pod.to_string().len());
    pod["metadata"]["uid"].as_str().map(Into::into).context("the pod has no UID")
}

async fn read_stored_pod(sandbox: &Sandbox, pod: &PodFields) -> Result<Vec<u8>> {
    let found = sandbox.call_etcd("kv/range", &json!({"key": pod.etcd_key()})).await?;
    Ok(BASE64_STANDARD.decode(
        found["kvs"][0]["value"].as_str().context("the template pod's key is missing in etcd")?,
    )?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pod_fields_have_fixed_lengths_and_unique_addresses() {
        let lengths = |number| PodFields::from_number(number).values().map(str::len);
        let mut addresses = std::collections::BTreeSet::<std::net::Ipv4Addr>::new();
        for number in (0..150_000).step_by(7) {
            assert_eq!(lengths(number), lengths(0));
            assert!(addresses.insert(PodFields::from_number(number).address.parse().unwrap()));
        }
    }
}
