//! Invalid specs and their errors.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::common::selector::{MAX_SELECTORS, MAX_TERMS, MAX_VALUES};
use crate::quota::standard::{MAX_KEYS, Quota, list_warnings};
use crate::testing::{
    assert_contains, build_labels, build_quota_spec, build_term, compile_valid_quota,
};

/// Asserts that the spec has exactly one error, and returns the compiled remainder.
#[track_caller]
fn assert_only_error(selectors: Value, quota: Value, path: &str, expected: &str) -> Quota {
    let (quota, errors) = Quota::compile("limit", &build_quota_spec(selectors, quota));
    assert_eq!(errors.len(), 1, "{path}: {errors:?}");
    assert_eq!(errors[0].path, path);
    assert_contains(&errors[0].message, expected);
    quota
}

#[track_caller]
fn assert_key_error(key: &str, value: Value, scopes: &[&str], expected: &str) {
    let quota = json!({"hard": {key: value}, "scopes": scopes});
    let compiled =
        assert_only_error(json!([]), quota, &format!("spec.quota.hard[{key}]"), expected);
    assert_eq!(compiled.keys(), []);
}

#[test]
fn unenforceable_keys_are_rejected() {
    for (key, expected) in [
        ("storage", "use requests.storage"),
        ("limits.hugepages-2Mi", "use requests.hugepages-2Mi"),
        ("hugepages-big", "as in hugepages-2Mi"),
        ("deployments", "count/<plural>.<group>"),
        ("a/b/c", "at most 63"),
        ("example.com/gpu", "use requests.example.com/gpu"),
        ("limits.example.com/gpu", "use requests.example.com/gpu"),
        ("requests.example.kubernetes.io/part", "never counted"),
        ("fast.storageclass.storage.k8s.io/storage", "/requests.storage or"),
        ("gpu.deviceclass.resource.k8s.io/gpus", "/devices"),
        ("count/events.events.k8s.io", "never counted"),
        ("count/leases.coordination.k8s.io", "never intercepted"),
        ("count/nodes", "in no namespace"),
        ("count/namespaces", "in no namespace"),
        ("count/quantityledgers.plimsoll.dev", "internal"),
        ("count/deployments", "as in count/deployments.apps"),
        ("count/Deployments.apps", "lower-case"),
    ] {
        assert_key_error(key, json!(1), &[], expected);
    }
}

#[test]
fn invalid_limits_are_rejected() {
    assert_key_error("memory", json!("3GB"), &[], "did you mean G (1000^3) or Gi");
    assert_key_error("memory", json!("2000E"), &[], "largest quantity");
    assert_key_error("cpu", json!(-1), &[], "negative");
    assert_key_error("cpu", json!({"a": 1}), &[], "not a valid limit");
    assert_key_error("pods", json!(1.5), &[], "whole number");
    assert_key_error("count/jobs.batch", json!("500m"), &[], "whole number");
    assert_only_error(json!([]), json!({}), "spec.quota.hard", "at least one");
}

#[test]
fn keys_are_sorted_and_have_a_group_resource() {
    let hard = json!({"cpu": 0.5, "count/jobs.batch": 0, "requests.storage": "1Gi", "requests.a.io/b": 0.0004});
    let quota = compile_valid_quota(json!([]), json!({"hard": hard}));
    let keys =
        quota.keys().iter().map(|key| format!("{} {} {}", key.name, key.group_resource, key.hard));
    let expected = [
        "count/jobs.batch jobs.batch 0",
        "cpu pods 500m",
        "requests.a.io/b pods 1m",
        "requests.storage persistentvolumeclaims 1Gi",
    ];
    assert_eq!(keys.collect::<Vec<_>>(), expected);
}

#[test]
fn keys_must_be_compatible_with_the_scopes() {
    assert_key_error("cpu", json!(1), &["BestEffort"], "ask for no cpu");
    assert_key_error("ephemeral-storage", json!(1), &["Terminating"], "cannot be scoped");
    assert_key_error("count/secrets", json!(1), &["Terminating"], "match only pods");
    assert_key_error("pods", json!(1), &["VolumeAttributesClass"], "only persistentvolumeclaims");
    let allowed = json!({"hard": {"count/pods": 1, "requests.a.io/gpu": 1}, "scopes": ["BestEffort", "BestEffort"]});
    assert_eq!(compile_valid_quota(json!([]), allowed).keys().len(), 2);
}

#[test]
fn invalid_scopes_compile_to_no_keys() {
    let none: &[&str] = &[];
    for (first, name, operator, values, field, expected) in [
        ("BestEffort", "Big", "Exists", none, "scopeName", "is not a scope"),
        ("BestEffort", "NotBestEffort", "Exists", none, "scopeName", "contradicts"),
        ("PriorityClass", "PriorityClass", "DoesNotExist", none, "scopeName", "contradicts"),
        (
            "VolumeAttributesClass",
            "VolumeAttributesClass",
            "DoesNotExist",
            none,
            "scopeName",
            "contradicts",
        ),
        (
            "BestEffort",
            "VolumeAttributesClass",
            "Exists",
            none,
            "scopeName",
            "no object matches both",
        ),
        ("BestEffort", "Terminating", "DoesNotExist", none, "operator", "only the operator Exists"),
        ("BestEffort", "PriorityClass", "Is", none, "operator", "is not an operator"),
        ("BestEffort", "PriorityClass", "In", none, "values", "at least one value"),
        ("BestEffort", "PriorityClass", "In", &["High"], "values", "no class can be named"),
        ("BestEffort", "PriorityClass", "Exists", &["high"], "values", "takes no values"),
    ] {
        let terms = json!([{"scopeName": name, "operator": operator, "values": values}]);
        let quota = json!({"hard": {"pods": 1}, "scopes": [first], "scopeSelector": {"matchExpressions": terms}});
        let path = format!("spec.quota.scopeSelector.matchExpressions[0].{field}");
        assert_eq!(assert_only_error(json!([]), quota, &path, expected).keys(), []);
    }
    let opposites = json!({"hard": {"pods": 1}, "scopes": ["Terminating", "NotTerminating"]});
    assert_only_error(json!([]), opposites, "spec.quota.scopes[1]", "contradicts");
}

#[test]
fn an_invalid_selector_is_skipped_and_the_others_apply() {
    let build_selector = |term: Value| json!({"matchExpressions": [term]});
    for (selector, field, expected) in [
        (json!({"matchLabels": {"a b": "c"}}), ".matchLabels", "not a label key"),
        (json!({"matchLabels": {"a": "-"}}), ".matchLabels", "not a label value"),
        (
            build_selector(build_term("", "Exists", &[])),
            ".matchExpressions[0].key",
            "not a label key",
        ),
        (
            build_selector(build_term("a", "Gt", &["1"])),
            ".matchExpressions[0].operator",
            "use In, NotIn",
        ),
        (
            build_selector(build_term("a", "NotIn", &[])),
            ".matchExpressions[0].values",
            "at least one",
        ),
        (
            build_selector(build_term("a", "In", &["b", "*"])),
            ".matchExpressions[0].values[1]",
            "\"*\"",
        ),
        (
            build_selector(build_term("a", "In", &["b"; MAX_VALUES + 1])),
            ".matchExpressions[0].values",
            "at most 5000",
        ),
        (
            json!({"matchExpressions": vec![build_term("a", "Exists", &[]); MAX_TERMS + 1]}),
            "",
            "at most 32",
        ),
    ] {
        let selectors = json!([{"matchLabels": {"team": "a"}}, selector]);
        let path = format!("spec.namespaceSelectors[1]{field}");
        let quota = assert_only_error(selectors, json!({"hard": {"pods": 1}}), &path, expected);
        assert!(quota.selects(&build_labels(&[("team", "a")])));
        assert!(!quota.selects(&build_labels(&[("a", "b")])));
    }
}

#[test]
fn the_numbers_of_keys_and_selectors_are_limited() {
    let hard: BTreeMap<_, _> = (0..=MAX_KEYS).map(|n| (format!("count/k{n}.a.io"), 1)).collect();
    let quota =
        assert_only_error(json!([]), json!({"hard": hard}), "spec.quota.hard", "at most 256");
    assert_eq!(quota.keys().len(), MAX_KEYS);
    let selectors = json!(vec![json!({}); MAX_SELECTORS + 1]);
    assert_only_error(
        selectors,
        json!({"hard": {"pods": 1}}),
        "spec.namespaceSelectors",
        "at most 1000",
    );
}

#[test]
fn an_error_is_one_short_line_for_any_input() {
    let long_text = "x\n".repeat(100_000);
    let (_, errors) = Quota::compile(
        "limit",
        &build_quota_spec(json!([]), json!({"hard": {&long_text: &long_text}})),
    );
    assert_eq!(errors.len(), 2);
    assert!(
        errors.iter().map(ToString::to_string).all(|line| line.len() < 700 && !line.contains('\n'))
    );
}

#[test]
fn selectors_that_match_nothing_cause_a_warning() {
    let format_warnings = |selectors| {
        list_warnings(&build_quota_spec(selectors, json!({"hard": {"pods": 1}}))).join("\n")
    };
    assert_contains(&format_warnings(json!([])), "applies to no namespace");
    let contradictory =
        json!({"matchLabels": {"a": "b"}, "matchExpressions": [build_term("a", "In", &["c"])]});
    assert_contains(
        &format_warnings(json!([{}, contradictory])),
        "spec.namespaceSelectors[1] matches no namespace",
    );
    assert_eq!(format_warnings(json!([{}])), "");
}
