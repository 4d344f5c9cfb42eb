//! Sources, selectors and subresources.

use super::support::*;
use crate::harness::*;

fn build_pod_with_empty_dir(size: &str) -> Object {
    let volumes =
        json!([{"name": "a", "emptyDir": {"sizeLimit": size}}, {"name": "b", "emptyDir": {}}]);
    build_pod("disk-0").with("spec/volumes", volumes)
}

pub(super) async fn paths_are_summed_across_kinds(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("disk", 1).await?;
    let sources = [
        json!({"kind": "Pod", "path": ".spec.volumes[*].emptyDir.sizeLimit"}),
        json!({"kind": "PersistentVolumeClaim", "path": ".spec.resources.requests.storage"}),
        json!({"apiVersion": "example.com/v1", "kind": "Cache", "op": "sub", "path": ".spec.size.members"}),
    ];
    let quota = build_custom_quota("disk-0", "8Gi", &sources)
        .with("spec/options/emitMetricPerClaimUsage", true);
    let (quota, api) = (create_ready_custom_quota(cluster, quota).await?, &cluster.api);
    let claim = build_volume_claim("disk-0", "5Gi").named("data");
    api.create_all(&[
        build_pod_with_empty_dir("2Gi").named("two"),
        claim,
        build_pod("disk-0").named("bare"),
    ])
    .await?;
    let status = wait_for_usage(cluster, &quota, "7Gi").await?;
    ensure_equal(&status["usage"], &json!({"limit": "8Gi", "used": "7Gi", "available": "1Gi"}))?;
    let denial = api.try_create(&build_pod_with_empty_dir("2Gi")).await?;
    denial.ensure_denied(
        "exceeded quota: CustomQuota/disk-0/cap, total: requested=2Gi, used=7Gi, held=0, hard=8Gi",
    )?;
    denial.ensure_denied("(plimsoll usage -n disk-0)")?;
    Ok(())
}

pub(super) async fn a_subtracting_source_lowers_the_usage(cluster: &mut Cluster) -> Result<()> {
    let api = &cluster.api;
    let quota = build_custom_quota("disk-0", "8Gi", &[]);
    let credit = build_cache("disk-0", "2Gi").named("credit");
    api.create(&credit).await?;
    wait_for_usage(cluster, &quota, "5Gi").await?;
    let first_claim = json!({"group": "example.com", "kind": "Cache", "namespace": "disk-0", "name": "credit", "usage": "-2Gi"});
    wait_for_status_fields(cluster, &quota, json!({"claimCount": 4, "claims/0": first_claim}))
        .await?;
    Ok(())
}

pub(super) async fn the_usage_of_each_object_is_exported_on_request(
    cluster: &mut Cluster,
) -> Result<()> {
    let get_claim_metric =
        async || cluster.replicas[0].sum_metric("quota_claim_usage", &[("name", "data")]).await;
    wait_until(async || ensure_equal(get_claim_metric().await?, 5.0 * f64::from(1 << 30))).await?;
    Ok(())
}

pub(super) async fn lowering_a_subtracted_value_is_charged(cluster: &mut Cluster) -> Result<()> {
    let api = &cluster.api;
    let credit = build_cache("disk-0", "2Gi").named("credit");
    let quota = build_custom_quota("disk-0", "8Gi", &[]);
    api.create(&build_pod_with_empty_dir("3Gi")).await?;
    try_patch_object(cluster, &credit, build_members_patch("1Gi"))
        .await?
        .ensure_denied("requested=1Gi")?;
    try_patch_object(cluster, &credit, build_members_patch("-1Gi"))
        .await?
        .ensure_denied("spec.sources[2]: a value is below zero")?;
    try_patch_object(cluster, &credit, build_members_patch("12Gi")).await?.ensure_admitted()?;
    wait_for_status_fields(cluster, &quota, json!({"usage/used": "0", "usage/available": "10Gi"}))
        .await?;
    Ok(())
}

pub(super) async fn deleting_a_subtracted_object_can_exceed_the_limit(
    cluster: &mut Cluster,
) -> Result<()> {
    let api = &cluster.api;
    let credit = build_cache("disk-0", "2Gi").named("credit");
    let quota = build_custom_quota("disk-0", "8Gi", &[]);
    api.delete(&credit.path()).await?;
    wait_for_usage(cluster, &quota, "10Gi").await?;
    cluster.wait_for_condition(&quota, "Succeeded", "over the limit").await.map(drop)
}

pub(super) async fn a_label_change_into_a_selector_is_charged(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("pick", 1).await?;
    let source = json!({
        "kind": "Pod",
        "cel": "object.spec.containers.map(c, quantity(c.resources.requests.cpu))",
        "selectors": [{
            "fieldSelectors": [".status.phase!=Succeeded"],
            "celExpressions": ["object.spec.containers.exists(c, c.image.endsWith('/app'))"],
        }],
    });
    let scope = json!([{"matchLabels": {"tier": "paid"}}]);
    let quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("pick-0", "300m", &[source]).with("spec/scopeSelectors", scope),
    )
    .await?;
    let free = build_pod("pick-0").requests("cpu", "250m").named("free");
    let paid = free.clone().label("tier", "paid").named("paid");
    let other_image_pod =
        paid.clone().named("other").with("spec/containers/0/image", "example.invalid/other");
    cluster.api.create_all(&[free.clone(), paid.clone(), other_image_pod.clone()]).await?;
    wait_for_usage(cluster, &quota, "250m").await?;
    let relabel = json!({"metadata": {"labels": {"tier": "paid"}}});
    try_patch_object(cluster, &free, relabel.clone())
        .await?
        .ensure_denied("requested=250m, used=250m")?;
    Ok(())
}

pub(super) async fn an_image_change_into_a_selector_is_charged(
    cluster: &mut Cluster,
) -> Result<()> {
    let image = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "example.invalid/app"}]);
    let patch = ["patch", "pod", "other", "-n", "pick-0", "--type=json", "-p", &image.to_string()];
    let denial =
        cluster.sandbox.run_kubectl(&patch).await.err().context("a new image must be charged")?;
    ensure_contains(&format!("{denial:#}"), "requested=250m")?;
    Ok(())
}

pub(super) async fn a_status_change_out_of_a_selector_releases_the_usage(
    cluster: &mut Cluster,
) -> Result<()> {
    let free = build_pod("pick-0").requests("cpu", "250m").named("free");
    let paid = free.clone().label("tier", "paid").named("paid");
    let quota = build_custom_quota("pick-0", "300m", &[]);
    let relabel = json!({"metadata": {"labels": {"tier": "paid"}}});
    cluster
        .api
        .patch(&paid.subresource_path("status"), json!({"status": {"phase": "Succeeded"}}))
        .await?;
    wait_for_usage(cluster, &quota, "0").await?;
    try_patch_object(cluster, &free, relabel).await?.ensure_admitted()?;
    wait_for_usage(cluster, &quota, "250m").await.map(drop)
}

async fn scale_object(cluster: &Cluster, object: &Object, replicas: i32) -> Result<ApiResponse> {
    let api = &cluster.api;

    api.try_patch(&object.subresource_path("scale"), json!({"spec": {"replicas": replicas}})).await
}

pub(super) async fn the_scale_subresource_is_charged(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("grow", 1).await?;
    let sources = [
        build_database_source(),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "path": ".spec.replicas"}),
        json!({"kind": "Pod", "path": ".spec.containers[*].resources.requests.cpu"}),
    ];
    let (quota, api) = (
        create_ready_custom_quota(cluster, build_global_custom_quota("grow", 10, &sources)).await?,
        &cluster.api,
    );
    let template = build_pod("grow-0").label("app", "web");
    let web = Object::new("apps/v1", "Deployment")
        .named("web")
        .in_namespace("grow-0")
        .with("spec", json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}}))
        .with(
            "spec/template",
            json!({"metadata": {"labels": {"app": "web"}}, "spec": template.json["spec"]}),
        );
    let (db, worker) = (
        build_database("grow-0", 2).named("db"),
        build_pod("grow-0").named("worker").requests("cpu", "1"),
    );
    api.create_all(&[web.clone(), db.clone(), worker.clone()]).await?;
    let old_version = db.clone().with("apiVersion", "example.com/v1beta1");
    for object in [&web, &db, &old_version] {
        scale_object(cluster, object, 8)
            .await?
            .ensure_denied("GlobalCustomQuota/grow, total: requested=6")?;
    }
    try_patch_object(cluster, &old_version, build_members_patch(8))
        .await?
        .ensure_denied("requested=6")?;
    scale_object(cluster, &web, 4).await?.ensure_admitted()?;
    scale_object(cluster, &db, 4).await?.ensure_admitted()?;
    wait_for_usage(cluster, &quota, "9").await?;
    Ok(())
}

pub(super) async fn the_resize_subresource_is_charged(cluster: &mut Cluster) -> Result<()> {
    let web = build_deployment(&build_pod("grow-0"), 0);
    let quota = build_global_custom_quota("grow", 10, &[]);
    let resize_worker = async |cpu| {
        let patch = json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}});
        let args = [
            "patch",
            "pod",
            "worker",
            "-n",
            "grow-0",
            "--subresource=resize",
            "-p",
            &patch.to_string(),
        ];
        cluster.sandbox.run_kubectl(&args).await
    };
    ensure_contains(
        &format!("{:#}", resize_worker(3).await.err().context("a resize must be charged")?),
        "requested=2",
    )?;
    resize_worker(2).await?;
    scale_object(cluster, &web, 0).await?.ensure_admitted()?;
    wait_for_usage(cluster, &quota, "6").await.map(drop)
}

pub(super) async fn ephemeral_containers_are_charged(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("debug", 1).await?;
    let source = json!({"kind": "Pod", "cel": "size(object.spec.ephemeralContainers)"});
    let quota =
        create_ready_custom_quota(cluster, build_custom_quota("debug-0", 1, &[source])).await?;
    let debugged = build_pod("debug-0").named("debugged");
    cluster.api.create(&debugged).await?;
    let add_ephemeral_containers = async |names: &[&str]| {
        let build_container = |name| json!({"name": name, "image": "example.invalid/shell"});
        let patch = json!({"spec": {"ephemeralContainers": Value::from_iter(names.iter().map(build_container))}});
        cluster.api.try_patch(&debugged.subresource_path("ephemeralcontainers"), patch).await
    };
    add_ephemeral_containers(&["first"]).await?.ensure_admitted()?;
    wait_for_usage(cluster, &quota, "1").await?;
    add_ephemeral_containers(&["first", "second"]).await?.ensure_denied("requested=1, used=1")
}

pub(super) async fn an_unreadable_object_is_reported_and_a_new_one_is_denied(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("odd", 1).await?;
    let (unreadable, api) = (build_cache("odd-0", "hunter2").named("bad"), &cluster.api);
    let without_field = build_cache("odd-0", 0).with("spec", json!({}));
    api.create_all(&[
        unreadable.clone(),
        build_cache("odd-0", 2),
        without_field.clone().named("bare"),
    ])
    .await?;
    let quota =
        create_ready_custom_quota(cluster, build_custom_quota("odd-0", 5, &[build_cache_source()]))
            .await?;
    let status = wait_for_status_fields(
        cluster,
        &quota,
        json!({"usage/used": "2", "unreadableCount": 1, "unreadable/0/name": "bad"}),
    )
    .await?;
    ensure!(!status.to_string().contains("hunter2"), "the status quotes the object");
    api.create(&without_field).await?;
    api.try_create(&build_cache("odd-0", "many"))
        .await?
        .ensure_denied("spec.sources[0]: a value is not a quantity")?;
    Ok(())
}

pub(super) async fn an_unreadable_object_can_be_fixed(cluster: &mut Cluster) -> Result<()> {
    let unreadable = build_cache("odd-0", "hunter2").named("bad");
    let quota = build_custom_quota("odd-0", 5, &[]);
    try_patch_object(cluster, &unreadable, json!({"metadata": {"labels": {"still": "bad"}}}))
        .await?
        .ensure_admitted()?;
    try_patch_object(cluster, &unreadable, build_members_patch(3)).await?.ensure_admitted()?;
    wait_for_status_fields(cluster, &quota, json!({"usage/used": "5", "unreadableCount": 0}))
        .await?;
    Ok(())
}

pub(super) async fn a_missing_field_is_denied_on_request(cluster: &mut Cluster) -> Result<()> {
    let quota = build_custom_quota("odd-0", 5, &[]);
    let api = &cluster.api;
    let without_field = build_cache("odd-0", 0).with("spec", json!({}));
    let mut strict = build_cache_source();
    strict["whenMissing"] = "Refuse".into();
    try_patch_object(cluster, &quota, json!({"spec": {"sources": [strict]}}))
        .await?
        .ensure_admitted()?;
    cluster.wait_for_condition(&quota, "Succeeded", "unreadable objects: 2").await?;
    api.try_create(&without_field)
        .await?
        .ensure_denied("the field is missing, and whenMissing is Refuse")
}
