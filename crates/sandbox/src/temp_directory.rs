//! Private temporary directories.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::process::Watchdog;

/// After a crash, terminating children may still create files, so a failed removal is retried.
const REMOVE_SCRIPT: &str = r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// A directory that only this user can access, removed on drop or when this process exits.
#[derive(Debug)]
pub struct TempDirectory {
    path: PathBuf,
    _watchdog: Watchdog,
}

impl TempDirectory {
    pub fn new() -> Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("plimsoll-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir();
        let directory = directory.context("cannot create a temporary directory")?;
        let watchdog = Watchdog::spawn(REMOVE_SCRIPT, &[directory.path().as_os_str()])?;
        Ok(Self { path: directory.keep(), _watchdog: watchdog })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the file `name` in the directory, and returns its path.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
