//! The status, ledger and CRD of a custom quota, and the limit on their number.

use super::support::*;
use crate::harness::*;

pub(super) async fn a_forged_or_cleared_status_is_restored(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("forge", 1).await?;
    let quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("forge-0", 1, &[build_database_source()]),
    )
    .await?;
    let build_forged_status = |resource, scope| {
        let target = json!({"group": "example.com", "version": "v1", "kind": "Database", "resource": resource, "scope": scope});
        json!({"targets": [target]})
    };
    for status in [
        json!({"targets": []}),
        build_forged_status("*", "namespace"),
        build_forged_status("databases", "root"),
        Value::Null,
    ] {
        cluster.api.patch(&quota.subresource_path("status"), json!({"status": status})).await?;
        wait_for_status_fields(
            cluster,
            &quota,
            json!({"targets/0/resource": "databases", "targets/0/scope": "namespace", "conditions/0/status": "True"}),
        )
        .await?;
        cluster
            .api
            .try_create(&build_database("forge-0", 2))
            .await?
            .ensure_denied("exceeded quota")?;
    }
    Ok(())
}

async fn forge_status(
    cluster: &Cluster,
    quota: &Object,
    resource: &str,
    path: &str,
) -> Result<Value> {
    let target = json!({
        "group": "example.com", "version": "v1", "kind": "Database", "scope": "namespace",
        "resource": resource, "scalePath": path,
    });
    let status = json!({"status": {"targets": [target]}});
    cluster.api.patch(&quota.subresource_path("status"), status).await
}

pub(super) async fn a_forged_target_reveals_no_object_of_another_kind(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("sly", 1).await?;
    let db = build_database("sly-0", 1).named("db");
    cluster.api.create_all(&[db.clone(), build_cache("sly-0", 1).named("hidden")]).await?;
    create_ready_custom_quota(
        cluster,
        build_global_custom_quota(
            "sly",
            3,
            &[build_database_source(), build_count_source("example.com/v1", "Cache")],
        ),
    )
    .await?;
    let counting_quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("sly-0", 9, &[build_count_source("example.com/v1", "Database")]),
    )
    .await?;
    let forged_object = forge_status(cluster, &counting_quota, "caches", "").await?;
    wait_for_status_fields(
        cluster,
        &counting_quota,
        json!({"targets/0/resource": "databases", "claims/0/name": "db"}),
    )
    .await?;
    let history = format!(
        "{}?watch=true&timeoutSeconds=1&resourceVersion={}",
        counting_quota.collection_path(),
        get_text(&forged_object["metadata"]["resourceVersion"])
    );
    let history = cluster.sandbox.run_kubectl(&["get", "--raw", &history]).await?;
    ensure_contains(&history, "databases")?;
    ensure!(!history.contains("hidden"), "a status named an object of another kind: {history}");
    Ok(())
}

pub(super) async fn a_forged_scale_path_does_not_bypass_a_global_quota(
    cluster: &mut Cluster,
) -> Result<()> {
    let db = build_database("sly-0", 1).named("db");
    let source = json!({"apiVersion": "example.com/v1", "kind": "Database", "path": ".spec.other"});
    let path_quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("sly-0", 9, &[source]).named("reader"),
    )
    .await?;
    for path in [".spec.elsewhere".into(), ".a".repeat(100_000)] {
        forge_status(cluster, &path_quota, "databases", &path).await?;
        let scale = json!({"spec": {"replicas": 5}});
        let response = cluster.api.try_patch(&db.subresource_path("scale"), scale).await?;
        response.ensure_denied("GlobalCustomQuota/sly, total: requested=4")?;
    }
    Ok(())
}

pub(super) async fn deleting_a_custom_quota_deletes_its_ledger(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("gone", 1).await?;
    let create_quota_and_get_ledger = async |quota| {
        let quota = create_ready_custom_quota(cluster, quota).await?;
        let ledgers = format!("/apis/plimsoll.dev/v1alpha1/namespaces/{NAMESPACE}/quantityledgers");
        let path =
            format!("{ledgers}/{}", get_text(&wait_until_ready(cluster, &quota).await?["ledger"]));
        anyhow::Ok((
            cluster.api.get(&path).await?["metadata"]["ownerReferences"].take(),
            path,
            quota,
        ))
    };
    let (owners, ..) = create_quota_and_get_ledger(build_global_custom_quota(
        "gone",
        5,
        &[build_database_source()],
    ))
    .await?;
    ensure_equal(
        (get_text(&owners[0]["kind"]), get_text(&owners[0]["name"])),
        ("GlobalCustomQuota", "gone"),
    )?;
    // The garbage collector treats an owner in another namespace as deleted.
    let (owners, path, quota) =
        create_quota_and_get_ledger(build_custom_quota("gone-0", 0, &[build_database_source()]))
            .await?;
    ensure_equal(owners, Value::Null)?;
    cluster.api.delete(&quota.path()).await?;
    wait_until(async || cluster.api.ensure_absent(&path).await).await?;
    cluster.api.create(&build_database("gone-0", 1)).await.map(drop)
}

pub(super) async fn custom_quotas_per_namespace_are_limited(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("many", 1).await?;
    let build_numbered_quota = |index: usize| {
        build_custom_quota("many-0", 5, &[build_cache_source()]).named(&format!("cap-{index:02}"))
    };
    cluster.api.create_all(&(0..32).map(build_numbered_quota).collect::<Vec<_>>()).await?;
    cluster
        .api
        .try_create(&build_numbered_quota(32))
        .await?
        .ensure_denied("has 32 CustomQuotas")?;

    let extra = build_custom_quota(
        "many-0",
        0,
        &[build_database_source(), build_count_source("apps/v1", "DaemonSet")],
    )
    .named("extra");
    cluster.create_bypassing_webhook(&extra).await?;
    wait_until_ready(cluster, &build_numbered_quota(31)).await?;
    let status =
        cluster.wait_for_condition(&extra, "TooMany", "only the 32 oldest CustomQuotas").await?;
    ensure_equal(get_items(&status["targets"]).len(), 0)?;
    ensure!(!cluster.replicas[0].get_metrics().await?.contains(r#"watch="daemonsets.apps""#));
    cluster.api.create(&build_database("many-0", 1)).await?;

    cluster.api.delete(&build_numbered_quota(0).path()).await?;
    wait_until_ready(cluster, &extra).await?;
    wait_for_usage(cluster, &extra, "1").await?;
    cluster
        .api
        .try_create(&build_database("many-0", 1))
        .await?
        .ensure_denied(&format_quota_reference(&extra))
}

pub(super) async fn a_missing_policy_crd_is_treated_as_an_empty_list(
    cluster: &mut Cluster,
) -> Result<()> {
    let plurals = [
        "customquotas",
        "globalcustomquotas",
        "resourcepools",
        "tenants",
        "plimsollconfigurations",
    ];
    let configuration =
        build_configuration(json!({})).with("spec/exemptNamespaces", json!(["spared"]));
    cluster.api.create(&configuration).await?;
    let crds_path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let paths = plurals.map(|plural| format!("{crds_path}/{plural}.plimsoll.dev"));
    let spec = cluster.api.get(&paths[0]).await?["spec"].take();
    for path in &paths {
        cluster.api.delete(path).await?;
    }
    for path in &paths {
        wait_until(async || cluster.api.ensure_absent(path).await).await?;
    }

    // Replica 0 observed the deletion of the CRDs, and replica 1 starts without them.
    cluster.add_replicas(1).await?;
    cluster.create_team_with_quota(1, build_quota("left").hard("pods", 1)).await?;
    cluster.route_to([1]).await?;
    wait_until(async || cluster.api.create(&build_pod("left-0")).await).await?;
    cluster.api.try_create(&build_pod("left-0")).await?.ensure_denied("exceeded quota: left")?;

    let crd = Object::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    cluster.api.create(&crd.named("customquotas.plimsoll.dev").with("spec", spec)).await?;
    let quota = build_custom_quota("left-0", 0, &[build_database_source()]);
    wait_until(async || cluster.api.create(&quota).await).await?;
    wait_until_ready(cluster, &quota).await?;
    cluster.api.try_create(&build_database("left-0", 1)).await?.ensure_denied("hard=0")
}
