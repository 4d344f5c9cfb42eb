//! Runs the `plimsoll` binary and other programs, and checks their output.

use std::process::{Command, Stdio};

use tokio::io::AsyncWriteExt;

use super::*;

pub(crate) struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Returns stdout, and fails unless the exit code is `expected`.
    pub(crate) fn ensure_exit_code(self, expected: i32) -> Result<String> {
        let Self { code, stdout, stderr } = self;
        ensure!(
            code == Some(expected),
            "exit code {code:?}, expected {expected}:\n{stdout}{stderr}"
        );
        Ok(stdout)
    }

    /// Fails unless the exit code is `code` and stderr contains `expected_message`.
    pub(crate) fn ensure_failure(&self, code: i32, expected_message: &str) -> Result<()> {
        ensure_contains(&self.stderr, expected_message)?;
        ensure_equal(self.code, Some(code))
    }

    pub(crate) fn parse_json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| self.stderr.clone())
    }
}

/// Runs `command` until it exits, with `input` on its stdin.
pub(crate) async fn run_command(command: Command, input: &str) -> Result<CommandOutput> {
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn()?;
    child.stdin.take().context("the child has no stdin")?.write_all(input.as_bytes()).await?;
    let output = child.wait_with_output().await?;
    let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    Ok(CommandOutput { code: output.status.code(), stdout, stderr })
}

pub(crate) fn format_manifests(objects: &[Object]) -> Result<String> {
    plimsoll::to_yaml(&Vec::from_iter(objects.iter().map(|object| &object.json)))
}

impl Cluster {
    /// A `plimsoll` command with the administrator's kubeconfig, in the sandbox's directory.
    pub(crate) fn build_plimsoll_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.sandbox.build_command(BINARY);
        command.args(arguments).current_dir(self.sandbox.directory());
        command
    }

    /// Runs `plimsoll`. `line` is split into arguments at each space.
    pub(crate) async fn run_plimsoll(&self, line: &str) -> Result<CommandOutput> {
        run_command(self.build_plimsoll_command(&Vec::from_iter(line.split(' '))), "").await
    }

    /// Runs `plimsoll check` with `flags` on `objects`, which it writes to `input.yaml`.
    pub(crate) async fn run_check(&self, objects: &[Object], flags: &str) -> Result<CommandOutput> {
        std::fs::write(self.sandbox.directory().join("input.yaml"), format_manifests(objects)?)?;
        self.run_plimsoll(format!("check -f input.yaml {flags}").trim_end()).await
    }

    /// Waits until `plimsoll` succeeds with the arguments of `line`, and prints `expected`.
    pub(crate) async fn wait_for_output(&self, line: &str, expected: &str) -> Result<()> {
        wait_until(async || {
            ensure_contains(&self.run_plimsoll(line).await?.ensure_exit_code(0)?, expected)
        })
        .await
    }
}
