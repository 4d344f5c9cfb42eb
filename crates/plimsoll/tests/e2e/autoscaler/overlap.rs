//! One active autoscaler for each target.

use futures::future::try_join_all;

use super::support::*;
use crate::harness::*;

const TARGET_CONFLICT: &str = "VerticalPodAutoscaler first acts on Deployment web already";

fn build_update_mode_patch(mode: &str) -> Value {
    json!({"spec": {"updatePolicy": {"updateMode": mode}}})
}

async fn list_target_locks(cluster: &Cluster, namespace: &str) -> Result<Vec<Value>> {
    let mut leases = cluster.api.list(&get_leases_path()).await?;
    leases
        .retain(|it| get_text(&it["spec"]["holderIdentity"]).starts_with(&format!("{namespace}/")));
    Ok(leases)
}

pub(super) async fn a_second_active_autoscaler_on_a_target_is_rejected(
    cluster: &mut Cluster,
) -> Result<()> {
    create_namespace_with_deployment(cluster, "shop").await?;
    create_namespace_with_deployment(cluster, "blog").await?;
    ensure_equal(list_target_locks(cluster, "shop").await?.len(), 0)?;
    let first = build_vpa("shop").named("first");
    cluster.api.try_create(&first).await?.ensure_no_warnings()?;
    cluster.api.try_create(&build_vpa("shop")).await?.ensure_invalid(TARGET_CONFLICT)?;
    wait_on_every_replica(cluster, &build_vpa("shop"), |response| {
        response.ensure_invalid(TARGET_CONFLICT)
    })
    .await?;
    Ok(())
}

pub(super) async fn targets_are_compared_by_group_and_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let with_api_version =
        |version: Value| build_vpa("shop").with("spec/targetRef/apiVersion", version);
    cluster
        .api
        .try_create(&with_api_version(Value::Null))
        .await?
        .ensure_invalid(TARGET_CONFLICT)?;
    cluster
        .api
        .try_create(&with_api_version("apps/v1beta2".into()))
        .await?
        .ensure_invalid(TARGET_CONFLICT)?;
    cluster.api.try_create(&with_api_version("example.com/v1".into())).await?.ensure_admitted()?;
    cluster.api.try_create(&build_vpa("blog")).await?.ensure_no_warnings()?;
    Ok(())
}

pub(super) async fn a_katalyst_vpa_conflicts_with_an_upstream_vpa(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.api.try_create(&build_katalyst_vpa("shop")).await?.ensure_invalid(TARGET_CONFLICT)?;
    let off = build_katalyst_vpa("shop").with("spec/updatePolicy/podUpdatingStrategy", "Off");
    cluster.api.try_create(&off).await?.ensure_invalid(TARGET_CONFLICT)?;
    Ok(())
}

pub(super) async fn an_inactive_vpa_is_admitted_and_cannot_be_activated(
    cluster: &mut Cluster,
) -> Result<()> {
    let first = build_vpa("shop").named("first");
    let inactive = build_vpa("shop").named("adviser").with("spec/updatePolicy/updateMode", "Off");
    cluster.api.try_create(&inactive).await?.ensure_no_warnings()?;
    cluster
        .api
        .try_patch(&inactive.path(), build_update_mode_patch("Recreate"))
        .await?
        .ensure_invalid(TARGET_CONFLICT)?;
    cluster
        .api
        .try_patch(&first.path(), build_update_mode_patch("Initial"))
        .await?
        .ensure_no_warnings()
        .map(drop)
}

pub(super) async fn a_released_target_is_available_immediately(
    cluster: &mut Cluster,
) -> Result<()> {
    let [first, inactive] = ["first", "adviser"].map(|name| build_vpa("shop").named(name));
    // Neither a stalled watch nor the previous autoscaler's target lock blocks the update.
    cluster.proxies().for_each(|proxy| proxy.stall_watches("verticalpodautoscalers", true));
    cluster.api.patch(&first.path(), build_update_mode_patch("Off")).await?;
    cluster
        .api
        .try_patch(&inactive.path(), build_update_mode_patch("Recreate"))
        .await?
        .ensure_admitted()?;
    let denial = cluster.api.try_create(&build_katalyst_vpa("shop")).await?;
    denial.ensure_invalid("VerticalPodAutoscaler adviser acts on Deployment web already")?;
    cluster.proxies().for_each(|proxy| proxy.clear_faults());

    wait_on_every_replica(cluster, &build_katalyst_vpa("shop"), |response| {
        response.ensure_invalid("adviser acts on")
    })
    .await?;
    cluster
        .api
        .patch(&inactive.path(), json!({"metadata": {"finalizers": ["example.com/keep"]}}))
        .await?;
    cluster.api.delete(&inactive.path()).await?;
    cluster.api.create(&build_katalyst_vpa("shop").named("heir")).await?;
    cluster.api.patch(&inactive.path(), json!({"metadata": {"finalizers": null}})).await.map(drop)
}

pub(super) async fn of_concurrent_creates_exactly_one_succeeds(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.api.create(&build_namespace("race")).await?;
    cluster.route_to_all().await?;
    let count_denials = async |index: usize| {
        cluster.replicas[index]
            .sum_metric("autoscaler_checks_total", &[("rule", "overlap"), ("outcome", "refused")])
            .await
    };
    let before = [count_denials(0).await?, count_denials(1).await?];
    let (api, _cpu_permit) = (cluster.api.without_retry(), acquire_exclusive_cpu().await?);
    for iteration in 0..10 {
        let autoscalers = build_both_vpas("race").into_iter().cycle().take(8);
        let autoscalers: Vec<_> = autoscalers
            .map(|it| it.with("spec/targetRef/name", format!("web-{iteration}")))
            .collect();
        let responses =
            try_join_all(autoscalers.iter().map(|autoscaler| api.try_create(autoscaler))).await?;
        let (admitted, denied): (Vec<_>, Vec<_>) =
            responses.into_iter().partition(|it| it.code == 201);
        ensure_equal(admitted.len(), 1)?;
        for denial in denied {
            // The response is 429 until the admitted autoscaler is stored.
            let code = if denial.message().contains("concurrently acquiring") { 429 } else { 422 };
            denial.ensure_failed(code, get_text(&admitted[0].body["metadata"]["name"]))?;
        }
    }
    ensure!(
        count_denials(0).await? > before[0] && count_denials(1).await? > before[1],
        "a replica made no decision"
    );
    Ok(())
}

pub(super) async fn the_target_lock_of_a_failed_write_expires(cluster: &mut Cluster) -> Result<()> {
    cluster.api.create(&build_namespace("lost")).await?;
    let never_stored = build_vpa("lost").named("ghost").with("metadata/uid", "ghost");
    send_create_review(cluster, 0, &never_stored, false).await?.ensure_admitted()?;
    let next = build_katalyst_vpa("lost").named("next");
    let denial = cluster.api.without_retry().try_create(&next).await?;
    denial.ensure_failed(
        429,
        "VerticalPodAutoscaler ghost is concurrently acquiring Deployment web; if that write fails",
    )?;

    let lock =
        list_target_locks(cluster, "lost").await?.pop().context("there is no target lock")?;
    let lease = Object::new("coordination.k8s.io/v1", "Lease")
        .in_namespace(NAMESPACE)
        .named(get_text(&lock["metadata"]["name"]));
    cluster
        .api
        .patch(&lease.path(), json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}))
        .await?;
    wait_until(async || cluster.api.ensure_absent(&lease.path()).await).await?;
    cluster.api.create(&next).await.map(drop)
}

pub(super) async fn an_outage_fails_open_and_the_recheck_emits_an_event(
    cluster: &mut Cluster,
) -> Result<()> {
    create_namespace_with_deployment(cluster, "dark").await?;
    cluster.route_to([]).await?;
    let [first, second] = ["first", "second"].map(|name| build_vpa("dark").named(name));
    cluster.api.try_create(&first).await?.ensure_no_warnings()?;
    cluster.api.try_create(&second).await?.ensure_no_warnings()?;
    cluster.route_to_all().await?;
    cluster
        .wait_for_event(
            "dark",
            &format!("second AutoscalerFlagged: spec.targetRef: {TARGET_CONFLICT}"),
        )
        .await?;
    ensure_equal(cluster.list_events("dark").await?.len(), 1)?;
    let label = json!({"metadata": {"labels": {"tier": "web"}}});
    wait_until(async || {
        cluster.api.try_patch(&second.path(), label.clone()).await?.ensure_warning(TARGET_CONFLICT)
    })
    .await?;
    Ok(())
}

pub(super) async fn a_resolved_conflict_emits_a_cleared_event(cluster: &mut Cluster) -> Result<()> {
    cluster.api.delete(&build_vpa("dark").named("first").path()).await?;
    cluster.wait_for_event("dark", "second AutoscalerCleared").await?;
    Ok(())
}

pub(super) async fn the_target_locks_of_stored_writes_are_deleted(
    cluster: &mut Cluster,
) -> Result<()> {
    wait_until(async || ensure_equal(list_target_locks(cluster, "blog").await?.len(), 0)).await
}
