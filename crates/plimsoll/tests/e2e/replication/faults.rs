//! The chart's `replication.enabled` value, the number of API calls, and recovery from a crash.

use std::time::Duration;

use plimsoll_sandbox::{FaultProxy, Verb};

use super::support::*;
use crate::harness::*;

/// More than one inventory page, and more than one render batch.
const NAMESPACE_COUNT: usize = 260;

fn count_writes(proxy: &FaultProxy, resource: &str) -> usize {
    proxy.count_requests(|it| it.verb == Verb::Write && it.resource == resource)
}

async fn is_operator_allowed(cluster: &Cluster, can_i_arguments: &str) -> bool {
    let line =
        format!("--as=system:serviceaccount:{NAMESPACE}:plimsoll auth can-i {can_i_arguments}");
    run_kubectl(cluster, &line).await.is_ok()
}

pub(super) async fn replication_is_off_until_the_chart_enables_it(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "off", "a", 1).await?;
    let replication =
        build_global_replication("off", build_config_map_group("off", json!({"k": "v"})));
    cluster.api.try_create(&replication).await?.ensure_warning("replication is disabled")?;
    wait_for_status(cluster, &replication, "ReplicationOff", "replication.enabled").await?;
    let accounts = [
        "platform -n default",
        "plimsoll-replicator -n off-a-0",
        "platform -n off-a-0",
        "default -n default",
    ];
    let list_permissions = async |cluster: &Cluster| {
        let mut permissions = Vec::new();
        for account in accounts {
            permissions.push(
                is_operator_allowed(cluster, &format!("impersonate serviceaccounts/{account}"))
                    .await,
            );
        }
        permissions
    };
    ensure_equal(list_permissions(cluster).await, [false; 4])?;

    cluster.run_helm("upgrade", &CHART_VALUES.map(|value| ["--set", value]).concat()).await?;
    cluster.add_replicas(1).await?;
    cluster.stop_replica(0).await?;
    wait_for_synced(cluster, &replication, 1).await?;
    ensure_equal(list_permissions(cluster).await, [true, true, false, false])?;
    ensure_equal(is_operator_allowed(cluster, "list secrets -A").await, false)
}

pub(super) async fn a_forbidden_watch_is_reported_and_misses_no_change(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "blind", "a", 1).await?;
    let grant_verbs = async |name: &str, verbs: &str| {
        run_kubectl(
            cluster,
            &format!("create clusterrole {name} --verb={verbs} --resource=limitranges"),
        )
        .await?;
        run_kubectl(cluster, &format!("create clusterrolebinding {name} --clusterrole={name} --serviceaccount=default:platform")).await
    };
    grant_verbs("write-ranges", "get,create,patch,delete").await?;
    let range = Object::new("v1", "LimitRange").named("blind").in_namespace("blind-a-0");
    let replication = build_global_replication("blind", json!({"rawItems": [range.json]}));
    cluster.api.create(&replication).await?;
    wait_for_status(
        cluster,
        &replication,
        "Failed",
        "lacks the right to list and watch limitranges",
    )
    .await?;
    wait_until(async || cluster.api.delete(&range.path()).await).await?;
    grant_verbs("watch-ranges", "list,watch").await?;
    wait_for_synced(cluster, &replication, 1).await?;
    cluster.api.get(&range.path()).await.map(drop)
}

pub(super) async fn each_copy_takes_one_write_and_the_source_one_read(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "wide", "a", NAMESPACE_COUNT).await?;
    let source = build_secret("default", "wide").with("data/k", "b25l");
    cluster.api.create(&source).await?;
    let proxy = cluster.replicas[0].proxy()?;
    let resource_group =
        json!({"namespacedItems": [{"kind": "Secret", "namespace": "default", "name": "wide"}]});
    let replication =
        create_synced(cluster, build_global_replication("wide", resource_group), NAMESPACE_COUNT)
            .await?;
    let read_count = proxy.count_requests(|it| it.verb == Verb::Get && it.resource == "secrets");
    ensure_equal((count_writes(proxy, "secrets"), read_count), (NAMESPACE_COUNT, 1))?;
    ensure_equal(list_inventory_pages(cluster, &replication).await?.len(), 2)?;
    let lists =
        proxy.requests().into_iter().filter(|it| it.resource == "secrets" && it.verb == Verb::List);
    ensure!(lists.into_iter().all(|it| it.query.contains("Selector=")), "all Secrets were listed");
    Ok(())
}

pub(super) async fn a_new_namespace_takes_one_write(cluster: &mut Cluster) -> Result<()> {
    let proxy = cluster.replicas[0].proxy()?;
    let source = build_secret("default", "wide").with("data/k", "b25l");
    let replication = build_global_replication("wide", Value::Null);
    // A source label that is not copied causes no write, and a new namespace causes one.
    proxy.clear_requests();
    patch_labels(cluster, &source, json!({TENANT_LABEL: "nobody"})).await?;
    wait_until(async || {
        ensure_equal(proxy.count_requests(|it| it.verb == Verb::Get && it.resource == "secrets"), 1)
    })
    .await?;
    cluster.api.create(&build_namespace("wide-new").label(TENANT_LABEL, "wide-a")).await?;
    wait_for_synced(cluster, &replication, NAMESPACE_COUNT + 1).await?;
    ensure_equal(count_writes(proxy, "secrets"), 1)?;
    Ok(())
}

pub(super) async fn a_restart_writes_no_copy(cluster: &mut Cluster) -> Result<()> {
    cluster.add_replicas(1).await?;
    cluster.stop_replica(0).await?;
    let proxy = cluster.replicas[0].proxy()?;
    wait_until(async || ensure_equal(cluster.sum_metric("replication_not_ready", &[]).await?, 0.0))
        .await?;
    let kinds = ["secrets", "configmaps", "replicationinventories", "globaltenantresources"];
    ensure_equal(kinds.map(|kind| count_writes(proxy, kind)), [0; 4])
}

pub(super) async fn a_crash_after_an_apply_leaves_an_inventory_entry_without_uid(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "crash", "a", 1).await?;
    create_namespace_admin(cluster, "crash-a-0").await?;
    let [kept_replication, deleted_replication] = ["stays", "goes"].map(|name| {
        build_global_replication("crash", json!({})).named(name).with("spec/pruningOnDelete", true)
    });
    for replication in [&kept_replication, &deleted_replication] {
        create_synced(cluster, replication.clone(), 0).await?;
    }
    // After a dropped response, the worker needs two more calls to record the object's UID.
    let proxy = cluster.replicas[0].proxy()?;
    proxy.drop_write_responses("configmaps", true);
    proxy.set_delay(Duration::from_millis(1500));
    let add_config_map = async |replication: &Object| {
        patch_spec(
            cluster,
            replication,
            json!({"resources": [build_config_map_group(replication.name(), json!({"k": "v"}))]}),
        )
        .await?;
        wait_for_data(
            cluster,
            &build_named_config_map("crash-a-0", replication.name()),
            json!({"k": "v"}),
        )
        .await
    };
    tokio::try_join!(add_config_map(&kept_replication), add_config_map(&deleted_replication))?;
    drop(cluster.take_replica(0)?);
    for replication in [&kept_replication, &deleted_replication] {
        let entry = &list_inventory_pages(cluster, replication).await?[0]["spec"]["entries"][0];
        ensure_equal((&entry["name"], &entry["uid"]), (&json!(replication.name()), &Value::Null))?;
    }
    Ok(())
}

pub(super) async fn an_outage_blocks_only_edits_of_replicated_objects(
    cluster: &mut Cluster,
) -> Result<()> {
    let user = cluster.create_service_account_client("crash-a-0", "member").await?;
    let kept = build_named_config_map("crash-a-0", "stays");
    user.try_delete(&kept.path()).await?.ensure_failed(500, "failed calling webhook")?;
    user.create(&build_named_config_map("crash-a-0", "theirs")).await?;
    user.try_delete(&build_named_config_map("crash-a-0", "theirs").path())
        .await?
        .ensure_admitted()?;
    Ok(())
}

pub(super) async fn a_restart_records_the_uid_and_restores_a_deleted_copy(
    cluster: &mut Cluster,
) -> Result<()> {
    let deleted_replication = build_global_replication("crash", json!({}))
        .named("goes")
        .with("spec/pruningOnDelete", true);
    let kept_replication = build_global_replication("crash", json!({})).named("stays");
    let created = cluster.api.get(&build_named_config_map("crash-a-0", "stays").path()).await?;
    cluster.api.delete(&build_named_config_map("off-a-0", "off").path()).await?;
    cluster.api.delete(&deleted_replication.path()).await?;
    cluster.add_replicas(1).await?;
    wait_for_synced(cluster, &kept_replication, 1).await?;
    ensure_equal(
        &list_inventory_pages(cluster, &kept_replication).await?[0]["spec"]["entries"][0]["uid"],
        &created["metadata"]["uid"],
    )?;
    wait_for_data(cluster, &build_named_config_map("off-a-0", "off"), json!({"k": "v"}))
        .await
        .map(drop)
}

pub(super) async fn a_replication_deleted_in_an_outage_releases_its_objects(
    cluster: &mut Cluster,
) -> Result<()> {
    let deleted_replication = build_global_replication("crash", json!({}))
        .named("goes")
        .with("spec/pruningOnDelete", true);
    // No replica observed the final `pruningOnDelete`, so the object is released, and a new
    // replication can adopt it.
    wait_until(async || {
        ensure_equal(list_inventory_pages(cluster, &deleted_replication).await?.len(), 0)
    })
    .await?;
    let released = build_named_config_map("crash-a-0", "goes");
    ensure_equal(&cluster.api.get(&released.path()).await?["metadata"]["labels"], &Value::Null)?;
    wait_until(async || {
        ensure_contains(&run_kubectl(cluster, "get events -A").await?, "PruningSkipped")
    })
    .await?;
    let recreated = deleted_replication
        .with("spec/resources", json!([build_config_map_group("goes", json!({"k": "v"}))]));
    delete_replication(
        cluster,
        &create_synced(cluster, recreated.with("spec/settings/adopt", true), 1).await?,
    )
    .await?;
    wait_for_deletion(cluster, &released).await?;
    Ok(())
}

pub(super) async fn an_uninstall_is_not_blocked(cluster: &mut Cluster) -> Result<()> {
    cluster.stop_replica(0).await?;
    cluster.run_helm("uninstall", &[]).await?;
    run_kubectl(cluster, "delete crd globaltenantresources.plimsoll.dev replicationinventories.plimsoll.dev --timeout=60s").await?;
    let kept =
        wait_for_data(cluster, &build_named_config_map("crash-a-0", "stays"), json!({"k": "v"}))
            .await?;
    ensure_equal(
        [&kept["metadata"]["finalizers"], &kept["metadata"]["ownerReferences"]],
        [&Value::Null; 2],
    )
}
