//! Installing, upgrading and removing Plimsoll.

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(maintenance_fails_no_request, start_cluster_with_quota(), {
            the_certificate_and_its_ca_are_rotated,
            the_chart_is_upgraded_and_the_replicas_are_rolled,
            leadership_moves_when_the_leader_stops,
            a_stopping_replica_releases_its_share,
        }),
        scenario!(an_uninstall_blocks_no_request, start_uninstall_cluster(), {
            an_uninstall_cleans_up_while_replicas_run
            => an_uninstall_cleans_up_after_a_crash
            => deleting_the_rendered_manifests_cleans_up,
        }),
    ]
}

async fn start_cluster_with_quota() -> Result<Cluster> {
    let cluster = ClusterBuilder::with_replicas(2).start().await?;

    cluster.create_team_with_quota(3, build_quota("shop").hard("pods", 100_000)).await?;
    Ok(cluster)
}

/// Runs `operation` while pods are created in the namespaces of `shop`, and fails if a create fails.
async fn run_under_load(
    cluster: &mut Cluster,
    operation: impl AsyncFnOnce(&mut Cluster) -> Result<()>,
) -> Result<()> {
    let load = cluster.start_background_load(["shop-0", "shop-1", "shop-2"].map(build_pod));
    load.wait_for_admissions(10).await?;
    operation(cluster).await?;
    load.wait_for_admissions(10).await?;
    load.stop().await.ensure_all_admitted()
}

async fn the_certificate_and_its_ca_are_rotated(cluster: &mut Cluster) -> Result<()> {
    run_under_load(cluster, async |cluster| {
        let old_ca = cluster.get_stored_ca().await?;
        cluster.api.delete(&get_certificate_secret_path()).await?;
        let new_ca = wait_until(async || cluster.get_stored_ca().await).await?;
        assert_ne!(new_ca, old_ca);
        wait_until(async || cluster.ensure_replicas_use_ca(&new_ca).await).await
    })
    .await
}

async fn the_chart_is_upgraded_and_the_replicas_are_rolled(cluster: &mut Cluster) -> Result<()> {
    run_under_load(cluster, async |cluster| {
        cluster.run_helm("upgrade", &["--set", "log.format=text"]).await?;
        for _ in 0..2 {
            cluster.add_replicas(1).await?;
            cluster.stop_replica(0).await?;
        }
        for replica in &cluster.replicas {
            ensure_contains(&replica.process().read_log_tail(), " INFO joined")?;
        }
        Ok(())
    })
    .await
}

async fn leadership_moves_when_the_leader_stops(cluster: &mut Cluster) -> Result<()> {
    run_under_load(cluster, async |cluster| {
        cluster.stop_replica(cluster.wait_for_leader().await?).await?;
        assert_eq!(cluster.wait_for_leader().await?, 0);
        cluster.create_ready_quota(&build_quota("after").hard("pods", 1)).await.map(drop)
    })
    .await
}

async fn a_stopping_replica_releases_its_share(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("whole").hard("cpu", 100)).await?;
    cluster.api.create(&build_pod("whole-0").requests("cpu", "1")).await?;
    assert!(cluster.replicas[0].get_quota_metric("spare", "whole", "cpu").await? > 0.0);
    cluster.add_replicas(1).await?;
    cluster.stop_replica(0).await?;
    cluster.api.create(&build_pod("whole-0").requests("cpu", "99")).await.map(drop)
}

async fn start_uninstall_cluster() -> Result<Cluster> {
    let builder = ClusterBuilder::with_replicas(2).with_node().with_value("shutdownDelaySeconds=0");
    // Some distributions allow a client to set an object's owner only if it may delete that object.
    let admission_plugin_flag = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement";
    let cluster = builder.with_api_server_flag(admission_plugin_flag).start().await?;
    cluster.create_team("shop", 1).await?;
    Ok(cluster)
}

async fn forbid_pods(cluster: &Cluster) -> Result<()> {
    cluster.create_ready_quota(&build_quota("shop").hard("pods", 0)).await?;
    cluster.api.try_create(&build_pod("shop-0")).await?.ensure_denied("exceeded quota: shop")
}

async fn wait_for_cleanup(cluster: &Cluster) -> Result<()> {
    wait_until(async || {
        cluster.api.ensure_absent(VALIDATING_CONFIGURATION).await?;
        cluster.api.ensure_absent(MUTATING_CONFIGURATION).await?;
        cluster.api.ensure_absent(&get_certificate_secret_path()).await?;
        ensure_equal(cluster.api.list(&get_leases_path()).await?.len(), 0)?;
        cluster.api.create(&build_pod("shop-0")).await.map(drop)
    })
    .await
}

/// Helm keeps the CRDs, and so the quota. The quota has no finalizer, so a delete removes it
/// immediately.
async fn check_quota_remains_and_is_deletable(cluster: &Cluster) -> Result<()> {
    cluster.api.delete(&build_quota("shop").path()).await?;
    cluster.api.ensure_absent(&build_quota("shop").path()).await
}

async fn an_uninstall_cleans_up_while_replicas_run(cluster: &mut Cluster) -> Result<()> {
    forbid_pods(cluster).await?;
    cluster.run_helm("uninstall", &[]).await?;
    wait_for_cleanup(cluster).await?;
    for _ in 0..2 {
        cluster.stop_replica(0).await?;
    }
    cluster.api.ensure_absent(VALIDATING_CONFIGURATION).await?;
    check_quota_remains_and_is_deletable(cluster).await
}

async fn an_uninstall_cleans_up_after_a_crash(cluster: &mut Cluster) -> Result<()> {
    cluster.install().await?;
    forbid_pods(cluster).await?;
    cluster.replicas.clear();
    cluster.run_helm("uninstall", &[]).await?;
    wait_for_cleanup(cluster).await?;
    check_quota_remains_and_is_deletable(cluster).await
}

async fn deleting_the_rendered_manifests_cleans_up(cluster: &mut Cluster) -> Result<()> {
    let manifests = cluster.run_helm("template", &["--no-hooks"]).await?;
    cluster.sandbox.apply_manifests(&manifests).await?;
    cluster.start_service_and_replicas().await?;
    forbid_pods(cluster).await?;
    // kubectl waits for the deletion of every object, including the CRDs, so a finalizer would
    // block it.
    cluster
        .sandbox
        .run_kubectl_with_input(&["delete", "--timeout=60s", "-f", "-"], &manifests)
        .await?;
    wait_for_cleanup(cluster).await
}
