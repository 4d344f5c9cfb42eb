//! Denial messages.

use plimsoll_quantity::Shortfall;
use serde_json::json;

use crate::objects::cost::{CostSource, Pod};
use crate::quota::denial::{describe_held_in_flight, describe_hold_limit, describe_over_limit};
use crate::testing::{assert_contains, compile_valid_quota, decode, parse_quantity};

fn build_shortfall(key: &str, amounts: [&str; 4]) -> Shortfall {
    let [requested, used, held, hard] = amounts.map(parse_quantity);
    Shortfall { key: key.into(), requested, used, held, hard, ..Shortfall::default() }
}

#[test]
fn a_denial_lists_sorted_amounts_in_the_format_of_the_limit() {
    let pods = build_shortfall("pods", ["1", "100", "0", "100"]);
    let memory = build_shortfall("memory", ["1073741824", "1073741824", "536870912", "2Gi"]);
    assert_eq!(
        describe_over_limit("team-a", "shop", &[pods, memory]),
        "exceeded quota: team-a, memory: requested=1024Mi, used=1024Mi, held=512Mi, hard=2048Mi, excess=512Mi; \
         pods: requested=1, used=100, held=0, hard=100, excess=1. The held requests are in other \
         namespaces, which the quota's status names. Ask for less, free some in the \
         quota's namespaces, or have the limit raised (plimsoll usage -n shop)."
    );
}

#[test]
fn the_advice_depends_on_the_cause() {
    let too_big = describe_over_limit("a", "shop", &[build_shortfall("cpu", ["3", "0", "0", "2"])]);
    assert_contains(&too_big, "The request alone is over the limit");

    let contended =
        describe_held_in_flight("a", "shop", &[build_shortfall("pods", ["1", "8", "2", "10"])]);
    assert_contains(&contended, "exceeded quota: a, pods: requested=1, used=8, held=2, hard=10");
    assert_contains(&contended, "held by requests in flight or reserved by another replica");
}

#[test]
fn a_denial_separates_holds_from_reservations_and_locates_them() {
    let pods = build_shortfall("pods", ["1", "0", "4", "10"]);
    let pods =
        Shortfall { held_in_namespace: parse_quantity("4"), reserved: parse_quantity("2"), ..pods };
    let message = describe_hold_limit("a", "shop", &[pods]);
    assert_contains(&message, "used=0, held=4, reserved=2, hard=10, excess=0");
    assert_contains(&message, "The held requests are in this namespace. At most half");
}

#[test]
fn a_denial_of_a_cluster_scoped_object_suggests_no_command() {
    let message = describe_over_limit(
        "Tenant/shop",
        "",
        &[build_shortfall("namespaces", ["1", "2", "0", "2"])],
    );
    assert!(message.ends_with("or have namespaceOptions.quota raised."), "{message}");
}

#[test]
fn a_denial_for_unspecified_resources_names_at_most_ten_containers() {
    let containers: Vec<_> = (0..12).map(|n| json!({"name": format!("c{n}")})).collect();
    let pod: Pod = decode(&json!({"spec": {"containers": containers}}));
    let quota = compile_valid_quota(json!([{}]), json!({"hard": {"limits.cpu": 1}}));
    let denial = quota.check_required_resources(&pod, &pod.compute_usage()).unwrap();
    assert_contains(&denial, "must specify limits.cpu for: c0, c1,");
    assert_contains(&denial, "c9 and 2 more. Set these in each container's resources");
}
