//! A sandbox with the chart installed, and the replicas that its Deployment describes.

use std::path::Path;

use futures::future::try_join_all;
use k8s_openapi::ByteString;
use plimsoll_sandbox::{Balancer, FaultProxy, Options, Replica, Sandbox};

use super::*;

pub(crate) const NAMESPACE: &str = "plimsoll-system";
const CHART_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/plimsoll");
/// The name of the Helm release, and so of its Deployment, Service and service account.
const RELEASE_NAME: &str = "plimsoll";
const SERVICE_PORT: u16 = 9443;
/// The directory in which the Deployment mounts its volumes.
const VOLUMES_DIRECTORY: &str = "/etc/plimsoll";

#[derive(Clone)]
pub(crate) struct ClusterBuilder {
    replica_count: usize,
    has_proxies: bool,
    values: Vec<String>,
    volumes_directory: String,
    sandbox: Options,
}

impl ClusterBuilder {
    /// By default there is no node and few controllers run, so pods stay Pending and are deleted
    /// immediately.
    pub(crate) fn with_replicas(replicas: usize) -> Self {
        let sandbox =
            Options { node_count: 0, essential_controllers_only: true, ..Options::default() };
        Self {
            replica_count: replicas,
            has_proxies: false,
            values: Vec::new(),
            volumes_directory: VOLUMES_DIRECTORY.into(),
            sandbox,
        }
    }

    /// Each replica reaches the API server through its own fault proxy.
    pub(crate) fn with_fault_proxies(self) -> Self {
        Self { has_proxies: true, ..self }
    }

    /// Adds a simulated node, the garbage collector and the workload controllers.
    pub(crate) fn with_node(mut self) -> Self {
        (self.sandbox.node_count, self.sandbox.essential_controllers_only) = (1, false);
        self
    }

    /// Adds a chart value, in the syntax of `helm --set`.
    pub(crate) fn with_value(mut self, assignment: &str) -> Self {
        self.values.extend(["--set".into(), assignment.into()]);
        self
    }

    /// Uses `directory` in place of the Deployment's volumes.
    pub(crate) fn with_volumes(self, directory: &Path) -> Self {
        Self { volumes_directory: directory.display().to_string(), ..self }
    }

    pub(crate) fn with_api_server_flag(mut self, flag: &str) -> Self {
        self.sandbox.api_server_flags.push(flag.into());
        self
    }

    pub(crate) async fn start(self) -> Result<Cluster> {
        let _cpu_permit = acquire_shared_cpu().await?;
        let sandbox = Sandbox::start(self.sandbox.clone()).await?;
        let api = ApiClient::new(sandbox.client());
        let mut cluster = Cluster {
            replicas: Vec::new(),
            balancer: None,
            is_routed_to_all: true,
            api,
            sandbox,
            builder: self,
        };
        cluster.install().await?;
        Ok(cluster)
    }
}

/// Runs kubectl as the administrator. `line` is split into arguments at each space.
pub(crate) async fn run_kubectl(cluster: &Cluster, line: &str) -> Result<String> {
    cluster.sandbox.run_kubectl(&line.split(' ').collect::<Vec<_>>()).await
}

pub(crate) struct Cluster {
    pub replicas: Vec<TestReplica>,
    balancer: Option<Balancer>,
    /// Whether every replica is an endpoint of the Service.
    pub(super) is_routed_to_all: bool,
    /// A client with the administrator's credentials.
    pub api: ApiClient,
    pub sandbox: Sandbox,
    builder: ClusterBuilder,
}

impl Cluster {
    /// Runs `helm SUBCOMMAND` on the release with `args` appended, and returns stdout.
    pub(crate) async fn run_helm(&self, subcommand: &str, args: &[&str]) -> Result<String> {
        let chart = (subcommand != "uninstall").then_some(CHART_DIRECTORY);
        let leading_args =
            [subcommand, RELEASE_NAME].into_iter().chain(chart).chain(["--namespace", NAMESPACE]);
        self.sandbox.run_helm(&leading_args.chain(args.iter().copied()).collect::<Vec<_>>()).await
    }

    pub(crate) async fn install(&mut self) -> Result<()> {
        let values = self.builder.values.iter().map(String::as_str);
        self.run_helm("install", &values.chain(["--create-namespace"]).collect::<Vec<_>>()).await?;
        self.start_service_and_replicas().await
    }

    /// Exposes the Service and starts the replicas of an installed chart, as kube-proxy and the
    /// kubelets would.
    pub(crate) async fn start_service_and_replicas(&mut self) -> Result<()> {
        self.sandbox.wait_for_crds().await?;
        self.route_to([]).await?;
        self.add_replicas(self.builder.replica_count).await
    }

    /// Returns the Deployment's flags, except the listen addresses, which differ for each local
    /// replica.
    pub(crate) async fn get_chart_args(&self) -> Result<Vec<String>> {
        let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{RELEASE_NAME}");
        let deployment = self.api.get(&path).await?;
        let args = get_items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]);
        let (command, flags) = args.split_first().context("the Deployment has no args")?;
        ensure_equal(command, "run")?;
        Ok(flags
            .iter()
            .map(get_text)
            .filter(|flag| !Replica::is_address_flag(flag))
            .map(|flag| flag.replace(VOLUMES_DIRECTORY, &self.builder.volumes_directory))
            .collect())
    }

    pub(crate) async fn add_replicas(&mut self, count: usize) -> Result<()> {
        self.add_replicas_with_args(count, &self.get_chart_args().await?).await
    }

    /// Starts `count` replicas concurrently, and adds them to the Service's endpoints when all are
    /// ready.
    pub(crate) async fn add_replicas_with_args(
        &mut self,
        count: usize,
        args: &[String],
    ) -> Result<()> {
        let kubeconfig =
            self.sandbox.create_service_account_kubeconfig(NAMESPACE, RELEASE_NAME).await?;
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        for _ in 0..count {
            let proxy = match self.builder.has_proxies {
                true => Some(self.sandbox.start_fault_proxy(&kubeconfig).await?),
                false => None,
            };
            let kubeconfig = proxy.as_ref().map_or(&*kubeconfig, |proxy| proxy.kubeconfig());
            let replica = Replica::spawn(BINARY, kubeconfig, &args)?;
            self.replicas.push(TestReplica {
                replica,
                proxy,
                metrics_token: self.sandbox.read_admin_token()?,
            });
        }
        try_join_all(self.replicas.iter().rev().take(count).map(|it| it.wait_ready())).await?;
        for replica in self.replicas.iter().rev().take(count) {
            // The first scrape caches the TokenReview, so that later scrapes work during injected
            // API faults.
            wait_until(async || replica.get_metrics().await).await?;
        }
        self.publish_endpoints()
    }

    /// Removes the replica at `index` from the Service's endpoints. Its open connections stay open.
    pub(crate) fn take_replica(&mut self, index: usize) -> Result<TestReplica> {
        let replica = self.replicas.remove(index);
        self.publish_endpoints()?;
        Ok(replica)
    }

    /// Stops the replica at `index` gracefully, as a pod deletion does.
    pub(crate) async fn stop_replica(&mut self, index: usize) -> Result<()> {
        let status = self.take_replica(index)?.stop().await?;
        ensure!(status.success(), "the replica exited with {status}");
        Ok(())
    }

    fn publish_endpoints(&mut self) -> Result<()> {
        self.is_routed_to_all = true;
        let balancer = self.balancer.as_ref().context("the Service is not exposed")?;
        balancer.set_backends(self.replicas.iter().map(|replica| replica.address()))
    }

    /// Routes all further webhook calls to the replicas at these indices. Closes open connections,
    /// which the API server would otherwise reuse.
    pub(crate) async fn route_to(
        &mut self,
        replicas: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        self.balancer = None;
        let balancer = wait_until(async || {
            self.sandbox.expose_service(NAMESPACE, RELEASE_NAME, SERVICE_PORT).await
        });
        let balancer = balancer.await?;
        let addresses =
            Vec::from_iter(replicas.into_iter().map(|index| self.replicas[index].address()));
        self.is_routed_to_all = addresses.len() == self.replicas.len();
        balancer.set_backends(addresses)?;
        self.balancer = Some(balancer);
        Ok(())
    }

    pub(crate) async fn route_to_all(&mut self) -> Result<()> {
        self.route_to(0..self.replicas.len()).await
    }

    pub(crate) fn proxies(&self) -> impl Iterator<Item = &FaultProxy> {
        self.replicas.iter().filter_map(|replica| replica.proxy.as_ref())
    }

    /// Waits until exactly one replica is the leader, and returns its index.
    pub(crate) async fn wait_for_leader(&self) -> Result<usize> {
        wait_until(async || {
            let leader_gauges =
                try_join_all(self.replicas.iter().map(|it| it.sum_metric("leader", &[]))).await?;
            ensure_equal(leader_gauges.iter().sum::<f64>(), 1.0)?;
            leader_gauges.iter().position(|gauge| *gauge == 1.0).context("no replica is the leader")
        })
        .await
    }

    /// Sums the metric `name` with `labels` over all replicas.
    pub(crate) async fn sum_metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let values =
            try_join_all(self.replicas.iter().map(|it| it.sum_metric(name, labels))).await?;
        Ok(values.iter().sum())
    }
}

/// Writes `value` to etcd, bypassing the API server. Returns the new revision.
pub(crate) async fn put_etcd_value(cluster: &Cluster, key: &str, value: &str) -> Result<u64> {
    let request = json!({"key": ByteString(key.into()), "value": ByteString(value.into())});
    let response = cluster.sandbox.call_etcd("kv/put", &request).await?;
    Ok(get_text(&response["header"]["revision"]).parse()?)
}
