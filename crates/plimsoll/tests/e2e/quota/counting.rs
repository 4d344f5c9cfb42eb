//! What a quota selects, counts and shows.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use plimsoll_sandbox::UNMANAGED_POD_KEY;

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(one_quota_over_several_namespaces, start_cluster(), {
        status_and_columns_show_the_usage,
        a_denial_lists_each_exceeded_key_with_its_amounts,
        new_pods_must_specify_limited_resources,
        pod_level_resources_of_deployments_count,
        objects_of_any_kind_are_counted,
        an_unselected_namespace_is_no_longer_counted,
        a_newly_selected_namespace_blocks_only_exceeded_keys,
        a_terminating_namespace_blocks_no_other_namespace,
        a_stuck_terminating_pod_is_released_after_twice_its_grace_period,
        only_limited_requests_are_intercepted_and_each_once after [
            pod_level_resources_of_deployments_count,
        ],
        deleting_a_quota_deletes_its_ledger after [status_and_columns_show_the_usage],
    })]
}

async fn start_cluster() -> Result<Cluster> {
    let builder = ClusterBuilder::with_replicas(2).with_node();
    let kinds = "rbac.countedKinds={configmaps,secrets,horizontalpodautoscalers.autoscaling}";
    builder.with_value(kinds).start().await
}

async fn status_and_columns_show_the_usage(cluster: &mut Cluster) -> Result<()> {
    cluster
        .create_team_with_quota(2, build_quota("shop").hard("pods", 3).hard("services", 4))
        .await?;
    cluster.api.create_all(&["shop-0", "shop-0", "shop-1"].map(build_pod)).await?;
    cluster
        .api
        .try_create(&build_pod("shop-1"))
        .await?
        .ensure_denied("exceeded quota: shop, pods")?;

    let status = cluster.wait_for_status_usage("shop", "pods", "3").await?;
    assert_eq!(status["namespaces"], json!(["shop-0", "shop-1"]));
    let build_amounts = |pods, services| json!({"pods": pods, "services": services});
    assert_eq!(
        status["total"],
        json!({"hard": build_amounts("3", "4"), "used": build_amounts("3", "0"), "available": build_amounts("0", "4")})
    );
    assert_eq!(
        status["namespaceUsage"],
        json!({"shop-0": {"used": build_amounts("2", "0")}, "shop-1": {"used": build_amounts("1", "0")}})
    );
    let table = cluster.sandbox.run_kubectl(&["get", "grq"]).await?;
    ensure_contains(
        &table.split_whitespace().collect::<Vec<_>>().join(" "),
        "NAME MODE NAMESPACES FULLEST READY STATUS AGE shop Enforce 2 pods 3/3 (100%) True Enforced",
    )?;
    ensure_equal(cluster.api.list("/api/v1/resourcequotas").await?.len(), 0)
}

async fn a_denial_lists_each_exceeded_key_with_its_amounts(cluster: &mut Cluster) -> Result<()> {
    let quota = build_quota("disk").hard("requests.ephemeral-storage", "2Gi").hard("pods", 9);
    cluster.create_team_with_quota(2, quota.hard("limits.ephemeral-storage", "3Gi")).await?;
    let build_pod_with_storage = |namespace, request, limit| {
        build_pod(namespace)
            .requests("ephemeral-storage", request)
            .limits("ephemeral-storage", limit)
    };
    cluster.api.create(&build_pod_with_storage("disk-0", "1200Mi", "2Gi")).await?;
    cluster.wait_for_replica_usage("disk", "pods", "1").await?;
    let response = cluster.api.try_create(&build_pod_with_storage("disk-1", "1Gi", "2Gi")).await?;
    assert_eq!(response.body["reason"], "Forbidden");
    response.ensure_denied(
        "exceeded quota: disk, \
         limits.ephemeral-storage: requested=2Gi, used=2Gi, held=0, hard=3Gi, excess=1Gi; \
         requests.ephemeral-storage: requested=1024Mi, used=1200Mi, held=0, hard=2048Mi, excess=176Mi. \
         Ask for less",
    )?;
    cluster.api.create(&build_pod_with_storage("disk-1", "848Mi", "1Gi")).await.map(drop)
}

async fn new_pods_must_specify_limited_resources(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("strict", 1).await?;
    let older = build_pod("strict-0").named("older");
    cluster.api.create(&older).await?;
    cluster.create_ready_quota(&build_quota("strict").hard("limits.memory", "1Gi")).await?;

    let response = cluster.api.try_create(&build_pod("strict-0").requests("memory", "1Mi")).await?;
    response.ensure_denied("failed quota: strict: must specify limits.memory for: app")?;
    cluster.api.create(&build_pod("strict-0").limits("memory", "0")).await?;
    cluster.api.patch(&older.path(), json!({"metadata": {"labels": {"still": "works"}}})).await?;
    let failed = json!({"status": {"phase": "Failed"}});
    cluster.api.patch(&older.subresource_path("status"), failed).await.map(drop)
}

async fn pod_level_resources_of_deployments_count(cluster: &mut Cluster) -> Result<()> {
    for namespace in
        cluster.create_team_with_quota(2, build_quota("web").hard("requests.cpu", 1)).await?
    {
        let template =
            build_pod(&namespace).label("app", "web").with("spec/resources/requests/cpu", "700m");
        let deployment = Object::new("apps/v1", "Deployment").in_namespace(&namespace).named("web");
        let deployment =
            deployment.with("spec/selector/matchLabels/app", "web").with_pod_template(template);
        cluster.api.create(&deployment).await?;
    }
    wait_until(async || {
        let replica_sets =
            cluster.api.get("/apis/apps/v1/replicasets?labelSelector=app%3Dweb").await?;
        ensure_contains(&replica_sets.to_string(), "quota: web, requests.cpu: requested=700m")
    })
    .await?;
    cluster.wait_for_status_usage("web", "requests.cpu", "700m").await?;
    ensure_equal(cluster.count_stored("web", "pods").await?, 1)
}

async fn objects_of_any_kind_are_counted(cluster: &mut Cluster) -> Result<()> {
    let autoscaler = Object::new("autoscaling/v2", "HorizontalPodAutoscaler")
        .with(
            "spec/scaleTargetRef",
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}),
        )
        .with("spec/maxReplicas", 2);
    let kinds = [
        ("secrets", Object::new("v1", "Secret")),
        ("count/services", build_service("")),
        ("count/horizontalpodautoscalers.autoscaling", autoscaler),
    ];
    let quota = kinds.iter().fold(build_quota("count"), |quota, (key, _)| quota.hard(key, 2));
    cluster.create_team_with_quota(2, quota).await?;
    for (key, object) in &kinds {
        let pair = ["count-0", "count-1"].map(|namespace| object.clone().in_namespace(namespace));
        cluster.api.create_all(&pair).await?;
        cluster.wait_for_replica_usage("count", key, "2").await?;
        cluster
            .api
            .try_create(&pair[0])
            .await?
            .ensure_denied(&format!("{key}: requested=1, used=2"))?;
    }
    // A create in an older API version of the kind is also denied.
    let target = kinds[2].1.clone().in_namespace("count-0").with("apiVersion", "autoscaling/v1");
    cluster.api.try_create(&target).await?.ensure_denied("exceeded quota: count")
}

async fn an_unselected_namespace_is_no_longer_counted(cluster: &mut Cluster) -> Result<()> {
    // Each namespace starts with the ConfigMap `kube-root-ca.crt`.
    cluster.create_team_with_quota(2, build_quota("maps").hard("configmaps", 10)).await?;
    cluster.wait_for_replica_usage("maps", "configmaps", "2").await?;
    cluster.api.create_all(&vec![build_config_map("maps-0"); 3]).await?;
    cluster.api.create_all(&vec![build_config_map("maps-1"); 5]).await?;
    cluster.wait_for_replica_usage("maps", "configmaps", "10").await?;

    cluster
        .api
        .update(&build_namespace("maps-0").label("team", "other"))
        .await?
        .ensure_admitted()?;
    assert_eq!(
        cluster.wait_for_status_usage("maps", "configmaps", "6").await?["namespaces"],
        json!(["maps-1"])
    );
    cluster.api.create_all(&vec![build_config_map("maps-1"); 4]).await?;
    cluster
        .api
        .try_create(&build_config_map("maps-1"))
        .await?
        .ensure_denied("exceeded quota: maps")?;
    cluster.api.create(&build_config_map("maps-0")).await.map(drop)
}

async fn a_newly_selected_namespace_blocks_only_exceeded_keys(cluster: &mut Cluster) -> Result<()> {
    cluster
        .create_team_with_quota(1, build_quota("join").hard("pods", 1).hard("services", 1))
        .await?;
    cluster.create_team("newcomer", 1).await?;
    cluster.api.create_all(&vec![build_pod("newcomer-0"); 2]).await?;
    cluster
        .api
        .update(&build_namespace("newcomer-0").label("team", "join"))
        .await?
        .ensure_admitted()?;

    assert_eq!(
        cluster.wait_for_status_usage("join", "pods", "2").await?["total"]["available"]["pods"],
        "0"
    );
    cluster.wait_for_quota_condition("join", "Succeeded", "over the limit on pods").await?;
    cluster.api.try_create(&build_pod("join-0")).await?.ensure_denied("used=2, held=0, hard=1")?;
    cluster.api.create(&build_service("join-0")).await?;
    ensure_equal(cluster.count_stored("newcomer", "pods").await?, 2)
}

async fn a_terminating_namespace_blocks_no_other_namespace(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(2, build_quota("churn").hard("pods", 2)).await?;
    let stuck = build_pod("churn-1").named("stuck").label(UNMANAGED_POD_KEY, "true");
    cluster
        .api
        .create(
            &stuck.with("spec/terminationGracePeriodSeconds", 600).with("spec/nodeName", "node-1"),
        )
        .await?;
    cluster.api.delete(&build_namespace("churn-1").path()).await?;
    cluster.sandbox.create_namespace("churn-2", &[("team", "churn")]).await?;

    cluster.api.create(&build_pod("churn-2")).await?;
    cluster.wait_for_status_usage("churn", "pods", "2").await?;
    cluster.wait_for_quota_ready("churn").await?;
    cluster.api.try_create(&build_pod("churn-0")).await?.ensure_denied("exceeded quota: churn")
}

async fn a_stuck_terminating_pod_is_released_after_twice_its_grace_period(
    cluster: &mut Cluster,
) -> Result<()> {
    const GRACE_SECONDS: i64 = 2;
    cluster.create_team_with_quota(1, build_quota("lost").hard("pods", 1)).await?;
    let stuck = build_pod("lost-0").named("stuck").label(UNMANAGED_POD_KEY, "true");
    let stuck = stuck
        .with("spec/nodeName", "node-1")
        .with("spec/terminationGracePeriodSeconds", GRACE_SECONDS);
    cluster.api.create(&stuck).await?;
    cluster.wait_for_replica_usage("lost", "pods", "1").await?;
    let deleted = cluster.api.delete(&stuck.path()).await?;
    let deletion_timestamp: Timestamp =
        get_text(&deleted["metadata"]["deletionTimestamp"]).parse()?;

    wait_until(async || cluster.api.dry_run(&build_pod("lost-0")).await?.ensure_admitted()).await?;
    assert!(
        Timestamp::now() >= deletion_timestamp + SignedDuration::from_secs(GRACE_SECONDS),
        "released too early"
    );
    cluster.wait_for_status_usage("lost", "pods", "0").await?;
    cluster.api.create(&build_pod("lost-0")).await?;
    ensure_equal(cluster.count_stored("lost", "pods").await?, 2)
}

async fn only_limited_requests_are_intercepted_and_each_once(cluster: &mut Cluster) -> Result<()> {
    // The ReplicaSets in these namespaces keep creating pods, which would change the call count.
    for namespace in ["web-0", "web-1"] {
        cluster.api.delete(&build_namespace(namespace).path()).await?;
    }
    wait_until(async || {
        ensure_equal(
            cluster.api.list("/apis/apps/v1/replicasets?labelSelector=app%3Dweb").await?.len(),
            0,
        )
    })
    .await?;
    cluster.create_team("both", 1).await?;
    cluster.create_team("neither", 1).await?;
    cluster
        .api
        .update(&build_namespace("both-0").label("tier", "gold"))
        .await?
        .ensure_admitted()?;
    let by_tier = json!([{"matchLabels": {"tier": "gold"}}]);
    cluster.create_ready_quota(&build_quota("both").hard("pods", 100)).await?;
    cluster
        .create_ready_quota(
            &build_quota("gold").with("spec/namespaceSelectors", by_tier).hard("pods", 100),
        )
        .await?;

    let count_calls_for = async |object: Object| {
        let count_calls = async || cluster.sum_metric("review_duration_seconds_count", &[]).await;
        let before = count_calls().await?;
        cluster.api.dry_run(&object).await?.ensure_admitted()?;
        anyhow::Ok(count_calls().await? - before)
    };
    assert_eq!(count_calls_for(build_pod("neither-0")).await?, 0.0);
    assert_eq!(count_calls_for(build_service("both-0")).await?, 0.0);
    assert_eq!(count_calls_for(build_pod("both-0")).await?, 1.0);
    cluster.api.create(&build_pod("both-0")).await?;
    cluster.wait_for_replica_usage("both", "pods", "1").await?;
    cluster.wait_for_replica_usage("gold", "pods", "1").await
}

async fn deleting_a_quota_deletes_its_ledger(cluster: &mut Cluster) -> Result<()> {
    let ledger = cluster.get_ledger_path("shop").await?;
    cluster.api.get(&ledger).await?;
    cluster.api.delete(&build_quota("shop").path()).await?;
    wait_until(async || cluster.api.create(&build_pod("shop-0")).await).await?;
    wait_until(async || cluster.api.ensure_absent(&ledger).await).await?;
    ensure_equal(cluster.count_stored("shop", "pods").await?, 4)
}
