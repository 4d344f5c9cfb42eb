//! The operator restores its own objects after they are deleted or corrupted.

use plimsoll_sandbox::{Load, Signal};

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(deleted_objects_are_restored, start_three_replica_cluster(), {
            concurrently_started_replicas_share_one_certificate,
            a_deleted_ledger_causes_no_overshoot,
            a_deleted_webhook_configuration_is_restored,
            an_edited_webhook_configuration_is_restored,
            a_webhook_that_cannot_be_registered_is_reported,
            deleted_leases_are_restored,
        }),
        scenario!(corrupt_objects_affect_no_other_quota, start_cluster_with_pod(), {
            an_unreadable_ledger_is_replaced,
            invalid_and_undecodable_quotas_report_invalid_spec {
                invalid_and_undecodable_quotas_stay_enforced,
                a_replica_starts_with_corrupt_objects_stored after [
                    an_unreadable_ledger_is_replaced,
                ],
                invalid_quotas_can_be_fixed,
            },
        }),
    ]
}

async fn start_three_replica_cluster() -> Result<Cluster> {
    let cluster = ClusterBuilder::with_replicas(3).start().await?;
    cluster.create_team_with_quota(1, build_quota("none").hard("pods", 0)).await?;
    Ok(cluster)
}

async fn concurrently_started_replicas_share_one_certificate(cluster: &mut Cluster) -> Result<()> {
    // Each CA signs exactly one certificate.
    let ca_pem = cluster.get_stored_ca().await?;
    assert_eq!(cluster.get_ca_bundle().await?, ca_pem);
    cluster.ensure_replicas_use_ca(&ca_pem).await
}

async fn a_deleted_ledger_causes_no_overshoot(cluster: &mut Cluster) -> Result<()> {
    let namespaces =
        cluster.create_team_with_quota(3, build_quota("shop").hard("pods", 150)).await?;
    let ledger = cluster.get_ledger_path("shop").await?;
    let cpu_permit = acquire_exclusive_cpu().await?;
    let deleting = async {
        for used in [10.0, 60.0, 110.0] {
            let delete_at_usage = async || {
                ensure!(
                    cluster.replicas[0].get_quota_metric("used", "shop", "pods").await? >= used
                );
                cluster.api.delete(&ledger).await
            };
            wait_until(delete_at_usage).await?;
        }
        anyhow::Ok(())
    };
    let creating = async {
        let counts =
            cluster.send_burst_with_retry(Load::new(24, 300), &namespaces, build_pod).await?;
        counts.ensure_denied_with(&["quota: shop, pods: requested=1"])?;
        cluster
            .start_background_load(vec![build_pod("shop-0"); 8])
            .wait_for_failures(1, "used=150, held=0")
            .await
    };
    tokio::try_join!(deleting, creating)?;
    drop(cpu_permit);
    assert_eq!(cluster.count_stored("shop", "pods").await?, 150);
    wait_until(async || cluster.api.get(&ledger).await).await?;
    cluster.wait_for_quota_ready("shop").await.map(drop)
}

async fn wait_for_quota_denial(cluster: &Cluster) -> Result<()> {
    cluster.api.wait_for_denial(&build_pod("none-0"), "exceeded quota: none").await
}

async fn wait_for_restored_webhooks(cluster: &Cluster, webhooks: &Value) -> Result<()> {
    wait_until(async || {
        ensure_equal(&cluster.api.get(VALIDATING_CONFIGURATION).await?["webhooks"], webhooks)
    })
    .await?;
    wait_for_quota_denial(cluster).await
}

async fn a_deleted_webhook_configuration_is_restored(cluster: &mut Cluster) -> Result<()> {
    let before = cluster.api.get(VALIDATING_CONFIGURATION).await?;
    cluster.api.delete(VALIDATING_CONFIGURATION).await?;
    wait_for_restored_webhooks(cluster, &before["webhooks"]).await
}

async fn an_edited_webhook_configuration_is_restored(cluster: &mut Cluster) -> Result<()> {
    let before = cluster.api.get(VALIDATING_CONFIGURATION).await?;
    cluster
        .api
        .patch(VALIDATING_CONFIGURATION, json!({"webhooks": [before["webhooks"][0]]}))
        .await?;
    wait_for_restored_webhooks(cluster, &before["webhooks"]).await
}

async fn a_webhook_that_cannot_be_registered_is_reported(cluster: &mut Cluster) -> Result<()> {
    let rules = cluster.api.get(OPERATOR_ROLE).await?["rules"].take();
    cluster.api.patch(OPERATOR_ROLE, json!({"rules": remove_webhook_writes(&rules)})).await?;
    cluster.create_team("uncovered", 1).await?;
    cluster.api.create(&build_quota("uncovered").hard("pods", 0)).await?;
    cluster.wait_for_quota_condition("uncovered", "WebhookFailed", "cannot update").await?;

    cluster.api.patch(OPERATOR_ROLE, json!({"rules": rules})).await?;
    cluster.wait_for_quota_ready("uncovered").await?;
    cluster
        .api
        .try_create(&build_pod("uncovered-0"))
        .await?
        .ensure_denied("exceeded quota: uncovered")
}

async fn deleted_leases_are_restored(cluster: &mut Cluster) -> Result<()> {
    cluster.api.delete(&get_leases_path()).await?;
    wait_until(async || ensure_equal(cluster.api.list(&get_leases_path()).await?.len(), 3 + 1))
        .await?;
    cluster.wait_for_leader().await?;
    for replica in 0..3 {
        cluster.route_to([replica]).await?;
        wait_for_quota_denial(cluster).await?;
    }
    Ok(())
}

async fn start_cluster_with_pod() -> Result<Cluster> {
    let cluster = ClusterBuilder::with_replicas(1).start().await?;
    cluster.create_team_with_quota(1, build_quota("shop").hard("pods", 2)).await?;
    cluster.api.create(&build_pod("shop-0")).await?;
    Ok(cluster)
}

async fn an_unreadable_ledger_is_replaced(cluster: &mut Cluster) -> Result<()> {
    let ledger = cluster.get_ledger_path("shop").await?;
    let corrupt_patch = json!({"spec": {"shares": {"nobody": {"amounts": {"pods": "lots"}}}}});
    cluster.api.patch(&ledger, corrupt_patch).await?;
    wait_until(async || {
        ensure_equal(&cluster.api.get(&ledger).await?["spec"]["shares"]["nobody"], &Value::Null)
    })
    .await?;
    wait_until(async || cluster.api.create(&build_pod("shop-0")).await).await?;
    cluster.api.try_create(&build_pod("shop-0")).await?.ensure_denied("exceeded quota: shop")
}

async fn invalid_and_undecodable_quotas_report_invalid_spec(cluster: &mut Cluster) -> Result<()> {
    // Simulates quotas that another version of Plimsoll admitted.
    let remove_enum = r#"[{"op": "remove", "path":
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/mode/enum"}]"#;
    let crd = "crd/globalresourcequotas.plimsoll.dev";
    cluster.sandbox.run_kubectl(&["patch", crd, "--type=json", "-p", remove_enum]).await?;
    cluster.create_team("invalid", 1).await?;
    cluster.create_team_with_quota(1, build_quota("edited").hard("pods", 0)).await?;
    cluster.enable_break_glass().await?;
    let invalid = build_quota("invalid").hard("pods", 0).hard("cpu", "plenty").hard("storage", 1);
    let unreadable = build_quota("unreadable").hard("pods", 1).with("spec/mode", "Later");
    for object in [invalid, unreadable] {
        wait_until(async || cluster.api.create(&object).await).await?;
    }
    cluster
        .api
        .update(&build_quota("edited").with("spec/mode", "Later"))
        .await?
        .ensure_admitted()?;
    cluster.clear_break_glass().await?;
    cluster
        .wait_for_quota_condition("invalid", "InvalidSpec", "2 errors, first spec.quota.hard[cpu]")
        .await?;
    for name in ["unreadable", "edited"] {
        cluster.wait_for_quota_condition(name, "InvalidSpec", "unknown variant `Later`").await?;
    }
    Ok(())
}

async fn invalid_and_undecodable_quotas_stay_enforced(cluster: &mut Cluster) -> Result<()> {
    cluster.wait_for_quota_ready("shop").await?;
    cluster
        .api
        .try_create(&build_pod("edited-0"))
        .await?
        .ensure_denied("exceeded quota: edited")?;
    cluster
        .api
        .try_create(&build_pod("invalid-0"))
        .await?
        .ensure_denied("exceeded quota: invalid, pods")
}

async fn a_replica_starts_with_corrupt_objects_stored(cluster: &mut Cluster) -> Result<()> {
    // A stopped leader cannot repair the status before the new replica has listed the quota.
    cluster.replicas[0].process().send_signal(Signal::Stop)?;
    let corrupt_patch = json!({"status": {"total": {"used": {"pods": "lots"}}}});
    cluster.api.patch(&build_quota("shop").subresource_path("status"), corrupt_patch).await?;
    cluster.add_replicas(1).await?;
    cluster.route_to([1]).await?;
    cluster.api.try_create(&build_pod("shop-0")).await?.ensure_denied("exceeded quota: shop")?;
    // The new replica has never decoded this quota's whole spec.
    cluster
        .api
        .try_create(&build_pod("edited-0"))
        .await?
        .ensure_denied("exceeded quota: edited")?;

    cluster.replicas[0].process().send_signal(Signal::Cont)?;
    cluster.wait_for_status_usage("shop", "pods", "2").await.map(drop)
}

async fn invalid_quotas_can_be_fixed(cluster: &mut Cluster) -> Result<()> {
    // An update is rejected only for an error that it adds.
    cluster.api.update(&build_quota("invalid").hard("cpu", 1)).await?.ensure_admitted()?;
    cluster
        .api
        .update(&build_quota("invalid").hard("storage", Value::Null))
        .await?
        .ensure_admitted()?;
    cluster
        .api
        .update(&build_quota("unreadable").with("spec/mode", "Enforce"))
        .await?
        .ensure_admitted()?;
    cluster.wait_for_quota_ready("invalid").await?;
    cluster.wait_for_quota_ready("unreadable").await.map(drop)
}
