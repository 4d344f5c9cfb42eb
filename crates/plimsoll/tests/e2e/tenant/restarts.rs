//! The writes of the Tenant controller after drift, at a start, and with a broken watch.

use super::reconcile_triggers::{TENANT_COUNTERS, count_reconciles, wait_until_idle};
use super::support::*;
use crate::harness::*;

fn list_written_paths(cluster: &Cluster) -> Result<Vec<String>> {
    let requests = cluster.replicas[0].proxy()?.requests().into_iter();
    Ok(requests
        .filter(|it| it.is_stored_write() && it.resource != "leases")
        .map(|it| it.path)
        .collect())
}

pub(super) async fn drift_is_repaired_by_one_write(cluster: &mut Cluster) -> Result<()> {
    let policies = list_managed_policies(cluster, "wake-1").await?;
    let drifts = [
        (&policies[0], "spec", json!({"spec": {"limits": [{"type": "Pod", "max": {"cpu": 9}}]}})),
        (&policies[1], "spec", json!({"spec": {"egress": [{}], "policyTypes": ["Egress"]}})),
        (&policies[2], "spec", json!({"spec": {"hard": {"secrets": 1}}})),
        (
            &build_owner_binding("wake-1", "admin"),
            "subjects",
            json!({"subjects": [build_user_subject("intruder")]}),
        ),
    ];
    for (object, field, drift) in drifts {
        let expected = cluster.api.get(&object.path()).await?[field].take();
        cluster.replicas[0].proxy()?.clear_requests();
        cluster.api.patch(&object.path(), drift).await?;
        wait_for_field(cluster, object, field, expected).await?;
        wait_until_idle(cluster, TENANT_COUNTERS).await?;
        ensure_equal(list_written_paths(cluster)?, [object.path()])?;
    }
    Ok(())
}

pub(super) async fn a_start_during_changes_reconciles_every_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenants = [
        build_owned_tenant("north"),
        with_policies(build_owned_tenant("south")),
        with_policies(build_owned_tenant("east")),
    ];
    cluster.api.create_all(&tenants).await?;
    cluster.stop_replica(0).await?;
    // One Tenant gets 200 namespaces, and the others 20 each.
    let build_indexed_namespace = |index: usize| {
        let tenant_name = tenants.get(index % 12).unwrap_or(&tenants[0]).name();
        build_tenant_namespace(&format!("{tenant_name}-{index}"), tenant_name)
    };
    let api = cluster.api.clone();
    let batches =
        Vec::from_iter((0..8).map(|batch| {
            Vec::from_iter((27 * batch..27 * (batch + 1)).map(build_indexed_namespace))
        }));
    futures::future::try_join_all(batches.iter().map(|batch| api.create_all(batch))).await?;
    let churn = async {
        for index in 216..240 {
            api.create(&build_indexed_namespace(index)).await?;
            api.patch(
                &build_indexed_namespace(index - 216).path(),
                build_labels_patch(json!({"any": "label"})),
            )
            .await?;
        }
        Ok(())
    };
    tokio::try_join!(cluster.add_replicas(1), churn)?;
    for (tenant, size) in tenants.iter().zip([200, 20, 20]) {
        wait_for_field(cluster, tenant, "status/size", json!(size)).await?;
        wait_for_tenant_ready(cluster, tenant).await?;
    }
    let bindings_path = format!(
        "/apis/{RBAC_API_VERSION}/rolebindings?labelSelector={TENANT_LABEL}%20in%20(north,south,east)"
    );
    wait_until(async || ensure_equal(api.list(&bindings_path).await?.len(), 2 * 240)).await?;
    let status = api.get(&tenants[0].path()).await?["status"].take();
    ensure_equal(status["namespaces"].as_array().map(Vec::len), Some(100))?;
    ensure!(status.to_string().len() < 4 << 10, "the status is too large: {status}");
    Ok(())
}

pub(super) async fn an_idle_replica_writes_nothing(cluster: &mut Cluster) -> Result<()> {
    wait_until_idle(cluster, TENANT_COUNTERS).await?;
    cluster.replicas[0].proxy()?.clear_requests();
    wait_until_idle(cluster, TENANT_COUNTERS).await?;
    ensure_equal(list_written_paths(cluster)?, [""; 0])
        .context("the idle replica wrote objects")?;
    Ok(())
}

pub(super) async fn a_restart_reconciles_every_namespace_and_writes_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    let check_all_reconciled = async |cluster: &Cluster| {
        ensure!(
            count_reconciles(cluster, TENANT_COUNTERS).await?["namespace"] >= 240.0,
            "fewer than 240 namespaces are reconciled"
        );
        wait_until_idle(cluster, TENANT_COUNTERS).await.map(drop)
    };
    cluster.ensure_restart_writes_nothing(check_all_reconciled).await
}

pub(super) async fn a_broken_watch_is_reported_and_fails_closed(
    cluster: &mut Cluster,
) -> Result<()> {
    let (proxy, owner) =
        (cluster.replicas[0].proxy()?, cluster.impersonate_user("north", &[]).await?);
    proxy.disconnect_watches("tenants", true);
    cluster.api.patch(&build_owned_tenant("north").path(), json!({"spec": {"owners": []}})).await?;
    wait_until(async || {
        ensure_equal(
            cluster.sum_metric("watch_stalled", &[("watch", "tenants.plimsoll.dev")]).await?,
            1.0,
        )
    })
    .await?;
    owner
        .without_retry()
        .dry_run(&build_namespace("north-late"))
        .await?
        .ensure_failed(429, "has lost track of the Tenants")?;
    proxy.clear_faults();
    owner.wait_for_denial(&build_namespace("north-late"), "cannot create").await
}
