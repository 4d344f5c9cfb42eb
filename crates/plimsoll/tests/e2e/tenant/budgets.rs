//! The GlobalResourceQuotas that a Tenant's rules generate.

use super::support::*;
use crate::harness::*;

fn build_budget(name: &str, pods: u32) -> Value {
    json!({"name": name, "hard": {"pods": pods}})
}

fn build_prod_rule() -> Value {
    json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}, "quota": [build_budget("prod", 9)]})
}

fn build_rules_spec(name: &str, pods: u32) -> Value {
    let prod = build_prod_rule();
    json!({"rules": [{"quota": [build_budget(name, pods)]}, prod]})
}

pub(super) async fn rules_become_shared_budgets(cluster: &mut Cluster) -> Result<()> {
    let tenant =
        build_owned_tenant("data").with("spec/rules", build_rules_spec("all", 2)["rules"].take());
    let owner = create_tenant(cluster, &tenant).await?;
    for name in ["data-1", "data-2"] {
        owner
            .create(&build_pod(
                create_provisioned_namespace(&owner, build_namespace(name)).await?.name(),
            ))
            .await?;
    }
    owner.try_create(&build_pod("data-1")).await?.ensure_denied("exceeded quota: data-all")?;
    wait_for_field(cluster, &tenant, "status/quotas", json!(["data-all", "data-prod"])).await?;
    let selectors = json!([{"matchLabels": {"env": "prod", TENANT_LABEL: "data"}}]);
    wait_for_field(cluster, &build_quota("data-prod"), "spec/namespaceSelectors", selectors)
        .await?;
    Ok(())
}

pub(super) async fn a_budget_cannot_fall_below_its_usage_or_take_a_foreign_name(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("data");
    let lowered =
        cluster.api.try_patch(&tenant.path(), json!({"spec": build_rules_spec("all", 1)})).await?;
    lowered.ensure_invalid("spec.rules[0].quota[0].hard[pods]: cannot be lowered")?;
    cluster.api.create(&build_quota("data-other").hard("pods", 1)).await?;
    cluster
        .api
        .try_patch(&tenant.path(), json!({"spec": build_rules_spec("other", 5)}))
        .await?
        .ensure_invalid("is not this Tenant's")?;
    Ok(())
}

pub(super) async fn a_budget_is_guarded_and_repaired(cluster: &mut Cluster) -> Result<()> {
    let owner = cluster.impersonate_user("data", &[]).await?;
    let budget = build_quota("data-all");
    grant_rules(
        cluster,
        None,
        "data",
        build_wildcard_rules("plimsoll.dev", &["globalresourcequotas"]),
    )
    .await?;
    let raise = json!({"spec": {"quota": {"hard": {"pods": 99}}}});
    owner
        .try_patch(&budget.path(), raise.clone())
        .await?
        .ensure_denied("Tenant data manages data-all")?;
    owner.try_delete(&budget.path()).await?.ensure_denied("manages data-all")?;
    let uid = cluster.api.patch(&budget.path(), raise).await?["metadata"]["uid"].take();
    wait_for_field(cluster, &budget, "spec/quota/hard", json!({"pods": 2})).await?;
    wait_for_field(cluster, &budget, "metadata/uid", uid).await?;
    Ok(())
}

pub(super) async fn a_reordered_budget_keeps_its_quota(cluster: &mut Cluster) -> Result<()> {
    let tenant = build_owned_tenant("data");
    let prod = build_prod_rule();
    let budget = build_quota("data-all");
    let uid = cluster.api.get(&budget.path()).await?["metadata"]["uid"].take();
    let owner = cluster.impersonate_user("data", &[]).await?;
    patch_tenant(cluster, &tenant, json!({"rules": [prod, {"quota": [build_budget("all", 3)]}]}))
        .await?;
    wait_for_field(cluster, &budget, "metadata/uid", uid).await?;
    owner.create(&build_pod("data-1")).await?;
    Ok(())
}

pub(super) async fn a_renamed_budget_replaces_its_quota(cluster: &mut Cluster) -> Result<()> {
    let tenant = build_owned_tenant("data");
    let budget = build_quota("data-all");
    patch_tenant(cluster, &tenant, build_rules_spec("renamed", 3)).await?;
    wait_for_deletion(cluster, &budget).await
}
