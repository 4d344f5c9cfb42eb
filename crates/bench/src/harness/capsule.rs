//! Installs and runs Capsule, tuned for throughput.

use std::path::{Path, PathBuf};
use std::{fs, path};

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::{Port, Process, Sandbox, build_local_command};
use serde_json::{Value, json};

use super::installation::Installation;
use super::namespaces::CAPSULE_NAMESPACE;

pub(crate) const API_PATH: &str = "/apis/capsule.clastix.io/v1beta2";
pub(crate) const REVIEW_PATH: &str = "/global-resource-quotas/calculations";
pub(crate) const DENIAL_MESSAGE: &str = "exceeds GlobalResourceQuota";
pub(crate) const CUSTOM_REVIEW_PATH: &str = "/custom-quotas/calculations";
pub(crate) const CUSTOM_DENIAL_MESSAGE: &str = "exceeds limit for GlobalCustomQuota";
const WEBHOOK_TYPES: [&str; 2] = ["validating", "mutating"];

#[derive(Clone)]
pub(crate) struct Capsule {
    binary: PathBuf,
    crds: PathBuf,
    /// The `spec` of the CapsuleConfiguration from Capsule's chart. `None` runs Capsule without its
    /// own webhooks.
    configuration_spec: Option<Value>,
}

impl Capsule {
    pub(crate) fn from_paths(binary: &Path, chart: &Path) -> Result<Self> {
        let crds = chart.join("crds");
        ensure!(binary.is_file(), "{} is not a file", binary.display());
        ensure!(
            crds.join("capsule.clastix.io_globalresourcequotas.yaml").is_file(),
            "{} is not the chart of Capsule 0.14 or newer: it has no CRD for GlobalResourceQuota",
            chart.display()
        );
        Ok(Self { binary: path::absolute(binary)?, crds, configuration_spec: None })
    }

    /// Adds the webhooks of the CapsuleConfiguration in `file`, as rendered by `helm template`.
    pub(crate) fn with_configuration(self, file: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let spec = serde_saphyr::from_str::<Value>(&text)?["spec"].take();
        let has_webhooks =
            |webhook_type: &&str| spec["admission"][*webhook_type]["webhooks"].is_array();
        ensure!(
            WEBHOOK_TYPES.iter().all(has_webhooks),
            "{} must list both validating and mutating webhooks",
            file.display()
        );
        Ok(Self { configuration_spec: Some(spec), ..self })
    }

    pub(crate) fn has_webhooks(&self) -> bool {
        self.configuration_spec.is_some()
    }

    /// Installs the CRDs and a CapsuleConfiguration. Capsule registers webhooks only if
    /// `configuration_spec` is set.
    pub(super) async fn install(
        &self,
        sandbox: &Sandbox,
        installation: &Installation,
    ) -> Result<()> {
        sandbox.run_kubectl(&["create", "-f", &self.crds.to_string_lossy()]).await?;
        sandbox.wait_for_crds().await?;
        let mut spec = self.configuration_spec.clone().unwrap_or_else(|| json!({}));
        spec["enableTLSReconciler"] = false.into();
        spec["administrators"] = json!([{"kind": "Group", "name": "system:masters"}]);
        spec["admission"]["serviceName"] = "capsule".into();
        for webhook_type in WEBHOOK_TYPES {
            spec["admission"][webhook_type]["name"] = "capsule-own".into();
            spec["admission"][webhook_type]["client"] = installation.service.build_client_config();
        }
        let configuration = json!({
            "apiVersion": "capsule.clastix.io/v1beta2",
            "kind": "CapsuleConfiguration",
            "metadata": {"name": "default"},
            "spec": spec,
        });
        sandbox.apply_manifests(&configuration.to_string()).await.map(drop)
    }

    /// Capsule binds its webhook and health ports on every interface, so this requires
    /// [`crate::isolation`].
    pub(crate) fn spawn(
        &self,
        installation: &Installation,
        port: &Port,
        metrics: Option<&Port>,
        log: PathBuf,
    ) -> Result<Process> {
        let mut command = build_local_command(&self.binary);
        command
            .env("KUBECONFIG", &installation.kubeconfig)
            .env("NAMESPACE", CAPSULE_NAMESPACE)
            .env("SERVICE_ACCOUNT", "capsule");
        command.arg(format!("--webhook-port={}", port.address().port()));
        command.arg("--webhook-cert-path").arg(installation.service.certificates.path());
        command.args([
            "--client-connection-qps=10000",
            "--client-connection-burst=20000",
            "--workers=8",
            "--zap-log-level=error",
            "--zap-stacktrace-level=panic",
            "--enable-leader-election=false",
            "--enable-tracing=false",
            "--metrics-secure=false",
        ]);
        let metrics = metrics.map_or("0".into(), |port| port.address().to_string());
        command.arg(format!("--metrics-addr={metrics}"));
        Process::spawn("capsule", command, log)
    }
}

#[derive(clap::Args)]
pub(crate) struct CapsulePaths {
    /// The binary of Capsule's controller, 0.14 or newer.
    #[arg(long, requires = "capsule_chart", value_name = "FILE")]
    pub(crate) capsule_binary: Option<PathBuf>,
    /// The directory of Capsule's Helm chart, for its CRDs.
    #[arg(long, requires = "capsule_binary", value_name = "DIR")]
    capsule_chart: Option<PathBuf>,
}

impl CapsulePaths {
    pub(crate) fn load_capsule(&self) -> Result<Option<Capsule>> {
        let paths = self.capsule_binary.as_deref().zip(self.capsule_chart.as_deref());
        paths.map(|(binary, chart)| Capsule::from_paths(binary, chart)).transpose()
    }
}
