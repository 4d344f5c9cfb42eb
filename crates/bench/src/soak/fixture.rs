//! The soak test's cluster: overlapping quotas, and replicas that each connect through a fault
//! proxy.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use plimsoll_sandbox::{Balancer, FaultProxy, Options, Replica, Sandbox};
use serde_json::json;

use crate::harness::binary::get_plimsoll_binary;

pub(super) const PLIMSOLL_NAMESPACE: &str = "plimsoll-system";
pub(super) const REPLICA_COUNT: usize = 3;
pub(super) const NAMESPACE_COUNT: usize = 10;
/// In this namespace, another webhook rejects the creates that Plimsoll admits, so their holds must
/// expire.
pub(super) const REJECTING_NAMESPACE: &str = "dead-end";

pub(super) struct Quota {
    pub(super) name: &'static str,
    /// The quota selects the first `namespace_count` namespaces.
    pub(super) namespace_count: usize,
    /// `pods`, which stops counting a pod when its grace period ends, or `count/pods`, which counts
    /// it until it is removed.
    pub(super) key: &'static str,
    pub(super) pods: i64,
    pub(super) millicores: i64,
}

pub(super) const QUOTAS: [Quota; 2] = [
    Quota {
        name: "all",
        namespace_count: NAMESPACE_COUNT,
        key: "pods",
        pods: 200,
        millicores: 50_000,
    },
    Quota {
        name: "half",
        namespace_count: NAMESPACE_COUNT / 2,
        key: "count/pods",
        pods: 80,
        millicores: 22_000,
    },
];

pub(super) fn format_namespace_name(index: usize) -> String {
    format!("team-{index}")
}

pub(super) struct Fixture {
    replicas: RefCell<Vec<Rc<Replica>>>,
    pub(super) proxies: Vec<FaultProxy>,
    balancer: Balancer,
    pub(super) sandbox: Sandbox,
}

impl Fixture {
    pub(super) async fn build(binary_directory: Option<PathBuf>) -> Result<Self> {
        // Without the watch cache, a pod watch can resume from its version after an API server
        // restart.
        let api_server_flags = vec!["--watch-cache-sizes=pods#0".into()];
        let options =
            Options { binary_directory, node_count: 0, api_server_flags, ..Options::default() };
        let sandbox = Sandbox::start(options).await?;
        sandbox.apply_manifests(&plimsoll::to_yaml(&plimsoll_api::crds())?).await?;
        sandbox.wait_for_crds().await?;
        sandbox.create_namespace(PLIMSOLL_NAMESPACE, &[]).await?;
        let balancer = sandbox.expose_service(PLIMSOLL_NAMESPACE, "plimsoll", 9443).await?;
        let mut fixture =
            Self { replicas: RefCell::default(), proxies: Vec::new(), balancer, sandbox };
        for index in 0..REPLICA_COUNT {
            fixture
                .proxies
                .push(fixture.sandbox.start_fault_proxy(fixture.sandbox.kubeconfig()).await?);
            fixture.start_replica(index).await?;
        }
        fixture.create_quotas().await?;
        Ok(fixture)
    }

    async fn create_quotas(&self) -> Result<()> {
        for index in 0..NAMESPACE_COUNT {
            let selecting = QUOTAS.iter().filter(|quota| index < quota.namespace_count);
            let labels: Vec<_> = selecting.map(|quota| (quota.name, "true")).collect();
            self.sandbox.create_namespace(&format_namespace_name(index), &labels).await?;
        }
        self.sandbox.create_namespace(REJECTING_NAMESPACE, &[(QUOTAS[0].name, "true")]).await?;
        self.sandbox.reject_pod_creates(REJECTING_NAMESPACE).await?;
        for Quota { name, key, pods, millicores, .. } in &QUOTAS {
            let quota = json!({
                "apiVersion": "plimsoll.dev/v1alpha1",
                "kind": "GlobalResourceQuota",
                "metadata": {"name": name},
                "spec": {
                    "namespaceSelectors": [{"matchLabels": {*name: "true"}}],
                    "quota": {"hard": {*key: pods, "requests.cpu": format!("{millicores}m")}},
                },
            });
            self.sandbox.apply_manifests(&quota.to_string()).await?;
        }
        self.sandbox.run_kubectl(&["wait", "grq", "--all", "--for=condition=Ready"]).await.map(drop)
    }

    /// Starts a replica at `index`. The previous replica there is killed if it is still running.
    pub(super) async fn start_replica(&self, index: usize) -> Result<()> {
        let (binary, kubeconfig) = (get_plimsoll_binary()?, self.proxies[index].kubeconfig());
        let replica = Replica::start(binary, kubeconfig, &["--shutdown-delay=1s"]).await?;
        let mut replicas = self.replicas.borrow_mut();
        match replicas.get_mut(index) {
            Some(slot) => *slot = replica.into(),
            None => replicas.push(replica.into()),
        }
        self.balancer.set_backends(replicas.iter().map(|replica| replica.address()))
    }

    pub(super) fn get_replica(&self, index: usize) -> Rc<Replica> {
        self.replicas.borrow()[index].clone()
    }

    /// The replica that is never restarted.
    pub(super) fn get_long_lived_replica(&self) -> Rc<Replica> {
        self.get_replica(0)
    }

    pub(super) fn build_pod_api(&self, namespace: &str) -> Api<Pod> {
        Api::namespaced(self.sandbox.client(), namespace)
    }

    pub(super) async fn create_pod(
        &self,
        namespace: &str,
        name: &str,
        millicores: i64,
    ) -> kube::Result<Pod> {
        let mut pod = build_pod_spec(millicores);
        pod["metadata"] = json!({"name": name});
        let pod = serde_json::from_value(pod).map_err(kube::Error::SerdeError)?;
        self.build_pod_api(namespace).create(&Default::default(), &pod).await
    }
}

/// Builds the spec of a pod, which is also the patch that resizes one.
pub(super) fn build_pod_spec(millicores: i64) -> serde_json::Value {
    let resources = json!({"requests": {"cpu": format!("{millicores}m")}});
    json!({"spec": {"containers": [{"name": "app", "image": "example.invalid/app", "resources": resources}]}})
}
