//! Capacity that pods use is never granted twice, and no pod is ever deleted.

use super::access::create_team_admin;
use super::support::*;
use crate::harness::*;

const RELEASE_ANNOTATION: &str = "plimsoll.dev/release";

/// A pool of 4 CPUs. `holder` is granted all 4, of which `pod` uses 3, and `waiter` is queued for
/// 4.
struct ContendedPool {
    pool: Object,
    holder: Object,
    pod: Object,
    waiter: Object,
}

impl ContendedPool {
    async fn new(cluster: &Cluster, name: &str) -> Result<Self> {
        let pool = create_team_with_pool(cluster, 2, build_pool(name).hard(CPU, 4)).await?;
        let [holder_namespace, waiter_namespace] = [0, 1].map(|index| format!("{name}-{index}"));
        let holder = create_granted_claim(
            cluster,
            build_claim(&holder_namespace, "holder", json!({CPU: 4})),
        )
        .await?;
        let pod = create_pod_with_cpu(cluster, &holder_namespace, "3").await?;
        let waiter = create_claim(
            cluster,
            build_claim(&waiter_namespace, "waiter", json!({CPU: 4})),
            "PoolExhausted",
        )
        .await?;
        Ok(Self { pool, holder, pod, waiter })
    }

    /// Checks that the pool retains the 3 CPUs that the pod uses, and has released the fourth.
    async fn check_usage_is_retained(&self, cluster: &Cluster) -> Result<()> {
        let path = format!("status/retained/{}-0/amounts", self.pool.name());
        wait_for_field(cluster, &self.pool, &path, json!({CPU: "3"})).await?;
        wait_for_field(cluster, &self.pool, "status/allocation/available", json!({CPU: "1"}))
            .await?;
        wait_for_reason(cluster, &self.waiter, "Exhausted", "PoolExhausted").await.map(drop)
    }

    async fn check_pod_deletion_releases_capacity(&self, cluster: &Cluster) -> Result<()> {
        self.check_usage_is_retained(cluster).await?;
        force_delete_pod(cluster, &self.pod).await?;
        wait_for_field(cluster, &self.waiter, "status/granted", json!({CPU: "4"})).await
    }
}

pub(super) async fn a_claim_in_use_cannot_be_deleted_moved_or_shrunk(
    cluster: &mut Cluster,
) -> Result<()> {
    create_team_with_pool(
        cluster,
        1,
        build_pool("busy").hard(CPU, 8).with("spec/defaults", json!({CPU: 1})),
    )
    .await?;
    let claim =
        create_granted_claim(cluster, build_claim("busy-0", "one", json!({CPU: 3}))).await?;
    create_pod_with_cpu(cluster, "busy-0", "3").await?;
    cluster.api.try_delete(&claim.path()).await?.ensure_denied("requests.cpu: used=3, left=1")?;
    wait_for_reason(cluster, &claim, "Bound", "InUse").await?;
    cluster
        .api
        .try_patch(&claim.path(), build_claim_patch(json!({CPU: 1})))
        .await?
        .ensure_denied("cannot shrink")?;
    let other_pool_patch = json!({"spec": {"pool": "other"}});
    cluster.api.try_patch(&claim.path(), other_pool_patch).await?.ensure_denied("cannot move")?;
    Ok(())
}

pub(super) async fn a_claim_in_use_can_change_above_its_usage(cluster: &mut Cluster) -> Result<()> {
    let claim = build_claim("busy-0", "one", Value::Null);
    for cpu in ["5", "2"] {
        cluster.api.patch(&claim.path(), build_claim_patch(json!({CPU: cpu}))).await?;
        wait_for_field(cluster, &claim, "status/granted", json!({CPU: cpu})).await?;
    }
    Ok(())
}

pub(super) async fn an_unused_claim_can_be_released_and_deleted(
    cluster: &mut Cluster,
) -> Result<()> {
    let pod = build_pod("busy-0").named("uses-3");
    let claim = build_claim("busy-0", "one", Value::Null);
    force_delete_pod(cluster, &pod).await?;
    wait_for_reason(cluster, &claim, "Bound", "Unused").await?;
    cluster
        .api
        .patch(&claim.path(), json!({"metadata": {"annotations": {RELEASE_ANNOTATION: "True"}}}))
        .await?;
    wait_for_field(cluster, &claim, "metadata/annotations", Value::Null).await?;
    wait_for_reason(cluster, &claim, "Bound", "Unused").await?;
    cluster.api.delete(&claim.path()).await.map(drop)
}

pub(super) async fn a_released_claim_leaves_its_pods_charged(cluster: &mut Cluster) -> Result<()> {
    let contended = ContendedPool::new(cluster, "release").await?;
    let release = json!({"metadata": {"annotations": {RELEASE_ANNOTATION: "true"}}, "spec": {"claim": {CPU: 0}}});
    cluster.api.patch(&contended.holder.path(), release).await?;
    wait_for_field(cluster, &contended.holder, "metadata/annotations", Value::Null).await?;
    contended.check_usage_is_retained(cluster).await?;
    let one_more = build_pod("release-0").requests("cpu", "1");
    cluster.api.wait_for_denial(&one_more, "exceeded quota").await?;
    contended.check_pod_deletion_releases_capacity(cluster).await
}

pub(super) async fn a_namespace_that_leaves_stays_charged_for_its_pods(
    cluster: &mut Cluster,
) -> Result<()> {
    let contended = ContendedPool::new(cluster, "leave").await?;
    set_team_label(cluster, "leave-0", "none").await?;
    wait_for_reason(cluster, &contended.holder, "Ready", "NoPool").await?;
    contended.check_usage_is_retained(cluster).await?;
    let huge = build_pod("leave-0").requests("cpu", "100");
    wait_until(async || cluster.api.dry_run(&huge).await?.ensure_admitted()).await?;
    contended.check_pod_deletion_releases_capacity(cluster).await?;
    wait_for_deletion(cluster, &build_pool_quota("leave-0", "leave")).await?;
    Ok(())
}

pub(super) async fn deleting_the_quota_releases_retained_capacity(
    cluster: &mut Cluster,
) -> Result<()> {
    create_pod_with_cpu(cluster, "leave-1", "3").await?;
    set_team_label(cluster, "leave-1", "none").await?;
    wait_for_field(cluster, &build_pool("leave"), "status/allocation/used", json!({CPU: "3"}))
        .await?;
    cluster.api.delete(&build_pool_quota("leave-1", "leave").path()).await?;
    wait_for_field(cluster, &build_pool("leave"), "status/allocation/used", json!({CPU: "0"})).await
}

pub(super) async fn a_deleted_namespace_releases_its_grants(cluster: &mut Cluster) -> Result<()> {
    let ContendedPool { waiter, pod, .. } = ContendedPool::new(cluster, "doomed").await?;
    cluster.api.delete(&build_namespace("doomed-0").path()).await?;
    wait_for_field(cluster, &waiter, "status/granted", json!({CPU: "4"})).await?;
    cluster.api.ensure_absent(&pod.path()).await?;
    wait_for_deletion(cluster, &build_namespace("doomed-0")).await
}

pub(super) async fn a_claim_deleted_in_an_outage_is_not_granted_twice(
    cluster: &mut Cluster,
) -> Result<()> {
    let contended = ContendedPool::new(cluster, "outage").await?;
    let team = create_team_admin(cluster, "outage-0").await?;
    cluster.stop_replica(0).await?;

    team.delete(&contended.holder.path()).await?;
    team.try_delete(&build_pool_quota("outage-0", "outage").path())
        .await?
        .ensure_failed(500, "failed calling webhook")?;
    team.create(&build_pool_quota("outage-0", "any").named("their-own")).await?;
    // The native quota controller keeps counting, and a namespace with a pool quota can be deleted.
    force_delete_pod(cluster, &create_pod_with_cpu(cluster, "outage-0", "1").await?).await?;
    wait_for_field(
        cluster,
        &build_pool_quota("outage-0", "outage"),
        "status/used",
        json!({CPU: "3"}),
    )
    .await?;
    cluster.api.delete(&build_namespace("doomed-1").path()).await?;
    wait_for_deletion(cluster, &build_namespace("doomed-1")).await?;

    cluster.add_replicas(1).await?;
    contended.check_pod_deletion_releases_capacity(cluster).await
}

pub(super) async fn deleting_a_pool_deletes_claims_only_on_request(
    cluster: &mut Cluster,
) -> Result<()> {
    for (name, deletes_claims) in [("kept", false), ("swept", true)] {
        let ContendedPool { pool, holder, pod, waiter } = ContendedPool::new(cluster, name).await?;
        cluster
            .api
            .patch(
                &pool.path(),
                json!({"spec": {"config": {"deleteBoundResources": deletes_claims}}}),
            )
            .await?;
        cluster.api.delete(&pool.path()).await?;
        cluster.api.ensure_absent(&pool.path()).await?;
        wait_for_deletion(cluster, &build_pool_quota(&format!("{name}-0"), name)).await?;
        wait_for_reason(cluster, &waiter, "Ready", "NoPool").await?;
        match deletes_claims {
            true => wait_for_deletion(cluster, &holder).await?,
            false => wait_for_field(cluster, &holder, "status/granted", Value::Null).await?,
        }
        wait_for_field(cluster, &pod, "metadata/deletionTimestamp", Value::Null).await?;
    }
    Ok(())
}

pub(super) async fn uninstalling_blocks_and_destroys_nothing(cluster: &mut Cluster) -> Result<()> {
    let ContendedPool { pool, holder, pod, .. } = ContendedPool::new(cluster, "last").await?;
    drop(cluster.take_replica(0)?);
    cluster.run_helm("uninstall", &[]).await?;
    let webhooks = Object::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    wait_for_deletion(cluster, &webhooks.named("plimsoll")).await?;
    wait_for_field(cluster, &build_pool_quota("last-0", "last"), "status/hard", json!({CPU: "4"}))
        .await?;
    for object in [holder, pool] {
        cluster.api.delete(&object.path()).await?;
        cluster.api.ensure_absent(&object.path()).await?;
    }
    wait_for_deletion(cluster, &build_pool_quota("last-0", "last")).await?;
    wait_for_field(cluster, &pod, "metadata/deletionTimestamp", Value::Null).await
}
