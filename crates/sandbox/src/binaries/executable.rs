//! Checks for executables in a directory or on `PATH`.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::catalog::{Bundle, Tool};

pub(super) fn require_tools(directory: &Path, bundle: Bundle) -> Result<()> {
    let names = bundle.tools().into_iter().map(Tool::name);
    let missing: Vec<_> = names.filter(|name| !is_executable(&directory.join(name))).collect();
    ensure!(
        missing.is_empty(),
        "{} is missing these executables: {}",
        directory.display(),
        missing.join(", ")
    );
    Ok(())
}

pub(super) fn find_on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(name))
        .find(|path| is_executable(path))
}

pub(super) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
