//! Bursts through several replicas never exceed the limit, and no request that fits is denied.

use plimsoll_sandbox::Load;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(bursts_through_three_replicas, ClusterBuilder::with_replicas(3).start(), {
            a_thousand_creates_leave_exactly_the_limit,
            a_thousand_creates_under_a_high_limit_are_all_admitted,
            one_pod_can_use_the_unused_shares_of_all_replicas,
            service_and_cpu_limits_are_exact,
            a_dry_run_leaves_no_hold,
            a_denial_by_one_quota_leaves_no_hold_in_another,
            repeated_creates_of_one_name_are_not_charged,
        })
        .slow(),
        async_test!(exactly_10_of_60_concurrent_creates_are_admitted_in_100_runs).slow(),
    ]
}

/// Two replicas can allocate all capacity before the third admits a pod. That burst must be exact
/// too, but does not cover all replicas, so it is repeated.
async fn a_thousand_creates_leave_exactly_the_limit(cluster: &mut Cluster) -> Result<()> {
    let mut all_replicas_result = Ok(());
    for name in ["tight", "tight-again", "tight-last"] {
        let namespaces =
            cluster.create_team_with_quota(20, build_quota(name).hard("pods", 100)).await?;
        let _cpu_permit = acquire_exclusive_cpu().await?;
        let counts = cluster.send_burst(Load::new(64, 1000), &namespaces, build_pod).await?;
        assert_eq!((counts.admitted_count, cluster.count_stored(name, "pods").await?), (100, 100));
        let prefix = format!("quota: {name}, pods: requested=1, used=");
        counts.ensure_denied_with(&[&prefix, ", held=", ", hard=100,"])?;
        all_replicas_result = cluster.ensure_every_replica_admitted(name).await;
        if all_replicas_result.is_ok() {
            break;
        }
    }
    all_replicas_result
}

async fn a_thousand_creates_under_a_high_limit_are_all_admitted(
    cluster: &mut Cluster,
) -> Result<()> {
    let namespaces =
        cluster.create_team_with_quota(20, build_quota("ample").hard("pods", 100_000)).await?;
    let cpu_permit = acquire_exclusive_cpu().await?;
    cluster.send_burst(Load::new(64, 1000), &namespaces, build_pod).await?.ensure_all_admitted()?;
    drop(cpu_permit);
    cluster.wait_for_status_usage("ample", "pods", "1000").await?;
    cluster.ensure_every_replica_admitted("ample").await
}

async fn one_pod_can_use_the_unused_shares_of_all_replicas(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("whole").hard("requests.cpu", 100)).await?;
    let build_pod_with_cpu = |cpu| build_pod("whole-0").requests("cpu", cpu);
    for index in 0..3 {
        cluster.route_to([index]).await?;
        cluster.api.create(&build_pod_with_cpu("1")).await?;
        assert!(
            cluster.replicas[index].get_quota_metric("spare", "whole", "requests.cpu").await? > 0.0
        );
    }
    cluster.api.create(&build_pod_with_cpu("97")).await?;
    cluster.route_to_all().await?;
    cluster.wait_for_replica_usage("whole", "requests.cpu", "100").await?;
    cluster
        .api
        .try_create(&build_pod_with_cpu("1m"))
        .await?
        .ensure_denied("requested=1m, used=100000m, held=0, hard=100000m")
}

async fn service_and_cpu_limits_are_exact(cluster: &mut Cluster) -> Result<()> {
    let namespaces = cluster
        .create_team_with_quota(2, build_quota("mixed").hard("services", 4).hard("cpu", 1))
        .await?;
    let service_counts =
        cluster.send_burst_with_retry(Load::new(12, 12), &namespaces, build_service).await?;
    service_counts.ensure_denied_with(&["quota: mixed, services: requested=1"])?;
    assert_eq!(cluster.count_stored("mixed", "services").await?, 4);

    let build_pod_with_cpu = |namespace: &str| build_pod(namespace).requests("cpu", "250m");
    let pod_counts =
        cluster.send_burst_with_retry(Load::new(12, 12), &namespaces, build_pod_with_cpu).await?;
    pod_counts.ensure_denied_with(&["quota: mixed, cpu: requested=250m"])?;
    ensure_equal(cluster.count_stored("mixed", "pods").await?, 4)
}

async fn a_dry_run_leaves_no_hold(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("dry").hard("pods", 1)).await?;
    for _ in 0..5 {
        cluster.api.dry_run(&build_pod("dry-0")).await?.ensure_admitted()?;
    }
    assert_eq!(cluster.sum_metric("quota_held", &[("quota", "dry")]).await?, 0.0);
    cluster.api.create(&build_pod("dry-0")).await?;
    cluster.wait_for_replica_usage("dry", "pods", "1").await?;
    cluster.api.dry_run(&build_pod("dry-0")).await?.ensure_denied("exceeded quota: dry, pods")
}

async fn a_denial_by_one_quota_leaves_no_hold_in_another(cluster: &mut Cluster) -> Result<()> {
    // Quotas are evaluated in name order, so the quota with capacity comes first.
    cluster.create_team_with_quota(1, build_quota("pair").hard("pods", 1)).await?;
    cluster
        .create_ready_quota(&build_quota("pair-cpu").selecting_team("pair").hard("cpu", 1))
        .await?;
    for _ in 0..5 {
        let too_large = build_pod("pair-0").requests("cpu", "2");
        cluster.api.try_create(&too_large).await?.ensure_denied("exceeded quota: pair-cpu, cpu")?;
    }
    assert_eq!(cluster.sum_metric("quota_held", &[("quota", "pair")]).await?, 0.0);
    cluster.api.create(&build_pod("pair-0").requests("cpu", "1")).await.map(drop)
}

async fn repeated_creates_of_one_name_are_not_charged(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("again").hard("pods", 3)).await?;
    let first = build_pod("again-0").named("a");
    cluster.api.create(&first).await?;
    cluster.wait_for_replica_usage("again", "pods", "1").await?;
    for _ in 0..20 {
        cluster.api.try_create(&first).await?.ensure_failed(409, "pods \"a\" already exists")?;
    }
    assert_eq!(cluster.sum_metric("quota_held", &[("quota", "again")]).await?, 0.0);
    cluster.api.create(&build_pod("again-0").named("b")).await?;
    cluster.wait_for_status_usage("again", "pods", "2").await.map(drop)
}

async fn exactly_10_of_60_concurrent_creates_are_admitted_in_100_runs() -> Result<()> {
    let cluster = ClusterBuilder::with_replicas(2).start().await?;
    let namespaces = cluster.create_team_with_quota(3, build_quota("ten").hard("pods", 10)).await?;
    let mut runs_with_timeouts = 0;
    for run in 0..100 {
        let cpu_permit = acquire_exclusive_cpu().await?;
        let counts =
            cluster.send_burst_with_retry(Load::new(60, 60), &namespaces, build_pod).await?;
        drop(cpu_permit);
        assert_eq!(counts.admitted_count, 10, "in run {run}");
        counts.ensure_denied_with(&["quota: ten, pods: requested=1"])?;
        runs_with_timeouts += usize::from(!counts.retried_failures.is_empty());
        cluster.wait_for_replica_usage("ten", "pods", "10").await?;
        for namespace in &namespaces {
            cluster.api.delete(&build_pod(namespace).collection_path()).await?;
        }
        cluster.wait_for_replica_usage("ten", "pods", "0").await?;
    }
    assert!(runs_with_timeouts <= 5, "requests were retried in {runs_with_timeouts} runs");
    cluster.ensure_every_replica_admitted("ten").await
}
