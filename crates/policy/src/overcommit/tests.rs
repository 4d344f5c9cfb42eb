use std::sync::Arc;

use plimsoll_api::{OvercommitClass, PlimsollConfigurationSpec};
use serde_json::{Value, json};

use super::webhook_rules::build_overcommit_webhooks;
use super::*;
use crate::common::selector::Selector;
use crate::common::well_known::OVERCOMMIT_ANNOTATION_KEYS;
use crate::objects::{Bounds, LimitRange, NANOS_PER_MILLI, Target, WorkloadKind, list_pod_owners};
use crate::testing::{assert_contains, build_labels, decode, parse_quantity};

const LABEL: &str = "plimsoll.dev/overcommit-class";

fn build_class(name: &str, year: u32, mut spec: Value) -> Arc<Class> {
    for (field, default) in [("cpuOvercommit", 0.2), ("memoryOvercommit", 0.75)] {
        spec.as_object_mut().unwrap().entry(field).or_insert(default.into());
    }
    let metadata = json!({"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
    Class::compile(&decode::<OvercommitClass>(&json!({"metadata": metadata, "spec": spec}))).into()
}

fn build_class_set(classes: &[Arc<Class>], settings: Value) -> ClassSet {
    let spec: PlimsollConfigurationSpec = decode(&json!({"overcommit": settings}));
    ClassSet::new(classes.iter().cloned(), Settings::compile(&spec))
}

fn select_default_class(spec: Value) -> ClassSelection {
    let mut spec = spec;
    spec["isDefault"] = true.into();
    build_class_set(&[build_class("dense", 2020, spec)], json!({})).select_class(
        "shop",
        &build_labels(&[]),
        &Default::default(),
    )
}

fn build_pod(metadata: Value, resources: Value) -> Value {
    json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "resources": resources}]}})
}

fn mutate_pod(selection: &ClassSelection, pod: &Value) -> Value {
    mutate_pod_in_context(selection, pod, &PodContext::default())
}

fn mutate_pod_in_context(selection: &ClassSelection, pod: &Value, context: &PodContext) -> Value {
    let mut pod = pod.clone();
    if let Some(patch) = decide_pod(selection, &decode(&pod), None, context).patch {
        json_patch::patch(&mut pod, &serde_json::from_str::<json_patch::Patch>(&patch).unwrap())
            .unwrap();
    }
    pod
}

#[test]
fn a_ratio_is_parsed_exactly_or_rejected_with_the_reason() {
    let compile = |ratio: Value| build_class("a", 2020, json!({"cpuOvercommit": ratio}));
    for (input, expected) in [
        (json!(0.0001), "0.0001"),
        (json!(0.1 + 0.2), "0.3"),
        (json!("0.29"), "0.29"),
        (json!(1), "1"),
    ] {
        let class = compile(input);
        assert_eq!((&class.errors[..], class.annotation_values[1].as_str()), (&[][..], expected));
    }
    for (input, expected_message) in [
        (json!(0), "not from 0.0001 to 1"),
        (json!(-0.5), "not from 0.0001 to 1"),
        (json!(1.0001), "not from 0.0001 to 1"),
        (json!(0.12345), "more than four decimals; use 0.1235"),
        (json!("half"), "not a number"),
        (json!(null), "not a number"),
    ] {
        assert_contains(&compile(input).errors[0].to_string(), expected_message);
    }
}

#[test]
fn a_pattern_that_is_too_long_or_too_large_is_rejected() {
    let get_first_error = |pattern: &str| {
        build_class("a", 2020, json!({"excludedNamespaces": pattern})).errors[0].to_string()
    };
    assert_contains(&get_first_error(&"a".repeat(513)), "longer than 512 bytes");
    assert_contains(&get_first_error("((a{100}){100}){100}"), "size limit");
}

#[test]
fn unknown_fields_survive_and_missing_requests_are_added() {
    let mut before = build_pod(
        json!({"novel": 1, "annotations": {"a": "\"b\""}}),
        json!({"limits": {"cpu": 1}, "novel": [2]}),
    );
    before["spec"]["novel"] = json!({"x": null});
    let mut expected = before.clone();
    expected["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "200m"});
    for (key, value) in OVERCOMMIT_ANNOTATION_KEYS.into_iter().zip(["dense", "0.2", "0.75"]) {
        expected["metadata"]["annotations"][key] = value.into();
    }
    let selection = select_default_class(json!({}));
    assert_eq!(mutate_pod(&selection, &before), expected);
    assert_eq!(
        decide_pod(&selection, &decode(&expected), None, &PodContext::default()).patch,
        None
    );
}

#[test]
fn invalid_zero_and_oversized_limits_are_not_scaled() {
    let selection = select_default_class(json!({"strategy": "Override"}));
    for (request, limit) in [("2", "1"), ("0", "0"), ("1e30", "1e30")] {
        let before =
            build_pod(json!({}), json!({"requests": {"cpu": request}, "limits": {"cpu": limit}}));
        assert_eq!(mutate_pod(&selection, &before)["spec"], before["spec"]);
    }
    let mirror = build_pod(
        json!({"annotations": {"kubernetes.io/config.mirror": "x"}}),
        json!({"limits": {"cpu": 1}}),
    );
    assert_eq!(mutate_pod(&selection, &mirror), mirror);
}

#[test]
fn a_pod_at_the_annotation_size_limit_is_scaled_without_annotations() {
    let annotations = json!({"a": "x".repeat((256 << 10) - 20)});
    let after = mutate_pod(
        &select_default_class(json!({})),
        &build_pod(json!({"annotations": annotations}), json!({"limits": {"cpu": 1}})),
    );
    assert_eq!(after["metadata"]["annotations"], annotations);
    assert_eq!(after["spec"]["containers"][0]["resources"]["requests"]["cpu"], "200m");
}

#[test]
fn the_min_request_passes_the_ratio_as_kubernetes_computes_it() {
    let millis = |count: i128| plimsoll_quantity::Quantity::from_nanos(count * NANOS_PER_MILLI);
    let mut inexact_count = 0;
    for ratio in 1000..3000 {
        let bounds = Bounds { min: None, max: None, ratio: Some(millis(ratio)) };
        let min_request = bounds.compute_min_request(Resource::Cpu, millis(ratio));
        assert!(bounds.allows_ratio(min_request, millis(ratio)), "{ratio}");
        assert!(!bounds.allows_ratio(min_request - millis(1), millis(ratio)), "{ratio}");
        inexact_count += usize::from(min_request > parse_quantity("1"));
    }
    assert!(inexact_count > 0);
}

#[test]
fn the_oldest_default_wins_and_the_others_report_it() {
    let default = |name, year| build_class(name, year, json!({"isDefault": true}));
    let classes = [default("a", 2021), default("c", 2020), default("b", 2020)];
    let class_set = build_class_set(&classes, json!({}));
    assert_eq!(class_set.default_class(), Some("b"));
    let reason = |class| {
        build_status(&class_set, (class, 1), None, None, jiff::Timestamp::UNIX_EPOCH)
            .conditions
            .remove(0)
            .reason
    };
    assert_eq!(
        classes.each_ref().map(|it| reason(it)),
        ["AnotherDefault", "AnotherDefault", "Succeeded"]
    );
}

#[test]
fn only_a_pod_created_after_the_last_class_update_is_missed() {
    let format_timestamp = |year: u32| format!("{year}-01-01T00:00:00Z");
    let edits = json!([
        {"time": format_timestamp(2022), "fieldsV1": {"f:spec": {}}},
        {"time": format_timestamp(2030), "fieldsV1": {"f:status": {}}},
    ]);
    let edited = Class::compile(&decode(&json!({
        "metadata": {"name": "dense", "creationTimestamp": format_timestamp(2020), "managedFields": edits},
        "spec": {"cpuOvercommit": 0.2, "memoryOvercommit": 1, "isDefault": true},
    })));
    let edited = build_class_set(&[edited.into()], json!({})).select_class(
        "shop",
        &build_labels(&[]),
        &Default::default(),
    );
    let is_missed = |selection: &ClassSelection, year: u32, annotations: Value| {
        let metadata =
            json!({"creationTimestamp": format_timestamp(year), "annotations": annotations});
        let pod = decode(&build_pod(metadata, json!({"limits": {"cpu": 1}})));
        matches!(
            inspect_pod(selection, &pod, &PodContext::default()),
            Some(PodScalingState::Missed(_))
        )
    };
    assert!(is_missed(&select_default_class(json!({})), 2021, json!({})));
    assert!(!is_missed(&select_default_class(json!({})), 2019, json!({})));
    assert!(!is_missed(&edited, 2021, json!({})));
    assert!(is_missed(&edited, 2023, json!({})));
    assert!(is_missed(
        &edited,
        2023,
        json!({OVERCOMMIT_ANNOTATION_KEYS[0]: "other", OVERCOMMIT_ANNOTATION_KEYS[1]: "1"})
    ));
}

#[test]
fn exactly_the_pods_that_could_have_a_class_are_intercepted_once() {
    let restriction =
        json!({"namespaceSelector": {"matchLabels": {"tier": "low"}}, "allowedClasses": ["a"]});
    let class_set = build_class_set(
        &[build_class("a", 2020, json!({}))],
        json!({"restrictions": [restriction]}),
    );
    let entries = build_overcommit_webhooks(&class_set, &["kube-system".into()]);
    let matches = |selector, pairs: &[_]| {
        Selector::compile(selector, "").unwrap().matches(&build_labels(pairs))
    };
    let (named, low) = ((LABEL, "a"), ("tier", "low"));
    for name in ["shop", "kube-system"] {
        for namespace_labels in [&[][..], &[named], &[low], &[named, low]] {
            for pod in [&[][..], &[named]] {
                let namespace =
                    [namespace_labels, &[("kubernetes.io/metadata.name", name)]].concat();
                let calls = entries.iter().filter(|(entry, pods)| {
                    matches(&entry.namespace_selector, &namespace) && matches(pods, pod)
                });
                let is_expected = name == "shop" && namespace_labels.len() + pod.len() > 0;
                assert_eq!(calls.count(), usize::from(is_expected), "{namespace:?} {pod:?}");
            }
        }
    }
}

#[test]
fn owners_come_from_the_index_or_else_from_names() {
    let list_owner_names = |kind: &str, name: &str, cached_owner: Option<Option<Target>>| {
        let group = if kind == "Job" { "batch/v1" } else { "apps/v1" };
        let owner = json!({"apiVersion": group, "kind": kind, "name": name, "controller": true});
        let pod = decode(
            &json!({"metadata": {"labels": {"pod-template-hash": "5d4"}, "ownerReferences": [owner]}}),
        );
        let is_top_level = |kind| matches!(kind, WorkloadKind::Deployment | WorkloadKind::CronJob);
        let owner_chain = list_pod_owners(&pod, |kind, _| {
            if is_top_level(kind) { Some(None) } else { cached_owner.clone() }
        });
        owner_chain.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    assert_eq!(list_owner_names("ReplicaSet", "web-5d4", None), ["Deployment web"]);
    assert_eq!(list_owner_names("ReplicaSet", "web-5d4", Some(None)), ["ReplicaSet web-5d4"]);
    assert_eq!(list_owner_names("ReplicaSet", "web-two", None), ["ReplicaSet web-two"]);
    assert_eq!(list_owner_names("Job", "backup-29981234", None), ["CronJob backup"]);
    let custom = Target::new("example.com/v1", "Database", "main");
    assert_eq!(
        list_owner_names("StatefulSet", "db", Some(Some(custom))),
        ["StatefulSet db", "Database main"]
    );
}

#[test]
fn scaling_is_reverted_if_an_injected_sidecar_would_make_the_pod_invalid() {
    let item = json!({"type": "Pod", "maxLimitRequestRatio": {"cpu": 5}});
    let mut context = PodContext::default();
    context
        .limit_ranges
        .push(LimitRange::from_object(&decode(&json!({"spec": {"limits": [item]}}))).into());
    let selection = select_default_class(json!({}));
    let run_webhook = |pod: &Value| mutate_pod_in_context(&selection, pod, &context);
    let first = run_webhook(&build_pod(json!({}), json!({"limits": {"cpu": 1}})));
    for (request, limit, expected) in [
        ("100m", "2", ["1", "100m"]),
        ("2", "2", ["200m", "400m"]),
        // This pod is rejected with or without the class.
        ("100m", "20", ["200m", "100m"]),
    ] {
        let resources = json!({"requests": {"cpu": request}, "limits": {"cpu": limit}});
        let mut injected = first.clone();
        let containers = injected["spec"]["containers"].as_array_mut().unwrap();
        containers.push(json!({"name": "sidecar", "resources": resources}));
        let second = run_webhook(&injected);
        for (index, expected) in expected.into_iter().enumerate() {
            assert_eq!(
                second["spec"]["containers"][index]["resources"]["requests"]["cpu"],
                expected
            );
        }
        assert_eq!(run_webhook(&second), second);
    }
}

#[test]
fn changed_requests_are_listed_in_one_unit_for_each_resource() {
    let pod = build_pod(json!({}), json!({"limits": {"cpu": 1, "memory": "1Gi"}}));
    let selection = select_default_class(json!({"mode": "Audit"}));
    assert_contains(
        &decide_pod(&selection, &decode(&pod), None, &PodContext::default()).warnings[0],
        "cpu of app from 1000m to 200m, memory of app from 1024Mi to 768Mi",
    );
}
