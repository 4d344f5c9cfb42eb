//! Applies the import rules to every target of a workspace.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::rules::find_violations;

/// The paths in the result are relative to `crates_directory`.
pub(super) fn find_workspace_violations(crates_directory: &Path) -> Result<Vec<String>> {
    let read_file = |file: &Path| fs::read_to_string(crates_directory.join(file));
    let mut violations = Vec::new();
    for package_directory in list_directory(crates_directory)? {
        let root_files = list_root_files(&package_directory)?;
        ensure!(!root_files.is_empty(), "{package_directory:?} has no crate root");
        for root_file in root_files {
            let root_file = root_file.strip_prefix(crates_directory)?;
            violations.extend(find_violations(root_file, &read_file)?);
        }
    }
    Ok(violations)
}

/// Lists the crate roots that Cargo discovers without configuration.
fn list_root_files(package_directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = ["src/lib.rs", "src/main.rs"].map(|it| package_directory.join(it)).to_vec();
    for name in ["src/bin", "tests", "examples", "benches"] {
        for entry in list_directory(&package_directory.join(name))? {
            files.extend([entry.join("main.rs"), entry]);
        }
    }
    files.retain(|file| file.extension().is_some_and(|it| it == "rs") && file.is_file());
    Ok(files)
}

/// A missing `directory` has no entries.
fn list_directory(directory: &Path) -> Result<Vec<PathBuf>> {
    if !directory.is_dir() {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
