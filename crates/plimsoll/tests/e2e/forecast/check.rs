//! `check --cluster` on the workloads and policies that the warning tests create.

use super::commands::AS_VIEWER;
use super::support::*;
use crate::harness::*;

/// Runs `check --cluster` as an administrator and as the viewer. Each run must exit with `code` and
/// print `expected`.
async fn check_as_both_users(
    cluster: &Cluster,
    objects: &[Object],
    code: i32,
    expected: &str,
) -> Result<()> {
    for flags in ADMIN_AND_VIEWER_FLAGS {
        ensure_contains(
            &cluster.run_check(objects, flags).await?.ensure_exit_code(code)?,
            expected,
        )?;
    }
    Ok(())
}

pub(super) async fn check_includes_stored_objects(cluster: &mut Cluster) -> Result<()> {
    for (replicas, cpu, code, expected) in [
        (3, "1", 1, "input.yaml:2: error: Deployment web has room for 2 of 3"),
        (2, "1000m", 0, "next rollout will stall"),
        (2, "900m", 1, "its rollout will stall"),
    ] {
        check_as_both_users(
            cluster,
            &[build_web_deployment("shop-0", replicas, cpu)],
            code,
            expected,
        )
        .await?;
    }
    let stored = build_pod("shop-1").named("secret-project").requests("cpu", "8");
    cluster.run_check(&[stored], "--cluster").await?.ensure_exit_code(0).map(drop)
}

pub(super) async fn check_gives_released_capacity_to_another_workload(
    cluster: &mut Cluster,
) -> Result<()> {
    let web = build_web_deployment("shop-0", 1, "1");
    check_as_both_users(cluster, &[web.clone().named("api"), web], 0, "").await
}

pub(super) async fn check_applies_the_grants_of_a_pool(cluster: &mut Cluster) -> Result<()> {
    let web = build_web_deployment("lab-0", 3, "1");
    check_as_both_users(cluster, std::slice::from_ref(&web), 1, "plimsoll-pool-lab is short of 1")
        .await?;
    check_as_both_users(cluster, &[build_cpu_claim("base", 3), web], 0, "").await?;
    let expected = "base is not granted. The increase waits";
    check_as_both_users(cluster, &[build_cpu_claim("base", 4)], 1, expected).await
}

pub(super) async fn check_applies_the_namespace_maximum_of_a_pool(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("capped", 1).await?;
    cluster.grant_viewer("capped-0").await?;
    let pool = build_pool("capped");
    let pool =
        pool.hard("requests.cpu", 9).with("spec/maxPerNamespace", json!({"requests.cpu": 2}));

    cluster.api.create(&pool).await?;
    cluster.wait_for_condition(&pool, "Succeeded", "").await?;
    let oversized_claim = [build_cpu_claim("greedy", 3).in_namespace("capped-0")];
    check_as_both_users(cluster, &oversized_claim, 1, "may be granted at most requests.cpu=2").await
}

/// A stored template also has the API server's defaults and the fields of other managers.
pub(super) async fn check_detects_which_edits_start_a_rollout(cluster: &mut Cluster) -> Result<()> {
    let quota = build_quota("rolls").hard("count/replicasets.apps", 9);
    cluster.create_team_with_quota(1, quota).await?;
    let container = json!({
        "name": "app",
        "image": "example.invalid/web:1",
        "args": ["--fast"],
        "imagePullPolicy": "Always",
        "ports": [{"containerPort": 80}],
        "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "readinessProbe": {"httpGet": {"port": 80}},
    });
    let spec = json!({
        "containers": [container],
        "serviceAccountName": "default",
        "terminationGracePeriodSeconds": 60,
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "a", "configMap": {"name": "a"}}, {"name": "b", "emptyDir": {}}],
    });
    for (name, apply_mode) in [("client", "--server-side=false"), ("server", "--server-side")] {
        let deployment = build_web_deployment("rolls-0", 0, "1")
            .named(name)
            .with("spec/template/spec", spec.clone());
        let deployment =
            deployment.with("spec/template/metadata/annotations", json!({"note": "a"}));
        let apply = ["apply", apply_mode, "-f", "-"];
        cluster.sandbox.run_kubectl_with_input(&apply, &deployment.json.to_string()).await?;
        for edit in ["rollout restart deploy/NAME", "set env deploy/NAME OTHERS=1"] {
            let line = format!("{} -n rolls-0", edit.replace("NAME", name));
            run_kubectl(cluster, &line).await?;
        }
        for (parent, omitted_field) in [
            ("/spec", "nothing"),
            ("/metadata/annotations", "note"),
            ("/spec", "terminationGracePeriodSeconds"),
            ("/spec", "tolerations"),
            ("/spec/containers/0", "env"),
            ("/spec/containers/0", "imagePullPolicy"),
            ("/spec/containers/0", "readinessProbe"),
        ] {
            let mut edited = deployment.clone();
            let parent_value = edited.json["spec"]["template"].pointer_mut(parent);
            parent_value.and_then(Value::as_object_mut).context(parent)?.remove(omitted_field);
            let report = cluster.run_check(&[edited], "--cluster -o json").await?.parse_json()?;
            let limit = &report["policies"][0]["limits"][0];
            let creates_replica_set = limit["after"] != limit["before"];
            ensure!(
                creates_replica_set == (omitted_field != "nothing"),
                "{name}, without {omitted_field}"
            );
        }
    }
    Ok(())
}

pub(super) async fn check_recounts_usage_for_a_changed_policy(cluster: &mut Cluster) -> Result<()> {
    let get_usage_after = async |objects: &[Object]| {
        let report = cluster.run_check(objects, "--cluster -o json").await?.parse_json()?;
        let limits = get_items(&report["policies"]).iter().flat_map(|it| get_items(&it["limits"]));
        anyhow::Ok(
            limits
                .map(|it| format!("{}={}", get_text(&it["key"]), get_text(&it["after"])))
                .collect::<Vec<_>>(),
        )
    };
    let raised = build_quota("shop").hard("requests.cpu", 11).hard("count/deployments.apps", 5);
    ensure_equal(
        get_usage_after(&[raised, build_web_deployment("shop-0", 3, "1")]).await?,
        ["count/deployments.apps=1", "requests.cpu=11"],
    )?;
    ensure_equal(
        get_usage_after(&[build_namespace("blog-0").label("team", "shop")]).await?,
        ["requests.cpu=13"],
    )?;
    let lowered = [build_quota("shop").hard("requests.cpu", 9)];
    ensure_contains(
        &cluster.run_check(&lowered, "--cluster").await?.ensure_exit_code(1)?,
        "cannot be lowered from 10 to 9",
    )?;
    ensure_contains(
        &cluster.run_check(&lowered, &format!("--cluster {AS_VIEWER}")).await?.stderr,
        "requires the permission to list",
    )
}
