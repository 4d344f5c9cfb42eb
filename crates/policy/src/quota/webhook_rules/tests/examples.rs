//! The webhooks of specific quotas.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::NAME_LABEL;
use serde_json::{Value, json};

use crate::quota::standard::Quota;
use crate::quota::webhook_rules::build_quota_webhooks;
use crate::testing::{build_labels, compile_valid_quota, decode};
use crate::webhook_rules::WebhookSpec;

fn compile_pod_quota(selectors: Value) -> Quota {
    compile_valid_quota(selectors, json!({"hard": {"pods": 1}}))
}

fn build_enforcing_webhooks(quotas: &[Quota]) -> Vec<WebhookSpec> {
    let quotas: Vec<_> = quotas.iter().map(|quota| (quota, true)).collect();
    build_quota_webhooks(&quotas, &[], &[], &[("jobs.batch".into(), "v1".into())].into())
}

/// Each rule as `OPERATION group/version resources`.
fn format_rules(webhook: &WebhookSpec) -> Vec<String> {
    let format_rule = |rule: &RuleWithOperations| {
        let [operations, groups, versions, resources] =
            [&rule.operations, &rule.api_groups, &rule.api_versions, &rule.resources]
                .map(|list| list.as_ref().unwrap().join(","));
        format!("{operations} {groups}/{versions} {resources}")
    };
    webhook.rules.iter().map(format_rule).collect()
}

#[test]
fn a_quota_that_selects_nothing_intercepts_nothing() {
    assert_eq!(build_enforcing_webhooks(&[compile_pod_quota(json!([]))]), []);
    let exempt_only = compile_pod_quota(json!([{"matchLabels": {NAME_LABEL: "kube-system"}}]));
    assert_eq!(
        build_quota_webhooks(
            &[(&exempt_only, true)],
            &[],
            &["kube-system".into()],
            &BTreeMap::new()
        ),
        []
    );
}

#[test]
fn resources_with_equal_selectors_share_one_webhook_with_no_conditions() {
    let hard = json!({
        "pods": 1, "services": 1, "count/jobs.batch": 1, "count/buoys.example.com": 1,
        "gpu.deviceclass.resource.k8s.io/devices": 1,
    });
    let [webhook] =
        &build_enforcing_webhooks(&[compile_valid_quota(json!([{}]), json!({"hard": hard}))])[..]
    else {
        panic!()
    };
    let expected = [
        "CREATE /v1 pods,services,services/status",
        "CREATE batch/v1 jobs",
        "CREATE example.com/* buoys",
        "CREATE resource.k8s.io/v1 resourceclaims",
    ];
    assert_eq!(format_rules(webhook), expected);
    assert_eq!(webhook.namespace_selector, LabelSelector::default());
    assert_eq!(webhook.match_conditions, []);
}

#[test]
fn updates_are_intercepted_only_where_they_can_raise_a_key_in_use() {
    for (key, scopes, expected) in [
        ("pods", vec![], ""),
        ("requests.example.com/gpu", vec![], ""),
        ("persistentvolumeclaims", vec![], ""),
        ("pods", vec!["NotTerminating"], ""),
        ("pods", vec!["Terminating"], "UPDATE /v1 pods"),
        ("limits.memory", vec![], "UPDATE /v1 pods/resize"),
        ("services.nodeports", vec![], "UPDATE /v1 services"),
        ("requests.storage", vec![], "UPDATE /v1 persistentvolumeclaims"),
        (
            "a.storageclass.storage.k8s.io/persistentvolumeclaims",
            vec![],
            "UPDATE /v1 persistentvolumeclaims",
        ),
        (
            "persistentvolumeclaims",
            vec!["VolumeAttributesClass"],
            "UPDATE /v1 persistentvolumeclaims",
        ),
    ] {
        let webhooks = build_enforcing_webhooks(&[compile_valid_quota(
            json!([{}]),
            json!({"hard": {key: 1}, "scopes": scopes}),
        )]);
        let updates = &webhooks[1..];
        assert_eq!(
            updates.iter().flat_map(format_rules).collect::<String>(),
            expected,
            "{key} {scopes:?}"
        );
        assert!(updates.iter().all(|webhook| webhook.match_conditions.len() == 1));
    }
}

#[test]
fn thousands_of_teams_share_one_webhook() {
    let compile_team_quota = |n| {
        compile_pod_quota(json!([{"matchLabels": {"team": format!("x{n}"), "managed": "yes"}}]))
    };
    let webhooks = build_enforcing_webhooks(&(0..5000).map(compile_team_quota).collect::<Vec<_>>());
    assert_eq!(webhooks.len(), 1);
    assert!(webhooks[0].selects(&build_labels(&[("team", "x4999"), ("managed", "yes")])));
    assert!(!webhooks[0].selects(&build_labels(&[("team", "x5000"), ("managed", "yes")])));
    assert!(!webhooks[0].selects(&build_labels(&[("team", "x1")])));
}

#[test]
fn selectors_that_will_not_merge_are_widened_no_more_than_needed() {
    let build_widened_terms = |count: usize, match_labels: fn(usize) -> Value| {
        let quotas: Vec<_> = (0..count)
            .map(|n| compile_pod_quota(json!([{"matchLabels": match_labels(n)}])))
            .collect();
        let webhooks = build_enforcing_webhooks(&quotas);
        assert_eq!(webhooks.len(), 1);
        assert!((0..count).all(|n| webhooks[0].selects(&decode(&match_labels(n)))));
        json!(webhooks[0].namespace_selector)["matchExpressions"].take()
    };
    let one_term = build_widened_terms(
        300,
        |n| json!({"team": format!("t{n}"), "zone": format!("z{}", n % 100)}),
    );
    assert_eq!((&one_term[0]["key"], &one_term[0]["operator"]), (&json!("team"), &json!("In")));

    let too_many_bytes = build_widened_terms(9000, |n| json!({"team": format!("{n:063}")}));
    assert_eq!(too_many_bytes, json!([{"key": "team", "operator": "Exists"}]));

    assert_eq!(build_widened_terms(1000, |n| json!({format!("team-{n}"): "yes"})), Value::Null);
}
