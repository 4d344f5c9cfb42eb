//! A running sandbox.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Service, ServiceAccount};
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::balancer::Balancer;
use crate::binaries::Binaries;
use crate::connection::{Endpoint, HttpRequest, send_to_socket};
use crate::control_plane::{ADMIN, ControlPlane, NODE};
use crate::process::Process;
use crate::proxy::FaultProxy;
use crate::task::Task;
use crate::wait::wait_for;
use crate::{kubeconfig, node};

/// Long, since many sandboxes may start concurrently on a small machine.
const READY_TIMEOUT: Duration = Duration::from_secs(120);
const TOKEN_LIFETIME_SECONDS: u32 = 365 * 24 * 3600;

#[derive(Clone, Debug)]
pub struct Options {
    /// The directory with the control plane's binaries. See [`Binaries::locate`] for the default.
    pub binary_directory: Option<PathBuf>,
    /// The number of simulated nodes. With 0, no scheduler runs and pods stay Pending.
    pub node_count: usize,
    /// Whether the simulated nodes skip the pods of Plimsoll's chart, so that
    /// [`Sandbox::run_replicas`] can run them.
    pub runs_replicas_locally: bool,
    /// Runs only the controllers for service accounts, native quota and ClusterRole aggregation.
    pub essential_controllers_only: bool,
    /// Appended to the sandbox's own flags, which they override. Paths must be absolute.
    pub api_server_flags: Vec<String>,
    pub controller_manager_flags: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            binary_directory: None,
            node_count: 1,
            runs_replicas_locally: false,
            essential_controllers_only: false,
            api_server_flags: Vec::new(),
            controller_manager_flags: Vec::new(),
        }
    }
}

/// A Kubernetes cluster on loopback. Dropping it kills its processes and removes its files.
pub struct Sandbox {
    // Fields are dropped in this order: clients first, the temporary directory last.
    _nodes: Option<Task>,
    scheduler: Option<Process>,
    controller_manager: Process,
    api_server: Mutex<Option<Process>>,
    etcd: Process,
    client: Client,
    endpoint: Endpoint,
    kubeconfig: PathBuf,
    api_server_flags: Vec<String>,
    control_plane: ControlPlane,
}

impl Sandbox {
    /// Starts a cluster, and returns once pods can be created in `default`.
    pub async fn start(options: Options) -> Result<Self> {
        let control_plane =
            ControlPlane::prepare(Binaries::locate(options.binary_directory.as_deref()).await?)?;
        let kubeconfig = control_plane.get_kubeconfig_path(ADMIN);
        let endpoint =
            control_plane.endpoint()?.with_token(&kubeconfig::read_token(&kubeconfig)?)?;
        let client = kubeconfig::build_client(&kubeconfig).await?;

        let etcd = control_plane.spawn_etcd()?;
        etcd.wait_ready(READY_TIMEOUT, || async {
            Ok(control_plane.get_etcd_socket_path().exists())
        })
        .await?;
        let api_server =
            spawn_api_server_and_wait(&control_plane, &options.api_server_flags, &endpoint).await;
        etcd.check_running()?;
        let api_server = api_server?;
        let controller_manager = control_plane.spawn_controller_manager(
            options.essential_controllers_only,
            &options.controller_manager_flags,
        )?;
        let (mut scheduler, mut nodes) = (None, None);
        if options.node_count > 0 {
            scheduler = Some(control_plane.spawn_scheduler()?);
            nodes = Some(
                node::start_nodes(
                    kubeconfig::build_client(&control_plane.get_kubeconfig_path(NODE)).await?,
                    options.node_count,
                    options.runs_replicas_locally,
                )
                .await?,
            );
        }
        controller_manager.wait_ready(READY_TIMEOUT, || are_controllers_ready(&client)).await?;

        let sandbox = Self {
            _nodes: nodes,
            scheduler,
            controller_manager,
            api_server: Mutex::new(Some(api_server)),
            etcd,
            client,
            endpoint,
            kubeconfig,
            api_server_flags: options.api_server_flags,
            control_plane,
        };
        sandbox.check_running()?;
        Ok(sandbox)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The administrator's bearer token.
    pub fn read_admin_token(&self) -> Result<String> {
        kubeconfig::read_token(&self.kubeconfig)
    }

    /// The administrator's client. It never retries.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Builds a client like [`Sandbox::client`] from another kubeconfig of this sandbox.
    pub async fn build_client(&self, kubeconfig: &Path) -> Result<Client> {
        kubeconfig::build_client(kubeconfig).await
    }

    /// Builds a client that impersonates `user` in `groups`.
    pub async fn build_impersonating_client(&self, user: &str, groups: &[&str]) -> Result<Client> {
        let mut config = kubeconfig::load_config(self.kubeconfig()).await?;
        config.auth_info.impersonate = Some(user.into());
        config.auth_info.impersonate_groups = Some(groups.iter().map(|&it| it.into()).collect());
        Ok(config.try_into()?)
    }

    /// The API server's endpoint with the administrator's token, for a [`Load`](crate::Load) or
    /// single requests.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Builds the API server's endpoint with the token in `kubeconfig`, a file of this sandbox.
    pub fn build_endpoint(&self, kubeconfig: &Path) -> Result<Endpoint> {
        self.control_plane.endpoint()?.with_token(&kubeconfig::read_token(kubeconfig)?)
    }

    /// The private directory with the control plane's logs. Callers may add files to it.
    pub fn directory(&self) -> &Path {
        self.control_plane.directory.path()
    }

    pub fn binaries(&self) -> &Binaries {
        &self.control_plane.binaries
    }

    pub fn etcd(&self) -> &Process {
        &self.etcd
    }

    /// Calls `method`, such as `kv/put`, on etcd's JSON gateway. This bypasses admission and
    /// validation.
    pub async fn call_etcd(&self, method: &str, request: &Value) -> Result<Value> {
        let etcd_request = HttpRequest::post(format!("/v3/{method}"), request.to_string());
        let response = send_to_socket(&self.control_plane.get_etcd_socket_path(), etcd_request)
            .await?
            .error_for_status()?;
        Ok(serde_json::from_slice(&response.body)?)
    }

    pub fn controller_manager(&self) -> &Process {
        &self.controller_manager
    }

    /// Returns an error with the log tail if a control plane process has exited.
    pub fn check_running(&self) -> Result<()> {
        self.for_each_process(Process::check_running)
    }

    /// The total CPU time of the control plane's processes.
    pub fn cpu_time(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        self.for_each_process(|process| process.read_cpu_time().map(|time| total += time))?;
        Ok(total)
    }

    fn for_each_process(&self, visit: impl FnMut(&Process) -> Result<()>) -> Result<()> {
        let api_server = self.api_server.lock();
        let processes = [
            Some(&self.etcd),
            api_server.as_ref(),
            Some(&self.controller_manager),
            self.scheduler.as_ref(),
        ];
        processes.into_iter().flatten().try_for_each(visit)
    }

    /// Kills the API server, as a crash would. etcd keeps the data.
    pub fn stop_api_server(&self) {
        self.api_server.lock().take();
    }

    /// Starts the API server again on the same port, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<()> {
        ensure!(
            self.api_server.lock().is_none(),
            "cannot start the API server while it is running"
        );
        let api_server =
            spawn_api_server_and_wait(&self.control_plane, &self.api_server_flags, &self.endpoint)
                .await?;
        *self.api_server.lock() = Some(api_server);
        Ok(())
    }

    pub async fn restart_api_server(&self) -> Result<()> {
        self.stop_api_server();
        self.start_api_server().await
    }

    /// Waits until the API server serves every CRD that has been applied.
    pub async fn wait_for_crds(&self) -> Result<()> {
        let crds = Api::<CustomResourceDefinition>::all(self.client());
        let is_established = |crd: CustomResourceDefinition| {
            let conditions = crd.status.and_then(|status| status.conditions).unwrap_or_default();
            conditions
                .iter()
                .any(|condition| condition.type_ == "Established" && condition.status == "True")
        };
        wait_for("all CRDs are established", READY_TIMEOUT, || async {
            Ok(crds
                .list(&ListParams::default())
                .await?
                .into_iter()
                .all(is_established)
                .then_some(()))
        })
        .await
    }

    /// Creates a namespace, and waits for its default service account, without which pod creates
    /// fail.
    pub async fn create_namespace(&self, name: &str, labels: &[(&str, &str)]) -> Result<()> {
        let labels: Value = labels.iter().copied().collect();
        let namespace = json!({"metadata": {"name": name, "labels": labels}});
        self.post_json("/api/v1/namespaces", &namespace)
            .await
            .with_context(|| format!("cannot create namespace {name}"))?;
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), name);
        let description = format!("namespace {name} has a service account");
        wait_for(&description, READY_TIMEOUT, || async {
            Ok(accounts.get_opt("default").await?.map(drop))
        })
        .await
    }

    /// Writes a kubeconfig for a service account, which is created if it is missing.
    pub async fn create_service_account_kubeconfig(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<PathBuf> {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.create_if_missing(&accounts, &json!({"metadata": {"name": name}})).await?;
        let request = json!({"spec": {"expirationSeconds": TOKEN_LIFETIME_SECONDS}});
        let token_response = self.post_json(&format!("{accounts}/{name}/token"), &request).await?;
        let token =
            token_response.pointer("/status/token").and_then(Value::as_str).with_context(|| {
                format!("the TokenRequest for {namespace}/{name} has no status.token")
            })?;
        let config = kubeconfig::render_kubeconfig(
            self.control_plane.address(),
            &self.control_plane.ca_pem,
            token,
        );
        self.control_plane
            .directory
            .write_file(&format!("{namespace}_{name}_{:08x}.kubeconfig", fastrand::u32(..)), config)
    }

    /// Binds a balancer to the cluster address of a Service, which is created if it is missing.
    pub async fn expose_service(&self, namespace: &str, name: &str, port: u16) -> Result<Balancer> {
        let services = Api::<Service>::namespaced(self.client(), namespace);
        if services.get_opt(name).await?.is_none() {
            let service = json!({"metadata": {"name": name}, "spec": {"ports": [{"port": port}]}});
            self.post_json(&format!("/api/v1/namespaces/{namespace}/services"), &service).await?;
        }
        let address =
            services.get(name).await?.spec.and_then(|spec| spec.cluster_ip?.parse::<IpAddr>().ok());
        let address = address
            .with_context(|| format!("Service {namespace}/{name} has no cluster address"))?;
        Balancer::bind(SocketAddr::new(address, port)).await
    }

    /// Starts a proxy to the API server for the user of `kubeconfig`, a file of this sandbox.
    pub async fn start_fault_proxy(&self, kubeconfig: &Path) -> Result<FaultProxy> {
        FaultProxy::start(&self.control_plane, &kubeconfig::read_token(kubeconfig)?).await
    }

    async fn post_json(&self, path: &str, object: &Value) -> Result<Value> {
        let response = self
            .endpoint
            .send(HttpRequest::post(path, object.to_string()))
            .await?
            .error_for_status()?;
        Ok(serde_json::from_slice(&response.body)?)
    }

    async fn create_if_missing(&self, path: &str, object: &Value) -> Result<()> {
        let response = self.endpoint.send(HttpRequest::post(path, object.to_string())).await?;
        if response.code == http::StatusCode::CONFLICT {
            Ok(())
        } else {
            response.error_for_status().map(drop)
        }
    }
}

async fn spawn_api_server_and_wait(
    control_plane: &ControlPlane,
    flags: &[String],
    admin: &Endpoint,
) -> Result<Process> {
    let process = control_plane.spawn_api_server(flags)?;
    let is_ready = || async {
        admin.send(HttpRequest::get("/readyz")).await?.error_for_status().map(|_| true)
    };
    process.wait_ready(READY_TIMEOUT, is_ready).await?;
    Ok(process)
}

async fn are_controllers_ready(client: &Client) -> Result<bool> {
    Api::<ServiceAccount>::namespaced(client.clone(), "default").get("default").await?;
    let aggregated = Api::<ClusterRole>::all(client.clone()).get("admin").await?;
    Ok(aggregated.rules.is_some_and(|rules| !rules.is_empty()))
}
