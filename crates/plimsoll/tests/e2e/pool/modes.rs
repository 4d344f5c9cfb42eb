//! Pools in Audit mode, and exempt namespaces.

use super::support::*;
use crate::harness::*;

pub(super) async fn a_pool_in_audit_mode_reports_and_limits_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    let pool = create_team_with_pool(
        cluster,
        1,
        build_pool("trial").hard(CPU, 2).with("spec/mode", "Audit"),
    )
    .await?;
    let claim =
        create_granted_claim(cluster, build_claim("trial-0", "one", json!({CPU: 2}))).await?;
    ensure_contains(&wait_for_reason(cluster, &claim, "Ready", "Succeeded").await?, "Audit")?;
    let quota = build_pool_quota("trial-0", "trial");
    cluster.api.ensure_absent(&quota.path()).await?;
    cluster
        .api
        .try_patch(&pool.path(), build_hard_patch(json!({CPU: 1})))
        .await?
        .ensure_warning("Audit, not refused")?;
    ensure_contains(
        &wait_for_reason(cluster, &pool, "Ready", "Overcommitted").await?,
        "requests.cpu=1",
    )?;
    Ok(())
}

pub(super) async fn an_enforced_pool_skips_exempt_namespaces(cluster: &mut Cluster) -> Result<()> {
    let pool = build_pool("trial");
    let quota = build_pool_quota("trial-0", "trial");
    let enforce_patch = json!({"spec": {"mode": "Enforce", "quota": {"hard": {CPU: 2}}, "selectors": [
        {"matchLabels": {"team": "trial"}},
        {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
    ]}});
    cluster.api.patch(&pool.path(), enforce_patch).await?;
    ensure_contains(
        &wait_for_reason(cluster, &pool, "Ready", "Succeeded").await?,
        "skips exempt kube-system",
    )?;
    cluster.api.ensure_absent(&build_pool_quota("kube-system", "trial").path()).await?;
    wait_for_field(cluster, &quota, "status/hard", json!({CPU: "2"})).await?;
    Ok(())
}

pub(super) async fn the_configuration_puts_every_pool_in_audit_mode(
    cluster: &mut Cluster,
) -> Result<()> {
    let quota = build_pool_quota("trial-0", "trial");
    let configuration = build_configuration(json!({}));
    cluster.api.create(&configuration.clone().with("spec/mode", "Audit")).await?;
    wait_for_deletion(cluster, &quota).await?;
    cluster.api.delete(&configuration.path()).await?;
    wait_for_field(cluster, &quota, "status/hard", json!({CPU: "2"})).await
}
