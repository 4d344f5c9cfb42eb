//! Compares costs and denials with responses recorded from Kubernetes.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::objects::cost::{
    CostModel, CostSource, CountedObject, DeviceClaim, ObjectUsage, Pod, Service, VolumeClaim,
};
use crate::quota::standard::Quota;
use crate::testing::{build_quota_spec, decode, parse_quantity};

fn get_group_resource(object: &Value) -> String {
    let plural = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
    match object["apiVersion"].as_str().unwrap().split_once('/') {
        Some((group, _)) => format!("{plural}.{group}"),
        None => plural,
    }
}

fn compute_usage_at<D: CostSource>(object: &Value, now: Option<Timestamp>) -> ObjectUsage {
    let source: D = decode(object);
    match source.compute_expiry() {
        Some((expiry_time, expired)) if now.unwrap() > expiry_time => expired,
        _ => source.compute_usage(),
    }
}

fn check_row(row: &Value) {
    let (name, object) = (&row["name"], &row["object"]);
    let scopes = row.get("scopes").cloned().unwrap_or(json!([]));
    let limits =
        json!({"hard": row["hard"], "scopes": scopes, "scopeSelector": row["scopeSelector"]});
    let (quota, errors) = Quota::compile("limit", &build_quota_spec(json!([{}]), limits));

    let group_resource = get_group_resource(object);
    let compute_usage = match CostModel::from_group_resource(&group_resource) {
        CostModel::Pod => compute_usage_at::<Pod>,
        CostModel::Service => compute_usage_at::<Service>,
        CostModel::VolumeClaim => compute_usage_at::<VolumeClaim>,
        CostModel::DeviceClaim => compute_usage_at::<DeviceClaim>,
        CostModel::CountOnly => compute_usage_at::<CountedObject>,
    };
    let usage = compute_usage(object, decode(&row["now"]));

    let mut used = row.get("used").unwrap_or(&row["usedIfPresent"]).as_object().unwrap().clone();
    if name == "resize: infeasible" {
        // The only intentional difference: the spec counts during an infeasible resize.
        assert_eq!(used.insert("requests.cpu".into(), json!("3")), Some(json!("500m")));
        assert_eq!(used.insert("limits.cpu".into(), json!("4")), Some(json!("1")));
    }
    for (key, cost) in quota.keys().iter().zip(quota.compute_costs(&group_resource, &usage)) {
        let expected = used.remove(&key.name).unwrap();
        assert_eq!(cost, parse_quantity(expected.as_str().unwrap()), "{name}: {}", key.name);
    }
    // Keys are rejected only where Kubernetes accepts them and then counts nothing.
    assert!(used.values().all(|unmatched| unmatched == "0"), "{name}: {used:?}");
    let rejects_keys = name == "pod: names that nothing counts"
        || name == "scope: pod scope never matches a secret";
    assert_eq!(!errors.is_empty(), rejects_keys, "{name}: {errors:?}");

    let denial = (group_resource == "pods")
        .then(|| quota.check_required_resources(&decode(object), &usage))
        .flatten();
    let without_advice = denial.as_deref().map(|text| text.split_once(". ").unwrap().0);
    let recorded = row["refused"].as_str().map(|text| text.split_once("forbidden: ").unwrap().1);
    assert_eq!(without_advice, recorded, "{name}");
}

#[test]
fn usage_agrees_with_kubernetes() {
    let rows: Vec<Value> =
        serde_json::from_str(include_str!("../../../../fixtures/usage.json")).unwrap();
    assert_eq!(rows.len(), 67);
    rows.iter().for_each(check_row);
}
