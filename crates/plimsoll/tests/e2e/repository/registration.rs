//! Every test of this binary is registered with its runner.

use std::fs;
use std::path::Path;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![sync_test!(no_test_has_a_libtest_attribute)]
}

/// This binary does not use libtest, so the compiler silently omits a function with a test
/// attribute. Any other unregistered test gets the `dead_code` warning.
fn no_test_has_a_libtest_attribute() -> Result<()> {
    let mut pending = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e")];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                pending.push(entry?.path());
            }
            continue;
        }
        let is_attribute =
            |line: &str| ["#[test]", "#[tokio::test"].iter().any(|it| line.trim().starts_with(it));
        ensure!(
            !fs::read_to_string(&path)?.lines().any(is_attribute),
            "{} has a test attribute; list the test in list_scenarios instead",
            path.display()
        );
    }
    Ok(())
}
