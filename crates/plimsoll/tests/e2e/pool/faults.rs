//! The writes of the pool controller, and its behaviour under API server faults.

use plimsoll_sandbox::{FaultProxy, Verb};

use super::support::*;
use crate::harness::*;

/// Lists the resource of each recorded write, in order, except Leases.
fn list_written_resources(proxy: &FaultProxy) -> Vec<String> {
    let writes =
        proxy.requests().into_iter().filter(|it| it.verb == Verb::Write && it.resource != "leases");
    writes.map(|it| it.resource).collect()
}

pub(super) async fn reconciles_and_writes_are_proportional_to_the_change(
    cluster: &mut Cluster,
) -> Result<()> {
    let (replica, proxy) = (&cluster.replicas[0], cluster.replicas[0].proxy()?);
    ensure_equal(proxy.count_requests(|it| it.resource == "resourcequotas"), 0)?;
    create_team_with_pool(cluster, 20, build_pool("wide").hard(CPU, 100)).await?;
    let claims: Vec<_> = (0..20)
        .map(|index| build_claim(&format!("wide-{index}"), "first", json!({CPU: 1})))
        .collect();
    for claim in &claims {
        cluster.api.create(claim).await?;
    }
    for claim in &claims {
        wait_for_reason(cluster, claim, "Bound", "Unused").await?;
    }

    proxy.clear_requests();
    create_granted_claim(cluster, build_claim("wide-0", "second", json!({CPU: 1}))).await?;
    let count_reconciles =
        async || replica.sum_metric("pool_passes_total", &[("scope", "namespace")]).await;
    let before = count_reconciles().await?;
    create_pod_with_cpu(cluster, "wide-1", "1").await?;
    wait_for_reason(cluster, &claims[1], "Bound", "InUse").await?;
    let reconcile_count = count_reconciles().await? - before;
    ensure!(reconcile_count <= 3.0, "one pod caused {reconcile_count} reconciles");
    ensure_equal(
        list_written_resources(proxy),
        ["resourcepools", "resourcequotas", "resourcepoolclaims", "resourcepoolclaims"],
    )
}

pub(super) async fn a_concurrent_shrink_and_grant_never_both_succeed(
    cluster: &mut Cluster,
) -> Result<()> {
    let pool = create_team_with_pool(cluster, 1, build_pool("race").hard(CPU, 4)).await?;
    let proxy = cluster.replicas[0].proxy()?;
    // The leader plans with a cached limit of 4, while the stored limit is 1.
    proxy.stall_watches("resourcepools", true);
    cluster.api.patch(&pool.path(), build_hard_patch(json!({CPU: 1}))).await?;
    proxy.clear_requests();
    let claim = build_claim("race-0", "late", json!({CPU: 3}));
    cluster.api.create(&claim).await?;
    wait_until(async || ensure_equal(list_written_resources(proxy).len().min(2), 2)).await?;
    ensure!(
        list_written_resources(proxy).iter().all(|kind| kind == "resourcepools"),
        "{:?}",
        list_written_resources(proxy)
    );
    proxy.clear_faults();
    wait_for_reason(cluster, &claim, "Exhausted", "PoolExhausted").await?;

    // When the grant is stored first, the shrink is denied.
    cluster.api.patch(&pool.path(), build_hard_patch(json!({CPU: 4}))).await?;
    wait_for_reason(cluster, &claim, "Exhausted", "NoExhaustions").await?;
    cluster
        .api
        .try_patch(&pool.path(), build_hard_patch(json!({CPU: 1})))
        .await?
        .ensure_denied("3 is claimed")
}

pub(super) async fn a_dropped_response_loses_no_grant(cluster: &mut Cluster) -> Result<()> {
    let pool = create_team_with_pool(cluster, 1, build_pool("lossy").hard(CPU, 4)).await?;
    let proxy = cluster.replicas[0].proxy()?;
    for kind in ["resourcepools", "resourcequotas", "resourcepoolclaims"] {
        proxy.drop_write_responses(kind, true);
    }
    create_granted_claim(cluster, build_claim("lossy-0", "one", json!({CPU: 3}))).await?;
    proxy.clear_faults();
    wait_for_field(
        cluster,
        &build_pool_quota("lossy-0", "lossy"),
        "status/hard",
        json!({CPU: "3"}),
    )
    .await?;
    wait_for_field(cluster, &pool, "status/allocation/used", json!({CPU: "3"})).await
}

pub(super) async fn a_restart_and_a_failed_list_change_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.add_replicas(1).await?;
    let successor = cluster.replicas[1].proxy()?;
    successor.fail_lists("namespaces", true);
    successor.clear_requests();
    cluster.stop_replica(0).await?;

    let (replica, proxy) = (&cluster.replicas[0], cluster.replicas[0].proxy()?);
    let count_lists =
        || proxy.count_requests(|it| it.verb == Verb::List && it.resource == "namespaces");
    wait_until(async || ensure_equal(count_lists().min(3), 3)).await?;
    proxy.clear_faults();
    wait_until(async || {
        let plan_count = replica.sum_metric("pool_passes_total", &[("scope", "plan")]).await?;
        ensure_equal(plan_count.min(1.0), 1.0)
    })
    .await?;

    // This claim is queued after the initial reconcile of every namespace.
    create_granted_claim(cluster, build_claim("wide-19", "last", json!({CPU: 1}))).await?;
    let mut written = list_written_resources(proxy);
    written.retain(|kind| kind.starts_with("resource"));
    ensure_equal(written, ["resourcepools", "resourcequotas", "resourcepoolclaims"])
}
