//! Locates the binaries that the sandbox runs, and installs missing ones.

mod cache;
mod catalog;
mod conda;
mod executable;
mod release;
#[cfg(test)]
mod tests;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use cache::InstallSource;
use catalog::Bundle;
use executable::{find_on_path, is_executable, require_tools};

pub use catalog::Tool;

/// The environment variable that names a directory with the binaries.
pub const BINARY_DIRECTORY_VARIABLE: &str = "PLIMSOLL_SANDBOX_BIN";

/// A directory with etcd, kube-apiserver, kube-controller-manager, kube-scheduler and kubectl.
#[derive(Clone, Debug)]
pub struct Binaries {
    directory: PathBuf,
}

impl Binaries {
    /// Uses `requested_directory`, or else the directory in [`BINARY_DIRECTORY_VARIABLE`], or else
    /// the user's cache, which it fills on first use.
    pub async fn locate(requested_directory: Option<&Path>) -> Result<Self> {
        require_linux()?;
        let directory =
            match requested_directory.map(Path::to_owned).or_else(read_configured_directory) {
                Some(directory) => directory,
                None => install_in_cache(Bundle::ControlPlane).await?,
            };
        let directory = std::path::absolute(directory)?;
        require_tools(&directory, Bundle::ControlPlane)?;
        Ok(Self { directory })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn path(&self, tool: Tool) -> PathBuf {
        self.directory.join(tool.name())
    }

    /// Returns the `helm` in this directory if it exists, or else the result of [`Tool::locate`].
    pub async fn locate_helm(&self) -> Result<PathBuf> {
        let local_path = self.path(Tool::Helm);
        if is_executable(&local_path) { Ok(local_path) } else { Tool::Helm.locate().await }
    }
}

impl Tool {
    /// Returns the tool's path in the directory in [`BINARY_DIRECTORY_VARIABLE`], or else in the
    /// user's cache. A tool that conda-forge lacks is searched for on `PATH` before it is
    /// downloaded.
    pub async fn locate(self) -> Result<PathBuf> {
        require_linux()?;
        let configured_path = read_configured_directory()
            .map(|directory| directory.join(self.name()))
            .filter(|path| is_executable(path));
        let from_system =
            || find_on_path(self.name()).filter(|_| self.bundle().conda_packages().is_empty());
        match configured_path.or_else(from_system) {
            Some(path) => Ok(std::path::absolute(path)?),
            None => Ok(install_in_cache(self.bundle()).await?.join(self.name())),
        }
    }
}

fn require_linux() -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "the sandbox runs on Linux only, as the Kubernetes API server is not released for {}",
        env::consts::OS
    );
    Ok(())
}

fn read_configured_directory() -> Option<PathBuf> {
    env::var_os(BINARY_DIRECTORY_VARIABLE)
        .filter(|directory| !directory.is_empty())
        .map(PathBuf::from)
}

async fn install_in_cache(bundle: Bundle) -> Result<PathBuf> {
    let cache_directory = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|directory| directory.is_absolute());
    let cache_directory = cache_directory
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?;
    let source = || match conda::find_package_manager() {
        Some(conda) if !bundle.conda_packages().is_empty() => Ok(InstallSource::Conda(conda)),
        _ => bundle.list_downloads().map(InstallSource::Releases),
    };
    cache::ensure_installed(&cache_directory.join("plimsoll"), bundle, source).await.with_context(|| {
        format!(
            "cannot install {} (to use existing binaries, set {BINARY_DIRECTORY_VARIABLE} to their directory)",
            bundle.id()
        )
    })
}
