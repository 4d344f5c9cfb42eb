//! Which pool objects a team may write, and the repair of an administrator's edits.

use super::support::*;
use crate::harness::*;

/// A service account with `admin` in `namespace`, and with the permissions on ResourceQuotas that
/// `admin` lacks.
pub(super) async fn create_team_admin(cluster: &Cluster, namespace: &str) -> Result<ApiClient> {
    for line in [
        "create role quotas --verb=* --resource=resourcequotas".to_owned(),
        format!("create rolebinding quotas --role=quotas --serviceaccount={namespace}:lead"),
        format!("create rolebinding admin --clusterrole=admin --serviceaccount={namespace}:lead"),
    ] {
        run_kubectl(cluster, &format!("{line} -n {namespace}")).await?;
    }
    let api = cluster.create_service_account_client(namespace, "lead").await?;
    wait_until(async || {
        api.get(&build_claim(namespace, "any", Value::Null).collection_path()).await
    })
    .await?;
    Ok(api)
}

pub(super) async fn a_team_can_write_claims_only(cluster: &mut Cluster) -> Result<()> {
    let pool = create_team_with_pool(cluster, 1, build_pool("guard").hard(CPU, 2)).await?;
    let team = create_team_admin(cluster, "guard-0").await?;
    let own_claim = build_claim("guard-0", "own", json!({CPU: 1}));
    team.create(&own_claim).await?;
    wait_for_reason(cluster, &own_claim, "Exhausted", "NoExhaustions").await?;
    let forged = json!({"status": {"granted": {CPU: "9"}}});
    team.try_patch(&own_claim.subresource_path("status"), forged.clone())
        .await?
        .ensure_denied("cannot patch")?;
    team.try_patch(&pool.path(), build_hard_patch(json!({CPU: 9})))
        .await?
        .ensure_denied("cannot patch")?;
    Ok(())
}

pub(super) async fn a_team_cannot_write_the_quota_of_a_pool(cluster: &mut Cluster) -> Result<()> {
    let team = cluster.create_service_account_client("guard-0", "lead").await?;
    let quota = build_pool_quota("guard-0", "guard");
    let (raise, expected_message) =
        (json!({"spec": {"hard": {CPU: 9}}}), "is managed by pool guard");
    team.try_patch(&quota.path(), raise.clone()).await?.ensure_denied(expected_message)?;
    team.try_delete(&quota.path()).await?.ensure_denied(expected_message)?;
    team.try_delete(&quota.collection_path()).await?.ensure_denied(expected_message)?;
    team.try_create(&build_pool_quota("guard-0", "guard.1"))
        .await?
        .ensure_denied(expected_message)?;
    team.create(&quota.clone().named("their-own")).await?;
    Ok(())
}

pub(super) async fn a_forged_claim_status_is_overwritten(cluster: &mut Cluster) -> Result<()> {
    let own_claim = build_claim("guard-0", "own", json!({CPU: 1}));
    let forged = json!({"status": {"granted": {CPU: "9"}}});
    cluster.api.patch(&own_claim.subresource_path("status"), forged).await?;
    wait_for_field(cluster, &own_claim, "status/granted", json!({CPU: "1"})).await?;
    Ok(())
}

pub(super) async fn an_edit_by_a_pool_administrator_is_admitted_and_reverted(
    cluster: &mut Cluster,
) -> Result<()> {
    let team = cluster.create_service_account_client("guard-0", "lead").await?;
    let quota = build_pool_quota("guard-0", "guard");
    let raise = json!({"spec": {"hard": {CPU: 9}}});
    for line in [
        "create clusterrole keeper --verb=update --resource=resourcepools --resource-name=guard",
        "create clusterrolebinding keeper --clusterrole=keeper --serviceaccount=guard-0:lead",
    ] {
        run_kubectl(cluster, line).await?;
    }
    wait_until(async || team.patch(&quota.path(), raise.clone()).await).await?;
    wait_for_field(cluster, &quota, "spec/hard", json!({CPU: "1"})).await
}

pub(super) async fn an_existing_quota_with_other_scopes_is_replaced(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("drift", 1).await?;
    // Scopes are immutable, so an existing ResourceQuota with the same name must be replaced.
    let quota = build_pool_quota("drift-0", "drift");
    cluster.api.create(&quota.clone().with("spec/scopes", json!(["Terminating"]))).await?;
    cluster.api.create(&build_pool("drift").hard(CPU, 2)).await?;
    let expected = json!({"hard": {CPU: "0"}});
    wait_for_field(cluster, &quota, "spec", expected.clone()).await?;
    Ok(())
}

pub(super) async fn an_edited_or_deleted_pool_quota_is_restored(
    cluster: &mut Cluster,
) -> Result<()> {
    let quota = build_pool_quota("drift-0", "drift");
    let expected = json!({"hard": {CPU: "0"}});
    let terms = json!([{"scopeName": "Terminating", "operator": "Exists"}]);
    let additions = json!({"hard": {"pods": 1}, "scopeSelector": {"matchExpressions": terms}});
    cluster.api.patch(&quota.path(), json!({"spec": additions})).await?;
    wait_for_field(cluster, &quota, "spec", expected.clone()).await?;
    cluster.api.delete(&quota.path()).await?;
    wait_for_field(cluster, &quota, "spec", expected).await?;
    Ok(())
}

pub(super) async fn a_stale_create_does_not_overwrite_a_pool_quota(
    cluster: &mut Cluster,
) -> Result<()> {
    let quota = build_pool_quota("drift-0", "drift");
    // A former leader whose cache lacks the quota sends this apply, which must not overwrite the
    // quota.
    let create_only = quota.clone().with("metadata/resourceVersion", "1").json.to_string();
    let denial = cluster
        .sandbox
        .apply_manifests(&create_only)
        .await
        .err()
        .context("the apply overwrote the quota")?;
    ensure_contains(&format!("{denial:#}"), "the object has been modified")
}

pub(super) async fn a_quota_that_cannot_be_written_is_reported_and_retried(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("blocked", 1).await?;
    let blocking_quota =
        build_pool_quota("blocked-0", "any").named("ban").with("spec/hard/resourcequotas", "1");
    cluster.api.create(&blocking_quota).await?;
    cluster.api.wait_for_denial(&blocking_quota.clone().named("next"), "exceeded").await?;
    let (pool, claim) =
        (build_pool("blocked").hard(CPU, 2), build_claim("blocked-0", "one", json!({CPU: 1})));
    for object in [&pool, &claim] {
        cluster.api.create(object).await?;
        ensure_contains(
            &wait_for_reason(cluster, object, "Ready", "QuotaFailed").await?,
            "exceeded quota: ban",
        )?;
    }
    cluster.api.delete(&blocking_quota.path()).await?;
    wait_for_reason(cluster, &pool, "Ready", "Succeeded").await?;
    wait_for_reason(cluster, &claim, "Ready", "Succeeded").await.map(drop)
}

pub(super) async fn break_glass_disables_the_guard_and_is_reported(
    cluster: &mut Cluster,
) -> Result<()> {
    let (team, quota) =
        (create_team_admin(cluster, "drift-0").await?, build_pool_quota("drift-0", "drift"));
    let annotations = json!({"plimsoll.dev/break-glass": "true"});
    cluster
        .api
        .patch(VALIDATING_CONFIGURATION, json!({"metadata": {"annotations": annotations}}))
        .await?;
    wait_for_reason(cluster, &build_pool("drift"), "Ready", "Suspended").await?;
    team.patch(&quota.path(), json!({"spec": {"hard": {CPU: 9}}})).await?;
    wait_for_field(cluster, &quota, "spec/hard", json!({CPU: "0"})).await?;
    cluster.clear_break_glass().await?;
    wait_for_reason(cluster, &build_pool("drift"), "Ready", "Succeeded").await.map(drop)
}
