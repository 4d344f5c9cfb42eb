//! Which namespaces, scopes and kinds a custom quota covers, and Audit mode.

use super::support::*;
use crate::harness::*;

pub(super) async fn a_namespace_quota_applies_inside_a_global_quota(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("wide", 2).await?;
    cluster.create_team("outside", 1).await?;
    let api = &cluster.api;
    api.create_all(&[build_database("wide-0", 1), build_database("outside-0", 3)]).await?;
    create_ready_custom_quota(
        cluster,
        build_global_custom_quota("wide", 6, &[build_database_source()]),
    )
    .await?;
    let namespace_quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("wide-1", 2, &[build_database_source()]),
    )
    .await?;
    api.try_create(&build_database("wide-1", 3))
        .await?
        .ensure_denied(&format_quota_reference(&namespace_quota))?;
    api.create(&build_database("wide-1", 2)).await?;
    Ok(())
}

pub(super) async fn a_global_quota_counts_a_newly_selected_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let api = &cluster.api;
    let quota = build_global_custom_quota("wide", 6, &[]);
    api.update(&build_namespace("outside-0").label("team", "wide")).await?.ensure_admitted()?;
    // The webhook matches the namespace and evaluates its objects during the request, without
    // waiting for the status.
    api.wait_for_denial(&build_database("outside-0", 1), "used=6").await?;
    let usage = json!({"outside-0": "3", "wide-0": "1", "wide-1": "2"});
    let names = json!(["outside-0", "wide-0", "wide-1"]);
    wait_for_status_fields(cluster, &quota, json!({"namespaces": names, "namespaceUsage": usage}))
        .await?;
    Ok(())
}

pub(super) async fn a_global_quota_without_selectors_gets_a_warning(
    cluster: &mut Cluster,
) -> Result<()> {
    let quota = build_global_custom_quota("wide", 6, &[]);
    try_patch_object(cluster, &quota, json!({"spec": {"namespaceSelectors": []}}))
        .await?
        .ensure_warning("applies to no namespace")?;
    cluster.wait_for_condition(&quota, "Succeeded", "selects no namespace").await.map(drop)
}

pub(super) async fn cluster_scoped_kinds_count(cluster: &mut Cluster) -> Result<()> {
    let mut previews = build_count_source("v1", "Namespace");
    previews["selectors"] = json!([{"matchLabels": {"preview": "yes"}}]);
    let quota = build_global_custom_quota(
        "zones",
        2,
        &[build_count_source("example.com/v1", "Zone"), previews],
    );
    let (quota, api) = (
        create_ready_custom_quota(cluster, quota.with("spec/namespaceSelectors", Value::Null))
            .await?,
        &cluster.api,
    );
    let (zone, build_preview_namespace) = (Object::new("example.com/v1", "Zone"), |name| {
        build_namespace(name).label("preview", "yes")
    });
    api.create_all(&[zone.clone(), build_preview_namespace("preview-1"), build_namespace("plain")])
        .await?;
    api.try_create(&zone).await?.ensure_denied("exceeded quota: GlobalCustomQuota/zones")?;
    api.try_create(&build_preview_namespace("preview-2")).await?.ensure_denied("exceeded quota")?;
    api.update(&build_preview_namespace("plain")).await?.ensure_denied("exceeded quota")?;
    wait_for_status_fields(
        cluster,
        &quota,
        json!({"usage/used": "2", "namespaces": ["*"], "targets/0/scope": "root"}),
    )
    .await?;
    api.delete(&quota.path()).await.map(drop)
}

pub(super) async fn audit_warns_and_counts(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("trial", 1).await?;
    let quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("trial-0", 1, &[build_cache_source()]).with("spec/mode", "Audit"),
    )
    .await?;
    let api = &cluster.api;
    api.try_create(&build_cache("trial-0", 2))
        .await?
        .ensure_warning("Audit, not refused: exceeded quota")?;
    api.try_create(&build_cache("trial-0", "x"))
        .await?
        .ensure_warning("Audit, not refused: failed quota")?;
    wait_for_usage(cluster, &quota, "2").await?;
    ensure_equal(cluster.replicas[0].count_decisions("trial-0/cap", "audited").await?, 2.0)
}

fn build_latecomer_quota() -> Object {
    build_custom_quota(
        "late-0",
        2,
        &[build_database_source(), build_count_source("example.com/v1", "Latecomer")],
    )
}

pub(super) async fn a_source_whose_kind_is_not_served_is_reported(
    cluster: &mut Cluster,
) -> Result<()> {
    let quota = build_latecomer_quota();
    cluster.create_team("late", 1).await?;
    let (api, expected_message) =
        (&cluster.api, "spec.sources[1]: the cluster does not serve Latecomer");
    api.try_create(&quota).await?.ensure_warning(expected_message)?;
    cluster.wait_for_condition(&quota, "SourcesNotEnforced", expected_message).await?;
    api.create(&build_database("late-0", 1)).await?;
    Ok(())
}

pub(super) async fn a_source_is_counted_once_its_crd_is_created(
    cluster: &mut Cluster,
) -> Result<()> {
    let api = &cluster.api;
    let quota = build_latecomer_quota();
    let crd = build_crd("example.com", "Latecomer", &["v1"]);
    let latecomer = Object::new("example.com/v1", "Latecomer").in_namespace("late-0");
    api.create(&crd).await?;
    wait_until_ready(cluster, &quota).await?;
    api.create(&latecomer).await?;
    api.try_create(&latecomer).await?.ensure_denied("exceeded quota")?;
    Ok(())
}

pub(super) async fn a_source_is_no_longer_counted_when_its_crd_is_deleted(
    cluster: &mut Cluster,
) -> Result<()> {
    let api = &cluster.api;
    let crd = build_crd("example.com", "Latecomer", &["v1"]);
    let quota = build_latecomer_quota();
    let expected_message = "spec.sources[1]: the cluster does not serve Latecomer";
    api.delete(&crd.path()).await?;
    cluster.wait_for_condition(&quota, "SourcesNotEnforced", expected_message).await?;
    wait_until(async || api.create(&build_database("late-0", 1)).await).await?;
    api.try_create(&build_database("late-0", 1)).await?.ensure_denied("exceeded quota")
}
