//! The limit stays exact when a process is killed or stopped, and its capacity is released within a
//! timeout.

use std::time::{Duration, Instant};

use plimsoll_sandbox::{ANY_RESOURCE, Signal};

use super::holds::{OTHER_WEBHOOK, add_rejecting_webhook};
use crate::harness::*;

const SHARE_RELEASE_TIMEOUT: Duration = Duration::from_secs(90);
const HOLD_RELEASE_TIMEOUT: Duration = Duration::from_secs(45);
const QUOTA_FULL_MESSAGE: &str = "used=60, held=0, hard=60";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        async_test!(the_share_of_a_killed_leader_is_released_within_90_seconds).slow(),
        async_test!(a_resumed_replica_does_not_use_its_expired_share).slow(),
        scenario!(interrupted_creates, ClusterBuilder::with_replicas(2).start(), {
            the_hold_of_a_failed_create_is_released_within_45_seconds,
            the_limit_is_exact_across_an_api_server_restart,
        })
        .slow(),
    ]
}

/// Creates a quota of 60 pods and admits one pod through `replica`, which leaves it an unused
/// share. Returns one pod for each namespace.
async fn allocate_unused_capacity(cluster: &mut Cluster, replica: usize) -> Result<Vec<Object>> {
    let namespaces =
        cluster.create_team_with_quota(2, build_quota("shop").hard("pods", 60)).await?;
    cluster.route_to([replica]).await?;
    cluster.api.create(&build_pod("shop-0")).await?;
    assert!(cluster.replicas[replica].get_quota_metric("spare", "shop", "pods").await? > 0.0);
    Ok(namespaces.iter().map(|namespace| build_pod(namespace)).collect())
}

async fn wait_until_quota_is_full(
    cluster: &Cluster,
    load: &BackgroundLoad,
    started_at: Instant,
) -> Result<()> {
    load.wait_for_failures(1, "held by requests in flight").await?;
    let remaining_time = SHARE_RELEASE_TIMEOUT.saturating_sub(started_at.elapsed());
    wait_until_with_timeout(remaining_time, async || {
        load.with_counts(|counts| ensure_contains(&counts.last_failure(), QUOTA_FULL_MESSAGE))
    })
    .await?;
    log_line!("measured: the share was released after {:.1?}", started_at.elapsed());
    ensure_equal(cluster.count_stored("shop", "pods").await?, 60)
}

async fn the_share_of_a_killed_leader_is_released_within_90_seconds() -> Result<()> {
    let mut cluster = ClusterBuilder::with_replicas(2).start().await?;
    let leader = cluster.wait_for_leader().await?;
    let load = allocate_unused_capacity(&mut cluster, leader).await?;
    let load = cluster.start_background_load(load);
    load.wait_for_admissions(4).await?;

    drop(cluster.take_replica(leader)?);
    wait_until_quota_is_full(&cluster, &load, Instant::now()).await?;
    cluster.wait_for_status_usage("shop", "pods", "60").await?;
    // What is left is the survivor's Lease and the leader's.
    wait_until(async || ensure_equal(cluster.api.list(&get_leases_path()).await?.len(), 2)).await
}

async fn a_resumed_replica_does_not_use_its_expired_share() -> Result<()> {
    let mut cluster = ClusterBuilder::with_replicas(2).with_fault_proxies().start().await?;
    let pods = allocate_unused_capacity(&mut cluster, 0).await?;
    // With its watches stalled, the resumed replica can detect the expiry of its share only by its
    // clock.
    cluster.replicas[0].proxy()?.stall_watches(ANY_RESOURCE, true);
    cluster.replicas[0].process().send_signal(Signal::Stop)?;
    let stopped_at = Instant::now();
    cluster.route_to([1]).await?;
    wait_until_quota_is_full(&cluster, &cluster.start_background_load(pods.clone()), stopped_at)
        .await?;

    cluster.route_to([0]).await?;
    let load = cluster.start_background_load(pods);
    cluster.replicas[0].process().send_signal(Signal::Cont)?;
    load.wait_for_failures(4, "denied the request").await?;
    cluster.replicas[0].proxy()?.clear_faults();
    load.wait_for_failures(1, QUOTA_FULL_MESSAGE).await?;
    assert_eq!(load.stop().await.admitted_count, 0);

    cluster.api.delete(&build_pod("shop-0").collection_path()).await?;
    wait_until(async || cluster.api.create(&build_pod("shop-0")).await).await.map(drop)
}

async fn the_limit_is_exact_across_an_api_server_restart(cluster: &mut Cluster) -> Result<()> {
    let pods = allocate_unused_capacity(cluster, 0).await?;
    cluster.route_to([1, 0]).await?;
    let cpu_permit = acquire_shared_cpu().await?;
    let load = cluster.start_background_load(pods);
    load.wait_for_admissions(10).await?;
    cluster.sandbox.restart_api_server().await?;
    drop(cpu_permit);

    // The hold of an interrupted create, and the share of an expired Lease, remain until their
    // timeouts.
    let is_full = async || {
        load.with_counts(|counts| ensure_contains(&counts.last_failure(), QUOTA_FULL_MESSAGE))
    };
    wait_until_with_timeout(SHARE_RELEASE_TIMEOUT, is_full).await?;
    assert_eq!(cluster.count_stored("shop", "pods").await?, 60);
    cluster.wait_for_status_usage("shop", "pods", "60").await.map(drop)
}

async fn the_hold_of_a_failed_create_is_released_within_45_seconds(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(2, build_quota("hold").hard("pods", 1)).await?;
    add_rejecting_webhook(cluster, &build_pod("hold-0")).await?;

    cluster.api.try_create(&build_pod("hold-0")).await?.ensure_failed(500, OTHER_WEBHOOK)?;
    let failed_at = Instant::now();
    assert_eq!(cluster.sum_metric("quota_held", &[("quota", "hold")]).await?, 1.0);
    let check_denial = async || {
        cluster.api.try_create(&build_pod("hold-1")).await?.ensure_denied("used=0, held=1, hard=1")
    };
    wait_until(check_denial).await?;

    let load = cluster.start_background_load([build_pod("hold-1")]);
    let remaining_time = HOLD_RELEASE_TIMEOUT.saturating_sub(failed_at.elapsed());
    wait_until_with_timeout(remaining_time, async || {
        ensure_equal(load.with_counts(|counts| counts.admitted_count), 1)
    })
    .await?;
    log_line!("measured: the hold was released after {:.1?}", failed_at.elapsed());
    Ok(())
}
