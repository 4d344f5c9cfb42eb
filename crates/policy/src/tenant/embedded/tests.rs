//! The end-to-end tests compare the validation of single objects with the API server's.

use serde_json::{Value, json};

use crate::tenant::Tenant;
use crate::tenant::tests::build_tenant;
use crate::testing::{assert_contains, decode};

fn compile_ranges(items: &[Value]) -> Tenant {
    let items = Vec::from_iter(items.iter().map(|item| json!({"limits": [item]})));
    build_tenant("a", json!({"limitRanges": {"items": items}}))
}

fn build_item(limit_type: &str, field: &str, memory: &str) -> Value {
    json!({"type": limit_type, field: {"memory": memory}})
}

#[test]
fn an_invalid_limit_range_is_reported_with_its_field_path() {
    let item = json!({"type": "Container", "default": {"memory": "256Mi"}, "defaultRequest": {"memory": "512Mi"}});
    let tenant = compile_ranges(&[item]);
    assert_eq!(
        Vec::from_iter(tenant.errors.iter().map(ToString::to_string)),
        [
            "spec.limitRanges.items[0].limits[0].defaultRequest[memory]: 512Mi is greater than default, 256Mi"
        ]
    );
    assert!(tenant.policies.is_empty());
}

#[test]
fn contradictory_limit_ranges_are_reported_and_still_applied() {
    for (lower_type, lower_field, upper_type, upper_field) in [
        ("Container", "min", "Container", "max"),
        ("Container", "min", "Container", "default"),
        ("Container", "min", "Container", "defaultRequest"),
        ("Container", "default", "Container", "max"),
        ("Container", "defaultRequest", "Container", "max"),
        ("Container", "min", "Pod", "max"),
        ("Container", "default", "Pod", "max"),
        ("Pod", "min", "Pod", "max"),
    ] {
        let upper = build_item(upper_type, upper_field, "256Mi");
        let tenant = compile_ranges(&[build_item(lower_type, lower_field, "512Mi"), upper.clone()]);
        let [error] = &tenant.errors[..] else { panic!("{:?}", tenant.errors) };
        assert_eq!(
            error.path,
            format!("spec.limitRanges.items[0].limits[0].{lower_field}[memory]")
        );
        assert_contains(&error.message, &format!("{upper_type} {upper_field} of 256Mi"));
        assert_eq!(tenant.policies.len(), 2);

        let reordered =
            compile_ranges(&[upper.clone(), build_item(lower_type, lower_field, "512Mi")]);
        assert_eq!(reordered.list_added_errors(Some(&tenant)), []);
        assert_eq!(
            compile_ranges(&[build_item(lower_type, lower_field, "256Mi"), upper]).errors,
            []
        );
    }
}

#[test]
fn limit_ranges_that_a_pod_can_satisfy_are_valid() {
    for (limit_type, field) in [("Pod", "min"), ("Pod", "max"), ("Container", "max")] {
        let items = [build_item(limit_type, field, "1Gi"), build_item("Container", "max", "256Mi")];
        assert_eq!(compile_ranges(&items).errors, []);
    }
}

#[test]
fn defaults_above_the_max_ratio_are_invalid() {
    let build_range = |ratio| json!({"type": "Container", "default": {"cpu": 1}, "defaultRequest": {"cpu": "100m"}, "maxLimitRequestRatio": {"cpu": ratio}});
    assert_contains(&compile_ranges(&[build_range(4)]).errors[0].message, "takes the defaults");
    assert_eq!(compile_ranges(&[build_range(10)]).errors, []);
}

#[test]
fn oversized_annotations_are_invalid() {
    let metadata = json!({"annotations": {"a": "x".repeat(256 << 10)}});
    let tenant =
        build_tenant("a", json!({"namespaceOptions": {"additionalMetadataList": [metadata]}}));
    assert_contains(&tenant.errors[0].message, "256 KiB");
}

#[test]
fn an_undecodable_field_does_not_reset_the_others() {
    let spec = json!({
        "mode": "Later",
        "cordoned": true,
        "owners": [{"kind": "User", "name": "ann"}],
        "priorityClasses": {"allowed": "not a list"},
        "rules": [{"quota": [{"name": "pods", "hard": {"pods": 1}}]}],
    });
    let tenant = Tenant::compile_json(&decode(&json!({"name": "a"})), &spec.to_string());
    assert_eq!(
        Vec::from_iter(tenant.errors.iter().map(|it| &it.path)),
        ["spec.mode", "spec.priorityClasses"]
    );
    assert!(tenant.is_cordoned && tenant.restricts(crate::tenant::ClassKind::Priority));
    assert_eq!((tenant.budgets.len(), tenant.owners.list_grants().count() > 0), (1, true));
}

#[test]
fn a_limit_range_error_uses_one_unit() {
    let inverted =
        json!({"type": "Container", "min": {"memory": "1Gi"}, "max": {"memory": "512Mi"}});
    assert_eq!(compile_ranges(&[inverted]).errors[0].message, "1024Mi is greater than max, 512Mi");
    let contradictory =
        [build_item("Container", "min", "1Gi"), build_item("Container", "max", "512Mi")];
    assert_contains(
        &compile_ranges(&contradictory).errors[0].message,
        "1024Mi is greater than the Container max of 512Mi",
    );
}
