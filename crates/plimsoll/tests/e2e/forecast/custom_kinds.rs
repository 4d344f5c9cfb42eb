//! Workloads of custom kinds.

use super::support::*;
use crate::harness::*;

fn build_rollout(replicas: u32, cpu: &str) -> Object {
    let spec = build_web_deployment("argo-0", replicas, cpu).json["spec"].take();
    Object::new("argoproj.io/v1alpha1", "Rollout")
        .in_namespace("argo-0")
        .named("web")
        .with("spec", spec)
}

pub(super) async fn a_rollout_that_will_not_fit_gets_a_warning(
    cluster: &mut Cluster,
) -> Result<()> {
    create_crd(
        cluster,
        &add_scale(build_crd("argoproj.io", "Rollout", &["v1alpha1"]), ".spec.replicas"),
    )
    .await?;
    cluster.create_team_with_quota(1, build_quota("argo").hard("requests.cpu", 3)).await?;
    cluster
        .api
        .wait_for_warning(&build_rollout(20, "1"), "Rollout web has room for 3 of 20 pods")
        .await?;
    let rollout = build_rollout(2, "1");
    let replica_set = Object::new("apps/v1", "ReplicaSet").in_namespace("argo-0").named("web-5d8f");
    create_with_child(cluster, &rollout, replica_set.with("spec", rollout.json["spec"].clone()))
        .await?;
    cluster.wait_for_status_usage("argo", "requests.cpu", "2").await?;
    Ok(())
}

pub(super) async fn an_update_of_a_rollout_counts_its_pods_once(
    cluster: &mut Cluster,
) -> Result<()> {
    let rollout = build_rollout(2, "1");
    // The Rollout's two pods are found through its ReplicaSet, and count once.
    let (scale_up, expected) = (json!({"spec": {"replicas": 5}}), "(needs 3, 1 of 3 free)");
    cluster.api.wait_for_patch_warning(&rollout.path(), scale_up.clone(), expected).await?;
    cluster
        .api
        .wait_for_patch_warning(&rollout.subresource_path("scale"), scale_up.clone(), expected)
        .await?;
    wait_for_check_result(cluster, &[build_rollout(5, "1")], "--cluster", 1, expected).await?;
    wait_for_check_result(
        cluster,
        std::slice::from_ref(&rollout),
        "--cluster --strict",
        0,
        "1 workload",
    )
    .await?;
    wait_for_check_result(
        cluster,
        &[build_rollout(2, "1500m")],
        "--cluster",
        1,
        "its rollout will stall",
    )
    .await?;
    Ok(())
}

pub(super) async fn why_explains_a_rollout(cluster: &mut Cluster) -> Result<()> {
    let rollout = build_rollout(2, "1");
    let scale_up = json!({"spec": {"replicas": 5}});
    cluster.api.patch(&rollout.path(), scale_up).await?;
    let cause = wait_for_cause(cluster, "rollout/web -n argo-0", "InsufficientQuota").await?;
    ensure_equal(&cause["pods"], &json!({"desired": 5, "fitting": 3}))?;
    ensure_equal(&cause["holders"][0]["name"], "Rollout web")?;
    Ok(())
}

pub(super) async fn a_rollout_uses_the_template_of_its_workload_reference(
    cluster: &mut Cluster,
) -> Result<()> {
    let rollout = build_rollout(2, "1");
    let source = build_web_deployment("argo-0", 0, "1").named("source");
    cluster.api.create(&source).await?;
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "source"});
    let referring =
        rollout.named("api").with("spec", json!({"replicas": 2, "workloadRef": reference}));
    let expected = "Rollout api has room for 1 of 2 pods";
    cluster.api.wait_for_warning(&referring, expected).await?;
    wait_for_check_result(cluster, std::slice::from_ref(&referring), "--cluster", 1, expected)
        .await?;
    cluster.api.create(&referring).await?;
    wait_for_check_result(cluster, &[source], "--cluster", 1, expected).await
}

pub(super) async fn the_scale_path_of_a_crd_gives_the_replica_count(
    cluster: &mut Cluster,
) -> Result<()> {
    create_crd(cluster, &add_scale(build_crd("scaled.test", "Fleet", &["v1"]), ".spec.size"))
        .await?;
    cluster.create_team_with_quota(1, build_quota("fleet").hard("pods", 2)).await?;
    let spec = json!({"size": 4, "podTemplate": build_web_deployment("fleet-0", 1, "1").json["spec"]["template"]});
    let fleet = Object::new("scaled.test/v1", "Fleet")
        .in_namespace("fleet-0")
        .named("a")
        .with("spec", spec);
    cluster.api.wait_for_warning(&fleet, "Fleet a has room for 2 of 4 pods").await?;
    wait_for_check_result(cluster, &[fleet], "--cluster", 1, "Fleet a has room for 2 of 4 pods")
        .await
}

fn build_database_manifest() -> [Object; 1] {
    let spec = json!({"instances": 3, "resources": {"requests": {"cpu": 1}}});
    [Object::new("data.test/v1", "Database").in_namespace("data-0").named("db").with("spec", spec)]
}

pub(super) async fn an_undeclared_kind_is_reported_as_not_counted(
    cluster: &mut Cluster,
) -> Result<()> {
    let database = build_database_manifest();
    create_crd(cluster, &build_crd("data.test", "Database", &["v1"])).await?;
    cluster.create_team_with_quota(1, build_quota("data").hard("requests.cpu", 2)).await?;
    cluster.grant_viewer("data-0").await?;
    cluster
        .api
        .wait_for_warning(&database[0], "Database db may create pods that were not checked")
        .await?;
    wait_for_check_result(
        cluster,
        &database,
        "--cluster --strict",
        1,
        "may create pods that are not counted",
    )
    .await?;
    wait_for_check_result(
        cluster,
        &database,
        "--cluster --strict --ignore-kind Database.data.test",
        0,
        "Passed",
    )
    .await?;
    Ok(())
}

pub(super) async fn why_follows_owner_references_to_an_undeclared_kind(
    cluster: &mut Cluster,
) -> Result<()> {
    let database = build_database_manifest();
    create_with_child(cluster, &database[0], build_web_deployment("data-0", 3, "1")).await?;
    cluster.wait_for_status_usage("data", "requests.cpu", "2").await?;
    let cause =
        wait_for_cause(cluster, "databases.data.test/db -n data-0", "InsufficientQuota").await?;
    ensure_equal(&cause["policy"], &json!({"kind": "GlobalResourceQuota", "name": "data"}))?;
    ensure_equal(
        &cause["shortfalls"],
        &json!([{"key": "requests.cpu", "hard": "2", "needed": "1", "free": "0", "short": "1"}]),
    )?;
    let pods = cluster.api.list(&build_pod("data-0").collection_path()).await?;
    let arguments = format!("why pod {} -n data-0", get_text(&pods[0]["metadata"]["name"]));
    cluster
        .wait_for_output(
            &arguments,
            "is ready, and belongs to Database db. Database db wants 3 pods, and has 2",
        )
        .await?;
    Ok(())
}

pub(super) async fn a_declared_workload_kind_is_counted(cluster: &mut Cluster) -> Result<()> {
    let database = build_database_manifest();
    let pod_set = json!({"replicasPath": ".spec.instances", "resourcesPath": ".spec.resources"});
    let build_kind_configuration = |pod_set| {
        build_configuration(
            json!({"workloadKinds": [{"group": "data.test", "kind": "Database", "podSets": [pod_set]}]}),
        )
    };
    cluster
        .api
        .dry_run(&build_kind_configuration(json!({})))
        .await?
        .ensure_failed(422, "exactly one of templatePath and resourcesPath")?;
    cluster.api.create(&build_kind_configuration(pod_set)).await?;
    let expected = "Database db has room for 2 of 4 pods";
    cluster
        .api
        .wait_for_patch_warning(&database[0].path(), json!({"spec": {"instances": 4}}), expected)
        .await?;
    let larger = database.map(|it| it.with("spec/instances", 4));
    wait_for_check_result(cluster, &larger, "--cluster", 1, expected).await?;
    wait_for_check_result(
        cluster,
        &larger,
        "--cluster --as viewer",
        1,
        "Database db has room for 2 of 4 pods",
    )
    .await
}

fn add_scale(crd: Object, replicas_path: &str) -> Object {
    let scale =
        json!({"specReplicasPath": replicas_path, "statusReplicasPath": ".status.replicas"});
    crd.with("spec/versions/0/subresources", json!({"scale": scale}))
}

/// Creates `owner`, and then `child` with a controller reference to `owner`.
async fn create_with_child(cluster: &Cluster, owner: &Object, child: Object) -> Result<()> {
    let stored = cluster.api.create(owner).await?;
    let reference = json!({
        "apiVersion": stored["apiVersion"],
        "kind": stored["kind"],
        "name": owner.name(),
        "uid": stored["metadata"]["uid"],
        "controller": true,
    });
    cluster.api.create(&child.with("metadata/ownerReferences", json!([reference]))).await.map(drop)
}
