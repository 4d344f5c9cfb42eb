//! The dependencies between the crates match the table in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::harness::*;

const ARCHITECTURE_PAGE: &str = include_str!("../../../../../docs/architecture.md");

type CrateDependencies = BTreeMap<String, BTreeSet<String>>;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![sync_test!(the_documented_crate_dependencies_match_the_manifests)]
}

fn the_documented_crate_dependencies_match_the_manifests() -> Result<()> {
    let table = ARCHITECTURE_PAGE.lines().skip_while(|line| !line.starts_with("| Crate |")).skip(2);
    let rows = table.take_while(|line| line.starts_with('|')).filter_map(|row| {
        let [_, name, _, dependencies, _] = row.split('|').collect::<Vec<_>>()[..] else {
            return None;
        };
        let dependencies = dependencies.split('`').skip(1).step_by(2).map(Into::into).collect();
        Some((name.trim_matches([' ', '`']).into(), dependencies))
    });

    let mut actual = CrateDependencies::new();
    for directory in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))? {
        let directory = directory?;
        let manifest = fs::read_to_string(directory.path().join("Cargo.toml"))?;
        let section = manifest.lines().skip_while(|line| *line != "[dependencies]").skip(1);
        let names = section.take_while(|line| !line.starts_with('[')).filter_map(|line| {
            let name = line.split(['.', ' ']).next().filter(|it| it.starts_with("plimsoll"))?;
            Some(name.trim_start_matches("plimsoll-").into())
        });
        actual.insert(directory.file_name().to_string_lossy().into(), names.collect());
    }
    ensure_equal(actual, rows.collect::<CrateDependencies>())
}
