//! Builders for pools and claims, and waits for their status.

use crate::harness::*;

pub(super) const CPU: &str = "requests.cpu";

pub(super) fn build_claim_patch(amounts: Value) -> Value {
    json!({"spec": {"claim": amounts}})
}

pub(super) fn build_hard_patch(hard: Value) -> Value {
    json!({"spec": {"quota": {"hard": hard}}})
}

/// Creates a team with the name of `pool`, and then `pool`, and waits until the pool is Ready.
pub(super) async fn create_team_with_pool(
    cluster: &Cluster,
    namespace_count: usize,
    pool: Object,
) -> Result<Object> {
    cluster.create_team(pool.name(), namespace_count).await?;
    cluster.api.create(&pool).await?;
    wait_for_field(cluster, &pool, "status/namespaceCount", json!(namespace_count)).await?;
    wait_for_reason(cluster, &pool, "Ready", "Succeeded").await?;
    Ok(pool)
}

/// Creates `claim`, and waits until its `Exhausted` condition has `reason`.
pub(super) async fn create_claim(cluster: &Cluster, claim: Object, reason: &str) -> Result<Object> {
    cluster.api.create(&claim).await?;
    wait_for_reason(cluster, &claim, "Exhausted", reason).await?;
    Ok(claim)
}

pub(super) async fn create_granted_claim(cluster: &Cluster, claim: Object) -> Result<Object> {
    create_claim(cluster, claim, "NoExhaustions").await
}

pub(super) async fn set_team_label(cluster: &Cluster, name: &str, team: &str) -> Result<()> {
    let labels = json!({"metadata": {"labels": {"team": team}}});
    cluster.api.patch(&build_namespace(name).path(), labels).await.map(drop)
}

pub(super) async fn create_pod_with_cpu(
    cluster: &Cluster,
    namespace: &str,
    cpu: &str,
) -> Result<Object> {
    let pod = build_pod(namespace).named(&format!("uses-{cpu}")).requests("cpu", cpu);
    // The API server's quota admission reads the ResourceQuota from a cache, which can lag.
    wait_until(async || cluster.api.create(&pod).await).await?;
    Ok(pod)
}

pub(super) async fn force_delete_pod(cluster: &Cluster, pod: &Object) -> Result<()> {
    cluster.api.delete(&format!("{}?gracePeriodSeconds=0", pod.path())).await.map(drop)
}
