//! One `plimsoll run` process.

use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::connection::{Endpoint, HttpRequest, HttpResponse};
use crate::port::Port;
use crate::process::{Process, build_local_command};
use crate::temp_directory::TempDirectory;

/// Long enough to list the largest supported cluster on two cores.
const READY_TIMEOUT: Duration = Duration::from_secs(240);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// A Plimsoll replica on reserved ports. Dropping it kills the process; [`Replica::stop`] shuts it
/// down gracefully.
#[derive(Debug)]
pub struct Replica {
    process: Process,
    webhook_port: Port,
    health_port: Port,
    metrics_port: Port,
    _log_directory: TempDirectory,
}

impl Replica {
    /// Starts `binary run` with `args` added, and waits until it is ready.
    pub async fn start(
        binary: impl AsRef<Path>,
        kubeconfig: impl AsRef<Path>,
        args: &[&str],
    ) -> Result<Self> {
        let replica = Self::spawn(binary, kubeconfig, args)?;
        replica.wait_ready().await?;
        Ok(replica)
    }

    /// Like [`Replica::start`], but does not wait for readiness.
    pub fn spawn(
        binary: impl AsRef<Path>,
        kubeconfig: impl AsRef<Path>,
        args: &[&str],
    ) -> Result<Self> {
        let (webhook_port, health_port, metrics_port) =
            (Port::reserve()?, Port::reserve()?, Port::reserve()?);
        let log_directory = TempDirectory::new()?;
        let mut command = build_local_command(binary.as_ref());
        command
            .args(["run", "--listen", &webhook_port.address().to_string()])
            .args(["--health-listen", &health_port.address().to_string()])
            .args(["--metrics-listen", &metrics_port.address().to_string()])
            .args(args)
            .env("KUBECONFIG", kubeconfig.as_ref());
        let process =
            Process::spawn("plimsoll", command, log_directory.path().join("plimsoll.log"))?;
        Ok(Self { process, webhook_port, health_port, metrics_port, _log_directory: log_directory })
    }

    /// Whether a `--flag=value` argument sets an address, which each local replica chooses itself.
    pub fn is_address_flag(flag: &str) -> bool {
        ["--listen=", "--health-listen=", "--metrics-listen="].iter().any(|it| flag.starts_with(it))
    }

    pub async fn wait_ready(&self) -> Result<()> {
        self.process
            .wait_ready(READY_TIMEOUT, || async {
                self.probe_readiness().await?.error_for_status().map(|_| true)
            })
            .await
    }

    /// The address of the webhook server.
    pub fn address(&self) -> SocketAddr {
        self.webhook_port.address()
    }

    pub fn health_address(&self) -> SocketAddr {
        self.health_port.address()
    }

    pub fn get_metrics_address(&self) -> SocketAddr {
        self.metrics_port.address()
    }

    /// The process, for signals, logs and resource usage.
    pub fn process(&self) -> &Process {
        &self.process
    }

    pub async fn probe_readiness(&self) -> Result<HttpResponse> {
        self.send_probe("/readyz").await
    }

    pub async fn probe_liveness(&self) -> Result<HttpResponse> {
        self.send_probe("/healthz").await
    }

    /// Scrapes with a bearer `token`. It does not verify the certificate, which tests replace.
    pub async fn scrape_metrics(&self, token: &str) -> Result<String> {
        let mut config =
            kube::Config::new(format!("https://{}", self.metrics_port.address()).parse()?);
        (config.root_cert, config.accept_invalid_certs) = (Some(Vec::new()), true);
        (config.auth_info.token, config.default_retry) = (Some(token.into()), false);
        let client = kube::Client::try_from(config)?;
        let response = client.request_text(http::Request::get("/metrics").body(Vec::new())?);
        Ok(tokio::time::timeout(PROBE_TIMEOUT, response).await.context("/metrics timed out")??)
    }

    /// Shuts the replica down with SIGTERM and waits for it to exit.
    pub async fn stop(&self) -> Result<ExitStatus> {
        self.process.terminate(STOP_TIMEOUT).await
    }

    async fn send_probe(&self, path: &str) -> Result<HttpResponse> {
        let endpoint = Endpoint::http(self.health_address())?;
        let response =
            tokio::time::timeout(PROBE_TIMEOUT, endpoint.send(HttpRequest::get(path))).await;
        response.with_context(|| format!("{path} timed out after {PROBE_TIMEOUT:?}"))?
    }
}
