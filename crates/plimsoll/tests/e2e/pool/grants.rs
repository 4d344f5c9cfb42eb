//! Which claims a pool grants, and the resulting ResourceQuotas.

use super::support::*;
use crate::harness::*;

const MEMORY: &str = "requests.memory";

pub(super) async fn claims_that_precede_their_pool_report_no_pool(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("early", 1).await?;
    cluster.create_team("outside", 1).await?;
    let early = build_claim("early-0", "early", json!({CPU: 1})).with("spec/pool", "early");
    let outside = build_claim("outside-0", "outside", json!({CPU: 1})).with("spec/pool", "early");
    let negative = build_claim("early-0", "negative", json!({CPU: -5}));
    for (claim, reason) in [(&early, "NoPool"), (&outside, "NoPool"), (&negative, "InvalidSpec")] {
        cluster.api.create(claim).await?;
        wait_for_reason(cluster, claim, "Ready", reason).await?;
    }
    Ok(())
}

pub(super) async fn a_new_pool_grants_waiting_claims(cluster: &mut Cluster) -> Result<()> {
    let early = build_claim("early-0", "early", json!({CPU: 1})).with("spec/pool", "early");
    let pool = build_pool("early").hard(CPU, 2);
    cluster.api.create(&pool).await?;
    wait_for_field(cluster, &early, "status/granted", json!({CPU: "1"})).await?;
    Ok(())
}

pub(super) async fn a_claim_is_granted_once_the_pool_selects_its_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let outside = build_claim("outside-0", "outside", json!({CPU: 1})).with("spec/pool", "early");
    let pool = build_pool("early").hard(CPU, 2);
    ensure_contains(
        &wait_for_reason(cluster, &outside, "Ready", "NoPool").await?,
        "selects this namespace",
    )?;
    set_team_label(cluster, "outside-0", "early").await?;
    wait_for_reason(cluster, &outside, "Exhausted", "NoExhaustions").await?;
    wait_for_field(cluster, &pool, "status/allocation/available", json!({CPU: "0"})).await?;
    Ok(())
}

pub(super) async fn a_claim_of_zero_is_granted(cluster: &mut Cluster) -> Result<()> {
    create_granted_claim(cluster, build_claim("early-0", "zero", json!({CPU: 0}))).await.map(drop)
}

pub(super) async fn a_pool_without_defaults_warns_and_reports_no_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let pool = build_pool("mem").hard(MEMORY, "4Gi").with("spec/config/defaultsZero", false);
    cluster.api.try_create(&pool).await?.ensure_warning("may use any amount")?;
    ensure_contains(
        &wait_for_reason(cluster, &pool, "Ready", "Succeeded").await?,
        "selects no namespace",
    )?;
    wait_for_field(cluster, &pool, "status/allocation/used", json!({MEMORY: "0"})).await?;
    Ok(())
}

pub(super) async fn grants_and_defaults_become_quotas(cluster: &mut Cluster) -> Result<()> {
    let third_quota = build_pool_quota("mem-2", "mem");
    let pool = build_pool("mem");
    let first_quota = build_pool_quota("mem-0", "mem");
    cluster.create_team("mem", 3).await?;
    wait_for_field(cluster, &third_quota, "spec", json!({})).await?;
    create_granted_claim(cluster, build_claim("mem-0", "a", json!({MEMORY: "256Mi"}))).await?;
    create_granted_claim(cluster, build_claim("mem-1", "b", json!({MEMORY: "1Gi"}))).await?;
    create_claim(cluster, build_claim("mem-2", "c", json!({MEMORY: "20Gi"})), "PoolExhausted")
        .await?;
    let defaults = json!({MEMORY: "512Mi", "requests.storage": "8Gi"});
    cluster.api.patch(&pool.path(), json!({"spec": {"defaults": defaults}})).await?;
    wait_for_field(
        cluster,
        &first_quota,
        "spec/hard",
        json!({MEMORY: "768Mi", "requests.storage": "8Gi"}),
    )
    .await?;
    wait_for_field(cluster, &third_quota, "spec/hard", defaults).await?;
    wait_for_field(cluster, &pool, "status/allocation/defaults/requests.storage", json!("24Gi"))
        .await?;
    wait_for_field(cluster, &pool, "status/allocation/used", json!({MEMORY: "1280Mi"})).await?;
    Ok(())
}

pub(super) async fn an_unselected_or_deleted_namespace_leaves_the_pool(
    cluster: &mut Cluster,
) -> Result<()> {
    let second_quota = build_pool_quota("mem-1", "mem");
    let pool = build_pool("mem");
    set_team_label(cluster, "mem-1", "none").await?;
    wait_for_deletion(cluster, &second_quota).await?;
    wait_for_field(cluster, &pool, "status/allocation/used", json!({MEMORY: "256Mi"})).await?;
    cluster.api.delete(&build_namespace("mem-2").path()).await?;
    wait_for_field(cluster, &pool, "status/namespaces", json!(["mem-0"])).await?;
    wait_for_field(cluster, &pool, "metadata/finalizers", Value::Null).await
}

pub(super) async fn a_fitting_claim_skips_an_unordered_queue(cluster: &mut Cluster) -> Result<()> {
    let unordered_pool =
        create_team_with_pool(cluster, 2, build_pool("loose").hard(CPU, 3)).await?;
    wait_for_field(
        cluster,
        &build_pool_quota("loose-0", "loose"),
        "status/hard",
        json!({CPU: "0"}),
    )
    .await?;
    wait_for_field(cluster, &unordered_pool, "spec/defaults", Value::Null).await?;
    let large_claim =
        create_claim(cluster, build_claim("loose-0", "five", json!({CPU: 5})), "PoolExhausted")
            .await?;
    create_granted_claim(cluster, build_claim("loose-1", "three", json!({CPU: 3}))).await?;
    wait_until(async || {
        ensure_contains(
            &wait_for_reason(cluster, &large_claim, "Exhausted", "PoolExhausted").await?,
            "requested=5, available=0",
        )
    })
    .await?;
    wait_for_field(
        cluster,
        &unordered_pool,
        "status/exhaustions",
        json!({CPU: {"available": "0", "requesting": "5"}}),
    )
    .await?;
    ensure_equal(cluster.sum_metric("pool_requesting", &[("pool", "loose")]).await?, 5.0)?;
    Ok(())
}

pub(super) async fn an_ordered_queue_grants_claims_in_order(cluster: &mut Cluster) -> Result<()> {
    let ordered_pool = build_pool("strict").hard(CPU, 3).with("spec/config/orderedQueue", true);
    let ordered_pool = create_team_with_pool(cluster, 2, ordered_pool).await?;
    let large_claim =
        create_claim(cluster, build_claim("strict-0", "five", json!({CPU: 5})), "PoolExhausted")
            .await?;
    let small_claim =
        create_claim(cluster, build_claim("strict-1", "two", json!({CPU: 2})), "QueueExhausted")
            .await?;
    wait_for_field(cluster, &small_claim, "status/queuePosition", json!(2)).await?;
    let status = cluster.api.get(&small_claim.path()).await?["status"].to_string();
    ensure!(
        !status.contains("strict-0") && !status.contains("five"),
        "the status names another team: {status}"
    );
    cluster.api.patch(&ordered_pool.path(), build_hard_patch(json!({CPU: 5}))).await?;
    wait_for_reason(cluster, &large_claim, "Exhausted", "NoExhaustions").await?;
    wait_for_reason(cluster, &small_claim, "Exhausted", "PoolExhausted").await?;
    wait_for_field(cluster, &small_claim, "status/queuePosition", json!(1)).await?;
    wait_until(async || {
        let events = cluster.api.list("/apis/events.k8s.io/v1/namespaces/strict-0/events").await?;
        let mut reasons: Vec<_> = events.iter().map(|event| get_text(&event["reason"])).collect();
        reasons.sort_unstable();
        ensure_equal(reasons, ["Granted", "Queued"])
    })
    .await
}

pub(super) async fn a_queued_increase_keeps_the_existing_grant(
    cluster: &mut Cluster,
) -> Result<()> {
    let pool = create_team_with_pool(cluster, 1, build_pool("grow").hard(CPU, 12)).await?;
    let claim =
        create_granted_claim(cluster, build_claim("grow-0", "one", json!({CPU: 4}))).await?;
    for (requested, reason, granted, available) in [
        (9, "NoExhaustions", "9", "3"),
        (40, "PoolExhausted", "9", "3"),
        (9, "NoExhaustions", "9", "3"),
        (2, "NoExhaustions", "2", "10"),
    ] {
        cluster.api.patch(&claim.path(), build_claim_patch(json!({CPU: requested}))).await?;
        wait_for_reason(cluster, &claim, "Exhausted", reason).await?;
        wait_for_field(cluster, &claim, "status/granted", json!({CPU: granted})).await?;
        wait_for_field(
            cluster,
            &build_pool_quota("grow-0", "grow"),
            "status/hard",
            json!({CPU: granted}),
        )
        .await?;
        wait_for_field(cluster, &pool, "status/allocation/available", json!({CPU: available}))
            .await?;
    }
    Ok(())
}

pub(super) async fn a_claim_with_no_pool_gets_one_that_offers_its_keys(
    cluster: &mut Cluster,
) -> Result<()> {
    let cpu = create_team_with_pool(cluster, 1, build_pool("auto").hard(CPU, 2)).await?;
    let memory = build_pool("auto").named("auto-memory").hard(MEMORY, "2Gi");
    cluster.api.create(&memory).await?;
    for (name, amounts, pool) in
        [("cpu", json!({CPU: 1}), &cpu), ("memory", json!({MEMORY: "1Gi"}), &memory)]
    {
        let claim = create_granted_claim(cluster, build_claim("auto-0", name, amounts)).await?;
        wait_for_field(cluster, &claim, "status/pool/name", json!(pool.name())).await?;
        wait_for_field(cluster, &claim, "spec/pool", Value::Null).await?;
    }
    let storage = build_claim("auto-0", "storage", json!({"requests.storage": "1Gi"}));
    cluster.api.create(&storage).await?;
    ensure_contains(
        &wait_for_reason(cluster, &storage, "Ready", "NoPool").await?,
        "offers requests.storage",
    )?;
    let added_keys = build_hard_patch(json!({"requests.storage": "1Gi", "cpu": 1}));
    cluster
        .api
        .try_patch(&memory.path(), added_keys)
        .await?
        .ensure_warning("pool auto also limits cpu")?;
    wait_for_reason(cluster, &storage, "Exhausted", "NoExhaustions").await?;
    wait_until(async || {
        ensure_contains(
            &wait_for_reason(cluster, &cpu, "Ready", "Succeeded").await?,
            "the lower limit wins",
        )
    })
    .await
}

pub(super) async fn a_pool_cannot_shrink_below_its_claims(cluster: &mut Cluster) -> Result<()> {
    let pool = create_team_with_pool(
        cluster,
        1,
        build_pool("fixed").hard(MEMORY, "4Gi").hard(CPU, 1).hard("pods", 1),
    )
    .await?;
    create_granted_claim(cluster, build_claim("fixed-0", "small", json!({MEMORY: "512Mi"})))
        .await?;
    create_granted_claim(cluster, build_claim("fixed-0", "large", json!({MEMORY: "1Gi"}))).await?;
    for hard in [json!({MEMORY: "8Gi"}), json!({MEMORY: "1536Mi"}), json!({CPU: null})] {
        cluster.api.patch(&pool.path(), build_hard_patch(hard)).await?;
    }
    for memory in [json!("1Gi"), json!(0), Value::Null] {
        let response =
            cluster.api.try_patch(&pool.path(), build_hard_patch(json!({MEMORY: memory}))).await?;
        response.ensure_denied(
            "1536Mi is claimed (largest: fixed-0/large 1024Mi, fixed-0/small 512Mi)",
        )?;
    }
    wait_for_field(
        cluster,
        &build_pool_quota("fixed-0", "fixed"),
        "spec/hard",
        json!({MEMORY: "1536Mi", "pods": "0"}),
    )
    .await
}

pub(super) async fn invalid_pools_and_claims_are_rejected(cluster: &mut Cluster) -> Result<()> {
    let selector = json!([{"matchExpressions": [{"key": "team", "operator": "Like"}]}]);
    for (object, expected_message) in [
        (build_pool("bad").hard(CPU, -1), "is negative"),
        (build_pool("bad").hard(CPU, 1).with("spec/selectors", selector), "spec.selectors[0]"),
        (build_pool("has.dot").hard(CPU, 1), "no dot"),
        (build_claim("fixed-0", "bad", json!({CPU: "-1"})), "is negative"),
        (build_claim("fixed-0", "bad", json!({})), "at least one amount"),
        (build_claim("fixed-0", "bad", json!({"cores": 1})), "spec.claim[cores]"),
    ] {
        cluster.api.try_create(&object).await?.ensure_failed(422, expected_message)?;
    }
    let small = build_claim("fixed-0", "small", Value::Null);
    cluster.api.patch(&small.path(), build_claim_patch(json!({"services": 1}))).await?;
    ensure_contains(
        &wait_for_reason(cluster, &small, "Ready", "KeyNotOffered").await?,
        "does not offer services",
    )?;
    wait_for_field(cluster, &small, "status/granted", json!({MEMORY: "512Mi"})).await
}

pub(super) async fn max_per_namespace_limits_grants(cluster: &mut Cluster) -> Result<()> {
    let pool = build_pool("cap").hard(CPU, 10).with("spec/maxPerNamespace", json!({CPU: 3}));
    create_team_with_pool(cluster, 2, pool.with("spec/config/orderedQueue", true)).await?;
    let first =
        create_granted_claim(cluster, build_claim("cap-0", "first", json!({CPU: 2}))).await?;
    let second =
        create_claim(cluster, build_claim("cap-0", "second", json!({CPU: 2})), "NamespaceCapped")
            .await?;
    create_granted_claim(cluster, build_claim("cap-1", "third", json!({CPU: 3}))).await?;
    cluster.api.delete(&first.path()).await?;
    wait_for_field(cluster, &second, "status/granted", json!({CPU: "2"})).await
}

pub(super) async fn a_grant_of_an_uninstalled_kind_is_released(
    cluster: &mut Cluster,
) -> Result<()> {
    const WIDGETS: &str = "count/widgets.example.com";
    let pool = create_team_with_pool(cluster, 1, build_pool("absent").hard(WIDGETS, 2)).await?;
    let claim =
        create_granted_claim(cluster, build_claim("absent-0", "one", json!({WIDGETS: 2}))).await?;
    wait_for_field(cluster, &build_pool_quota("absent-0", "absent"), "status/used", Value::Null)
        .await?;
    cluster.api.delete(&claim.path()).await?;
    wait_for_field(cluster, &pool, "status/allocation/available", json!({WIDGETS: "2"})).await
}

pub(super) async fn new_scopes_replace_the_quota(cluster: &mut Cluster) -> Result<()> {
    let pool = create_team_with_pool(cluster, 1, build_pool("scoped").hard(CPU, 2)).await?;
    create_granted_claim(cluster, build_claim("scoped-0", "one", json!({CPU: 1}))).await?;
    cluster
        .api
        .patch(&pool.path(), json!({"spec": {"quota": {"scopes": ["Terminating"]}}}))
        .await?;
    let old_quota = build_pool_quota("scoped-0", "scoped");
    wait_for_deletion(cluster, &old_quota).await?;
    let quotas = cluster.api.list(&old_quota.collection_path()).await?;
    let actual: Vec<_> =
        quotas.iter().map(|it| json!([it["spec"]["scopes"], it["status"]["hard"]])).collect();
    ensure_equal(actual, [json!([["Terminating"], {CPU: "1"}])])
}
