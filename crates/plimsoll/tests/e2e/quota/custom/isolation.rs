//! Bounds on the work that a custom quota causes outside its own namespaces.

use plimsoll_sandbox::{RecordedRequest, Verb};

use super::support::*;
use crate::harness::*;

fn find_request_paths(
    cluster: &Cluster,
    is_match: impl Fn(&RecordedRequest) -> bool,
) -> Vec<String> {
    let requests = cluster.proxies().flat_map(|proxy| proxy.requests());
    requests.filter(is_match).map(|request| request.path).collect()
}

pub(super) async fn a_new_quota_lists_only_its_own_namespace(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("own", 1).await?;
    cluster.api.create(&build_database("own-0", 2)).await?;
    let find_database_lists = |cluster: &Cluster| {
        let is_probe = |it: &RecordedRequest| it.query.trim_start_matches('&') == "limit=1";
        find_request_paths(cluster, |it| {
            it.verb == Verb::List && it.resource == "databases" && !is_probe(it)
        })
    };
    cluster.proxies().for_each(|proxy| proxy.clear_requests());
    let quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("own-0", 9, &[build_database_source()]),
    )
    .await?;
    wait_for_usage(cluster, &quota, "2").await?;
    ensure_equal(
        find_database_lists(cluster),
        ["/apis/example.com/v1/namespaces/own-0/databases"; 2],
    )?;

    // A new limit needs no reevaluation of the objects.
    try_patch_object(cluster, &quota, json!({"spec": {"limit": 8}})).await?.ensure_admitted()?;
    wait_until_ready(cluster, &quota).await?;
    ensure_equal(find_database_lists(cluster).len(), 2)
}

pub(super) async fn a_quota_on_many_namespaces_lists_the_cluster(
    cluster: &mut Cluster,
) -> Result<()> {
    let namespaces = cluster.create_team("vast", 101).await?;
    // Three objects in each namespace, so that the list has more than one page.
    let load = plimsoll_sandbox::Load::new(8, 303);
    cluster
        .send_burst(load, &namespaces, |it| build_database(it, 2))
        .await?
        .ensure_all_admitted()?;
    cluster.proxies().for_each(|proxy| proxy.clear_requests());
    let quota = create_ready_custom_quota(
        cluster,
        build_global_custom_quota("vast", 607, &[build_database_source()]),
    )
    .await?;
    wait_for_usage(cluster, &quota, "606").await?;
    let pages = find_request_paths(cluster, |it| {
        it.resource == "databases" && it.query.contains("limit=250")
    });
    ensure_equal(pages, ["/apis/example.com/v1/databases"; 4])?;
    cluster
        .api
        .try_create(&build_database("vast-100", 2))
        .await?
        .ensure_denied("requested=2, used=606")
}

pub(super) async fn only_a_label_change_reconciles_a_global_quota(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("calm", 2).await?;
    let (quota, api) = (
        create_ready_custom_quota(
            cluster,
            build_global_custom_quota("calm", 9, &[build_database_source()]),
        )
        .await?,
        &cluster.api,
    );
    let db = build_database("calm-0", 2).named("db");
    api.create(&db).await?;
    wait_for_usage(cluster, &quota, "2").await?;
    let sentinel_quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("calm-1", 9, &[build_count_source("v1", "Pod")]),
    )
    .await?;
    let find_status_writes = || {
        find_request_paths(cluster, |it| {
            it.verb == Verb::Write && it.path.ends_with("/calm/status")
        })
    };
    let before = find_status_writes().len();

    let condition = json!([{"type": "Checked", "status": "True"}]);
    api.patch(
        &build_namespace("calm-0").subresource_path("status"),
        json!({"status": {"conditions": condition}}),
    )
    .await?;
    let annotation_patch = json!({"metadata": {"annotations": {"note": "x"}}});
    api.patch(&build_namespace("calm-0").path(), annotation_patch.clone()).await?;
    api.patch(&db.path(), annotation_patch).await?;
    api.create(&build_pod("calm-1")).await?;
    wait_for_usage(cluster, &sentinel_quota, "1").await?;
    ensure_equal(find_status_writes().len(), before)?;

    api.update(&build_namespace("calm-0").label("team", "gone")).await?.ensure_admitted()?;
    wait_for_status_fields(cluster, &quota, json!({"namespaces": ["calm-1"], "usage/used": "0"}))
        .await
        .map(drop)
}

pub(super) async fn a_costly_quota_delays_only_its_own_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("slow", 2).await?;
    let with_items = |count: usize| build_database("slow-0", 1).with("spec/items", vec![1; count]);
    cluster.api.create_all(&[with_items(100), with_items(2000).named("huge")]).await?;
    let quadratic_source = json!({
        "apiVersion": "example.com/v1",
        "kind": "Database",
        "cel": "object.spec.items.map(a, object.spec.items.filter(b, a == b).size())",
    });
    let quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("slow-0", 25_000, &[quadratic_source]),
    )
    .await?;
    let other_quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("slow-1", 1, &[build_database_source()]),
    )
    .await?;
    let status = wait_for_status_fields(
        cluster,
        &quota,
        json!({"usage/used": "10k", "unreadable/0/name": "huge"}),
    )
    .await?;
    ensure_contains(get_text(&status["unreadable"][0]["reason"]), "more than 200000 steps")?;

    let costly_load = cluster.start_background_load([with_items(2000), with_items(2000)]);
    costly_load.wait_for_failures(2, "more than 200000 steps").await?;
    cluster.api.create(&build_database("slow-1", 1)).await?;
    wait_for_usage(cluster, &other_quota, "1").await?;
    ensure_equal(costly_load.stop().await.admitted_count, 0)?;
    cluster.api.create(&with_items(100)).await?;
    wait_for_usage(cluster, &quota, "20k").await?;
    cluster.api.try_create(&with_items(100)).await?.ensure_denied("exceeded quota")
}

pub(super) async fn an_outage_blocks_only_what_could_raise_a_cost(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("down", 3).await?;
    create_ready_custom_quota(cluster, build_custom_quota("down-0", 9, &[build_database_source()]))
        .await?;
    create_ready_custom_quota(
        cluster,
        build_custom_quota("down-1", 9, &[build_count_source("example.com/v1", "Database")]),
    )
    .await?;
    let build_finalized_database = |namespace| {
        build_database(namespace, 1)
            .named("held")
            .with("metadata/finalizers", json!(["example.com/keep"]))
    };
    cluster
        .api
        .create_all(&[build_finalized_database("down-0"), build_finalized_database("down-1")])
        .await?;
    cluster.replicas.clear();

    let api = &cluster.api;
    api.try_create(&build_database("down-0", 1))
        .await?
        .ensure_failed(500, "failed calling webhook")?;
    try_patch_object(cluster, &build_finalized_database("down-0"), build_members_patch(2))
        .await?
        .ensure_failed(500, "failed calling webhook")?;
    api.create_all(&[build_database("down-2", 1), build_pod("down-0")]).await?;
    try_patch_object(cluster, &build_finalized_database("down-1"), build_members_patch(2))
        .await?
        .ensure_admitted()?;
    api.delete(&build_finalized_database("down-0").path()).await?;
    try_patch_object(
        cluster,
        &build_finalized_database("down-0"),
        json!({"metadata": {"finalizers": null}}),
    )
    .await?
    .ensure_admitted()?;
    api.ensure_absent(&build_finalized_database("down-0").path()).await
}
