//! The status of a GlobalResourceQuota.

use std::collections::BTreeMap;

use jiff::Timestamp;
use plimsoll_api::{GlobalResourceQuotaStatus, UnenforcedKey};
use plimsoll_quantity::Quantity;
use serde_json::json;

use crate::FieldError;
use crate::common::condition::NotReadyReason;
use crate::quota::standard::{MAX_KEYS, Quota, StatusInput, build_status};
use crate::testing::{compile_valid_quota, decode, parse_quantity};

fn compile_quota() -> Quota {
    compile_valid_quota(json!([{}]), json!({"hard": {"memory": "4Gi", "pods": 100, "services": 0}}))
}

fn build_input<'a>(quota: &'a Quota, used: &'a [Quantity]) -> StatusInput<'a> {
    StatusInput {
        quota,
        generation: 3,
        errors: &[],
        is_audit: false,
        used,
        namespaces: vec![("a", used)],
        exempt_selected: Vec::new(),
        unenforced: Vec::new(),
        not_ready_reason: None,
        ledger: None,
    }
}

fn build_first_status(input: &StatusInput<'_>) -> GlobalResourceQuotaStatus {
    build_status(input, None, Timestamp::UNIX_EPOCH)
}

fn format_ready_condition(input: StatusInput<'_>) -> String {
    let condition = build_first_status(&input).conditions.remove(0);
    format!("{} {}: {}", condition.status, condition.reason, condition.message)
}

#[test]
fn totals_show_every_key_in_the_format_of_its_limit() {
    let (quota, used) = (compile_quota(), ["1073741824", "120", "0"].map(parse_quantity));
    let status = build_first_status(&build_input(&quota, &used));
    assert_eq!(json!(status.total.used), json!({"memory": "1Gi", "pods": "120", "services": "0"}));
    assert_eq!(
        json!(status.total.available),
        json!({"memory": "3Gi", "pods": "0", "services": "0"})
    );
    assert_eq!(status.namespace_usage["a"].used, status.total.used);
    assert_eq!(status.conditions[0].message, "Enforced; over the limit on pods");
}

#[test]
fn a_limit_of_zero_is_the_fullest_only_when_exceeded() {
    let quota = compile_quota();
    let get_fullest = |used: [&str; 3]| {
        build_first_status(&build_input(&quota, &used.map(parse_quantity))).fullest
    };
    assert_eq!(get_fullest(["1Gi", "80", "0"]), "pods 80/100 (80%)");
    assert_eq!(get_fullest(["0", "0", "0"]), "memory 0/4Gi (0%)");
    assert_eq!(get_fullest(["1Gi", "80", "1"]), "services 1/0");
}

#[test]
fn ready_reports_enforcement_or_the_reason_for_its_absence() {
    let quota = compile_quota();
    let build_base = || build_input(&quota, &[]);
    let build_exempt =
        || StatusInput { exempt_selected: vec!["kube-system".into()], ..build_base() };
    let with_reason = |reason| StatusInput { not_ready_reason: Some(reason), ..build_base() };
    let errors = [FieldError::new("spec.a", "bad"), FieldError::new("spec.b", "worse")];
    let unenforced = vec![UnenforcedKey { key: "pods".into(), reason: "cannot list".into() }];
    for (input, expected) in [
        (build_base(), "True Succeeded: Enforced"),
        (
            StatusInput { is_audit: true, ..build_base() },
            "True Succeeded: Auditing, refuses nothing",
        ),
        (
            StatusInput { namespaces: vec![], ..build_base() },
            "True Succeeded: Enforced; selects no namespace",
        ),
        (build_exempt(), "True Succeeded: Enforced; skips exempt kube-system"),
        (
            StatusInput { namespaces: vec![], ..build_exempt() },
            "False OnlyExemptNamespaces: Selects only exempt namespaces: kube-system",
        ),
        (
            StatusInput { errors: &errors, ..build_base() },
            "False InvalidSpec: 2 errors, first spec.a: bad",
        ),
        (
            StatusInput { unenforced, ..build_base() },
            "False KeysNotEnforced: Not counted: pods (cannot list); the other keys are enforced",
        ),
        (
            with_reason(NotReadyReason::Reconciling("Counting".into())),
            "False Reconciling: Counting",
        ),
        (
            with_reason(NotReadyReason::WebhookFailed("denied".into())),
            "False WebhookFailed: Cannot write the webhook configuration: denied",
        ),
        (
            with_reason(NotReadyReason::Suspended),
            "False Suspended: Not enforced: the webhook configuration has the annotation plimsoll.dev/break-glass",
        ),
    ] {
        assert_eq!(format_ready_condition(input), expected);
    }
}

#[test]
fn a_status_that_was_stored_and_read_back_is_not_written_again() {
    let (quota, used) = (compile_quota(), [Quantity::MAX + Quantity::MAX, 1.into(), 0.into()]);
    let input = build_input(&quota, &used);
    let [earlier, later] =
        ["2030-01-01T00:00:00.5Z", "2030-01-02T00:00:00Z"].map(|time| time.parse().unwrap());
    let stored = decode(&json!(build_status(&input, None, earlier)));
    assert_eq!(build_status(&input, None, earlier), stored);
    assert_eq!(build_status(&input, Some(&stored), later), stored);

    let suspended = StatusInput { not_ready_reason: Some(NotReadyReason::Suspended), ..input };
    assert_eq!(
        build_status(&suspended, Some(&stored), later).conditions[0].last_transition_time.0,
        later
    );
}

#[test]
fn many_namespaces_give_the_first_names_and_the_fullest_usages() {
    let quota = compile_quota();
    let usages: Vec<_> =
        (0..1000).map(|n| (format!("n{n:03}"), [0.into(), n.into(), 0.into()])).collect();
    let namespaces = usages.iter().rev().map(|(name, used)| (name.as_str(), &used[..])).collect();
    let status = build_first_status(&StatusInput { namespaces, ..build_input(&quota, &[]) });
    assert_eq!(status.namespace_count, 1000);
    assert!(status.namespaces.iter().eq(usages[..100].iter().map(|(name, _)| name)));
    assert!(status.namespace_usage.keys().eq(usages[950..].iter().map(|(name, _)| name)));
}

#[test]
fn the_largest_quota_has_a_status_that_etcd_can_store() {
    let domain = "d".repeat(240);
    let hard: BTreeMap<_, _> =
        (0..MAX_KEYS).map(|n| (format!("requests.{domain}/{n:063}"), 1)).collect();
    let quota = compile_valid_quota(json!([{}]), json!({"hard": hard}));
    let names: Vec<_> = (0..100).map(|n| format!("{n:063}")).collect();
    let namespaces = names.iter().map(|name| (name.as_str(), &[][..])).collect();
    let status = build_first_status(&StatusInput { namespaces, ..build_input(&quota, &[]) });
    assert!(json!(status).to_string().len() < 600_000);
}
