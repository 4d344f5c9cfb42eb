//! The webhooks intercept only requests that a quota limits, so an outage blocks no other request.

use plimsoll_sandbox::UNMANAGED_POD_KEY;

use crate::harness::*;

const WEBHOOK_CALL_ERROR: &str = "failed calling webhook";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(with_every_replica_down, ClusterBuilder::with_replicas(2).with_node().start(), {
        with_no_quota_only_plimsolls_own_kinds_are_intercepted,
        create_quotas_and_kill_replicas {
            no_rule_is_a_wildcard_or_names_nodes_or_leases,
            requests_under_no_enforcing_quota_are_admitted,
            usage_increases_under_a_quota_fail_closed,
            deletes_work_and_finalizers_can_be_removed,
            jobs_finish,
            the_cluster_recovers_from_a_restart_of_the_api_server,
            break_glass_suspends_enforcement_until_it_is_cleared,
        },
    })]
}

async fn list_webhook_rules(cluster: &Cluster) -> Result<Vec<Value>> {
    let stored = cluster.api.get(VALIDATING_CONFIGURATION).await?;
    Ok(get_items(&stored["webhooks"])
        .iter()
        .flat_map(|it| get_items(&it["rules"]))
        .cloned()
        .collect())
}

async fn with_no_quota_only_plimsolls_own_kinds_are_intercepted(
    cluster: &mut Cluster,
) -> Result<()> {
    let mut groups: Vec<_> =
        list_webhook_rules(cluster).await?.iter().map(|it| it["apiGroups"].clone()).collect();
    groups.dedup();
    ensure_equal(groups, [json!(["plimsoll.dev"])])
}

fn build_objects_with_finalizers() -> [Object; 3] {
    [build_one_cpu_pod("shop-0"), build_service("shop-0"), build_volume_claim("shop-0", "1Gi")]
        .map(|object| object.named("kept").with("metadata/finalizers", json!(["example.com/keep"])))
}

fn build_one_cpu_pod(namespace: &str) -> Object {
    build_pod(namespace).requests("cpu", "1")
}

fn build_job() -> Object {
    let template = build_one_cpu_pod("shop-0")
        .label(UNMANAGED_POD_KEY, "true")
        .with("spec/restartPolicy", "Never");
    Object::new("batch/v1", "Job")
        .in_namespace("shop-0")
        .named("report")
        .with_pod_template(template)
}

async fn create_quotas_and_kill_replicas(cluster: &mut Cluster) -> Result<()> {
    // Together, these two quotas need a webhook entry for every type of update.
    let quota = build_quota("shop").hard("cpu", 100).hard("services.nodeports", 9);
    cluster.create_team_with_quota(1, quota.hard("requests.storage", "1Ti")).await?;
    let batch = build_quota("batch").selecting_team("shop").hard("pods", 9);
    cluster.create_ready_quota(&batch.with("spec/quota/scopes", json!(["Terminating"]))).await?;
    // An exempt namespace stays exempt when a quota selects it.
    for exempt in ["kube-system", NAMESPACE] {
        cluster
            .api
            .update(&build_namespace(exempt).label("team", "shop"))
            .await?
            .ensure_admitted()?;
    }
    cluster
        .create_team_with_quota(1, build_quota("trial").hard("pods", 0).with("spec/mode", "Audit"))
        .await?;
    cluster.create_team("other", 1).await?;
    cluster.api.create_all(&build_objects_with_finalizers()).await?;
    cluster.api.create(&build_job()).await?;
    cluster.wait_for_replica_usage("shop", "cpu", "2").await?;
    cluster.replicas.clear();
    Ok(())
}

async fn no_rule_is_a_wildcard_or_names_nodes_or_leases(cluster: &mut Cluster) -> Result<()> {
    let mut rule_list = list_webhook_rules(cluster).await?;
    let rules = Value::from(rule_list.clone()).to_string();
    ensure_contains(&rules, "pods/resize")?;
    for banned in ["*", "nodes", "leases"] {
        assert!(!rules.contains(banned), "{banned} is in {rules}");
    }
    rule_list.retain(|rule| rule["apiGroups"] != json!(["plimsoll.dev"]));
    ensure!(!Value::from(rule_list).to_string().contains("DELETE"), "a delete is in {rules}");
    Ok(())
}

async fn requests_under_no_enforcing_quota_are_admitted(cluster: &mut Cluster) -> Result<()> {
    let api = &cluster.api;
    api.create_all(&["kube-system", NAMESPACE, "other-0", "trial-0"].map(build_pod)).await?;
    api.create(&build_config_map("shop-0")).await?;
    api.create(&Object::new("coordination.k8s.io/v1", "Lease").in_namespace("shop-0")).await?;
    for object in [Object::new("v1", "Node").named("node-1"), build_namespace("other-0")] {
        api.update(&object.label("touched", "yes")).await?.ensure_admitted()?;
    }
    Ok(())
}

async fn usage_increases_under_a_quota_fail_closed(cluster: &mut Cluster) -> Result<()> {
    cluster
        .api
        .try_create(&build_one_cpu_pod("shop-0"))
        .await?
        .ensure_failed(500, WEBHOOK_CALL_ERROR)?;
    let exposed = build_service("shop-0").named("kept").with("spec/type", "NodePort");
    cluster.api.update(&exposed).await?.ensure_failed(500, WEBHOOK_CALL_ERROR)
}

async fn deletes_work_and_finalizers_can_be_removed(cluster: &mut Cluster) -> Result<()> {
    for object in build_objects_with_finalizers() {
        cluster.api.delete(&object.path()).await?;
        cluster.api.patch(&object.path(), json!({"metadata": {"finalizers": null}})).await?;
        wait_until(async || cluster.api.ensure_absent(&object.path()).await).await?;
    }
    cluster.api.delete(&build_quota("batch").path()).await.map(drop)
}

async fn jobs_finish(cluster: &mut Cluster) -> Result<()> {
    let release = format!("{UNMANAGED_POD_KEY}-");
    cluster.sandbox.run_kubectl(&["label", "pods", "--all", "-n", "shop-0", &release]).await?;
    let wait = ["wait", "job/report", "-n", "shop-0", "--for=condition=Complete", "--timeout=60s"];
    cluster.sandbox.run_kubectl(&wait).await.map(drop)
}

async fn the_cluster_recovers_from_a_restart_of_the_api_server(
    cluster: &mut Cluster,
) -> Result<()> {
    let cpu_permit = acquire_shared_cpu().await?;
    cluster.sandbox.restart_api_server().await?;
    drop(cpu_permit);
    cluster.api.create_all(&["kube-system", NAMESPACE].map(build_pod)).await?;
    cluster.add_replicas(1).await?;
    cluster.api.create(&build_one_cpu_pod("shop-0")).await?;
    cluster.replicas.clear();
    Ok(())
}

async fn break_glass_suspends_enforcement_until_it_is_cleared(cluster: &mut Cluster) -> Result<()> {
    let too_large = build_pod("shop-0").requests("cpu", "1000");
    cluster.api.dry_run(&too_large).await?.ensure_failed(500, WEBHOOK_CALL_ERROR)?;
    cluster.enable_break_glass().await?;
    wait_until(async || cluster.api.dry_run(&too_large).await?.ensure_admitted()).await?;

    cluster.add_replicas(2).await?;
    cluster.wait_for_quota_condition("shop", "Suspended", "plimsoll.dev/break-glass").await?;
    assert_eq!(cluster.sum_metric("suspended", &[]).await?, 2.0);
    cluster.api.dry_run(&too_large).await?.ensure_admitted()?;

    cluster.clear_break_glass().await?;
    cluster.wait_for_quota_ready("shop").await?;
    cluster.api.try_create(&too_large).await?.ensure_denied("exceeded quota: shop")
}
