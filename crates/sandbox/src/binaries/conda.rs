//! Installs bundles from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::catalog::Bundle;
use super::executable::find_on_path;
use crate::process::Process;
use crate::temp_directory::TempDirectory;

const INSTALL_TIMEOUT: Duration = Duration::from_secs(3600);

/// Returns the fastest conda package manager on `PATH`.
pub(super) fn find_package_manager() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(find_on_path)
}

pub(super) async fn install_packages(program: &Path, bundle: Bundle, prefix: &Path) -> Result<()> {
    let packages = bundle.conda_packages();
    eprintln!("Fetching {} from conda-forge with {}", packages.join(", "), program.display());
    let mut command = Command::new(program);
    command.args([
        "create",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
    ]);
    command.arg(prefix).args(packages);

    let log_directory = TempDirectory::new()?;
    let installer =
        Process::spawn("the installer", command, log_directory.path().join("install.log"))?;
    let progress =
        ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {elapsed}")?);
    progress.enable_steady_tick(Duration::from_millis(100));
    let status = installer.wait(INSTALL_TIMEOUT).await;
    progress.finish_and_clear();
    match status? {
        status if status.success() => Ok(()),
        status => {
            Err(installer
                .build_error_with_log(format!("{} exited with {status}", program.display())))
        }
    }
}
