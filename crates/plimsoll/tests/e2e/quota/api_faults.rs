//! Quota admission with disconnected or stalled watches, dropped responses and a slow API server.

use std::time::Duration;

use plimsoll_sandbox::{Load, Verb};

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(broken_watches_and_dropped_responses, start_two_replica_cluster(), {
            deletes_missed_by_a_disconnected_watch_are_counted_on_reconnect,
            a_recount_from_a_stale_cache_keeps_every_hold,
            the_limit_is_exact_while_one_watch_is_disconnected,
            the_limit_is_exact_while_ledger_writes_get_no_response,
            a_namespace_missing_from_the_cache_is_limited,
            ready_waits_until_every_replica_observes_the_quota,
        })
        .slow(),
        scenario!(a_degraded_api_server, start_one_replica_cluster(), {
            a_busy_kind_that_is_slow_to_list_is_not_listed_again,
            admission_with_capacity_makes_no_api_call,
            throttling_gives_429_in_time_with_bounded_memory,
            latency_gives_429_in_time_with_bounded_memory,
            kubectl_retries_an_undecided_create_until_it_passes
            => a_failed_live_read_gives_429_on_other_webhooks,
            a_failing_watch_is_reported,
            a_stalled_watch_is_reported after [admission_with_capacity_makes_no_api_call],
        })
        .slow(),
    ]
}

async fn start_two_replica_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(2).with_fault_proxies().start().await
}

async fn deletes_missed_by_a_disconnected_watch_are_counted_on_reconnect(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("cut").hard("pods", 3)).await?;
    let pods = ["a", "b", "c"].map(|name| build_pod("cut-0").named(name));
    cluster.api.create_all(&pods).await?;
    cluster.wait_for_status_usage("cut", "pods", "3").await?;

    cluster.proxies().for_each(|proxy| proxy.disconnect_watches("pods", true));
    cluster.api.delete(&pods[0].path()).await?;
    cluster.api.delete(&pods[1].path()).await?;
    cluster.proxies().for_each(|proxy| proxy.clear_faults());
    cluster.wait_for_status_usage("cut", "pods", "1").await?;
    cluster.api.create_all(&pods[..2]).await
}

async fn a_recount_from_a_stale_cache_keeps_every_hold(cluster: &mut Cluster) -> Result<()> {
    let quota = build_quota("lag").hard("pods", 10);
    cluster.create_team_with_quota(1, quota.clone()).await?;
    cluster.api.create_all(&vec![build_pod("lag-0"); 8]).await?;
    cluster.wait_for_replica_usage("lag", "pods", "8").await?;

    for proxy in cluster.proxies() {
        proxy.stall_watches("pods", true);
        proxy.fail_lists("pods", true);
    }
    cluster.api.create_all(&vec![build_pod("lag-0"); 2]).await?;
    // A spec change makes each replica recount the quota from its cache.
    cluster.api.update(&quota.hard("count/pods", 1000)).await?.ensure_admitted()?;
    assert_eq!(cluster.wait_for_quota_ready("lag").await?["total"]["used"]["pods"], "8");
    for replica in 0..2 {
        cluster.route_to([replica]).await?;
        let eleventh = cluster.api.try_create(&build_pod("lag-0")).await?;
        eleventh
            .ensure_denied("exceeded quota: lag, pods: requested=1, used=8, held=2, hard=10")?;
    }
    cluster.proxies().for_each(|proxy| proxy.clear_faults());
    cluster.route_to_all().await?;
    cluster.wait_for_replica_usage("lag", "pods", "10").await
}

/// Sends a burst against a limit of 30 pods during an injected fault, then heals the fault and
/// requires exactly 30 pods.
async fn check_burst_and_recovery(
    cluster: &Cluster,
    team: &str,
    namespaces: &[String],
) -> Result<()> {
    let cpu_permit = acquire_shared_cpu().await?;
    let counts = cluster.send_burst(Load::new(32, 96), namespaces, build_pod).await?;
    drop(cpu_permit);
    counts.ensure_denied_with(&[&format!("quota: {team}, pods: requested=1")])?;
    assert!(counts.admitted_count <= 30, "{} pods were admitted", counts.admitted_count);

    cluster.proxies().for_each(|proxy| proxy.clear_faults());
    cluster
        .start_background_load(vec![build_pod(&namespaces[0]); 4])
        .wait_for_failures(1, "used=30, held=0")
        .await?;
    ensure_equal(cluster.count_stored(team, "pods").await?, 30)
}

async fn the_limit_is_exact_while_one_watch_is_disconnected(cluster: &mut Cluster) -> Result<()> {
    let namespaces =
        cluster.create_team_with_quota(3, build_quota("blind").hard("pods", 30)).await?;
    cluster.replicas[0].proxy()?.disconnect_watches("pods", true);
    check_burst_and_recovery(cluster, "blind", &namespaces).await
}

async fn the_limit_is_exact_while_ledger_writes_get_no_response(
    cluster: &mut Cluster,
) -> Result<()> {
    let namespaces =
        cluster.create_team_with_quota(3, build_quota("lost").hard("pods", 30)).await?;
    cluster.replicas[0].proxy()?.drop_write_responses("quantityledgers", true);
    check_burst_and_recovery(cluster, "lost", &namespaces).await?;
    assert!(cluster.sum_metric("ledger_writes_total", &[("result", "lost")]).await? > 0.0);
    Ok(())
}

async fn a_namespace_missing_from_the_cache_is_limited(cluster: &mut Cluster) -> Result<()> {
    cluster.create_ready_quota(&build_quota("late").hard("pods", 0)).await?;
    cluster.proxies().for_each(|proxy| proxy.stall_watches("namespaces", true));
    cluster.create_team("late", 1).await?;
    let response = cluster.api.try_create(&build_pod("late-0")).await?;
    cluster.proxies().for_each(|proxy| proxy.clear_faults());
    response.ensure_denied("exceeded quota: late")
}

async fn ready_waits_until_every_replica_observes_the_quota(cluster: &mut Cluster) -> Result<()> {
    let follower = cluster.replicas[1 - cluster.wait_for_leader().await?].proxy()?;
    follower.stall_watches("globalresourcequotas", true);
    cluster.api.create(&build_quota("unseen").hard("pods", 1)).await?;
    cluster
        .wait_for_quota_condition("unseen", "Reconciling", "waiting for plimsoll-replica-")
        .await?;
    follower.clear_faults();
    cluster.wait_for_quota_ready("unseen").await.map(drop)
}

async fn start_one_replica_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(1).with_fault_proxies().start().await
}

/// A full list of pods takes minutes on a large cluster, and the watch does not run during the
/// list.
///
/// This step must start the pod watch, so it is the first of its scenario.
async fn a_busy_kind_that_is_slow_to_list_is_not_listed_again(cluster: &mut Cluster) -> Result<()> {
    let proxy = cluster.replicas[0].proxy()?;
    proxy.set_delay(Duration::from_secs(3));
    cluster.create_team_with_quota(1, build_quota("shop").hard("pods", 1)).await?;
    proxy.clear_faults();
    let ledger = cluster.get_ledger_path("shop").await?;

    let _cpu_permit = acquire_shared_cpu().await?;
    let load = cluster.start_background_load([build_pod("default")]);
    load.wait_for_admissions(3).await?;
    proxy.clear_requests();
    cluster.api.delete(&ledger).await?;
    wait_until(async || {
        ensure_equal(&cluster.api.get(&ledger).await?["spec"]["awaiting"], &Value::Null)
    })
    .await?;
    let lists = proxy.requests().into_iter().filter(|it| it.verb == Verb::List);
    // kube's request builder starts a query with a separator.
    let pod_lists = lists.filter(|it| it.resource == "pods");
    let queries = Vec::from_iter(pod_lists.map(|it| it.query.trim_start_matches('&').to_owned()));
    ensure_equal(queries, ["limit=1"])
}

async fn admission_with_capacity_makes_no_api_call(cluster: &mut Cluster) -> Result<()> {
    let namespaces =
        cluster.create_team_with_quota(2, build_quota("free").hard("pods", 10_000)).await?;
    let proxy = cluster.replicas[0].proxy()?;
    cluster.api.create(&build_pod("free-0")).await?;
    proxy.set_throttled(true);
    cluster.api.create_all(&vec![build_pod("free-1"); 10]).await?;
    proxy.clear_faults();

    let _cpu_permit = acquire_shared_cpu().await?;
    proxy.clear_requests();
    cluster.send_burst(Load::new(1, 200), &namespaces, build_pod).await?.ensure_all_admitted()?;
    // Lease renewals and status writes depend on elapsed time, not on the pod count.
    let calls = proxy.count_requests(|call| {
        call.verb != Verb::Watch && call.resource != "leases" && !call.path.ends_with("/status")
    });
    assert!(calls <= 10, "200 pods took {calls} calls");
    Ok(())
}

/// With no unused share, each request needs a ledger write. Each must get 429 before the webhook
/// times out.
async fn check_responses_without_capacity(
    cluster: &Cluster,
    team: &str,
    inject_fault: impl Fn(),
) -> Result<()> {
    const MAX_GROWTH_BYTES: u64 = 64 << 20;
    let namespaces =
        cluster.create_team_with_quota(1, build_quota(team).hard("pods", 10_000)).await?;
    let process = cluster.replicas[0].process();
    let before = process.read_memory_usage()?.peak;
    let cpu_permit = acquire_exclusive_cpu().await?;
    inject_fault();
    let counts = cluster.send_burst(Load::new(128, 128), &namespaces, build_pod).await?;
    cluster.proxies().for_each(|proxy| proxy.clear_faults());
    drop(cpu_permit);

    assert!(!counts.failures.is_empty(), "the fault had no effect");
    counts.ensure_denied_with(&["the API server did not confirm that in time"])?;
    assert!(counts.failures.iter().all(|(code, _)| *code == 429), "{:?}", counts.failures);
    let growth = process.read_memory_usage()?.peak - before;
    assert!(growth < MAX_GROWTH_BYTES, "memory grew by {growth} bytes");
    wait_until(async || cluster.api.create(&build_pod(&namespaces[0])).await).await.map(drop)
}

async fn throttling_gives_429_in_time_with_bounded_memory(cluster: &mut Cluster) -> Result<()> {
    let proxy = cluster.replicas[0].proxy()?;
    check_responses_without_capacity(cluster, "throttled", || proxy.set_throttled(true)).await
}

async fn latency_gives_429_in_time_with_bounded_memory(cluster: &mut Cluster) -> Result<()> {
    let proxy = cluster.replicas[0].proxy()?;
    check_responses_without_capacity(cluster, "slow", || proxy.set_delay(Duration::from_secs(15)))
        .await
}

async fn kubectl_retries_an_undecided_create_until_it_passes(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("retry").hard("pods", 1)).await?;
    let replica = &cluster.replicas[0];
    replica.proxy()?.set_throttled(true);
    let heal_after_first_denial = async {
        wait_until(async || {
            ensure_equal(replica.count_decisions("retry", "undecided").await? > 0.0, true)
        })
        .await?;
        replica.proxy()?.clear_faults();
        Ok(())
    };
    let create = run_kubectl(cluster, "run first --image=example.invalid/app -n retry-0");
    tokio::try_join!(create, heal_after_first_denial)?;
    cluster.api.try_create(&build_pod("retry-0")).await?.ensure_denied("exceeded quota: retry")
}

async fn a_failed_live_read_gives_429_on_other_webhooks(cluster: &mut Cluster) -> Result<()> {
    let custom_quota = Object::new(API_VERSION, "CustomQuota")
        .in_namespace("retry-0")
        .with("spec/limit", "1")
        .with(
            "spec/sources",
            json!([{"kind": "PersistentVolumeClaim", "path": ".spec.resources.requests.storage"}]),
        );
    let proxy = cluster.replicas[0].proxy()?;
    proxy.set_throttled(true);
    let response = cluster.api.without_retry().dry_run(&custom_quota).await?;
    proxy.clear_faults();
    response.ensure_failed(
        429,
        "Plimsoll cannot decide now: the policies of retry-0 cannot be counted",
    )?;
    ensure_equal(&response.body["reason"], "TooManyRequests")?;
    ensure_equal(response.body["details"]["retryAfterSeconds"].as_u64(), Some(1))?;
    cluster.api.dry_run(&custom_quota).await?.ensure_admitted().map(drop)
}

async fn check_stall_is_reported_until_healed(replica: &TestReplica, watch: &str) -> Result<()> {
    let check_state = async |is_stalled: bool| {
        let health = replica.probe_liveness().await?.error_for_status()?.text();
        ensure_equal(health.contains(&format!("the watch of {watch} is stalled")), is_stalled)?;
        ensure_equal(
            replica.sum_metric("watch_stalled", &[("watch", watch)]).await?,
            f64::from(is_stalled),
        )?;
        ensure_equal(replica.sum_metric("watch_stalled", &[]).await?, f64::from(is_stalled))
    };
    wait_until(async || check_state(true).await).await?;
    replica.proxy()?.clear_faults();
    wait_until(async || check_state(false).await).await
}

async fn a_failing_watch_is_reported(cluster: &mut Cluster) -> Result<()> {
    cluster.replicas[0].proxy()?.disconnect_watches("namespaces", true);
    check_stall_is_reported_until_healed(&cluster.replicas[0], "namespaces").await
}

async fn a_stalled_watch_is_reported(cluster: &mut Cluster) -> Result<()> {
    cluster.replicas[0].proxy()?.stall_watches("pods", true);
    // Holds whose pods the watch never delivers trigger a relist, which must not hide the stall.
    let _load = cluster.start_background_load([build_pod("free-0")]);
    check_stall_is_reported_until_healed(&cluster.replicas[0], "pods").await
}
