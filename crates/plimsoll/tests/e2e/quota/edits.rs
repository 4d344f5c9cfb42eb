//! Creates and updates of quotas and of the configuration.

use crate::harness::*;

/// The first step asserts the totals of metrics, so it needs the new cluster.
pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(modes_and_edits, ClusterBuilder::with_replicas(2).start(), {
        a_quota_in_audit_mode_warns_and_has_its_own_counter
        => what_was_admitted_in_audit_counts_once_it_is_enforced
        => the_configuration_puts_every_quota_in_audit,
        exempt_namespaces_are_neither_counted_nor_denied,
        a_quota_on_only_exempt_namespaces_reports_the_reason,
        an_invalid_quota_is_rejected_with_every_field_path,
        every_quantity_notation_is_stored_unchanged,
        a_limit_cannot_fall_below_its_usage,
        a_limit_cannot_fall_in_the_edit_that_changes_selectors,
        a_widened_selector_adds_existing_usage,
        scopes_can_change_and_names_can_be_long,
        no_selector_matches_nothing_and_an_empty_one_everything,
    })]
}

fn ensure_invalid_fields(response: &ApiResponse, paths: &[&str]) -> Result<()> {
    response.ensure_failed(422, "is invalid")?;
    ensure_equal(&response.body["reason"], "Invalid")?;
    let causes = get_items(&response.body["details"]["causes"]);
    let mut actual_paths: Vec<_> = causes.iter().map(|cause| get_text(&cause["field"])).collect();
    actual_paths.sort_unstable();
    ensure_equal(actual_paths, paths)
}

async fn an_invalid_quota_is_rejected_with_every_field_path(cluster: &mut Cluster) -> Result<()> {
    let empty = build_quota("bad").with("spec/quota", json!({}));
    ensure_invalid_fields(&cluster.api.try_create(&empty).await?, &["spec.quota.hard"])?;

    let term = json!({"key": "team", "operator": "Near"});
    let invalid = (build_quota("bad").hard("cpu", -1).hard("memory", "3K").hard("pods", 1.5))
        .hard("example.com/gpu", 1)
        .with("spec/namespaceSelectors", json!([{}, {"matchExpressions": [term]}]))
        .with("spec/quota/scopes", json!(["Terminating", "Sometimes"]));
    let paths = [
        "spec.namespaceSelectors[1].matchExpressions[0].operator",
        "spec.quota.hard[cpu]",
        "spec.quota.hard[example.com/gpu]",
        "spec.quota.hard[memory]",
        "spec.quota.hard[pods]",
        "spec.quota.scopes[1]",
    ];
    ensure_invalid_fields(&cluster.api.try_create(&invalid).await?, &paths)?;

    for non_quantity in [json!(true), json!({"a": 1}), json!([1])] {
        let response =
            cluster.api.try_create(&build_quota("bad").hard("pods", non_quantity)).await?;
        ensure_invalid_fields(&response, &["spec.quota.hard[pods]"])?;
    }
    Ok(())
}

async fn every_quantity_notation_is_stored_unchanged(cluster: &mut Cluster) -> Result<()> {
    let quota =
        build_quota("half").hard("cpu", 0.5).hard("requests.cpu", "0.5").hard("limits.cpu", "500m");
    cluster.create_team_with_quota(1, quota.clone()).await?;
    let stored = cluster.api.get(&quota.path()).await?;
    assert_eq!(stored["spec"]["quota"], quota.json["spec"]["quota"]);
    assert_eq!(
        stored["status"]["total"]["hard"],
        json!({"cpu": "500m", "requests.cpu": "500m", "limits.cpu": "500m"})
    );
    cluster
        .api
        .try_create(&build_pod("half-0").limits("cpu", "501m"))
        .await?
        .ensure_denied("hard=500m")?;
    cluster.api.create(&build_pod("half-0").limits("cpu", "500m")).await?;
    // The API server compares the old and new spec, in which `cpu` now has different JSON types.
    cluster.api.update(&quota.hard("cpu", "1")).await?.ensure_admitted().map(drop)
}

async fn a_limit_cannot_fall_below_its_usage(cluster: &mut Cluster) -> Result<()> {
    const KEY: &str = "requests.ephemeral-storage";
    let build_disk_quota = |amount: Value| build_quota("disk").hard("pods", 9).hard(KEY, amount);
    let build_pod_with_storage = |size| build_pod("disk-0").requests("ephemeral-storage", size);
    cluster.create_team_with_quota(1, build_disk_quota("2Gi".into())).await?;
    cluster.api.create(&build_pod_with_storage("1200Mi")).await?;
    cluster.wait_for_replica_usage("disk", KEY, "1200Mi").await?;
    for (amount, change) in
        [("1Gi".into(), "lowered from 2048Mi to 1024Mi"), (Value::Null, "removed")]
    {
        let response = cluster.api.update(&build_disk_quota(amount)).await?;
        response.ensure_failed(422, &format!("cannot be {change} while 1200Mi is used or held"))?;
    }

    cluster.api.update(&build_disk_quota("1200Mi".into())).await?.ensure_admitted()?;
    cluster.wait_for_quota_ready("disk").await?;
    cluster.api.try_create(&build_pod_with_storage("1Mi")).await?.ensure_denied("hard=1200Mi")?;
    cluster.api.update(&build_disk_quota("1201Mi".into())).await?.ensure_admitted()?;
    cluster.wait_for_quota_ready("disk").await?;
    cluster.api.create(&build_pod_with_storage("1Mi")).await.map(drop)
}

async fn a_limit_cannot_fall_in_the_edit_that_changes_selectors(
    cluster: &mut Cluster,
) -> Result<()> {
    let build_move_quota = |team, cpu: Value| {
        build_quota("move").selecting_team(team).hard("pods", 9).hard("limits.cpu", cpu)
    };
    cluster.create_ready_quota(&build_move_quota("a", 6.into())).await?;
    for cpu in [5.into(), Value::Null] {
        let response = cluster.api.update(&build_move_quota("b", cpu)).await?;
        response.ensure_failed(422, "in the edit that changes namespaceSelectors")?;
    }
    for (team, cpu) in [("b", 6), ("c", 7), ("c", 5)] {
        cluster.api.update(&build_move_quota(team, cpu.into())).await?.ensure_admitted()?;
    }
    ensure_equal(&cluster.wait_for_quota_ready("move").await?["total"]["hard"]["limits.cpu"], "5")
}

async fn a_widened_selector_adds_existing_usage(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("wide").hard("cpu", "300m")).await?;
    cluster.create_team("annex", 1).await?;
    cluster.api.create(&build_pod("annex-0").requests("cpu", "400m")).await?;
    let selectors = json!([{"matchLabels": {"team": "wide"}}, {"matchLabels": {"team": "annex"}}]);
    let wide = build_quota("wide").with("spec/namespaceSelectors", selectors);
    cluster.api.update(&wide).await?.ensure_admitted()?;
    cluster.wait_for_status_usage("wide", "cpu", "400m").await?;

    cluster
        .api
        .update(&wide.clone().hard("cpu", 0))
        .await?
        .ensure_failed(422, "400m is used or held")?;
    // Usage above the limit does not block an edit that lowers no limit.
    cluster.api.update(&wide.hard("cpu", "350m").hard("pods", 5)).await?.ensure_admitted().map(drop)
}

async fn scopes_can_change_and_names_can_be_long(cluster: &mut Cluster) -> Result<()> {
    let name = "long".repeat(60);
    let build_scoped_quota = |scope| {
        build_quota(&name)
            .selecting_team("long")
            .hard("pods", 1)
            .with("spec/quota/scopes", json!([scope]))
    };
    cluster.create_team("long", 1).await?;
    cluster.create_ready_quota(&build_scoped_quota("NotBestEffort")).await?;
    cluster.api.create_all(&vec![build_pod("long-0"); 2]).await?;
    cluster.api.update(&build_scoped_quota("BestEffort")).await?.ensure_admitted()?;
    cluster.wait_for_status_usage(&name, "pods", "2").await?;
    cluster.api.try_create(&build_pod("long-0")).await?.ensure_denied(&name)
}

async fn no_selector_matches_nothing_and_an_empty_one_everything(
    cluster: &mut Cluster,
) -> Result<()> {
    let build_quota_with_selectors = |selectors| {
        build_quota("all").hard("services", 0).with("spec/namespaceSelectors", selectors)
    };
    cluster
        .api
        .try_create(&build_quota_with_selectors(json!([])))
        .await?
        .ensure_warning("applies to no namespace")?;
    cluster.wait_for_quota_condition("all", "Succeeded", "selects no namespace").await?;
    cluster.api.create(&build_service("default")).await?;

    cluster.api.update(&build_quota_with_selectors(json!([{}]))).await?.ensure_admitted()?;
    cluster
        .wait_for_quota_condition("all", "Succeeded", "skips exempt kube-system, plimsoll-system")
        .await?;
    cluster
        .api
        .try_create(&build_service("default"))
        .await?
        .ensure_denied("exceeded quota: all")?;
    cluster.api.create_all(&["kube-system", NAMESPACE].map(build_service)).await
}

async fn a_quota_in_audit_mode_warns_and_has_its_own_counter(cluster: &mut Cluster) -> Result<()> {
    cluster
        .create_team_with_quota(1, build_quota("shop").hard("cpu", 1).with("spec/mode", "Audit"))
        .await?;
    cluster.wait_for_quota_condition("shop", "Succeeded", "Auditing, refuses nothing").await?;
    let one_cpu_pod = build_pod("shop-0").requests("cpu", "1");
    // The Audit webhook entry has a timeout of 2 s.
    let _cpu_permit = acquire_exclusive_cpu().await?;
    let fitting = cluster.api.try_create(&one_cpu_pod).await?;
    assert_eq!((fitting.code, fitting.warnings), (201, vec![]));
    cluster.wait_for_replica_usage("shop", "cpu", "1").await?;

    cluster
        .api
        .try_create(&one_cpu_pod)
        .await?
        .ensure_warning("Audit, not refused: exceeded quota: shop, cpu")?;
    cluster.api.try_create(&build_pod("shop-0")).await?.ensure_warning("must specify cpu")?;
    for (outcome_label, count) in [("admitted", 1.0), ("audited", 2.0), ("refused", 0.0)] {
        ensure_equal(
            cluster.sum_metric("decisions_total", &[("outcome", outcome_label)]).await?,
            count,
        )?;
    }
    ensure_equal(cluster.sum_metric("ledger_writes_total", &[]).await?, 0.0)
}

async fn what_was_admitted_in_audit_counts_once_it_is_enforced(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster
        .api
        .update(&build_quota("shop").with("spec/mode", "Enforce"))
        .await?
        .ensure_admitted()?;
    cluster
        .wait_for_quota_condition("shop", "Succeeded", "Enforced; over the limit on cpu")
        .await?;
    cluster
        .api
        .try_create(&build_pod("shop-0").requests("cpu", "1"))
        .await?
        .ensure_denied("used=2, held=0")
}

async fn the_configuration_puts_every_quota_in_audit(cluster: &mut Cluster) -> Result<()> {
    let (audit, one_cpu_pod) = (
        build_configuration(json!({})).with("spec/mode", "Audit"),
        build_pod("shop-0").requests("cpu", "1"),
    );
    cluster
        .api
        .try_create(&audit.clone().named("other"))
        .await?
        .ensure_failed(422, "must be default")?;
    cluster.api.create(&audit).await?;
    cluster.wait_for_quota_condition("shop", "Succeeded", "Auditing, refuses nothing").await?;
    cluster.api.wait_for_warning(&one_cpu_pod, "exceeded quota: shop").await?;
    cluster.api.create(&one_cpu_pod).await?;

    cluster.api.delete(&audit.path()).await?;
    cluster.wait_for_quota_condition("shop", "Succeeded", "Enforced").await?;
    cluster.api.try_create(&one_cpu_pod).await?.ensure_denied("used=3, held=0")
}

async fn exempt_namespaces_are_neither_counted_nor_denied(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(2, build_quota("tools").hard("pods", 1)).await?;
    cluster.api.create(&build_pod("tools-0")).await?;
    cluster
        .api
        .create(&build_configuration(json!({})).with("spec/exemptNamespaces", json!(["tools-0"])))
        .await?;
    let status =
        cluster.wait_for_quota_condition("tools", "Succeeded", "skips exempt tools-0").await?;
    assert_eq!(status["namespaces"], json!(["tools-1"]));
    cluster.api.create_all(&["tools-0", "tools-1", "tools-0"].map(build_pod)).await?;
    cluster.api.try_create(&build_pod("tools-1")).await?.ensure_denied("exceeded quota: tools")?;

    cluster.route_to([]).await?;
    cluster.api.create(&build_pod("tools-0")).await?;
    cluster.route_to_all().await
}

async fn a_quota_on_only_exempt_namespaces_reports_the_reason(cluster: &mut Cluster) -> Result<()> {
    let system = json!([{"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}]);
    cluster
        .api
        .create(&build_quota("system").hard("pods", 0).with("spec/namespaceSelectors", system))
        .await?;
    let expected_message = "Selects only exempt namespaces: kube-system";
    cluster
        .wait_for_quota_condition("system", "OnlyExemptNamespaces", expected_message)
        .await
        .map(drop)
}
