//! Renders a kustomization with the user's own `kubectl` or `kustomize`.

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_manifest::Manifest;

/// kubectl comes first, since its version of Kustomize is the one that `kubectl apply -k` uses.
const COMMANDS: [(&str, &str); 2] = [("kubectl", "kustomize"), ("kustomize", "build")];

/// Line numbers in the returned manifests refer to the rendered output.
pub(super) fn render_directory(directory: &Path) -> Result<Vec<Manifest>> {
    for (program, subcommand) in COMMANDS {
        let source = format!("<{program} {subcommand} {}>", directory.display());
        let mut command = Command::new(program);
        let output =
            match command.args([subcommand, "--"]).arg(directory).stdin(Stdio::null()).output() {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                output => output.with_context(|| format!("cannot run {program}"))?,
            };
        ensure!(
            output.status.success(),
            "{source} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        let manifests = plimsoll_manifest::parse(&source, &output.stdout)?;
        ensure!(!manifests.is_empty(), "{source} holds no objects");
        return Ok(manifests);
    }
    bail!("-k needs kubectl or kustomize on the PATH")
}
