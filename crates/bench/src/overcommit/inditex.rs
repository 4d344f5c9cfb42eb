//! Installs and runs the pod webhook of Inditex's k8s-overcommit-operator, tuned for throughput.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use plimsoll_sandbox::{Process, build_local_command};
use serde_json::{Value, json};

use crate::harness::cluster::BenchmarkCluster;
use crate::harness::installation::Installation;
use crate::harness::namespaces::INDITEX_NAMESPACE;

pub(super) const REVIEW_PATH: &str = "/mutate--v1-pod";
/// The operator has no setting for this port, and binds it on every interface.
pub(super) const ADDRESS: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 9443);
const API_VERSION: &str = "overcommit.inditex.dev/v1alphav1";
const OPERATOR_NAME: &str = "inditex";

/// The operator reads its service account from a fixed path. This script mounts the sandbox's
/// credentials there, in a private mount namespace that hides the host's.
const MOUNT_SERVICE_ACCOUNT_SCRIPT: &str = r#"account=/var/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs none /var/run && mkdir -p $account && cp token ca.crt $account && exec "$0" "$@""#;

pub(super) struct Inditex {
    binary: PathBuf,
    crds: PathBuf,
}

impl Inditex {
    pub(super) fn from_paths(binary: &Path, chart: &Path) -> Result<Self> {
        let crds = chart.join("crds");
        ensure!(binary.is_file(), "{} is not a file", binary.display());
        ensure!(crds.is_dir(), "{} is not a chart with a crds directory", chart.display());
        Ok(Self { binary: path::absolute(binary)?, crds })
    }

    /// Installs the CRDs, the class `class` with `spec`, and the objects that the operator reads at
    /// startup.
    pub(super) async fn install(
        &self,
        cluster: &BenchmarkCluster,
        label: &str,
        class: &str,
        spec: &Value,
    ) -> Result<Installation> {
        let sandbox = &cluster.sandbox;
        let installation = Installation::build(sandbox, INDITEX_NAMESPACE, OPERATOR_NAME).await?;
        sandbox.run_kubectl(&["create", "-f", &self.crds.to_string_lossy()]).await?;
        sandbox.wait_for_crds().await?;
        let mut spec = spec.clone();
        spec["excludedNamespaces"] = "^kube-".into();
        let settings = json!({"overcommitLabel": label});
        for (plural, kind, name, spec) in [
            ("overcommits", "Overcommit", "cluster", settings),
            ("overcommitclasses", "OvercommitClass", class, spec),
        ] {
            let object = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
            cluster.create(&format!("/apis/{API_VERSION}/{plural}"), &object).await?;
        }

        let owned_by = |kind| {
            let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": OPERATOR_NAME, "uid": OPERATOR_NAME});
            json!({"name": OPERATOR_NAME, "ownerReferences": [owner]})
        };
        let (labels, pod) = (
            json!({"app": OPERATOR_NAME}),
            json!({"containers": [{"name": OPERATOR_NAME, "image": OPERATOR_NAME}]}),
        );
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        let replica_set = json!({"metadata": owned_by("Deployment"), "spec": spec});
        cluster
            .create(
                &format!("/apis/apps/v1/namespaces/{INDITEX_NAMESPACE}/replicasets"),
                &replica_set,
            )
            .await?;

        let config_view_args = [
            "config",
            "view",
            "--raw",
            "-o",
            "json",
            "--kubeconfig",
            &installation.kubeconfig.to_string_lossy(),
        ];
        let config: Value = serde_json::from_str(&sandbox.run_kubectl(&config_view_args).await?)?;
        let authority = config["clusters"][0]["cluster"]["certificate-authority-data"].clone();
        let token =
            config["users"][0]["user"]["token"].as_str().context("the kubeconfig has no token")?;
        installation
            .service
            .certificates
            .write_file("ca.crt", serde_json::from_value::<ByteString>(authority)?.0)?;
        installation.service.certificates.write_file("token", token)?;
        Ok(installation)
    }

    /// Requires [`crate::isolation`], for the operator's fixed port and for the permission to
    /// mount.
    pub(super) async fn spawn(
        &self,
        cluster: &BenchmarkCluster,
        installation: &Installation,
        log: PathBuf,
    ) -> Result<Process> {
        // The operator looks up the Deployment that owns its pod.
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": OPERATOR_NAME, "uid": OPERATOR_NAME});
        let spec = json!({"containers": [{"name": OPERATOR_NAME, "image": OPERATOR_NAME}]});
        let pod =
            json!({"metadata": {"name": OPERATOR_NAME, "ownerReferences": [owner]}, "spec": spec});
        cluster.create(&format!("/api/v1/namespaces/{INDITEX_NAMESPACE}/pods"), &pod).await?;

        let (api_server, files) =
            (cluster.sandbox.endpoint().address(), installation.service.certificates.path());
        let mut command = build_local_command("unshare");
        command
            .args(["--mount", "--", "sh", "-c", MOUNT_SERVICE_ACCOUNT_SCRIPT])
            .arg(&self.binary)
            .current_dir(files);
        command
            .env("KUBECONFIG", &installation.kubeconfig)
            .env("KUBERNETES_SERVICE_HOST", api_server.ip().to_string())
            .env("KUBERNETES_SERVICE_PORT", api_server.port().to_string())
            .env("POD_NAMESPACE", INDITEX_NAMESPACE)
            .env("POD_NAME", OPERATOR_NAME)
            .env("ENABLE_POD_MUTATING_WEBHOOK", "true")
            .env("WEBHOOK_CERT_DIR", files);
        command.args([
            "--zap-devel=false",
            "--zap-log-level=error",
            "--zap-stacktrace-level=panic",
            "--health-probe-bind-address=0",
            "--metrics-bind-address=0",
        ]);
        Process::spawn(OPERATOR_NAME, command, log)
    }
}
