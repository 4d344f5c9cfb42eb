//! One quota over many namespaces, and many concurrent clients.

use plimsoll_sandbox::{Load, RecordedRequest, Verb};

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(up_to_a_thousand_namespaces, start_proxied_cluster(), {
            two_hundred_idle_namespaces_cause_no_write_but_renewals
            => a_thousand_namespaces_keep_the_status_small_and_the_limit_exact,
        })
        .slow(),
        async_test!(five_hundred_concurrent_creates_in_fifty_namespaces_are_admitted),
        async_test!(creates_at_the_inflight_limit_do_not_block_the_ledger_write),
    ]
}

async fn start_proxied_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(2).with_fault_proxies().start().await
}

fn is_renewal(call: &RecordedRequest) -> bool {
    call.verb == Verb::Write && call.path.contains("/leases/plimsoll-replica-")
}

async fn two_hundred_idle_namespaces_cause_no_write_but_renewals(
    cluster: &mut Cluster,
) -> Result<()> {
    let cpu_permit = acquire_exclusive_cpu().await?;
    let namespaces =
        cluster.create_team_with_quota(200, build_quota("big").hard("pods", 100_000)).await?;
    cluster.send_burst(Load::new(32, 500), &namespaces, build_pod).await?.ensure_all_admitted()?;
    drop(cpu_permit);
    assert_eq!(cluster.wait_for_status_usage("big", "pods", "500").await?["namespaceCount"], 200);
    // Four Lease renewals take 15 s. In the first period the replicas write the ledger for their
    // last holds.
    for _ in 0..2 {
        cluster.proxies().for_each(|proxy| proxy.clear_requests());
        let has_renewed = || cluster.proxies().all(|proxy| proxy.count_requests(is_renewal) >= 4);
        wait_until(async || ensure_equal(has_renewed(), true)).await?;
    }
    for replica in &cluster.replicas {
        let mut calls = replica.proxy()?.requests();
        calls.retain(|call| call.verb != Verb::Watch && call.resource != "leases");
        assert!(calls.is_empty(), "an idle replica made these calls: {calls:?}");
        let peak_mebibytes = replica.process().read_memory_usage()?.peak >> 20;
        log_line!("measured: peak memory with 200 namespaces and 500 pods is {peak_mebibytes} MiB");
        assert!(peak_mebibytes < 128, "{peak_mebibytes} MiB is more than the chart requests");
    }
    Ok(())
}

async fn a_thousand_namespaces_keep_the_status_small_and_the_limit_exact(
    cluster: &mut Cluster,
) -> Result<()> {
    let cpu_permit = acquire_exclusive_cpu().await?;
    let mut namespaces = cluster.create_team("more", 800).await?;
    namespaces.extend((0..200).map(|index| format!("big-{index}")));
    let term = json!({"key": "team", "operator": "In", "values": ["big", "more"]});
    let quota =
        build_quota("all").with("spec/namespaceSelectors", json!([{"matchExpressions": [term]}]));
    cluster.create_ready_quota(&quota.hard("pods", 1400)).await?;
    let counts = cluster.send_burst_with_retry(Load::new(32, 1000), &namespaces, build_pod).await?;
    drop(cpu_permit);
    assert_eq!(counts.admitted_count, 900);
    counts.ensure_denied_with(&["quota: all, pods: requested=1"])?;

    let status = cluster.wait_for_status_usage("all", "pods", "1400").await?;
    assert_eq!(status["namespaceCount"], 1000);
    assert_eq!(get_items(&status["namespaces"]).len(), 100);
    assert!(status.to_string().len() < 8 << 10, "the status is large: {status}");
    let ledger = cluster.api.get(&cluster.get_ledger_path("all").await?).await?;
    assert!(ledger.to_string().len() < 2 << 10, "the ledger is large: {ledger}");
    Ok(())
}

async fn five_hundred_concurrent_creates_in_fifty_namespaces_are_admitted() -> Result<()> {
    let cluster = ClusterBuilder::with_replicas(2).start().await?;
    let namespaces =
        cluster.create_team_with_quota(50, build_quota("ci").hard("pods", 100_000)).await?;
    let _cpu_permit = acquire_exclusive_cpu().await?;
    cluster.send_burst(Load::new(500, 500), &namespaces, build_pod).await?.ensure_all_admitted()?;
    cluster.ensure_every_replica_admitted("ci").await
}

/// The API server limits concurrent requests by service accounts, which include Plimsoll's ledger
/// writes.
async fn creates_at_the_inflight_limit_do_not_block_the_ledger_write() -> Result<()> {
    let builder =
        ClusterBuilder::with_replicas(1).with_api_server_flag("--max-requests-inflight=20");
    let cluster =
        builder.with_api_server_flag("--max-mutating-requests-inflight=10").start().await?;
    cluster.create_team_with_quota(1, build_quota("ci").hard("pods", 100_000)).await?;
    let sandbox = &cluster.sandbox;
    let create_binding =
        "create rolebinding runner -n ci-0 --clusterrole=edit --serviceaccount=ci-0:runner";
    run_kubectl(&cluster, create_binding).await?;
    let kubeconfig = sandbox.create_service_account_kubeconfig("ci-0", "runner").await?;
    let runner = ApiClient::new(sandbox.build_client(&kubeconfig).await?);
    wait_until(async || runner.dry_run(&build_pod("ci-0")).await?.ensure_admitted()).await?;

    let _cpu_permit = acquire_exclusive_cpu().await?;
    let endpoint = sandbox.build_endpoint(&kubeconfig)?;
    ResultCounts::from(
        Load::new(100, 100).run(&endpoint, |_| build_pod("ci-0").to_create_call()).await?,
    )
    .ensure_all_admitted()
}
