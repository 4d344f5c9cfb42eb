use std::sync::Arc;

use plimsoll_policy::AUDIT_PREFIX;
use plimsoll_policy::pool::READY_LABEL;
use serde_json::{Value, json};

use super::{gate, validation};
use crate::context::Context;
use crate::features::pool::cache::{self, Pools};
use crate::features::testing::*;

fn build_pool(mode: &str) -> Value {
    json!({
        "metadata": {"name": "shared", "uid": "pool"},
        "spec": {
            "mode": mode,
            "selectors": [{"matchLabels": {"team": "shop"}}],
            "quota": {"hard": {"requests.cpu": "4"}},
        },
    })
}

/// The pool stays cached until the second value is dropped.
fn cache_pool(mode: &str) -> (Arc<Pools>, impl Sized) {
    let pools = Arc::new(Pools::new(Context::for_test()));
    let sink = cache::build_sink(&pools);
    deliver_list(&sink, &[build_pool(mode)]);
    (pools, sink)
}

async fn review_quota_deletion(pools: &Pools, name: &str) -> Value {
    let quota = json!({"metadata": {"name": name, "namespace": "shop"}});
    let review = TestReview::new("resourcequotas", quota, Value::Null);
    decode_response(validation::review(pools, review.at_path("/pools")).await)
}

#[tokio::test]
async fn only_the_quota_of_an_existing_pool_is_protected() {
    let (pools, _sink) = cache_pool("Enforce");
    let response = review_quota_deletion(&pools, "plimsoll-pool-shared").await;
    assert_denied(&response, 403, "is managed by pool shared");
    assert_eq!(review_quota_deletion(&pools, "plimsoll-pool-other").await["allowed"], true);
}

#[tokio::test]
async fn an_auditing_pool_only_warns_about_a_write_of_its_quota() {
    let (pools, _sink) = cache_pool("Audit");
    let response = review_quota_deletion(&pools, "plimsoll-pool-shared").await;
    assert_eq!(response["allowed"], true);
    assert!(response["warnings"][0].as_str().unwrap().starts_with(AUDIT_PREFIX), "{response}");
}

#[tokio::test]
async fn the_tenant_warning_applies_only_to_an_enforcing_pool() {
    let pools = Pools::new(Context::for_test());
    pools.tenant_warning.get_or_init(|| Box::new(|_| Some("affects a Tenant".into())));
    for (mode, expects_warning) in [("Enforce", true), ("Audit", false)] {
        let review = TestReview::new("resourcepools.plimsoll.dev", Value::Null, build_pool(mode));
        let response =
            decode_response(validation::review_pool(&pools, review.at_path("/policies")));
        assert_eq!(response["warnings"].to_string().contains("affects a Tenant"), expects_warning);
    }
}

#[tokio::test]
async fn the_ready_label_is_removed_if_it_is_new_or_the_namespace_joins_a_pool() {
    let (pools, _sink) = cache_pool("Enforce");
    for (old_labels, new_labels, expects_removal) in [
        (json!({}), json!({READY_LABEL: "true"}), true),
        (json!({READY_LABEL: "true"}), json!({READY_LABEL: "true", "team": "shop"}), true),
        (json!({READY_LABEL: "true"}), json!({READY_LABEL: "true", "team": "other"}), false),
    ] {
        let [old, new] = [old_labels, new_labels].map(|labels| build_namespace("shop", labels));
        let review = TestReview::new("namespaces", old, new);
        let response = decode_response(gate::review(&pools, review.at_path("/pool-gate")).await);
        let has_removal = response["patch"].as_str().is_some_and(|it| it.contains("pool-ready"));
        assert_eq!(has_removal, expects_removal, "{response}");
    }
}
