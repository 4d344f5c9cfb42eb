//! Scenarios that are slow or hard to reproduce on a real cluster.

use plimsoll_api::Mode;
use plimsoll_quantity::ResourceList;
use serde_json::json;

use super::model::{CPU, Model};
use crate::ClusterSettings;
use crate::pool::allocations::{MAX_GRANTS_PER_NAMESPACE, MAX_STATUS_BYTES};
use crate::pool::claim_status::select_claims_in_use;
use crate::pool::validation::{collect_warnings, validate_pool, validate_pool_update};
use crate::testing::{assert_contains, decode, parse_quantity};

fn get_ready_condition(cluster: &Model, claim: &str) -> (String, String) {
    let ready = cluster.get_claim_status(claim).conditions.remove(0);
    (ready.reason, ready.message)
}

fn get_used_cpu(cluster: &Model) -> String {
    cluster.get_pool("main").status.allocation.used[CPU].to_string()
}

#[test]
fn a_late_quota_increase_by_a_stale_leader_is_fenced() {
    let mut cluster = Model::with_pool(4, json!({}));
    cluster.run_until_stable();
    cluster.claim_cpu("a1", 4);
    let old_view = cluster.clone();
    let old = cluster.store_plan(&old_view).remove(0);

    cluster.claims.clear();
    cluster.claim_cpu("b1", 4);
    cluster.run_until_stable();
    for view in [old_view, cluster.clone()] {
        cluster.reconcile_namespace(&view, &old, "a");
        cluster.run_quota_controller("a", true);
    }
    assert_eq!(
        [cluster.get_enforced_limit("a"), cluster.get_enforced_limit("b")],
        ["0", "4"].map(|it| Some(parse_quantity(it)))
    );
}

#[test]
fn a_cleared_status_is_rebuilt() {
    let mut cluster = Model::with_pool(4, json!({}));
    cluster.claim_cpu("a1", 3);
    cluster.run_until_stable();
    cluster.pools.get_mut("main").unwrap().status = None;
    cluster.claim_cpu("a1", 2);
    cluster.run_until_stable();
    assert_eq!(cluster.get_enforced_limit("a"), Some(parse_quantity("2")));
}

#[test]
fn an_invalid_update_of_a_claim_or_a_pool_loses_no_grant() {
    let mut cluster = Model::with_pool(4, json!({}));
    cluster.claim_cpu("a1", 3);
    cluster.run_until_stable();
    for (requested, reason, expected_message) in [
        (json!({CPU: -1}), "InvalidSpec", "is negative"),
        (json!({}), "InvalidSpec", "at least one amount"),
        (json!({"pods": 1}), "KeyNotOffered", "does not offer pods; it offers requests.cpu"),
    ] {
        cluster.apply_claim("a1", json!({"claim": requested}));
        cluster.run_until_stable();
        assert_eq!(
            (&*get_ready_condition(&cluster, "a1").0, &*get_used_cpu(&cluster)),
            (reason, "3")
        );
        assert_contains(&get_ready_condition(&cluster, "a1").1, expected_message);
    }
    cluster.claims.clear();
    cluster.apply_pool("main", 4, json!({"selectors": [{"matchLabels": {"not a key": "x"}}]}));
    cluster.run_until_stable();
    assert_eq!(
        (cluster.get_enforced_limit("a"), &*get_used_cpu(&cluster)),
        (Some(parse_quantity("3")), "3")
    );
    assert_eq!(cluster.get_pool("main").status.conditions[0].reason, "InvalidSpec");
}

#[test]
fn only_capacity_in_use_passes_to_a_newer_claim_of_the_same_namespace() {
    for (is_ordered, pods, limits) in [
        (false, 0, ["0", "4"]),
        (true, 0, ["0", "4"]),
        (false, 3, ["4", "0"]),
        (true, 4, ["4", "0"]),
    ] {
        let mut cluster = Model::with_pool(4, json!({"config": {"orderedQueue": is_ordered}}));
        ["a1", "b1", "a2"].into_iter().for_each(|name| cluster.claim_cpu(name, 4));
        cluster.run_until_stable();
        cluster.run_pods("a", pods);
        cluster.claims.remove("a1");
        cluster.run_until_stable();
        let actual = [cluster.get_enforced_limit("a"), cluster.get_enforced_limit("b")];
        assert_eq!(
            actual,
            limits.map(|it| Some(parse_quantity(it))),
            "ordered {is_ordered}, {pods} pods"
        );
    }
}

#[test]
fn a_terminating_namespace_retains_capacity_until_it_is_deleted() {
    let mut cluster = Model::with_pool(4, json!({}));
    cluster.claim_cpu("a1", 3);
    cluster.run_until_stable();
    cluster.namespaces.get_mut("a").unwrap().is_terminating = true;
    cluster.quotas.retain(|(namespace, _), _| namespace != "a");
    cluster.run_until_stable();
    assert_eq!((&*get_used_cpu(&cluster), cluster.get_enforced_limit("a")), ("3", None));
    cluster.namespaces.remove("a");
    cluster.run_until_stable();
    assert_eq!(get_used_cpu(&cluster), "0");
}

#[test]
fn a_claim_with_no_pool_is_assigned_by_capacity_then_name_and_not_reassigned() {
    let mut cluster = Model::with_pool(2, json!({}));
    cluster.apply_pool("spare", 5, json!({}));
    cluster.apply_pool("audit", 9, json!({"mode": "Audit"}));
    for (name, cpu) in [("a1", 2), ("b1", 2), ("c1", 4)] {
        cluster.claim_cpu(name, cpu);
    }
    cluster.run_until_stable();
    let pools = |cluster: &Model| {
        ["a1", "b1", "c1"].map(|it| cluster.get_claim_status(it).pool.unwrap().name)
    };
    assert_eq!(pools(&cluster), ["main", "spare", "main"]);
    cluster.apply_pool("main", 20, json!({}));
    cluster.run_until_stable();
    assert_eq!(pools(&cluster), ["main", "spare", "main"]);
}

#[test]
fn a_claim_with_no_pool_avoids_a_blocked_queue_and_gets_freed_capacity_by_age() {
    let mut cluster = Model::with_pool(2, json!({"config": {"orderedQueue": true}}));
    cluster.apply_pool("spare", 2, json!({}));
    for (name, cpu) in [("a1", 9), ("a2", 2), ("b1", 2)] {
        cluster.claim_cpu(name, cpu);
    }
    cluster.apply_claim("c1", json!({"pool": "spare", "claim": {CPU: 2}}));
    cluster.run_until_stable();
    let holders =
        |cluster: &Model| Vec::from_iter(cluster.get_pool("spare").status.claims.into_keys());
    assert_eq!(holders(&cluster), ["a"]);
    cluster.claims.remove("a2");
    cluster.run_until_stable();
    assert_eq!(holders(&cluster), ["b"]);
}

#[test]
fn an_ordered_queue_blocks_only_exhausted_keys() {
    let quota = json!({"hard": {CPU: 3, "pods": 3}});
    let mut cluster =
        Model::with_pool(0, json!({"quota": quota, "config": {"orderedQueue": true}}));
    cluster.claim_cpu("a1", 5);
    cluster.apply_claim("b1", json!({"claim": {CPU: 1, "pods": 9}}));
    cluster.apply_claim("c1", json!({"claim": {CPU: 0, "pods": 1}}));
    cluster.run_until_stable();
    let positions = ["a1", "b1", "c1"].map(|it| cluster.get_claim_status(it).queue_position);
    assert_eq!(positions, [Some(1), Some(2), None]);
    assert_eq!(
        json!(cluster.get_pool("main").status.exhaustions),
        json!({CPU: {"available": "3", "requesting": "5"}})
    );
}

#[test]
fn a_grant_rewrites_only_the_front_of_a_long_queue() {
    let mut cluster = Model::with_pool(4, json!({}));
    let names: Vec<_> = (0..30).map(|index| format!("a{index}")).collect();
    names.iter().for_each(|name| cluster.claim_cpu(name, 5));
    cluster.run_until_stable();
    let before = cluster.clone();
    cluster.claim_cpu("b1", 1);
    cluster.run_until_stable();
    assert_eq!(
        names
            .iter()
            .filter(|name| before.get_claim_status(name) != cluster.get_claim_status(name))
            .count(),
        20
    );
}

#[test]
fn the_pool_status_is_bounded_in_claims_and_in_bytes() {
    let mut cluster = Model::with_pool(1, json!({}));
    (0..=MAX_GRANTS_PER_NAMESPACE).for_each(|index| cluster.claim_cpu(&format!("a{index}"), 0));
    cluster.run_until_stable();
    assert_contains(
        &get_ready_condition(&cluster, &format!("a{MAX_GRANTS_PER_NAMESPACE}")).1,
        "can record no more",
    );

    let key = |index| (format!("requests.example.com/{index:060}"), json!(0));
    let many_keys: serde_json::Map<_, _> = (0..100).map(key).collect();
    let mut cluster = Model::with_pool(0, json!({"quota": {"hard": many_keys}}));
    (0..90)
        .for_each(|index| cluster.apply_claim(&format!("a{index}"), json!({"claim": many_keys})));
    cluster.store_plan(&cluster.clone());
    let status = cluster.get_pool("main").status;
    assert!(status.queued_count > 0 && json!(status.claims).to_string().len() <= MAX_STATUS_BYTES);
}

#[test]
fn claims_in_use_exclude_defaults_and_weigh_keys_equally() {
    let mut cluster = Model::default();
    cluster.apply_claim("a-bytes", json!({"claim": {"memory": "1Gi"}}));
    cluster.apply_claim("a-both", json!({"claim": {"memory": "900Mi", "cpu": 2}}));
    let grants: Vec<_> = cluster.claims.values().map(|claim| (claim, &claim.requested)).collect();
    let used: ResourceList = decode(&json!({"memory": "1Gi", "cpu": 2}));
    let select_in_use =
        |defaults| Vec::from_iter(select_claims_in_use(&used, &decode(&defaults), grants.clone()));
    assert_eq!(select_in_use(json!({"memory": "124Mi"})), [&cluster.claims["a-both"].uid]);
    assert_eq!(select_in_use(json!({})).len(), 2);
    assert_eq!(select_in_use(json!({"memory": "1Gi", "cpu": 2})).len(), 0);
}

#[test]
fn a_pool_is_checked_for_errors_and_overlaps() {
    let cluster = Model::with_pool(4, json!({}));
    let invalid = cluster
        .build_pool("x", -1, json!({"defaults": {"cores": 1}, "maxPerNamespace": {"pods": 1}}))
        .into();
    let paths: Vec<_> = validate_pool(None, &invalid).into_iter().map(|error| error.path).collect();
    assert_eq!(
        paths,
        ["spec.quota.hard[requests.cpu]", "spec.defaults[cores]", "spec.maxPerNamespace[pods]"]
    );
    assert_eq!(validate_pool(Some(&invalid), &invalid), []);

    let collect_pool_warnings = |overrides| {
        let pool = cluster.build_pool("x", 1, overrides);
        collect_warnings(&pool.spec, &pool.clone().into(), &[&cluster.get_pool("main")]).join("\n")
    };
    assert_contains(
        &collect_pool_warnings(json!({"quota": {"hard": {"cpu": 1}}})),
        "pool main also limits cpu",
    );
    assert_eq!(collect_pool_warnings(json!({"quota": {"hard": {"pods": 1}}})), "");
    assert_eq!(collect_pool_warnings(json!({"selectors": [{"matchLabels": {"pool": "no"}}]})), "");
}

#[test]
fn a_pending_claim_is_explained_in_one_unit() {
    let mut cluster = Model::with_pool(2, json!({"maxPerNamespace": {CPU: 3}}));
    cluster.apply_claim("a1", json!({"claim": {CPU: "2500m"}}));
    cluster.apply_claim("b1", json!({"claim": {CPU: "3250m"}}));
    cluster.run_until_stable();
    assert_contains(&get_ready_condition(&cluster, "a1").1, "requested=2500m, available=2000m");
    assert_contains(
        &get_ready_condition(&cluster, "b1").1,
        "at most requests.cpu=3000m, and this claim would exceed that by requests.cpu=250m",
    );
}

#[test]
fn a_shrink_below_the_grants_is_enforced_unless_the_cluster_is_in_audit() {
    let mut cluster = Model::with_pool(4, json!({}));
    cluster.claim_cpu("a1", 3);
    cluster.run_until_stable();
    let (old, new) = (cluster.get_pool("main"), cluster.build_pool("main", 2, json!({})));
    for (mode, expected) in [(Mode::Enforce, true), (Mode::Audit, false)] {
        let settings = ClusterSettings { mode, ..ClusterSettings::default() };
        let result =
            validate_pool_update(&settings, Some(&old), (&new.spec, &new.clone().into()), &[]);
        let (message, is_enforced) = result.denial.unwrap();
        assert_contains(&message, "cannot be lowered from 4 to 2 while 3 is claimed");
        assert_eq!(is_enforced, expected);
    }
}
