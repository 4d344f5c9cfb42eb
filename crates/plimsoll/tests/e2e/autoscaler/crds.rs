//! The checks start and stop with the autoscaler CRDs, and tolerate an unlistable kind.

use super::support::*;
use crate::harness::*;

async fn ensure_no_autoscaler_webhook(cluster: &Cluster) -> Result<()> {
    let names = cluster.list_webhook_names(VALIDATING_CONFIGURATION).await?;
    ensure!(!names.iter().any(|it| it.contains("autoscalers")), "unexpected webhook in {names:?}");
    Ok(())
}

pub(super) async fn checks_start_when_a_crd_is_created(cluster: &mut Cluster) -> Result<()> {
    ensure_no_autoscaler_webhook(cluster).await?;
    for replica in &cluster.replicas {
        ensure_equal(replica.proxy()?.count_requests(|it| it.path.contains("autoscal")), 0)?;
        ensure!(!replica.process().read_log_tail().contains("autoscal"));
    }
    for (group, invalid) in [VPA_GROUP, KATALYST_GROUP].into_iter().zip(build_both_vpas("default"))
    {
        cluster.api.create(&build_vpa_crd(group)).await?;
        let invalid = invalid.with_container_policy(json!({"containerName": ""}));
        wait_on_every_replica(cluster, &invalid, |response| {
            response.ensure_invalid("containerName: is empty")
        })
        .await?;
        cluster.api.dry_run(&invalid.in_namespace("kube-system")).await?.ensure_no_warnings()?;
    }
    // The caller check needs the pod watch, for pod IP addresses.
    cluster.sum_metric("watch_stalled", &[("watch", "pods")]).await.map(drop)
}

pub(super) async fn an_unlistable_kind_blocks_no_check(cluster: &mut Cluster) -> Result<()> {
    create_namespace_with_deployment(cluster, "unseen").await?;
    cluster.api.create(&build_katalyst_vpa("unseen").named("hidden")).await?;
    let role = Object::new(RBAC_API_VERSION, "ClusterRole").named("plimsoll");
    let rules = cluster.api.get(&role.path()).await?["rules"].take();
    let other_rules =
        get_items(&rules).iter().filter(|rule| rule["apiGroups"][0] != KATALYST_GROUP);
    cluster.api.patch(&role.path(), json!({"rules": Vec::from_iter(other_rules)})).await?;
    while !cluster.replicas.is_empty() {
        cluster.stop_replica(0).await?;
    }
    cluster.add_replicas(1).await?;
    cluster.route_to_all().await?;
    cluster.replace_configuration(json!({})).await?;

    create_namespace_with_deployment(cluster, "blind").await?;
    ensure_contains(
        &cluster.replicas[0].process().read_log_tail(),
        "katalystverticalpodautoscalers",
    )?;
    let invalid = build_katalyst_vpa("blind").with_container_policy(json!({"containerName": ""}));
    cluster.api.dry_run(&invalid).await?.ensure_invalid("containerName: is empty")?;
    cluster.api.create(&build_vpa("blind").named("first")).await?;
    cluster.api.try_create(&build_vpa("blind")).await?.ensure_invalid("first acts on")?;

    cluster.api.patch(&role.path(), json!({"rules": rules})).await?;
    wait_on_every_replica(cluster, &build_vpa("unseen"), |response| {
        response.ensure_invalid("hidden acts on")
    })
    .await
}

pub(super) async fn checks_stop_when_the_crds_are_deleted(cluster: &mut Cluster) -> Result<()> {
    cluster.api.delete(&build_quota("any").collection_path()).await?;
    for group in [VPA_GROUP, KATALYST_GROUP] {
        cluster.api.delete(&build_vpa_crd(group).path()).await?;
    }
    wait_until(async || {
        ensure_no_autoscaler_webhook(cluster).await?;
        for replica in &cluster.replicas {
            let metrics = replica.get_metrics().await?;
            let kinds =
                ["verticalpod", "katalyst", "horizontalpod", "deployments", "nodes", "pods"];
            ensure!(
                !kinds.iter().any(|kind| metrics.contains(&format!("watch=\"{kind}"))),
                "{metrics}"
            );
        }
        Ok(())
    })
    .await
}
