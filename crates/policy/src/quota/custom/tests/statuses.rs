//! The status of a custom quota.

use jiff::Timestamp;
use plimsoll_api::GlobalCustomQuotaStatus;
use plimsoll_quantity::Quantity;
use serde_json::{Value, json};

use super::compile_valid;
use crate::quota::custom::{LazyObject, StatusInput, UsageSummary, build_status};
use crate::testing::{assert_contains, decode};

/// Each object is in a namespace of its own, and both are named after the object's number.
fn build_status_for(
    kind: &str,
    objects: impl Iterator<Item = (usize, Value)>,
) -> GlobalCustomQuotaStatus {
    let quota = compile_valid(json!([{"kind": kind, "path": ".size"}]));
    let (evaluator, mut summary, mut namespaces) =
        (&quota.evaluators()[0], UsageSummary::default(), Vec::new());
    for (number, size) in objects {
        let (name, evaluation) =
            (format!("{number:04}"), evaluator.evaluate(&LazyObject::from(json!({"size": size}))));
        summary.add(evaluator, &name, &name, evaluation);
        namespaces.push((name.into(), evaluation.amount));
    }
    let input = StatusInput {
        quota: &quota,
        generation: 1,
        errors: &[],
        is_audit: false,
        namespaces: &namespaces,
        exempt_selected: &[],
        summary: &summary,
        targets: Vec::new(),
        unenforced: &[],
        count_limit_error: None,
        not_ready_reason: None,
        ledger: None,
    };
    build_status(input, None, Timestamp::UNIX_EPOCH)
}

#[test]
fn a_status_is_bounded_and_the_same_in_any_order_and_when_read_back() {
    let build_size =
        |number: usize| if number.is_multiple_of(10) { json!("bad") } else { json!(number / 100) };
    let objects = (0..5000).map(|number| (number, build_size(number)));
    let actual = build_status_for("Pod", objects.clone());
    assert_eq!(actual, build_status_for("Pod", objects.rev()));
    assert_eq!(actual, decode(&json!(actual)));

    let quota = &actual.quota;
    assert_eq!(
        (quota.claim_count, quota.claims.len(), &*quota.claims[0].object.name),
        (5000, 50, "4901")
    );
    assert_eq!(
        (quota.unreadable_count, quota.unreadable.len(), actual.namespace_usage.len()),
        (500, 10, 50)
    );
    assert_eq!(
        (quota.usage.used, quota.usage.available),
        (Quantity::from(110_250), Quantity::ZERO)
    );
    assert_eq!(quota.conditions[0].message, "Enforced; over the limit; unreadable objects: 500");
}

#[test]
fn secrets_are_counted_and_never_named() {
    let quota = build_status_for("Secret", [json!(1), json!("bad")].into_iter().enumerate()).quota;
    assert_eq!((quota.claim_count, quota.unreadable_count), (2, 1));
    assert_eq!((quota.claims, quota.unreadable), (vec![], vec![]));
}

#[test]
fn ready_reports_a_field_that_no_object_has() {
    let quota = build_status_for("Pod", [Value::Null].into_iter().enumerate()).quota;
    assert_contains(&quota.conditions[0].message, "no object has the fields");
}
