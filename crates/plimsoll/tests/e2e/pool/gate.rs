//! A namespace admits no workload before the ResourceQuota of its pool is enforced.

use futures::future::try_join_all;

use super::support::*;
use crate::harness::*;

const READY_LABEL: &str = "plimsoll.dev/pool-ready";
const READY_LABEL_PATH: &str = "metadata/labels/plimsoll.dev~1pool-ready";

/// Creates a pod of 100 CPUs as soon as the namespace has its service account, and requires that
/// the pool's quota denies it.
async fn check_first_pod_is_denied(
    cluster: &Cluster,
    new_namespace: Object,
    pool: &str,
) -> Result<()> {
    let name = new_namespace.name();
    cluster.api.create(&new_namespace).await?;
    cluster
        .api
        .create(&Object::new("v1", "ServiceAccount").in_namespace(name).named("app"))
        .await?;
    let large_pod = build_pod(name).requests("cpu", "100").with("spec/serviceAccountName", "app");
    let response = wait_until(async || {
        let response = cluster.api.try_create(&large_pod).await?;
        ensure!(response.code != 429, "{}", response.message());
        Ok(response)
    });
    response.await?.ensure_denied(&format!("exceeded quota: plimsoll-pool-{pool}"))
}

pub(super) async fn no_pod_is_admitted_before_the_quota_of_a_new_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    create_team_with_pool(
        cluster,
        1,
        build_pool("gated").hard(CPU, 4).with("spec/defaults", json!({CPU: 1})),
    )
    .await?;
    let new_namespaces =
        (0..20).map(|index| build_namespace(&format!("new-{index}")).label("team", "gated"));
    try_join_all(new_namespaces.map(|it| check_first_pod_is_denied(cluster, it, "gated")))
        .await
        .map(drop)
}

pub(super) async fn the_status_shows_what_defaults_add(cluster: &mut Cluster) -> Result<()> {
    wait_for_field(cluster, &build_pool("gated"), "status/allocation/defaults", json!({CPU: "21"}))
        .await?;
    ensure_contains(
        &wait_for_reason(cluster, &build_pool("gated"), "Ready", "Succeeded").await?,
        "defaults add requests.cpu",
    )
}

pub(super) async fn a_copied_ready_label_is_removed(cluster: &mut Cluster) -> Result<()> {
    let copy = build_namespace("copied").label("team", "gated").label(READY_LABEL, "true");
    ensure_equal(
        &cluster.api.dry_run(&copy).await?.ensure_admitted()?["metadata"]["labels"][READY_LABEL],
        &Value::Null,
    )?;
    check_first_pod_is_denied(cluster, copy, "gated").await
}

pub(super) async fn a_namespace_that_changes_pool_is_gated_again(
    cluster: &mut Cluster,
) -> Result<()> {
    create_team_with_pool(cluster, 1, build_pool("next").hard(CPU, 4)).await?;
    wait_for_field(cluster, &build_namespace("new-0"), READY_LABEL_PATH, json!("true")).await?;
    let moved = json!({"metadata": {"labels": {"team": "next"}}});
    let stored = cluster.api.patch(&build_namespace("new-0").path(), moved).await?;
    ensure_equal(&stored["metadata"]["labels"][READY_LABEL], &Value::Null)?;
    wait_for_field(cluster, &build_namespace("new-0"), READY_LABEL_PATH, json!("true")).await?;
    set_team_label(cluster, "new-0", "none").await?;
    wait_for_field(cluster, &build_namespace("new-0"), READY_LABEL_PATH, Value::Null).await
}

pub(super) async fn an_outage_blocks_only_namespaces_without_their_quota(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.stop_replica(0).await?;
    cluster.create_team("unpooled", 1).await?;
    cluster.api.create(&build_pod("unpooled-0")).await?;
    cluster.api.create(&build_pod("gated-0").requests("cpu", "1")).await?;

    let late = build_namespace("late").label("team", "gated");
    cluster
        .api
        .try_create(&late.clone().label(READY_LABEL, "true"))
        .await?
        .ensure_failed(500, "pool-ready-label")?;
    cluster.api.create(&late).await?;
    let small_pod = build_pod("late").requests("cpu", "1");
    wait_until(async || cluster.api.dry_run(&small_pod).await?.ensure_failed(500, "pool-gate"))
        .await?;
    cluster.add_replicas(1).await?;
    wait_until(async || cluster.api.create(&small_pod).await).await?;
    cluster.api.try_create(&small_pod).await?.ensure_denied("exceeded quota: plimsoll-pool-gated")
}

pub(super) async fn deleting_the_last_pool_removes_the_ready_label(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.api.delete(&build_pool("gated").collection_path()).await?;
    for name in ["gated-0", "next-0", "late"] {
        wait_for_field(cluster, &build_namespace(name), READY_LABEL_PATH, Value::Null).await?;
    }
    Ok(())
}
