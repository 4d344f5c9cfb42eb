//! Dependencies, cordons and Audit mode, which suspend the writes of a replication.

use super::ownership::build_named_replication;
use super::support::*;
use crate::harness::*;

pub(super) async fn a_replication_waits_for_its_dependencies(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "dep", "a", 1).await?;
    let build_dependent = |name: &str, earlier: &str| {
        build_named_replication("dep", name, build_config_map_group(name, json!({"k": "v"})))
            .with("spec/dependsOn", json!([{"name": earlier}]))
    };
    let (top, middle) = (build_dependent("top", "middle"), build_dependent("middle", "base"));
    cluster.api.create_all(&[top.clone(), middle.clone()]).await?;
    wait_for_status(
        cluster,
        &middle,
        "DependencyNotReady",
        "waiting for base, which does not exist",
    )
    .await?;
    wait_for_status(cluster, &top, "DependencyNotReady", "waiting for middle, which is not Ready")
        .await?;
    cluster.api.ensure_absent(&build_named_config_map("dep-a-0", "top").path()).await?;
    create_synced(cluster, build_named_replication("dep", "base", json!({})), 0).await?;
    wait_for_synced(cluster, &top, 1).await?;
    Ok(())
}

pub(super) async fn a_dependency_cycle_is_reported(cluster: &mut Cluster) -> Result<()> {
    let base = build_named_replication("dep", "base", Value::Null);
    let top = build_named_replication("dep", "top", Value::Null);
    patch_spec(cluster, &base, json!({"dependsOn": [{"name": "top"}]})).await?;
    wait_for_status(cluster, &base, "DependencyCycle", "base -> top -> middle -> base").await?;
    wait_for_status(cluster, &top, "DependencyCycle", "top -> middle -> base -> top").await?;
    Ok(())
}

pub(super) async fn a_blocked_dependent_keeps_its_objects_and_can_be_deleted(
    cluster: &mut Cluster,
) -> Result<()> {
    let base = build_named_replication("dep", "base", Value::Null);
    let top = build_named_replication("dep", "top", Value::Null);
    patch_spec(cluster, &base, json!({"dependsOn": null, "cordoned": true})).await?;
    ensure_equal(
        &wait_for_status(cluster, &top, "DependencyNotReady", "middle").await?["size"],
        1,
    )?;
    wait_for_data(cluster, &build_named_config_map("dep-a-0", "top"), json!({"k": "v"})).await?;
    patch_spec(cluster, &top, json!({"pruningOnDelete": true})).await?;
    delete_replication(cluster, &top).await?;
    cluster.api.ensure_absent(&build_named_config_map("dep-a-0", "top").path()).await
}

pub(super) async fn a_cordon_pauses_applying_and_pruning(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "pause", "a", 1).await?;
    let build_groups = |name| json!([build_config_map_group(name, json!({"k": "v"}))]);
    let replication = create_synced(
        cluster,
        build_global_replication("pause", build_groups("old")[0].clone()),
        1,
    )
    .await?;
    patch_spec(cluster, &replication, json!({"cordoned": true, "resources": build_groups("new")}))
        .await?;
    let status =
        wait_for_status(cluster, &replication, "Cordoned", "nothing is applied or pruned").await?;
    ensure_equal(
        [&status["conditions"][0]["status"], &status["conditions"][1]["status"]],
        ["False", "True"],
    )?;
    cluster.api.get(&build_named_config_map("pause-a-0", "old").path()).await?;
    cluster.api.ensure_absent(&build_named_config_map("pause-a-0", "new").path()).await?;
    patch_spec(cluster, &replication, json!({"cordoned": false})).await?;
    wait_for_synced(cluster, &replication, 1).await?;
    cluster.api.ensure_absent(&build_named_config_map("pause-a-0", "old").path()).await?;
    Ok(())
}

pub(super) async fn a_cordon_does_not_pause_a_deletion(cluster: &mut Cluster) -> Result<()> {
    let replication = build_global_replication("pause", Value::Null);
    patch_spec(cluster, &replication, json!({"cordoned": true, "pruningOnDelete": true})).await?;
    delete_replication(cluster, &replication).await?;
    cluster.api.ensure_absent(&build_named_config_map("pause-a-0", "new").path()).await
}

async fn list_config_maps(cluster: &Cluster) -> Result<Vec<Value>> {
    cluster.api.list(&build_config_map("audit-a-0").collection_path()).await
}

pub(super) async fn a_replication_in_audit_mode_reports_and_writes_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "audit", "a", 1).await?;
    let build_group = |names: [&str; 2], value: &str| json!({"rawItems": names.map(|name| build_raw_item(name, json!({"k": value})))});
    let replication = create_synced(
        cluster,
        build_global_replication("audit", build_group(["gone", "same"], "1")),
        2,
    )
    .await?;
    let before = list_config_maps(cluster).await?;
    patch_spec(
        cluster,
        &replication,
        json!({"mode": "Audit", "resources": [build_group(["new", "same"], "2")]}),
    )
    .await?;
    let status =
        wait_for_status(cluster, &replication, "Succeeded", "Audit: would change 3 objects")
            .await?;
    let pending = [
        "create ConfigMap audit-a-0/new",
        "prune ConfigMap audit-a-0/gone",
        "update ConfigMap audit-a-0/same",
    ];
    ensure_equal(&status["pending"], &json!(pending))?;
    let (user, path) = (
        create_namespace_admin(cluster, "audit-a-0").await?,
        build_named_config_map("audit-a-0", "same").path() + "?dryRun=All",
    );
    user.try_patch(&path, json!({"data": {"k": "3"}}))
        .await?
        .ensure_warning("Audit, not refused")?;
    ensure_equal(list_config_maps(cluster).await?, before)?;
    Ok(())
}

pub(super) async fn the_configuration_puts_replications_in_audit_mode_and_keeps_the_guard(
    cluster: &mut Cluster,
) -> Result<()> {
    let replication = build_global_replication("audit", Value::Null);
    let user = cluster.create_service_account_client("audit-a-0", "member").await?;
    let before = list_config_maps(cluster).await?;
    let configuration = build_configuration(json!({})).with("spec/mode", "Audit");
    cluster.api.create(&configuration).await?;
    let sentinel = build_named_replication("audit", "witness", json!({}));
    cluster.api.create(&sentinel).await?;
    wait_for_status(cluster, &sentinel, "Succeeded", "Audit").await?;
    patch_spec(cluster, &replication, json!({"mode": "Enforce"})).await?;
    wait_for_status(cluster, &replication, "Succeeded", "Audit: would change 3 objects").await?;
    wait_for_guard_denial(
        &user,
        &build_named_config_map("audit-a-0", "same"),
        "GlobalTenantResource audit",
    )
    .await?;
    ensure_equal(list_config_maps(cluster).await?, before)?;
    cluster.api.delete(&configuration.path()).await?;
    wait_for_deletion(cluster, &build_named_config_map("audit-a-0", "gone")).await
}
