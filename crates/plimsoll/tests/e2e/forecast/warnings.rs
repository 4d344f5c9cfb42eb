//! Admission warnings on workloads that will not fit.

use plimsoll_sandbox::Verb;

use super::support::*;
use crate::harness::*;

pub(super) async fn a_workload_that_will_not_fit_is_admitted_with_a_warning(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(2, build_quota("shop").hard("requests.cpu", 10)).await?;
    cluster.api.create(&build_pod("shop-1").named("secret-project").requests("cpu", "8")).await?;
    cluster.wait_for_status_usage("shop", "requests.cpu", "8").await?;
    let expected = "Deployment web has room for 2 of 3 pods: GlobalResourceQuota shop is short of 1 \
                  requests.cpu (needs 3, 2 of 10 free)";
    wait_until(async || {
        ensure_equal(
            cluster.api.dry_run(&build_web_deployment("shop-0", 3, "1")).await?.parse_warnings()?,
            [expected],
        )
    })
    .await?;
    cluster
        .api
        .wait_for_warning(
            &build_deployment(&build_pod("shop-0"), 1),
            "must specify requests.cpu for: app",
        )
        .await?;
    cluster
        .api
        .try_create(&build_web_deployment("shop-0", 3, "1"))
        .await?
        .ensure_warning(expected)?;
    cluster.wait_for_status_usage("shop", "requests.cpu", "10").await.map(drop)
}

pub(super) async fn a_fitting_workload_lists_no_pods_and_other_namespaces_are_not_intercepted(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("roomy").hard("requests.cpu", 100)).await?;
    let count_reviews = async || {
        cluster.sum_metric("review_duration_seconds_count", &[("webhook", "workloads")]).await
    };
    let (proxy, before) = (cluster.replicas[0].proxy()?, count_reviews().await?);
    proxy.clear_requests();
    for namespace in ["roomy-0", "default", "kube-system"] {
        ensure_equal(
            cluster
                .api
                .dry_run(&build_web_deployment(namespace, 3, "1"))
                .await?
                .parse_warnings()?
                .len(),
            0,
        )?;
    }
    ensure_equal(count_reviews().await? - before, 1.0)?;
    ensure_equal(proxy.count_requests(|it| it.verb == Verb::List && it.resource == "pods"), 0)
}

pub(super) async fn existing_pods_count_once_and_the_scale_subresource_is_checked(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("blog").hard("requests.cpu", 3)).await?;
    let blog = build_web_deployment("blog-0", 2, "1");
    cluster.api.create(&blog).await?;
    cluster.wait_for_status_usage("blog", "requests.cpu", "2").await?;
    let wait_for_warning = async |path: &str, patch: Value, expected: &str| {
        wait_until(async || cluster.api.dry_run_patch(path, &patch).await?.ensure_warning(expected))
            .await
    };
    let (scale, build_replicas_patch) =
        (blog.subresource_path("scale"), |count: u32| json!({"spec": {"replicas": count}}));
    wait_for_warning(&scale, build_replicas_patch(5), "room for 3 of 5 pods").await?;
    wait_for_warning(
        &blog.path(),
        build_replicas_patch(5),
        "short of 2 requests.cpu (needs 3, 1 of 3 free)",
    )
    .await?;
    wait_for_warning(&scale, build_replicas_patch(3), "fits, but its next rollout will stall")
        .await?;
    wait_for_warning(
        &blog.path(),
        build_web_deployment("blog-0", 2, "1500m").json,
        "fits, but its rollout will stall",
    )
    .await?;
    Ok(())
}

pub(super) async fn an_update_that_lowers_the_usage_gets_no_warning(
    cluster: &mut Cluster,
) -> Result<()> {
    let blog = build_web_deployment("blog-0", 2, "1");
    let scale = blog.subresource_path("scale");
    let build_replicas_patch = |count: u32| json!({"spec": {"replicas": count}});
    ensure_equal(
        cluster
            .api
            .dry_run_patch(&blog.path(), &build_web_deployment("blog-0", 2, "900m").json)
            .await?
            .parse_warnings()?
            .len(),
        0,
    )?;
    ensure_equal(
        cluster.api.dry_run_patch(&scale, &build_replicas_patch(1)).await?.parse_warnings()?.len(),
        0,
    )
}

fn build_workload(api_version: &str, kind: &str) -> Object {
    let mut spec = build_deployment(&build_pod("kinds-0"), 1).json["spec"].take();
    spec.as_object_mut().map(|spec| spec.remove("replicas"));
    Object::new(api_version, kind).in_namespace("kinds-0").named("web").with("spec", spec)
}

pub(super) async fn every_kind_of_workload_is_checked(cluster: &mut Cluster) -> Result<()> {
    cluster
        .create_team_with_quota(
            1,
            build_quota("kinds").hard("requests.cpu", 1).hard("requests.storage", "1Gi"),
        )
        .await?;
    cluster
        .api
        .create(&build_limit_range("kinds-0", json!({"type": "Container", "max": {"cpu": 2}})))
        .await?;
    let template = json!({"template": {"spec": build_pod("kinds-0").with("spec/restartPolicy", "Never").json["spec"]}});
    let workloads = [
        build_workload("apps/v1", "StatefulSet"),
        build_workload("apps/v1", "ReplicaSet"),
        build_workload("apps/v1", "DaemonSet"),
        build_workload("v1", "ReplicationController").with("spec/selector", json!({"app": "web"})),
        build_workload("batch/v1", "Job").with("spec", template.clone()),
        build_workload("batch/v1", "CronJob")
            .with("spec", json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": template}})),
    ];
    for workload in &workloads {
        cluster
            .api
            .wait_for_warning(
                workload,
                "room for 0 of 1 pods: GlobalResourceQuota kinds is short of 1 requests.cpu",
            )
            .await?;
    }
    Ok(())
}

pub(super) async fn a_daemon_set_counts_only_matching_nodes(cluster: &mut Cluster) -> Result<()> {
    let without_nodes = build_workload("apps/v1", "DaemonSet")
        .with("spec/template/spec/nodeSelector", json!({"disk": "none"}));
    ensure_equal(cluster.api.dry_run(&without_nodes).await?.parse_warnings()?.len(), 0)?;
    Ok(())
}

pub(super) async fn a_stateful_set_counts_its_volume_claims(cluster: &mut Cluster) -> Result<()> {
    let volume_claim = build_volume_claim("kinds-0", "600Mi").named("data").json;
    let stateful_set = build_workload("apps/v1", "StatefulSet")
        .with("spec/volumeClaimTemplates", json!([volume_claim]))
        .with("spec/replicas", 2);
    let stateful_set = stateful_set
        .with_pod_template(build_pod("kinds-0").label("app", "web").requests("cpu", "1m"));
    cluster
        .api
        .wait_for_warning(
            &stateful_set,
            "room for 1 of 2 pods: GlobalResourceQuota kinds is short of 176Mi",
        )
        .await
}

pub(super) async fn a_warning_identifies_audit_mode(cluster: &mut Cluster) -> Result<()> {
    cluster
        .create_team_with_quota(1, build_quota("trial").hard("pods", 1).with("spec/mode", "Audit"))
        .await?;
    cluster
        .api
        .wait_for_warning(
            &build_web_deployment("trial-0", 2, "1"),
            "Audit, not refused: Deployment web has room for 1",
        )
        .await?;
    Ok(())
}

pub(super) async fn a_warning_identifies_the_quota_of_a_pool(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("lab", 2).await?;
    let pool = build_pool("lab").hard("requests.cpu", 6);
    cluster
        .api
        .create_all(&[
            pool,
            build_cpu_claim("base", 2),
            build_cpu_claim("other", 3).in_namespace("lab-1"),
        ])
        .await?;
    cluster
        .wait_for_condition(
            &build_cpu_claim("other", 3).in_namespace("lab-1"),
            "Succeeded",
            "Granted",
        )
        .await?;
    cluster
        .api
        .wait_for_warning(
            &build_web_deployment("lab-0", 3, "1"),
            "2 of 3 pods: ResourceQuota plimsoll-pool-lab is short",
        )
        .await
}

pub(super) async fn an_outage_denies_no_workload(cluster: &mut Cluster) -> Result<()> {
    cluster.replicas.clear();
    ensure_equal(
        cluster
            .api
            .try_create(&build_web_deployment("shop-1", 3, "1"))
            .await?
            .parse_warnings()?
            .len(),
        0,
    )?;
    let checked = cluster
        .run_check(&[build_web_deployment("shop-1", 3, "1")], "--cluster")
        .await?
        .ensure_exit_code(1)?;
    ensure_contains(
        &checked,
        "warning: Plimsoll is assumed to run in plimsoll-system, with tenancy on",
    )?;
    ensure_contains(
        &cluster.run_plimsoll("usage").await?.ensure_exit_code(0)?,
        "This usage may be stale: ",
    )?;
    let run = cluster.run_plimsoll("usage -n shop-0").await?;
    ensure_contains(&run.stderr, "cannot review namespace shop-0")?;
    run.ensure_exit_code(1).map(drop)
}
