//! Helpers that the tests of warnings, `check` and `why` share.

use crate::harness::*;

/// The Deployment `web`, whose pods each request `cpu`.
pub(super) fn build_web_deployment(namespace: &str, replicas: u32, cpu: &str) -> Object {
    build_deployment(&build_pod(namespace).requests("cpu", cpu), replicas)
}

pub(super) const ADMIN_AND_VIEWER_FLAGS: [&str; 2] = ["--cluster", "--cluster --as viewer"];

/// Waits until `check` exits with `code` and prints `expected`.
pub(super) async fn wait_for_check_result(
    cluster: &Cluster,
    objects: &[Object],
    flags: &str,
    code: i32,
    expected: &str,
) -> Result<()> {
    wait_until(async || {
        ensure_contains(&cluster.run_check(objects, flags).await?.ensure_exit_code(code)?, expected)
    })
    .await
}

/// Waits until the JSON of `plimsoll why` has `isSatisfied: false` and a cause with `reason`, and
/// returns that cause.
pub(super) async fn wait_for_cause(
    cluster: &Cluster,
    arguments: &str,
    reason: &str,
) -> Result<Value> {
    wait_until(async || {
        let report =
            cluster.run_plimsoll(&format!("why {arguments} -o json")).await?.parse_json()?;
        ensure_equal(&report["isSatisfied"], &json!(false))?;
        let cause = get_items(&report["causes"]).iter().find(|it| it["reason"] == reason);
        cause.cloned().with_context(|| format!("no cause {reason} in {report}"))
    })
    .await
}

pub(super) async fn create_crd(cluster: &Cluster, crd: &Object) -> Result<()> {
    cluster.api.create(crd).await?;
    run_kubectl(cluster, &format!("wait --for=condition=Established crd/{}", crd.name()))
        .await
        .map(drop)
}

/// A claim for `cpu` in the namespace `lab-0`.
pub(super) fn build_cpu_claim(name: &str, cpu: u32) -> Object {
    build_claim("lab-0", name, json!({"requests.cpu": cpu}))
}
