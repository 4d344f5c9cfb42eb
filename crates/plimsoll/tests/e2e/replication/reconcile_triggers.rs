//! Which changes trigger a reconcile of a replication, and which must not.
//!
//! Watch events are ordered. So once a sentinel replication reflects a later change, every earlier
//! change of the same kind has been handled.

use super::support::*;
use crate::harness::*;

async fn count_wakeups(cluster: &Cluster, replication: &Object) -> Result<f64> {
    let is_global = replication.json["kind"] == "GlobalTenantResource";
    let label = if is_global { ("policy", replication.name()) } else { ("kind", "TenantResource") };
    cluster.sum_metric("replication_wakes_total", &[label]).await
}

async fn add_annotation_and_finalizer(cluster: &Cluster, object: &Object) -> Result<()> {
    let metadata = json!({"annotations": {"note": "new"}, "finalizers": ["example.com/hold"]});
    cluster.api.patch(&object.path(), json!({"metadata": metadata})).await.map(drop)
}

/// Returns once the Tenant and namespace watches have delivered all earlier changes.
async fn wait_for_watches(cluster: &Cluster, suite: &str) -> Result<()> {
    let sentinel = create_synced(
        cluster,
        build_global_replication(suite, build_config_map_group("witness", json!({}))),
        0,
    )
    .await?;
    create_tenant(cluster, suite, "a", 1).await?;
    wait_for_synced(cluster, &sentinel, 1).await.map(drop)
}

/// Edits fields of `tenant` and of its first namespace that no replication reads.
async fn make_irrelevant_edits(cluster: &Cluster, tenant: &Object) -> Result<()> {
    let first_namespace = build_namespace(&format!("{}-0", tenant.name()));
    patch_spec(cluster, tenant, json!({"data": {"team": "other"}})).await?;
    cluster.api.patch(&tenant.subresource_path("status"), json!({"status": {"size": 99}})).await?;
    for object in [tenant, &first_namespace] {
        add_annotation_and_finalizer(cluster, object).await?;
        patch_labels(cluster, object, json!({"unrelated": "yes"})).await?;
    }
    Ok(())
}

pub(super) async fn a_tenant_resource_reconciles_only_for_its_own_namespaces(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = create_tenant_with_account(cluster, "near", 1).await?;
    let replication = create_synced(
        cluster,
        build_local_replication("near-a-0", "near", build_config_map_group("near", json!({}))),
        1,
    )
    .await?;
    let before = count_wakeups(cluster, &replication).await?;
    make_irrelevant_edits(cluster, &tenant).await?;
    wait_for_watches(cluster, "near-witness").await?;
    ensure_equal(count_wakeups(cluster, &replication).await?, before)?;

    cluster.api.create(&build_namespace("near-new")).await?;
    bind_role(cluster, "near-new", "admin", ("near-a-0", REPLICATOR_ACCOUNT)).await?;
    patch_labels(cluster, &build_namespace("near-new"), json!({TENANT_LABEL: "near-a"})).await?;
    wait_for_synced(cluster, &replication, 2).await?;
    patch_labels(cluster, &build_namespace("near-new"), json!({TENANT_LABEL: null})).await?;
    wait_for_deletion(cluster, &build_named_config_map("near-new", "near")).await
}

pub(super) async fn a_global_replication_reconciles_only_for_selected_tenants(
    cluster: &mut Cluster,
) -> Result<()> {
    let (tenant, other) = (
        create_tenant(cluster, "far", "a", 1).await?,
        create_tenant(cluster, "far-off", "a", 1).await?,
    );
    let replication = create_synced(
        cluster,
        build_global_replication("far", build_config_map_group("far", json!({}))),
        1,
    )
    .await?;
    let before = count_wakeups(cluster, &replication).await?;
    make_irrelevant_edits(cluster, &tenant).await?;
    make_irrelevant_edits(cluster, &other).await?;
    wait_for_watches(cluster, "far-witness").await?;
    ensure_equal(count_wakeups(cluster, &replication).await?, before)?;

    patch_labels(cluster, &other, json!({"suite": "far"})).await?;
    wait_for_synced(cluster, &replication, 2).await?;
    patch_labels(cluster, &other, json!({"suite": null})).await?;
    wait_for_synced(cluster, &replication, 1).await?;
    // The finalizer keeps the Tenant stored, so only its `deletionTimestamp` changes.
    cluster.api.delete(&tenant.path()).await?;
    wait_for_status(cluster, &replication, "Succeeded", "\"tenantCount\":0").await.map(drop)
}

pub(super) async fn only_a_requested_at_annotation_reconciles_an_unchanged_replication(
    cluster: &mut Cluster,
) -> Result<()> {
    let base = create_synced(cluster, build_global_replication("base", json!({})), 0).await?;
    let dependent = build_global_replication("dependent", json!({}))
        .with("spec/dependsOn", json!([{"name": "base"}]));
    create_synced(cluster, dependent.clone(), 0).await?;
    let before = [count_wakeups(cluster, &base).await?, count_wakeups(cluster, &dependent).await?];
    add_annotation_and_finalizer(cluster, &base).await?;
    patch_labels(cluster, &base, json!({"unrelated": "yes"})).await?;
    cluster.api.patch(&base.subresource_path("status"), json!({"status": {"size": 99}})).await?;
    create_synced(cluster, build_global_replication("base-witness", json!({})), 0).await?;
    ensure_equal(
        [count_wakeups(cluster, &base).await?, count_wakeups(cluster, &dependent).await?],
        before,
    )?;
    let request = json!({"metadata": {"annotations": {"plimsoll.dev/requested-at": "now"}}});
    cluster.api.patch(&base.path(), request).await?;
    wait_until(async || ensure_equal(count_wakeups(cluster, &base).await?, before[0] + 1.0))
        .await?;
    Ok(())
}

pub(super) async fn a_dependent_follows_the_readiness_of_its_dependency(
    cluster: &mut Cluster,
) -> Result<()> {
    let base = build_global_replication("base", Value::Null);
    let dependent = build_global_replication("dependent", Value::Null);
    patch_spec(cluster, &base, json!({"cordoned": true})).await?;
    wait_for_status(cluster, &dependent, "DependencyNotReady", "is not Ready").await?;
    patch_spec(cluster, &base, json!({"cordoned": false})).await?;
    wait_for_synced(cluster, &dependent, 0).await?;
    cluster.api.delete(&base.path()).await?;
    wait_for_status(cluster, &dependent, "DependencyNotReady", "does not exist").await.map(drop)
}
