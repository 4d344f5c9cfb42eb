//! Compilation and validation of specs, and evaluation of their sources.

use plimsoll_api::{GlobalCustomQuotaSpec, Mode};
use serde_json::{Value, json};

use super::{build_pod, build_spec, compile_valid, evaluate_source, get_only_error};
use crate::quota::custom::{
    EvaluationError, LazyObject, Quota, RequiredFields, set_replicas, validate_update,
};
use crate::quota::webhook_rules::{CountedResource, build_quota_webhooks};
use crate::quota::{QuotaKind, QuotaReference};
use crate::testing::{assert_contains, build_labels, decode, parse_quantity};

#[test]
fn sources_add_up_in_any_order_and_may_be_negative() {
    let mut sources = [
        json!({"kind": "Pod", "op": "sub", "path": ".spec.replicas"}),
        json!({"kind": "Pod", "op": "count"}),
        json!({"kind": "Pod", "op": "count", "selectors": [{"matchLabels": {"tier": "x"}}, {"matchLabels": {"tier": "paid"}}]}),
        json!({"kind": "Pod", "op": "count", "selectors": [{"matchLabels": {"tier": "paid"}, "fieldSelectors": [".x"]}]}),
        json!({"apiVersion": "example.com/v1", "kind": "Pod", "op": "count"}),
    ];
    for _ in 0..sources.len() {
        assert_eq!(
            compile_valid(json!(sources)).evaluate_object(&build_pod()).amount,
            parse_quantity("-1")
        );
        sources.rotate_left(1);
    }
}

#[test]
fn an_object_outside_the_scope_is_not_evaluated() {
    let mut quota_spec = build_spec(1, json!([{"kind": "Pod", "path": ".metadata.name"}]));
    for (tier, expected) in [("free", None), ("paid", Some(EvaluationError::NotAQuantity))] {
        quota_spec.quota.scope_selectors = decode(&json!([{"matchLabels": {"tier": tier}}]));
        let evaluation = Quota::compile("", "cap", &quota_spec).0.evaluate_object(&build_pod());
        assert_eq!(evaluation.error.map(|it| it.cause), expected);
    }
}

#[test]
fn a_list_item_gets_its_kind_and_a_deep_object_is_an_error() {
    let quota = compile_valid(
        json!([{"kind": "Pod", "op": "count", "selectors": [{"fieldSelectors": [".kind=Pod"]}]}]),
    );
    let evaluate = |json: &str| quota.evaluators()[0].evaluate(&LazyObject::new(json, "v1", "Pod"));
    assert!(evaluate("{}").is_matched);
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    assert_eq!(evaluate(&deep).error.map(|it| it.cause), Some(EvaluationError::TooDeep));
}

#[test]
fn an_invalid_source_has_a_specific_error() {
    for (source, expected) in [
        (json!({}), "[0].op: add and sub need a path or cel"),
        (json!({"op": "count", "path": ".a"}), "count takes neither"),
        (json!({"op": "count", "whenMissing": "Refuse"}), "count reads no field"),
        (json!({"path": ".a", "cel": "1"}), "either path or cel"),
        (json!({"op": "count", "kind": "*"}), "no wildcards"),
        (json!({"op": "count", "kind": "pods"}), "such as Deployment"),
        (json!({"op": "count", "apiVersion": "*/v1"}), "no wildcards"),
        (json!({"op": "count", "kind": "Node"}), "never intercepted"),
        (json!({"op": "count", "selectors": [{"matchLabels": {"a b": "c"}}]}), "not a label key"),
        (json!({"op": "count", "selectors": vec![json!({}); 65]}), "at most 64"),
        (json!({"cel": "1".repeat(70_000)}), "may take 65536 bytes"),
    ] {
        assert_contains(&get_only_error(source), expected);
    }
}

#[test]
fn only_a_limit_lowered_below_the_usage_is_rejected() {
    let build_quota_spec =
        |limit: i32, path: &str| build_spec(limit, json!([{"kind": "Pod", "path": path}]));
    let count_errors = |old: &GlobalCustomQuotaSpec, new: &GlobalCustomQuotaSpec| {
        let [before, after] = [old, new].map(|it| Quota::compile("", "cap", it));
        validate_update(Some((old, &before)), (new, &after), parse_quantity("8")).len()
    };
    for (from, to, expected) in [(10, 8, 0), (10, 7, 1), (4, 5, 0), (4, 4, 0), (4, 0, 1)] {
        assert_eq!(
            count_errors(&build_quota_spec(from, ".a"), &build_quota_spec(to, ".a")),
            expected,
            "{from} to {to}"
        );
    }
    assert_eq!(count_errors(&build_quota_spec(10, ".a"), &build_quota_spec(1, ".b")), 0);
    assert_eq!(count_errors(&build_quota_spec(10, "bad"), &build_quota_spec(11, "bad")), 0);
    let [mut old, mut new] = [build_quota_spec(10, ".a"), build_quota_spec(1, ".a")];
    (old.quota.mode, new.quota.mode) = (Mode::Audit, Mode::Audit);
    assert_eq!(count_errors(&old, &new), 0);
}

#[test]
fn a_namespaced_quota_selects_its_namespace_alone() {
    let quota =
        Quota::compile("team", "cap", &build_spec(1, json!([{"kind": "Pod", "op": "count"}]))).0;
    assert_eq!(
        ["team", "other", ""].map(|it| quota.selects(it, &build_labels(&[]))),
        [true, false, false]
    );
    let reference = QuotaReference { kind: QuotaKind::Custom, namespace: "team", name: "cap" };
    assert_eq!(QuotaReference::parse(quota.name()), reference);
}

#[test]
fn only_updates_that_a_source_reads_are_intercepted() {
    for (source, required_fields, expected) in [
        (json!({"op": "count"}), RequiredFields::Nothing, "create-0"),
        (
            json!({"op": "count", "selectors": [{"matchLabels": {"a": "b"}}]}),
            RequiredFields::Labels,
            "create-0 relabel-0",
        ),
        (json!({"path": ".metadata.annotations.a"}), RequiredFields::Metadata, "create-0 edit-0"),
        (json!({"cel": "object.spec.a"}), RequiredFields::Whole, "create-0 edit-0 scale-0"),
    ] {
        let mut source: Value = source;
        source["kind"] = "ReplicationController".into();
        let quota = compile_valid(json!([source]));
        assert_eq!(quota.evaluators()[0].required_fields(), required_fields);
        let kind = "replicationcontrollers";
        let counted_resource = CountedResource {
            quota: &quota,
            is_enforced: true,
            group_resource: kind,
            required_fields,
            is_cluster_scoped: false,
            has_scale: true,
        };
        let webhooks = build_quota_webhooks(&[], &[counted_resource], &[], &Default::default());
        assert_eq!(webhooks.iter().map(|it| &*it.name).collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn set_replicas_creates_a_missing_field() {
    assert_eq!(set_replicas(json!({}), ".spec.a.b", 2), Some(json!({"spec": {"a": {"b": 2}}})));
    assert_eq!(set_replicas(json!({"spec": 1}), ".spec.a", 2), None);
}

#[test]
fn a_forged_target_cannot_affect_other_namespaces() {
    let quota =
        Quota::compile("team", "cap", &build_spec(1, json!([{"kind": "Pod", "op": "count"}]))).0;
    for (resource, scope, is_accepted) in [
        ("pods", "namespace", true),
        ("pods", "root", false),
        ("*", "namespace", false),
        ("a.b", "namespace", false),
    ] {
        let targets = [decode(
            &json!({"version": "v1", "kind": "Pod", "resource": resource, "scope": scope}),
        )];
        assert_eq!(quota.find_target(&quota.evaluators()[0], &targets).is_some(), is_accepted);
    }
}

#[test]
fn a_missing_field_is_an_error_only_with_when_missing_refuse() {
    for (language, text, amount, is_missing) in [
        ("path", ".spec.containers[*].cpu", "1250m", true),
        ("path", ".spec.containers[?(@.cpu)].cpu", "1250m", false),
        ("cel", "object.spec.replicas + object.spec.absent", "3", true),
        ("cel", "object.spec.?absent.orValue(4)", "4", false),
        ("cel", "[]", "0", true),
    ] {
        let lenient = evaluate_source(json!({language: text}));
        assert_eq!((lenient.amount, lenient.error), (parse_quantity(amount), None), "{text}");
        let strict = evaluate_source(json!({language: text, "whenMissing": "Refuse"}));
        let expected = (lenient.amount, is_missing.then_some(EvaluationError::Missing));
        assert_eq!((strict.amount, strict.error.map(|error| error.cause)), expected, "{text}");
    }
}

#[test]
fn a_selector_matches_only_if_all_its_tests_pass() {
    for (field_selector, cel, expected) in [
        (".metadata.name=web", "object.spec.replicas == 3", true),
        (".metadata.name=db", "object.spec.replicas == 3", false),
        (".metadata.name=web", "object.spec.replicas == 4", false),
    ] {
        let selector = json!({"fieldSelectors": [field_selector], "celExpressions": [cel]});
        let evaluation = evaluate_source(json!({"op": "count", "selectors": [selector]}));
        assert_eq!((evaluation.is_matched, evaluation.error), (expected, None), "{selector}");
    }
}

#[test]
fn an_expression_error_has_the_path_of_its_field() {
    let count_matching = |selector: Value| json!({"op": "count", "selectors": [selector]});
    let regex_calls = vec!["'a'.matches('a')"; 17];
    for (source, expected) in [
        (json!({"path": ".a".repeat(513)}), "[0].path: may have 1024 characters"),
        (json!({"cel": "1".repeat(4097)}), "[0].cel: may have 4096 characters"),
        (json!({"cel": "object.a == 1"}), "[0].cel: must give a number"),
        (count_matching(json!({"fieldSelectors": [".a>1"]})), "fieldSelectors[0]: expected ="),
        (count_matching(json!({"celExpressions": ["1"]})), "celExpressions[0]: must give true"),
        (count_matching(json!({"celExpressions": regex_calls})), "celExpressions[16]: a quota may"),
    ] {
        assert_contains(&get_only_error(source), expected);
    }
}

#[test]
fn an_oversized_stored_spec_is_not_retained() {
    let spec = build_spec(1, json!([{"kind": "Pod", "cel": "1".repeat(1 << 20)}]));
    let (quota, errors) = Quota::compile("shop", "large", &spec);
    assert_contains(&errors[0].message, "may take 65536 bytes");
    assert!(quota.spec().sources.is_empty());
    assert_eq!(quota.limit(), parse_quantity("1"));
}
