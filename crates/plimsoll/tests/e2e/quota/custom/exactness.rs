//! Bursts, and custom quotas that are created or edited while their kind is being written.

use plimsoll_sandbox::Load;

use super::support::*;
use crate::harness::*;

pub(super) async fn exactly_20_of_200_concurrent_creates_are_admitted(
    cluster: &mut Cluster,
) -> Result<()> {
    let namespaces = cluster.create_team("race", 4).await?;
    let quota = create_ready_custom_quota(
        cluster,
        build_global_custom_quota("race", 20, &[build_count_source("example.com/v1", "Database")]),
    )
    .await?;
    let cpu_permit = acquire_exclusive_cpu().await?;
    let counts = cluster
        .send_burst_with_retry(Load::new(200, 200), &namespaces, |it| build_database(it, 1))
        .await?;
    drop(cpu_permit);
    ensure_equal(counts.admitted_count, 20)?;
    counts.ensure_denied_with(&["quota: GlobalCustomQuota/race, total: requested=1"])?;
    ensure_equal(cluster.api.list("/apis/example.com/v1/databases").await?.len(), 20)?;
    for replica in &cluster.replicas {
        let decision_count = replica.count_decisions("race", "admitted").await?
            + replica.count_decisions("race", "refused").await?;
        ensure!(decision_count > 0.0, "a replica made no decision");
    }
    wait_for_usage(cluster, &quota, "20").await.map(drop)
}

pub(super) async fn a_quota_on_a_watched_kind_counts_existing_objects(
    cluster: &mut Cluster,
) -> Result<()> {
    let namespaces = cluster.create_team("warm", 3).await?;
    cluster
        .send_burst(Load::new(8, 30), &namespaces, |it| build_database(it, 2))
        .await?
        .ensure_all_admitted()?;
    // The first quota upgrades the watch from metadata to whole objects, and the second reuses that
    // watch.
    create_ready_custom_quota(
        cluster,
        build_custom_quota("warm-0", 1000, &[build_database_source()]),
    )
    .await?;
    let mut tripled = build_database_source();
    (tripled["path"], tripled["cel"]) = (Value::Null, "object.spec.size.members * 3".into());
    let quota =
        create_ready_custom_quota(cluster, build_global_custom_quota("warm", 240, &[tripled]))
            .await?;
    let counts = cluster
        .send_burst_with_retry(Load::new(32, 64), &namespaces, |it| build_database(it, 2))
        .await?;
    ensure_equal(counts.admitted_count, 10)?;
    wait_for_usage(cluster, &quota, "240").await.map(drop)
}

pub(super) async fn an_edit_keeps_the_holds_of_requests_in_flight(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("fly", 1).await?;
    let quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("fly-0", 4, &[build_database_source()]),
    )
    .await?;
    cluster.proxies().for_each(|proxy| proxy.stall_watches("databases", true));
    let unobserved_create = cluster.api.create(&build_database("fly-0", 3)).await;
    let mut changed = build_database_source();
    changed["whenMissing"] = "Refuse".into();
    try_patch_object(cluster, &quota, json!({"spec": {"sources": [changed]}}))
        .await?
        .ensure_admitted()?;
    let waiting = cluster.wait_for_condition(&quota, "Reconciling", "waiting for").await;
    let second = cluster.api.without_retry().try_create(&build_database("fly-0", 3)).await;
    cluster.proxies().for_each(|proxy| proxy.clear_faults());
    unobserved_create.and(waiting)?;
    // A replica that has not recounted since the edit returns 429. A replica that has recounted
    // includes the hold and returns 403.
    let second = second?;
    if second.code == 429 {
        second.ensure_failed(
            429,
            "CustomQuota/fly-0/cap: databases.example.com are still being counted",
        )?;
    } else {
        second.ensure_denied("quota: CustomQuota/fly-0/cap")?;
    }
    wait_until_ready(cluster, &quota).await?;
    wait_for_usage(cluster, &quota, "3").await?;
    cluster.api.create(&build_database("fly-0", 1)).await.map(drop)
}

pub(super) async fn a_restart_keeps_the_count(cluster: &mut Cluster) -> Result<()> {
    cluster.stop_replica(0).await?;
    cluster.stop_replica(0).await?;
    cluster.add_replicas(1).await?;
    cluster
        .api
        .try_create(&build_database("warm-1", 1))
        .await?
        .ensure_denied("requested=3, used=240")?;
    let is_namespace_list =
        |it: &plimsoll_sandbox::RecordedRequest| it.path.ends_with("/warm-1/databases");
    ensure_equal(cluster.replicas[0].proxy()?.count_requests(is_namespace_list), 0)
}
