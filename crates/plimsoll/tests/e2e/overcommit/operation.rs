//! The Events, watches and writes of overcommit, and its behaviour in an outage.

use plimsoll_sandbox::Verb;

use super::support::*;
use crate::harness::*;

async fn is_watched(cluster: &Cluster, kind: &str) -> Result<bool> {
    Ok(cluster.replicas[0].get_metrics().await?.contains(&format!("watch=\"{kind}\"")))
}

pub(super) async fn nothing_is_intercepted_or_watched_without_a_class(
    cluster: &mut Cluster,
) -> Result<()> {
    ensure!(
        !cluster.list_webhook_names(MUTATING_CONFIGURATION).await?.concat().contains("overcommit")
    );
    for kind in ["pods", "limitranges", "horizontalpodautoscalers.autoscaling", "deployments.apps"]
    {
        ensure!(!is_watched(cluster, kind).await?, "{kind} are watched");
    }
    Ok(())
}

pub(super) async fn a_class_in_audit_mode_reports_and_changes_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    create_class_and_namespace(cluster, build_overcommit_class("trial").with("spec/mode", "Audit"))
        .await?;
    let expected_change =
        "(cpu 0.2, memory 0.75) would change requests: cpu of app from 1000m to 200m";
    let response =
        cluster.api.try_create(&build_pod_with_cpu_limit("trial", "1").named("tried")).await?;
    response
        .ensure_warning(&format!("Audit, not changed: OvercommitClass trial {expected_change}"))?;
    ensure_equal(
        [format_first_requests(&response.body), format_annotations(&response.body)],
        ["1 -", ""],
    )?;
    cluster
        .wait_for_event(
            "trial",
            &format!("tried OvercommitAudited: OvercommitClass trial {expected_change}"),
        )
        .await?;
    ensure_equal(
        cluster
            .sum_metric("overcommit_calls_total", &[("class", "trial"), ("outcome", "audited")])
            .await?,
        1.0,
    )?;
    Ok(())
}

pub(super) async fn the_configuration_puts_every_class_in_audit_mode(
    cluster: &mut Cluster,
) -> Result<()> {
    let expected_change =
        "(cpu 0.2, memory 0.75) would change requests: cpu of app from 1000m to 200m";
    cluster.replace_configuration(json!({"mode": "Audit"})).await?;
    cluster
        .wait_for_condition(
            &build_overcommit_class("dense"),
            "Succeeded",
            "Auditing, changes nothing",
        )
        .await?;
    wait_for_requests(cluster, &build_pod_with_cpu_limit("dense", "1"), "1 -")
        .await?
        .ensure_warning(expected_change)?;
    let missing_class_pod = build_pod_with_cpu_limit("dense", "1").label(CLASS_LABEL, "nowhere");
    cluster
        .api
        .dry_run(&missing_class_pod)
        .await?
        .ensure_warning("Audit, not refused: the pod's label")?;
    cluster.replace_configuration(build_fail_closed_spec(json!({}))).await?;
    cluster
        .wait_for_condition(&build_overcommit_class("dense"), "Succeeded", "Enforced")
        .await
        .map(drop)
}

pub(super) async fn events_are_emitted_only_for_stored_pods(cluster: &mut Cluster) -> Result<()> {
    create_class_and_namespace(cluster, build_overcommit_class("told")).await?;
    let pod = build_pod_with_cpu_limit("told", "1").named("real");
    cluster.api.dry_run(&pod.clone().named("dry")).await?.ensure_admitted()?;
    let invalid = pod.clone().named("refused").with("spec/restartPolicy", "Sometimes");
    cluster.api.try_create(&invalid).await?.ensure_invalid("restartPolicy")?;
    cluster.api.create(&build_pod_with_cpu_limit("told", "0").named("unscaled")).await?;
    cluster.api.create(&pod).await?;
    let build_limit_change = |amount| [("/containers/0/resources/limits/cpu", amount)];
    resize_pod(cluster, &pod, "?dryRun=All", &build_limit_change("3")).await?.ensure_admitted()?;
    resize_pod(cluster, &pod, "", &build_limit_change("2")).await?.ensure_admitted()?;
    cluster.wait_for_event("told", "real OvercommitAppliedOnResize").await?;
    let mut events = cluster.list_events("told").await?;
    events.sort();
    let expected_note = "Requests follow OvercommitClass told (cpu 0.2, memory 0.75)";
    ensure_equal(
        events,
        ["OvercommitApplied", "OvercommitAppliedOnResize"]
            .map(|reason| format!("real {reason}: {expected_note}")),
    )?;
    Ok(())
}

pub(super) async fn scaling_a_pod_makes_no_api_read(cluster: &mut Cluster) -> Result<()> {
    let pod = build_pod_with_cpu_limit("told", "1").named("real");
    let proxy = cluster.replicas[0].proxy()?;
    proxy.clear_requests();
    wait_for_requests(cluster, &pod.named("free"), "200m -").await?;
    let is_read = |verb| matches!(verb, Verb::Get | Verb::List);
    ensure_equal(proxy.count_requests(|it| is_read(it.verb) && it.resource != "leases"), 0)
}

async fn count_missed_pods(cluster: &Cluster) -> Result<f64> {
    cluster.sum_metric("overcommit_missed_pods", &[("class", "told")]).await
}

pub(super) async fn a_restart_writes_nothing(cluster: &mut Cluster) -> Result<()> {
    cluster
        .ensure_restart_writes_nothing(async |cluster| {
            ensure_equal(count_missed_pods(cluster).await?, 0.0)
        })
        .await
}

pub(super) async fn an_outage_fails_open_or_closed_and_missed_pods_are_counted(
    cluster: &mut Cluster,
) -> Result<()> {
    let pod = build_pod_with_cpu_limit("told", "1").named("missed");
    cluster.route_to([]).await?;
    cluster.api.dry_run(&pod).await?.ensure_failed(500, "failed calling webhook \"overcommit-0")?;
    cluster.api.dry_run(&build_pod_with_cpu_limit("default", "1")).await?.ensure_admitted()?;

    // The configuration can be updated while no replica is reachable.
    cluster.replace_configuration(json!({})).await?;
    wait_for_requests(cluster, &pod, "1 -").await?;
    cluster.api.create(&pod).await?;
    cluster.wait_for_event("told", "missed OvercommitMissed: OvercommitClass told").await?;
    ensure_equal(count_missed_pods(cluster).await?, 1.0)?;

    cluster.stop_replica(0).await?;
    cluster.api.create(&pod.clone().named("unseen")).await?;
    cluster.add_replicas(1).await?;
    wait_until(async || ensure_equal(count_missed_pods(cluster).await?, 2.0)).await?;
    cluster.api.delete(&pod.path()).await?;
    wait_until(async || ensure_equal(count_missed_pods(cluster).await?, 1.0)).await
}

pub(super) async fn one_break_glass_command_suspends_both_configurations(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.replace_configuration(build_fail_closed_spec(json!({}))).await?;
    let pod = build_pod_with_cpu_limit("dense", "1");
    cluster.route_to([]).await?;
    wait_until(async || cluster.api.dry_run(&pod).await?.ensure_failed(500, "failed calling"))
        .await?;
    cluster.stop_replica(0).await?;
    cluster.enable_break_glass().await?;
    wait_for_requests(cluster, &pod, "1 -").await?;
    let invalid = build_overcommit_class("faulty").with("spec/cpuOvercommit", 7);
    wait_until(async || cluster.api.create(&invalid).await).await?;
    cluster.add_replicas(1).await?;
    cluster
        .wait_for_condition(&build_overcommit_class("dense"), "Suspended", "break-glass")
        .await?;
    cluster.clear_break_glass().await?;
    Ok(())
}

pub(super) async fn a_stored_invalid_class_scales_nothing(cluster: &mut Cluster) -> Result<()> {
    let invalid = build_overcommit_class("faulty").with("spec/cpuOvercommit", 7);
    let pod = build_pod_with_cpu_limit("dense", "1");
    cluster.wait_for_condition(&invalid, "InvalidSpec", "spec.cpuOvercommit").await?;
    wait_for_requests(cluster, &pod.clone().label(CLASS_LABEL, "faulty"), "1 -")
        .await?
        .ensure_warning("is invalid")?;
    Ok(())
}

pub(super) async fn a_deleted_mutating_configuration_is_restored(
    cluster: &mut Cluster,
) -> Result<()> {
    let pod = build_pod_with_cpu_limit("dense", "1");
    let owners =
        cluster.api.get(MUTATING_CONFIGURATION).await?["metadata"]["ownerReferences"].take();
    ensure_equal(get_text(&owners[0]["kind"]), "ClusterRole")?;
    cluster.api.delete(MUTATING_CONFIGURATION).await?;
    wait_until(async || {
        ensure_equal(
            &cluster.api.get(MUTATING_CONFIGURATION).await?["metadata"]["ownerReferences"],
            &owners,
        )
    })
    .await?;
    wait_for_requests(cluster, &pod, "200m -").await.map(drop)
}

pub(super) async fn deleting_the_last_class_removes_its_webhooks_and_watches(
    cluster: &mut Cluster,
) -> Result<()> {
    ensure!(is_watched(cluster, "pods").await? && is_watched(cluster, "limitranges").await?);
    cluster.api.delete(&build_overcommit_class("any").collection_path()).await?;
    let cluster = &*cluster;
    wait_until(async || {
        ensure!(
            !cluster
                .list_webhook_names(MUTATING_CONFIGURATION)
                .await?
                .concat()
                .contains("overcommit")
        );
        ensure!(!is_watched(cluster, "pods").await? && !is_watched(cluster, "limitranges").await?);
        Ok(())
    })
    .await
}
