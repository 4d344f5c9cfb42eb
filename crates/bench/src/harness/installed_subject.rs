//! Starts, measures and uninstalls a subject's processes.

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use plimsoll_sandbox::{Port, Process, Replica, TempDirectory, build_local_command, wait_for};
use serde_json::Value;
use tokio::net::TcpStream;

use super::cluster::BenchmarkCluster;
use super::namespaces::PLIMSOLL_NAMESPACE;
use super::pod::{PodSize, PodTemplate};
use super::webhook_registration::WebhookEndpoint;
use super::webhook_service::{WebhookService, WebhookType};

const READY_TIMEOUT: Duration = Duration::from_secs(300);

/// An installed subject, with new processes and a new quota.
pub(crate) struct InstalledSubject<'a> {
    pub(crate) cluster: &'a BenchmarkCluster,
    service: Option<&'a WebhookService>,
    replicas: Vec<Replica>,
    server: Option<(Process, SocketAddr)>,
    /// Reserved for `server`.
    pub(crate) port: Port,
    /// The API paths that `uninstall` deletes.
    pub(crate) cleanup_paths: Vec<String>,
    log_directory: TempDirectory,
}

impl<'a> InstalledSubject<'a> {
    pub(crate) fn empty(cluster: &'a BenchmarkCluster) -> Result<Self> {
        let (port, log_directory) = (Port::reserve()?, TempDirectory::new()?);
        Ok(Self {
            cluster,
            service: None,
            replicas: Vec::new(),
            server: None,
            port,
            cleanup_paths: Vec::new(),
            log_directory,
        })
    }

    /// Adds the processes' log tails to `result` if it is an error.
    pub(crate) fn attach_logs_to_error(self, result: Result<()>) -> Result<Self> {
        result.map_err(|error| {
            self.processes().fold(error, |error, process| process.build_error_with_log(error))
        })?;
        Ok(self)
    }

    pub(crate) fn get_log_path(&self, name: &str) -> PathBuf {
        self.log_directory.path().join(format!("{name}.log"))
    }

    /// With a JSON Patch in `patch`, the webhook is mutating. Otherwise it is validating.
    pub(crate) async fn install_noop(
        &mut self,
        namespace_count: usize,
        patch: Option<&str>,
    ) -> Result<()> {
        let (service, address) = (&self.cluster.noop_service, self.port.address());
        let webhook_type = patch.map_or(WebhookType::Validating, |_| WebhookType::Mutating);
        service.register_webhook(self.cluster, webhook_type, "/", namespace_count).await?;
        // The webhook allows every request, so only its failure while it is down shows that the API
        // server calls it.
        wait_for_dry_run(self.cluster, PodSize::Tiny, Some("failed calling webhook")).await?;
        let mut command = build_local_command(env::current_exe()?);
        command
            .args(["noop", &address.to_string(), "tls.crt", "tls.key"])
            .args(patch)
            .current_dir(service.certificates.path());
        let process = Process::spawn("the no-op webhook", command, self.get_log_path("noop"))?;
        self.register_server(service, process, address).await?;
        // A patch applies only to the pods that it was generated for, so the caller must verify it.
        if patch.is_none() {
            wait_for_dry_run(self.cluster, PodSize::Tiny, None).await?;
        }
        Ok(())
    }

    pub(crate) async fn start_plimsoll(&mut self, replicas: usize) -> Result<()> {
        let installation = &self.cluster.plimsoll;
        self.replicas = try_join_all((0..replicas).map(|_| installation.start_replica())).await?;
        self.cleanup_paths
            .push(format!("/apis/coordination.k8s.io/v1/namespaces/{PLIMSOLL_NAMESPACE}/leases"));
        self.set_service_backends(&installation.service)
    }

    pub(crate) async fn register_server(
        &mut self,
        service: &'a WebhookService,
        process: Process,
        address: SocketAddr,
    ) -> Result<()> {
        let is_listening = || async { Ok(TcpStream::connect(address).await.is_ok()) };
        process.wait_ready(READY_TIMEOUT, is_listening).await?;
        self.server = Some((process, address));
        self.set_service_backends(service)
    }

    fn set_service_backends(&mut self, service: &'a WebhookService) -> Result<()> {
        self.service = Some(service);
        service.balancer.set_backends(self.addresses())
    }

    pub(crate) async fn wait_for_policy(
        &mut self,
        path: String,
        is_ready: impl Fn(&Value) -> bool,
    ) -> Result<()> {
        let check = || async {
            if self.processes().any(|process| process.exit_status().is_some()) {
                return Ok(Some(false));
            }
            let policy = self.cluster.get(&path).await?;
            ensure!(
                is_ready(&policy["status"]),
                "the status of {path} is {:.600}",
                policy["status"].to_string()
            );
            Ok(Some(true))
        };
        ensure!(
            wait_for("the policy is ready", READY_TIMEOUT, check).await?,
            "the contender has exited"
        );
        self.cleanup_paths.push(path);
        Ok(())
    }

    fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.replicas
            .iter()
            .map(Replica::address)
            .chain(self.server.iter().map(|(_, address)| *address))
    }

    fn processes(&self) -> impl Iterator<Item = &Process> {
        self.replicas
            .iter()
            .map(Replica::process)
            .chain(self.server.iter().map(|(process, _)| process))
    }

    pub(crate) fn read_cpu_time(&self) -> Result<Duration> {
        self.processes().map(Process::read_cpu_time).sum()
    }

    /// In bytes, summed over replicas. `None` if the subject has no process.
    pub(crate) fn read_peak_memory(&self) -> Result<Option<u64>> {
        let peak: u64 = self
            .processes()
            .map(|process| Ok(process.read_memory_usage()?.peak))
            .sum::<Result<_>>()?;
        Ok(self.service.map(|_| peak))
    }

    pub(crate) async fn resolve_webhook(
        &self,
        webhook_type: WebhookType,
        plural: &str,
    ) -> Result<WebhookEndpoint> {
        let (service, address) =
            self.service.zip(self.addresses().next()).context("this contender has no webhook")?;
        service.resolve_webhook(self.cluster, address, webhook_type, plural).await
    }

    /// Stops the processes first, since they would recreate the deleted objects.
    pub(crate) async fn uninstall(mut self) -> Result<()> {
        try_join_all(self.replicas.iter().map(Replica::stop)).await?;
        self.server = None;
        if let Some(service) = self.service {
            service.balancer.set_backends([])?;
            self.cleanup_paths.extend(
                [WebhookType::Validating, WebhookType::Mutating]
                    .map(|it| service.configuration_path(it)),
            );
        }
        self.cluster.delete(&self.cleanup_paths).await?;
        wait_for_dry_run(self.cluster, PodSize::Oversized, None).await
    }
}

/// Repeats a dry run until it fails with `expected_error`, or until it succeeds if that is `None`.
pub(crate) async fn wait_for_dry_run(
    cluster: &BenchmarkCluster,
    size: PodSize,
    expected_error: Option<&str>,
) -> Result<()> {
    let request = PodTemplate::new(size, 1).build_dry_run_request(u32::MAX as usize);
    let description = format!("a dry run returns \"{}\"", expected_error.unwrap_or("Created"));
    let attempt = || async {
        let response = cluster.sandbox.endpoint().send(request.clone()).await?;
        let is_expected =
            expected_error.map_or(response.is_success(), |text| response.message().contains(text));
        ensure!(
            is_expected,
            "the dry run returned HTTP {}: {:.300}",
            response.code,
            response.message()
        );
        Ok(Some(()))
    };
    wait_for(&description, Duration::from_secs(60), attempt).await
}
