//! Results that depend on stored objects which the input does not contain.

use super::support::*;
use crate::harness::*;

pub(super) async fn attaching_a_namespace_counts_its_objects(cluster: &mut Cluster) -> Result<()> {
    let budget = json!({"rules": [{"quota": [{"name": "cpu", "hard": {"requests.cpu": 2}}]}]});
    let tenant = build_tenant("host").with("spec", budget.clone());
    cluster.api.create(&tenant).await?;
    cluster.wait_for_condition(&tenant, "Succeeded", "").await?;
    cluster.create_team("old", 1).await?;
    cluster.api.create(&build_pod("old-0").requests("cpu", "3")).await?;
    let attached = [build_tenant_namespace("old-0", "host")];
    let expected =
        "Namespace old-0 does not fit: GlobalResourceQuota host-cpu is short of 1 requests.cpu";
    wait_for_check_result(cluster, &attached, "--cluster", 1, expected).await?;
    let report = cluster.run_check(&attached, "--cluster -o json").await?.parse_json()?;
    let limit = &report["policies"][0]["limits"][0];
    ensure_equal(
        ["before", "after", "short"].map(|field| get_text(&limit[field])),
        ["0", "3", "1"],
    )?;
    cluster
        .api
        .wait_for_patch_warning(&attached[0].path(), attached[0].json.clone(), expected)
        .await?;
    Ok(())
}

pub(super) async fn a_new_tenant_counts_the_objects_of_its_namespaces(
    cluster: &mut Cluster,
) -> Result<()> {
    let budget = json!({"rules": [{"quota": [{"name": "cpu", "hard": {"requests.cpu": 2}}]}]});
    let onboarding =
        [build_tenant("new").with("spec", budget), build_tenant_namespace("old-0", "new")];
    wait_for_check_result(
        cluster,
        &onboarding,
        "--cluster",
        1,
        "GlobalResourceQuota new-cpu is short of 1",
    )
    .await?;
    let tenant_with_native_quota = build_tenant("new")
        .with("spec", json!({"resourceQuotas": {"items": [{"hard": {"requests.cpu": 1}}]}}));
    wait_for_check_result(
        cluster,
        &[tenant_with_native_quota, build_tenant_namespace("old-0", "new")],
        "--cluster",
        1,
        "Namespace old-0 does not fit: ResourceQuota",
    )
    .await?;
    Ok(())
}

pub(super) async fn a_new_quota_below_the_present_usage_is_reported(
    cluster: &mut Cluster,
) -> Result<()> {
    let too_small = [build_quota("old").hard("requests.cpu", 1)];
    wait_for_check_result(
        cluster,
        &too_small,
        "--cluster --strict",
        1,
        "The present usage does not fit",
    )
    .await?;
    Ok(())
}

pub(super) async fn a_relabelled_namespace_that_fits_passes(cluster: &mut Cluster) -> Result<()> {
    cluster.create_ready_quota(&build_quota("roomy").hard("requests.cpu", 3)).await?;
    let fitting = [build_namespace("old-0").label("team", "roomy")];
    wait_for_check_result(cluster, &fitting, "--cluster --strict", 0, "Passed").await?;
    ensure_equal(
        cluster
            .api
            .dry_run_patch(&fitting[0].path(), &fitting[0].json)
            .await?
            .parse_warnings()?
            .len(),
        0,
    )?;
    Ok(())
}

pub(super) async fn a_label_with_an_unknown_tenant_is_reported(
    cluster: &mut Cluster,
) -> Result<()> {
    let mistyped = [build_tenant_namespace("old-0", "hots")];
    wait_for_check_result(
        cluster,
        &mistyped,
        "--cluster --strict",
        1,
        "neither in the cluster nor in the input",
    )
    .await?;
    cluster
        .api
        .wait_for_patch_warning(
            &mistyped[0].path(),
            mistyped[0].json.clone(),
            "Tenant \"hots\" does not exist",
        )
        .await
}

pub(super) async fn an_autoscaler_is_checked_against_its_stored_target(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("auto").hard("requests.cpu", 3)).await?;
    cluster.grant_viewer("auto-0").await?;
    cluster.api.create(&build_web_deployment("auto-0", 2, "1")).await?;
    cluster.wait_for_status_usage("auto", "requests.cpu", "2").await?;
    let build_hpas = |min: u32, max: u32| {
        [build_hpa("auto-0")
            .named("web")
            .with("spec/minReplicas", min)
            .with("spec/maxReplicas", max)]
    };
    let (too_many, at_maximum) = (
        "Deployment web has room for 3 of 8 pods",
        "at its autoscaler's maximum, has room for 3 of 20 pods",
    );
    for flags in ADMIN_AND_VIEWER_FLAGS {
        wait_for_check_result(
            cluster,
            &build_hpas(8, 9),
            flags,
            1,
            &format!("input.yaml:2: error: {too_many}"),
        )
        .await?;
        wait_for_check_result(cluster, &build_hpas(1, 20), flags, 0, at_maximum).await?;
        wait_for_check_result(cluster, &build_hpas(1, 3), flags, 0, "0 errors and 0 warnings")
            .await?;
    }
    cluster.api.wait_for_warning(&build_hpas(8, 9)[0], too_many).await?;
    cluster.api.wait_for_warning(&build_hpas(1, 20)[0], at_maximum).await?;
    ensure_equal(cluster.api.dry_run(&build_hpas(1, 3)[0]).await?.parse_warnings()?.len(), 0)?;
    cluster.api.create_all(&build_hpas(1, 20)).await?;
    cluster.wait_for_output("why hpa/web -n auto-0", at_maximum).await
}

pub(super) async fn a_helm_upgrade_needs_a_release_secret(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("charts").hard("secrets", 2)).await?;
    let directory = cluster.sandbox.directory().join("chart");
    std::fs::create_dir_all(directory.join("templates"))?;
    std::fs::write(directory.join("Chart.yaml"), "{apiVersion: v2, name: chart, version: 1.0.0}")?;
    std::fs::write(
        directory.join("templates/a.yaml"),
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n",
    )?;
    let chart = directory.display().to_string();
    let run_helm =
        async |verb| cluster.sandbox.run_helm(&[verb, "demo", &chart, "-n", "charts-0"]).await;
    std::fs::write(cluster.sandbox.directory().join("chart.yaml"), run_helm("template").await?)?;
    let check_chart = async |code| {
        cluster
            .run_plimsoll("check -f chart.yaml --cluster -n charts-0 --strict")
            .await?
            .ensure_exit_code(code)
    };

    check_chart(0).await?;
    run_helm("install").await?;
    cluster.wait_for_status_usage("charts", "secrets", "2").await?;
    ensure_contains(&check_chart(1).await?, "error: Secret sh.helm.release.v1.demo")?;
    ensure_contains(
        &format!("{:#}", run_helm("upgrade").await.err().context("the upgrade passed")?),
        "exceeded quota",
    )
}

fn build_deployment_with_class(name: &str) -> [Object; 1] {
    [build_web_deployment("edge-0", 1, "1").with("spec/template/spec/priorityClassName", name)]
}

fn build_daemon_set() -> [Object; 1] {
    let mut spec = build_web_deployment("edge-0", 1, "1").json["spec"].take();
    spec.as_object_mut().map(|spec| spec.remove("replicas"));
    [Object::new("apps/v1", "DaemonSet").in_namespace("edge-0").named("web").with("spec", spec)]
}

pub(super) async fn a_tenants_rules_apply_to_workloads(cluster: &mut Cluster) -> Result<()> {
    let daemon_set = build_daemon_set();
    let spec = json!({
        "nodeSelector": {"pool": "edge"},
        "priorityClasses": {"matchLabels": {"tier": "team"}},
        "rules": [{"quota": [{"name": "pods", "hard": {"pods": 9}}]}],
    });
    let tenant = build_tenant("edge").with("spec", spec);
    cluster
        .api
        .create_all(&[
            build_priority_class("low", 1).label("tier", "team"),
            build_priority_class("high", 1),
            tenant.clone(),
        ])
        .await?;
    cluster.wait_for_condition(&tenant, "Succeeded", "").await?;
    cluster.api.create(&build_tenant_namespace("edge-0", "edge")).await?;
    cluster.grant_viewer("edge-0").await?;
    let denial =
        "Deployment web will get no new pods: Tenant edge does not allow PriorityClass \"high\"";
    cluster.api.wait_for_warning(&build_deployment_with_class("high")[0], denial).await?;
    let mut spec = build_web_deployment("edge-0", 1, "1").json["spec"].take();
    spec.as_object_mut().map(|spec| spec.remove("replicas"));
    let warning = "DaemonSet web lacks the node selector pool=edge of Tenant edge";
    cluster.api.wait_for_warning(&daemon_set[0], warning).await?;
    for flags in ADMIN_AND_VIEWER_FLAGS {
        wait_for_check_result(cluster, &build_deployment_with_class("high"), flags, 1, denial)
            .await?;
        wait_for_check_result(cluster, &build_deployment_with_class("low"), flags, 0, "0 errors")
            .await?;
        wait_for_check_result(cluster, &daemon_set, &format!("{flags} --strict"), 1, warning)
            .await?;
    }
    Ok(())
}

pub(super) async fn a_missing_priority_class_is_reported(cluster: &mut Cluster) -> Result<()> {
    let unknown_class = build_deployment_with_class("none").map(|it| it.in_namespace("default"));
    wait_for_check_result(
        cluster,
        &unknown_class,
        "--cluster",
        1,
        "PriorityClass \"none\" does not exist",
    )
    .await?;
    Ok(())
}

pub(super) async fn why_names_the_node_selector_of_a_tenant(cluster: &mut Cluster) -> Result<()> {
    let daemon_set = build_daemon_set();
    cluster
        .api
        .create_all(&[daemon_set[0].clone(), build_web_deployment("edge-0", 1, "1").named("api")])
        .await?;
    for arguments in
        ["ds/web -n edge-0", "deploy/api -n edge-0", "deploy/api -n edge-0 --as viewer"]
    {
        let cause = wait_for_cause(cluster, arguments, "NodeSelector").await?;
        ensure_equal(&cause["policy"], &json!({"kind": "Tenant", "name": "edge"}))?;
    }
    Ok(())
}

fn build_count_quota(plural: &str) -> Object {
    build_quota("kinds").hard(&format!("count/{plural}.example.test"), 2)
}

pub(super) async fn a_kind_is_counted_in_any_version(cluster: &mut Cluster) -> Result<()> {
    create_crd(cluster, &build_crd("example.test", "Alpha", &["v1"])).await?;
    create_crd(cluster, &build_crd("example.test", "Beta", &["v1alpha1"])).await?;
    cluster.create_team("kinds", 1).await?;
    let beta = Object::new("example.test/v1alpha1", "Beta").in_namespace("kinds-0");
    cluster.api.create_all(&[beta.clone(), beta.clone()]).await?;
    wait_for_check_result(
        cluster,
        &[build_count_quota("betas"), beta.clone().named("third")],
        "--cluster",
        1,
        "Beta third does not fit",
    )
    .await?;
    Ok(())
}

pub(super) async fn an_unserved_or_unlistable_kind_fails_the_check(
    cluster: &mut Cluster,
) -> Result<()> {
    let beta = Object::new("example.test/v1alpha1", "Beta").in_namespace("kinds-0");
    wait_for_check_result(
        cluster,
        &[build_count_quota("gammas")],
        "--cluster",
        1,
        "the cluster does not serve that kind",
    )
    .await?;
    wait_for_check_result(
        cluster,
        &[build_count_quota("alphas")],
        "--cluster",
        1,
        "to the chart value rbac.countedKinds",
    )
    .await?;
    wait_for_check_result(
        cluster,
        &[beta.with("apiVersion", "example.test/v1")],
        "--cluster",
        1,
        "does not serve Beta in example.test/v1",
    )
    .await?;
    Ok(())
}

pub(super) async fn a_quota_that_is_not_ready_fails_the_check(cluster: &mut Cluster) -> Result<()> {
    cluster.api.create(&build_count_quota("gammas").hard("pods", 9)).await?;
    cluster.grant_viewer("kinds-0").await?;
    wait_until(async || {
        ensure_contains(
            &cluster.api.get(&build_count_quota("gammas").path()).await?["status"].to_string(),
            "does not serve",
        )
    })
    .await?;
    for flags in ADMIN_AND_VIEWER_FLAGS {
        wait_for_check_result(
            cluster,
            &[build_web_deployment("kinds-0", 1, "1")],
            flags,
            1,
            "GlobalResourceQuota kinds is not Ready",
        )
        .await?;
    }
    Ok(())
}
