//! Runs `plimsoll import`.

use crate::harness::*;

/// Runs `plimsoll import` with `args`, and with `objects` on stdin.
pub(super) async fn run_import(
    cluster: &Cluster,
    args: &[&str],
    objects: &[Object],
) -> Result<CommandOutput> {
    let command = cluster.build_plimsoll_command(&[&["import"], args].concat());
    run_command(command, &format_manifests(objects)?).await
}
