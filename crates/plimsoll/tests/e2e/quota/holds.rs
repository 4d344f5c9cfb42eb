//! Retries that a later admission check denies do not starve the other namespaces of a quota.

use plimsoll_sandbox::Load;

use crate::harness::*;

pub(crate) const OTHER_WEBHOOK: &str = "reject.example.test";
const CPU: &str = "requests.cpu";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(retries_that_a_later_check_denies, start_cluster(), {
            a_native_denial_leaves_all_capacity_to_other_namespaces,
            a_stale_native_quota_denies_nothing,
            a_native_denial_of_a_service_or_a_pod_without_requests_takes_no_hold,
            another_webhooks_denial_leaves_half_to_other_namespaces,
            a_burst_from_one_namespace_fills_the_limit_exactly,
            unused_shares_are_not_reported_as_held_and_fit_one_pod,
        })
        .slow(),
    ]
}

async fn start_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(3).with_fault_proxies().start().await
}

/// Adds a webhook that fails pod creates in the namespace of `pod`, and waits until a create of
/// `pod` fails.
pub(crate) async fn add_rejecting_webhook(cluster: &Cluster, pod: &Object) -> Result<()> {
    cluster.sandbox.reject_pod_creates(get_text(&pod.json["metadata"]["namespace"])).await?;
    wait_until(async || cluster.api.dry_run(pod).await?.ensure_failed(500, OTHER_WEBHOOK)).await
}

/// Creates the ResourceQuota `native`, and waits until every replica denies `object` because of
/// that quota.
async fn add_native_quota(cluster: &Cluster, object: &Object, hard: Value) -> Result<Object> {
    let namespace = get_text(&object.json["metadata"]["namespace"]);
    let native = build_resource_quota(namespace, "native", hard);
    cluster.api.create(&native).await?;
    cluster.api.wait_for_denial(object, "exceeded quota: native").await?;
    // Waiting for a quota to become Ready gives each replica's ResourceQuota watch time to deliver
    // `native`.
    let sentinel_quota = build_quota(&format!("{namespace}-marker")).hard("pods", 1);
    cluster.create_ready_quota(&sentinel_quota).await?;
    Ok(native)
}

async fn get_reported_held(cluster: &Cluster, namespace: &str) -> Result<Value> {
    let review = build_usage_review(namespace);
    let response = cluster.api.dry_run(&review).await?.ensure_admitted()?;
    Ok(response["spec"]["policies"][0]["limits"][0]["held"].clone())
}

async fn a_native_denial_leaves_all_capacity_to_other_namespaces(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(2, build_quota("all").hard(CPU, 32)).await?;
    let denied = build_pod("all-0").requests("cpu", "4");
    add_native_quota(cluster, &denied, json!({CPU: "2"})).await?;

    // Two clients, so that the rate stays above ten a second.
    let retries = cluster.start_background_load(vec![denied; 2]);
    let message = "exceeded quota: native, requested: requests.cpu=4, used: requests.cpu=0, limited: requests.cpu=2";
    retries.wait_for_failures(40, message).await?;
    ensure_equal(cluster.sum_metric("quota_held", &[("quota", "all")]).await?, 0.0)?;
    cluster.api.create_all(&vec![build_pod("all-1").requests("cpu", "1"); 32]).await?;
    retries.wait_for_failures(2, message).await?;
    retries
        .stop()
        .await
        .ensure_denied_with(&[message, "kubectl describe resourcequota native -n all-0"])
}

async fn a_stale_native_quota_denies_nothing(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(2, build_quota("stale").hard("pods", 10)).await?;
    let native = add_native_quota(cluster, &build_pod("stale-0"), json!({"pods": "0"})).await?;
    cluster.proxies().for_each(|proxy| proxy.stall_watches("resourcequotas", true));
    cluster.api.patch(&native.path(), json!({"spec": {"hard": {"pods": "5"}}})).await?;
    wait_until(async || cluster.api.dry_run(&build_pod("stale-0")).await?.ensure_admitted())
        .await?;
    let created = cluster.api.create(&build_pod("stale-0")).await;
    cluster.proxies().for_each(|proxy| proxy.clear_faults());
    created.map(drop)
}

async fn a_native_denial_of_a_service_or_a_pod_without_requests_takes_no_hold(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster
        .create_team_with_quota(2, build_quota("kinds").hard("pods", 10).hard("services", 10))
        .await?;
    add_native_quota(cluster, &build_service("kinds-0"), json!({"services": "0", CPU: "1"}))
        .await?;
    cluster
        .api
        .try_create(&build_service("kinds-0"))
        .await?
        .ensure_denied("limited: services=0")?;
    cluster
        .api
        .try_create(&build_pod("kinds-0"))
        .await?
        .ensure_denied("native: must specify requests.cpu")?;
    ensure_equal(cluster.sum_metric("quota_held", &[("quota", "kinds")]).await?, 0.0)
}

async fn another_webhooks_denial_leaves_half_to_other_namespaces(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(2, build_quota("half").hard(CPU, 32)).await?;
    let (denied, small) =
        (build_pod("half-0").requests("cpu", "4"), build_pod("half-1").requests("cpu", "1"));
    add_rejecting_webhook(cluster, &denied).await?;

    // A request at the hold limit waits for 2 s, so ten requests a second need 24 clients.
    let retries = cluster.start_background_load(vec![denied.clone(); 24]);
    retries.wait_for_failures(60, OTHER_WEBHOOK).await?;
    ensure_equal(cluster.sum_metric("quota_held", &[("quota", "half")]).await?, 16.0)?;
    let get_held = async || {
        anyhow::Ok(cluster.api.get(&build_quota("half").path()).await?["status"]["held"].take())
    };
    wait_until(async || ensure_equal(get_held().await?, json!({"half-0": {CPU: "16"}}))).await?;
    ensure_equal(get_reported_held(cluster, "half-1").await?, "16")?;

    cluster.api.create_all(&vec![small.clone(); 16]).await?;
    retries.stop().await;
    let denial = cluster.api.try_create(&small).await?;
    denial.ensure_denied("requested=1, used=16, held=16, hard=32")?;
    denial.ensure_denied("The held requests are in other namespaces")?;
    ensure!(!denial.message().contains("half-0"), "{}", denial.message());
    Ok(())
}

async fn a_burst_from_one_namespace_fills_the_limit_exactly(cluster: &mut Cluster) -> Result<()> {
    let namespaces =
        cluster.create_team_with_quota(2, build_quota("burst").hard("pods", 60)).await?;
    let _cpu_permit = acquire_exclusive_cpu().await?;
    cluster.send_burst_with_retry(Load::new(60, 60), &namespaces[..1], build_pod).await?;
    ensure_equal(cluster.count_stored("burst", "pods").await?, 60)?;
    cluster.wait_for_replica_usage("burst", "pods", "60").await?;
    cluster.api.try_create(&build_pod("burst-0")).await?.ensure_denied("used=60, held=0, hard=60")
}

async fn unused_shares_are_not_reported_as_held_and_fit_one_pod(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(2, build_quota("whole").hard(CPU, 100)).await?;
    cluster.api.create_all(&vec![build_pod("whole-0").requests("cpu", "1"); 3]).await?;
    cluster.wait_for_replica_usage("whole", CPU, "3").await?;
    ensure!(cluster.sum_metric("quota_spare", &[("quota", "whole")]).await? > 0.0);
    wait_until(async || ensure_equal(get_reported_held(cluster, "whole-0").await?, "0")).await?;
    cluster.api.create(&build_pod("whole-0").requests("cpu", "97")).await.map(drop)
}
