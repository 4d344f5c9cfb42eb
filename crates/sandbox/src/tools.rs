//! Runs kubectl, helm and other clients against a sandbox.

use std::env;
use std::ffi::OsStr;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;

use crate::{Sandbox, Tool, build_local_command};

impl Sandbox {
    /// Builds a command for a Kubernetes client `program` that uses this cluster as the
    /// administrator.
    pub fn build_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = build_local_command(program);
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.directory().join("kubectl-cache"));
        // The user's configuration must not change the client's behaviour or target cluster.
        command.env("KUBERC", "off");
        for (name, _) in env::vars_os().filter(|it| it.0.as_encoded_bytes().starts_with(b"HELM_")) {
            command.env_remove(name);
        }
        for home in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(home, self.directory().join("helm"));
        }
        command
    }

    /// Runs kubectl and returns its standard output. On failure, the error contains its standard
    /// error.
    pub async fn run_kubectl(&self, args: &[&str]) -> Result<String> {
        self.run_kubectl_with_input(args, "").await
    }

    /// Applies YAML or JSON documents, server-side.
    pub async fn apply_manifests(&self, manifests: &str) -> Result<String> {
        let args = ["apply", "--server-side", "--force-conflicts", "-f", "-"];
        self.run_kubectl_with_input(&args, manifests).await
    }

    pub async fn run_kubectl_with_input(&self, args: &[&str], input: &str) -> Result<String> {
        run_tool(
            Tool::Kubectl,
            self.build_command(self.binaries().path(Tool::Kubectl)),
            args,
            input,
        )
        .await
    }

    /// Like [`Sandbox::run_kubectl`], for helm.
    pub async fn run_helm(&self, args: &[&str]) -> Result<String> {
        run_tool(Tool::Helm, self.build_command(self.binaries().locate_helm().await?), args, "")
            .await
    }
}

async fn run_tool(tool: Tool, command: Command, args: &[&str], input: &str) -> Result<String> {
    let (name, mut command) = (tool.name(), tokio::process::Command::from(command));
    command
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;
    let mut stdin =
        child.stdin.take().with_context(|| format!("the standard input of {name} is not piped"))?;
    // A write error is ignored: if the child stops reading, its exit status reports the cause.
    let write_input = async move { stdin.write_all(input.as_bytes()).await };
    let output = tokio::join!(write_input, child.wait_with_output()).1?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} {} failed: {}", args.join(" "), stderr.trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
