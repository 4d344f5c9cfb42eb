//! A copy cannot be changed through a subresource, and is repaired after any overwrite.

use http::Method;

use super::support::*;
use crate::harness::*;

/// Binds `cluster-admin` to the platform's service account, and to the returned user in the
/// namespace `SUITE-a-0`.
async fn create_privileged_user(cluster: &Cluster, suite: &str) -> Result<ApiClient> {
    let namespace = format!("{suite}-a-0");
    create_tenant(cluster, suite, "a", 1).await?;
    let binding = "--clusterrole=cluster-admin --serviceaccount=default:platform";
    run_kubectl(cluster, &format!("create clusterrolebinding {suite} {binding}")).await?;
    bind_role(cluster, &namespace, "cluster-admin", (&namespace, "member")).await?;
    create_namespace_admin(cluster, &namespace).await
}

pub(super) async fn the_scale_subresource_is_guarded_and_repaired(
    cluster: &mut Cluster,
) -> Result<()> {
    let user = create_privileged_user(cluster, "scale").await?;
    let subresources =
        json!({"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}});
    let crd = build_crd("example.com", "Shard", &["v1"]);
    cluster.api.create(&crd.with("spec/versions/0/subresources", subresources)).await?;
    let shard = Object::new("example.com/v1", "Shard").in_namespace("scale-a-0").named("shard");
    let (shard, web) = (shard.with("spec/size", 2), build_deployment(&build_pod("scale-a-0"), 2));
    let replication =
        build_global_replication("scale", json!({"rawItems": [web.json, shard.json]}));
    create_synced(cluster, replication.clone(), 2).await?;
    let patch = json!({"spec": {"replicas": 1}});
    for object in [&web, &shard] {
        let path = object.subresource_path("scale");
        user.wait_for_patch_denial(&path, patch.clone(), "GlobalTenantResource scale").await?;
        cluster.api.patch(&path, patch.clone()).await?;
        wait_until(async || ensure_equal(&cluster.api.get(&path).await?["spec"]["replicas"], 2))
            .await?;
    }
    wait_for_synced(cluster, &replication, 2).await?;
    Ok(())
}

pub(super) async fn the_scale_of_an_unreplicated_object_is_not_intercepted(
    cluster: &mut Cluster,
) -> Result<()> {
    let web = build_deployment(&build_pod("scale-a-0"), 2);
    let user = cluster.create_service_account_client("scale-a-0", "member").await?;
    let patch = json!({"spec": {"replicas": 1}});
    let unreplicated = web.clone().named("own");
    user.create(&unreplicated).await?;
    let count_calls = async || {
        cluster
            .sum_metric("review_duration_seconds_count", &[("webhook", "replicated-objects")])
            .await
    };
    let call_count = count_calls().await?;
    user.patch(&unreplicated.subresource_path("scale"), patch.clone()).await?;
    ensure_equal(count_calls().await?, call_count)?;
    Ok(())
}

pub(super) async fn the_scale_of_a_released_object_is_not_guarded(
    cluster: &mut Cluster,
) -> Result<()> {
    let replication = build_global_replication("scale", Value::Null);
    let user = cluster.create_service_account_client("scale-a-0", "member").await?;
    let patch = json!({"spec": {"replicas": 1}});
    let web = build_deployment(&build_pod("scale-a-0"), 2);
    delete_replication(cluster, &replication).await?;
    user.patch(&web.subresource_path("scale"), patch).await.map(drop)
}

pub(super) async fn pod_subresources_are_guarded(cluster: &mut Cluster) -> Result<()> {
    let user = create_privileged_user(cluster, "pod").await?;
    let agent = build_pod("pod-a-0").named("agent").requests("cpu", "1");
    create_synced(cluster, build_global_replication("pod", json!({"rawItems": [agent.json]})), 1)
        .await?;
    let debugger = json!([{"name": "debug", "image": "example.invalid/debug"}]);
    let patch = json!({"spec": {"ephemeralContainers": debugger}});
    user.wait_for_patch_denial(
        &agent.subresource_path("ephemeralcontainers"),
        patch,
        "GlobalTenantResource pod",
    )
    .await?;
    let resize = json!([{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "2"}]);
    user.send_request(
        Method::PATCH,
        &agent.subresource_path("resize"),
        "application/json-patch+json",
        &resize,
    )
    .await?
    .ensure_denied("GlobalTenantResource pod")?;
    Ok(())
}

pub(super) async fn the_status_subresource_cannot_change_ownership_metadata(
    cluster: &mut Cluster,
) -> Result<()> {
    let agent = build_pod("pod-a-0").named("agent").requests("cpu", "1");
    let user = cluster.create_service_account_client("pod-a-0", "member").await?;
    let status = agent.subresource_path("status");
    let forged = json!({"replication.plimsoll.dev/x": "created by x as system:serviceaccount:pod-a-0:member"});
    for metadata in [json!({"labels": {REPLICATED_LABEL: null}}), json!({"annotations": forged})] {
        user.wait_for_patch_denial(
            &status,
            json!({"metadata": metadata}),
            "GlobalTenantResource pod",
        )
        .await?;
    }
    let annotations = json!({"example.com/network": "attached"});
    let patch = json!({"metadata": {"annotations": annotations}, "status": {"message": "set"}});
    ensure_equal(&user.patch(&status, patch).await?["status"]["message"], "set")
}

pub(super) async fn an_overwritten_copy_is_repaired(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "repair", "a", 1).await?;
    let source = build_secret("default", "repair").with("data/token", "b25l");
    cluster.api.create(&source).await?;
    let reference = json!({"kind": "Secret", "namespace": "default", "name": "repair"});
    let replication = create_synced(
        cluster,
        build_global_replication("repair", json!({"namespacedItems": [reference]})),
        1,
    )
    .await?;
    let copy = build_secret("repair-a-0", "repair");
    let uid = cluster.api.get(&copy.path()).await?["metadata"]["uid"].take();

    let blank = copy.clone().with("data/token", "").json;
    let apply_path = format!("{}?fieldManager=other&force=true", copy.path());
    for (method, path, content_type) in [
        (Method::PATCH, copy.path(), "application/merge-patch+json"),
        (Method::PATCH, apply_path, "application/apply-patch+yaml"),
        // A PUT also removes the labels and annotations.
        (Method::PUT, copy.path(), "application/json"),
    ] {
        cluster.api.send_request(method, &path, content_type, &blank).await?.ensure_admitted()?;
        let repaired = wait_for_data(cluster, &copy, json!({"token": "b25l"})).await?;
        ensure_equal(&repaired["metadata"]["uid"], &uid)?;
        ensure_equal(&repaired["metadata"]["labels"][REPLICATED_LABEL], "true")?;
    }
    cluster.api.patch(&source.path(), json!({"data": {"token": "dHdv"}})).await?;
    wait_for_data(cluster, &copy, json!({"token": "dHdv"})).await?;
    wait_for_synced(cluster, &replication, 1).await.map(drop)
}

pub(super) async fn overwriting_an_adopted_field_requires_force(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "force", "a", 1).await?;
    let object = build_named_config_map("force-a-0", "theirs").with("data/k", "theirs");
    cluster.api.create(&object).await?;
    let replication =
        build_global_replication("force", build_config_map_group("theirs", json!({"k": "ours"})));
    cluster.api.create(&replication.clone().with("spec/settings/adopt", true)).await?;
    wait_for_status(cluster, &replication, "Failed", "which settings.force would take").await?;
    wait_for_data(cluster, &object, json!({"k": "theirs"})).await?;
    patch_spec(cluster, &replication, json!({"settings": {"force": true}})).await?;
    wait_for_data(cluster, &object, json!({"k": "ours"})).await.map(drop)
}
