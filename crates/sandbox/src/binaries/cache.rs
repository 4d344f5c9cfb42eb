//! Installs a bundle into the cache once, despite concurrent processes and interrupted attempts.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::catalog::{Bundle, Download};
use super::executable::require_tools;
use super::{conda, release};

/// Written last. Conda environments are not relocatable, so an atomic rename cannot mark
/// completion.
const COMPLETION_MARKER: &str = ".complete";
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) enum InstallSource {
    Conda(PathBuf),
    Releases(Vec<Download>),
}

/// Installs `bundle` unless it is cached, and returns the directory with its binaries.
pub(super) async fn ensure_installed(
    cache_directory: &Path,
    bundle: Bundle,
    source: impl FnOnce() -> Result<InstallSource>,
) -> Result<PathBuf> {
    let prefix = cache_directory.join(bundle.id());
    let binary_directory = prefix.join("bin");
    let is_installed = || {
        prefix.join(COMPLETION_MARKER).exists() && require_tools(&binary_directory, bundle).is_ok()
    };
    if is_installed() {
        return Ok(binary_directory);
    }
    fs::create_dir_all(cache_directory)
        .with_context(|| format!("cannot create {}", cache_directory.display()))?;
    let mut lock = acquire_lock(&cache_directory.join("install.lock")).await?;
    if is_installed() {
        return Ok(binary_directory);
    }
    if prefix.exists() {
        fs::remove_dir_all(&prefix)
            .with_context(|| format!("cannot remove {}", prefix.display()))?;
    }
    eprintln!("Installing {} into {}. This happens once.", bundle.id(), cache_directory.display());
    match source()? {
        InstallSource::Conda(program) => conda::install_packages(&program, bundle, &prefix).await?,
        InstallSource::Releases(downloads) => {
            // The thread owns the lock, since it keeps running if this future is dropped. A
            // blocking task would delay the runtime's shutdown.
            let (sender, receiver) = tokio::sync::oneshot::channel();
            let binary_directory = binary_directory.clone();
            std::thread::spawn(move || {
                drop(
                    sender.send(
                        release::install_releases(&downloads, &binary_directory).map(|()| lock),
                    ),
                )
            });
            lock = receiver.await??;
        }
    }
    require_tools(&binary_directory, bundle)?;
    fs::write(prefix.join(COMPLETION_MARKER), "")?;
    drop(lock);
    Ok(binary_directory)
}

async fn acquire_lock(path: &Path) -> Result<File> {
    let file = File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
    let mut is_announced = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
            Err(TryLockError::WouldBlock) if is_announced => {
                tokio::time::sleep(LOCK_POLL_INTERVAL).await
            }
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for another installation of the sandbox's binaries to finish.");
                is_announced = true;
            }
        }
    }
}
