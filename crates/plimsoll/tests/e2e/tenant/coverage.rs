//! Every namespace of a Tenant that has budgets stays under one of them.

use super::support::*;
use crate::harness::*;

/// One budget for `env=prod` and one for `env=dev`.
pub(super) fn build_split_tenant(name: &str) -> Object {
    let rules = [("prod", 4), ("dev", 1)].map(|(env, cpu)| {
        let budgets = json!([{"name": env, "hard": {"requests.cpu": cpu}}]);
        json!({"namespaceSelector": {"matchLabels": {"env": env}}, "quota": budgets})
    });
    build_owned_tenant(name).with("spec/rules", json!(rules))
}

pub(super) async fn an_owner_cannot_create_an_uncovered_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = create_tenant(cluster, &build_split_tenant("split")).await?;
    for uncovered in [build_namespace("scratch"), build_namespace("scratch").label("env", "test")] {
        let denial = "no budget that would cover namespace scratch; give it labels that match one of \"env=prod\", \"env=dev\"";
        owner.try_create(&uncovered).await?.ensure_denied(denial)?;
    }
    create_provisioned_namespace(&owner, build_namespace("split-prod").label("env", "prod"))
        .await
        .map(drop)
}

pub(super) async fn an_owner_cannot_relabel_out_of_the_budgets(
    cluster: &mut Cluster,
) -> Result<()> {
    let (owner, path) =
        (cluster.impersonate_user("split", &[]).await?, build_namespace("split-prod").path());
    for env in [Value::Null, json!("test")] {
        let response = owner.try_patch(&path, build_labels_patch(json!({"env": env}))).await?;
        response.ensure_denied("has a budget that selects this namespace by the label env")?;
    }
    owner.patch(&path, build_labels_patch(json!({"other": "label"}))).await.map(drop)
}

pub(super) async fn the_status_names_uncovered_namespaces(cluster: &mut Cluster) -> Result<()> {
    cluster.api.create(&build_tenant_namespace("split-old", "split")).await?;
    wait_for_field(
        cluster,
        &build_owned_tenant("split"),
        "status/uncoveredNamespaces",
        json!(["split-old"]),
    )
    .await?;
    ensure_contains(
        &wait_for_reason(cluster, &build_owned_tenant("split"), "Ready", "Succeeded").await?,
        "no budget covers split-old",
    )
}

pub(super) async fn an_edit_that_uncovers_a_namespace_warns(cluster: &mut Cluster) -> Result<()> {
    let only_dev = json!([build_split_tenant("split").json["spec"]["rules"][1]]);
    let patch = json!({"spec": {"rules": only_dev}});
    let response = cluster.api.dry_run_patch(&build_tenant("split").path(), &patch).await?;
    response.ensure_warning("no budget of Tenant split covers split-old, split-prod")
}

pub(super) async fn a_relabelled_namespace_must_fit_its_new_budget(
    cluster: &mut Cluster,
) -> Result<()> {
    let (owner, path) =
        (cluster.impersonate_user("split", &[]).await?, build_namespace("split-old").path());
    wait_until(async || owner.create(&build_pod("split-old").requests("cpu", "3")).await).await?;
    let denial = "exceeded quota: split-dev: the new labels would add namespace split-old with requests.cpu=3, and 0 of 1 is used";
    owner.wait_for_patch_denial(&path, build_labels_patch(json!({"env": "dev"})), denial).await?;
    owner.patch(&path, build_labels_patch(json!({"env": "prod"}))).await?;
    wait_for_field(cluster, &build_owned_tenant("split"), "status/uncoveredNamespaces", Value::Null)
        .await
}

pub(super) async fn unbounded_pool_defaults_get_a_warning(cluster: &mut Cluster) -> Result<()> {
    let pool = build_pool("generous").hard("requests.cpu", 4);
    let pool = pool.with("spec/defaults", json!({"requests.cpu": 2}));
    let pool = pool.with("spec/selectors", json!([{"matchLabels": {TENANT_LABEL: "generous"}}]));
    let warning = "Tenant generous has no namespaceOptions.quota";
    cluster.api.create(&pool).await?;
    cluster.api.wait_for_warning(&build_owned_tenant("generous"), warning).await?;
    let limited = build_owned_tenant("generous").with("spec/namespaceOptions/quota", 2);
    ensure_equal(cluster.api.dry_run(&limited).await?.warnings, [""; 0])?;
    create_tenant(cluster, &build_owned_tenant("generous")).await?;
    let larger = json!({"spec": {"defaults": {"requests.cpu": 3}}});
    cluster.api.try_patch(&pool.path(), larger).await?.ensure_warning(warning)
}
