//! Replication's caller check, label guard, API version handling and size limits.

use super::support::*;
use crate::harness::*;

pub(super) async fn replication_alone_enables_the_caller_check(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "call", "a", 1).await?;
    let (caller, replica) = (create_pod_client(cluster, "call-a-0").await?, &cluster.replicas[0]);
    wait_until(async || {
        let _ = caller.post(replica, "/replications", "{}").await;
        let rejection_count =
            replica.sum_metric("rejected_calls_total", &[("reason", "caller")]).await?;
        ensure_equal(rejection_count > 0.0, true)
    })
    .await
}

pub(super) async fn only_administrators_relabel_into_or_out_of_a_replication(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "mark", "a", 2).await?;
    create_tenant(cluster, "mark-not", "a", 1).await?;
    patch_labels(cluster, &build_namespace("mark-a-0"), json!({"mark": "yes"})).await?;
    let mut resource_group = build_config_map_group("marked", json!({}));
    resource_group["namespaceSelector"] = json!({"matchLabels": {"mark": "yes"}});
    create_synced(cluster, build_global_replication("mark", resource_group), 1).await?;
    let user = create_namespace_admin(cluster, "mark-a-0").await?;
    run_kubectl(
        cluster,
        "create clusterrole mark --verb=get,patch --resource=namespaces,tenants.plimsoll.dev",
    )
    .await?;
    let binding = "--clusterrole=mark --serviceaccount=mark-a-0:member";
    run_kubectl(cluster, &format!("create clusterrolebinding mark {binding}")).await?;

    let dry_run_relabel = async |name: &str, labels: &Value| {
        user.dry_run_patch(&build_namespace(name).path(), &build_labels_patch(labels.clone())).await
    };
    for (name, labels, direction) in [
        ("mark-a-0", json!({"mark": null}), "out of"),
        ("mark-a-1", json!({"mark": "yes"}), "into"),
        ("mark-not-a-0", json!({"mark": "yes", TENANT_LABEL: "mark-a"}), "into"),
    ] {
        let expected_message = format!("{name} {direction} GlobalTenantResource mark");
        wait_until(async || dry_run_relabel(name, &labels).await?.ensure_denied(&expected_message))
            .await?;
    }
    let labelling = json!({"additionalMetadataList": [{"labels": {"mark": "yes"}}]});
    for joining in [
        build_tenant("mark-not-a").label("suite", "mark"),
        build_tenant("mark-a").with("spec/namespaceOptions", labelling),
    ] {
        let expected_message =
            format!("of Tenant {} into GlobalTenantResource mark", joining.name());
        user.update(&joining).await?.ensure_denied(&expected_message)?;
    }
    dry_run_relabel("mark-not-a-0", &json!({"mark": "yes"})).await?.ensure_admitted().map(drop)
}

pub(super) async fn an_object_is_pruned_after_its_version_is_no_longer_served(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "aged", "a", 1).await?;
    let crd = build_crd("example.com", "Relic", &["v1", "v2"]);
    cluster.api.create(&crd).await?;
    let build_relic =
        |version| Object::new(version, "Relic").named("aged").in_namespace("aged-a-0");
    bind_role(cluster, "aged-a-0", "cluster-admin", ("aged-a-0", REPLICATOR_ACCOUNT)).await?;
    let resource_group = json!({"rawItems": [build_relic("example.com/v1").json]});
    let replication =
        create_synced(cluster, build_local_replication("aged-a-0", "aged", resource_group), 1)
            .await?;

    let mut versions = cluster.api.get(&crd.path()).await?["spec"]["versions"].take();
    versions[0]["served"] = false.into();
    patch_spec(cluster, &crd, json!({"versions": versions})).await?;
    wait_until(async || cluster.api.ensure_absent("/apis/example.com/v1").await).await?;
    wait_for_deletion(cluster, &build_relic("example.com/v1")).await?;
    cluster.api.get(&build_relic("example.com/v2").path()).await?;
    patch_spec(cluster, &replication, json!({"resources": [{}]})).await?;
    wait_for_deletion(cluster, &build_relic("example.com/v2")).await
}

pub(super) async fn a_template_cannot_exhaust_the_memory_of_a_replica(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "fat", "a", 1).await?;
    // The template stays within its fuel limit, but these maps use far more memory per unit of fuel
    // than other values.
    let body =
        r#"k: {{ ('[' ~ '{"":{"":{"":{"":{"":1}}}}},' * 28000 ~ '1]') | fromjson | length }}"#;
    let replication =
        build_global_replication("fat", json!({"generators": [build_generator("fat", body)]}));
    cluster.api.create(&replication).await?;
    wait_for_status(cluster, &replication, "Failed", "it needs more than 128 MiB of memory")
        .await?;
    delete_replication(cluster, &replication).await
}

pub(super) async fn tenant_resources_per_namespace_are_limited(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant_with_account(cluster, "many", 1).await?;
    let build_numbered_replication =
        |index: usize| build_local_replication("many-a-0", &format!("copy-{index:02}"), json!({}));
    cluster.api.create_all(&(0..64).map(build_numbered_replication).collect::<Vec<_>>()).await?;
    cluster
        .api
        .try_create(&build_numbered_replication(64))
        .await?
        .ensure_denied("has 64 TenantResources")?;

    let extra = build_local_replication(
        "many-a-0",
        "extra",
        build_config_map_group("extra", json!({"k": "v"})),
    );
    cluster.create_bypassing_webhook(&extra).await?;
    wait_for_status(cluster, &extra, "TooMany", "only the 64 oldest TenantResources").await?;
    wait_for_synced(cluster, &build_numbered_replication(63), 0).await?;
    cluster.api.ensure_absent(&build_named_config_map("many-a-0", "extra").path()).await?;

    cluster.api.delete(&build_numbered_replication(0).path()).await?;
    wait_for_synced(cluster, &extra, 1).await.map(drop)
}
