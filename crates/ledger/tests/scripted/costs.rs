//! Unevaluated, negative-cost and cluster-scoped objects.

use plimsoll_ledger::{
    Action, CLUSTER_SCOPE, DenialCause, Name, ObjectKey, ObjectTable, Request, Time,
};

use crate::common::{CLUSTER_SCOPE_LABEL, QuotaSpec, TestQuota, UNEVALUATED_SIZE};
use crate::fixture::{
    Fixture, build_create, build_record, build_update, get_shortfall_amounts, pod_key, quota_id,
};

fn get_denial_cause(fixture: &mut Fixture, request: Request<i64>) -> Option<DenialCause> {
    fixture.wait_for_decision(request).denial.map(|denial| denial.cause)
}

#[test]
fn requests_are_denied_until_every_object_is_amended_at_its_version() {
    let mut fixture = Fixture::with_unused_capacity();
    let version = fixture.observe_pod("old", UNEVALUATED_SIZE);
    assert_eq!(fixture.store_all_writes(), [Action::Reevaluate(quota_id())]);
    let unevaluated_namespaces: Vec<_> =
        fixture.replica.get_usage("a").unwrap().unevaluated_namespaces().cloned().collect();
    assert_eq!(unevaluated_namespaces, [Name::from("team")]);

    fixture.replica.amend_object(pod_key("old"), version + 1, |_| 5);
    assert_eq!(
        get_denial_cause(&mut fixture, build_create("new", 1)),
        Some(DenialCause::NotCounted)
    );
    fixture.replica.amend_object(pod_key("old"), version, |_| 7);
    assert_eq!((get_denial_cause(&mut fixture, build_create("new", 1)), fixture.used()), (None, 7));
}

#[test]
fn request_that_cannot_be_evaluated_is_denied_as_unevaluated() {
    let mut fixture = Fixture::with_unused_capacity();
    let base_version = fixture.observe_pod("old", 1);
    for request in [
        build_create("new", UNEVALUATED_SIZE),
        build_update("old", base_version, UNEVALUATED_SIZE, 2),
    ] {
        assert_eq!(
            fixture.decide_immediately(request).denial.unwrap().cause,
            DenialCause::Unevaluated
        );
    }
}

#[test]
fn hold_unevaluated_after_edit_keeps_share_until_object_is_stored() {
    let mut fixture = Fixture::without_quota();
    fixture.upsert_quota(
        "a",
        QuotaSpec { hard: [Some(10), None, None], ..QuotaSpec::with_cpu_limit(0) },
    );
    fixture.observe_ledger(build_record(&[]));
    assert_eq!(get_denial_cause(&mut fixture, build_create("early", UNEVALUATED_SIZE)), None);

    fixture.replica.upsert_quota(
        fixture.now,
        quota_id(),
        2,
        TestQuota::new("a", QuotaSpec::with_cpu_limit(10)),
    );
    assert_eq!(fixture.drain_actions(), []);
    assert_eq!(
        get_denial_cause(&mut fixture, build_create("late", 6)),
        Some(DenialCause::NotCounted)
    );
    fixture.observe_pod("early", 6);
    assert_eq!(
        get_denial_cause(&mut fixture, build_create("late", 6)),
        Some(DenialCause::OverLimit)
    );
}

#[test]
fn key_is_not_counted_until_all_its_resources_are_listed() {
    let mut fixture = Fixture::without_quota();
    fixture.upsert_quota(
        "a",
        QuotaSpec { hard: [None, None, Some(10)], ..QuotaSpec::with_cpu_limit(0) },
    );
    fixture.observe_ledger(build_record(&[]));
    assert_eq!(
        get_denial_cause(&mut fixture, build_create("pod", 1)),
        Some(DenialCause::NotCounted)
    );
    fixture.replica.on_objects_listed(Time::ZERO, "claims", 1, ObjectTable::default());
    assert_eq!(get_denial_cause(&mut fixture, build_create("pod", 1)), None);
}

#[test]
fn negative_cost_counts_only_after_object_is_observed() {
    let mut fixture = Fixture::new(10);
    assert_eq!(get_denial_cause(&mut fixture, build_create("credit", -5)), None);
    assert_eq!(
        get_denial_cause(&mut fixture, build_create("large", 15)),
        Some(DenialCause::OverLimit)
    );
    let base_version = fixture.observe_pod("credit", -5);
    assert_eq!(get_denial_cause(&mut fixture, build_create("large", 15)), None);
    let denial =
        fixture.wait_for_decision(build_update("credit", base_version, -5, -4)).denial.unwrap();
    assert_eq!(get_shortfall_amounts(&denial), [1, -5, 15, 10]);
}

#[test]
fn cluster_scoped_objects_are_counted_after_namespace_relist() {
    let mut fixture = Fixture::without_quota();
    fixture.upsert_quota(
        "a",
        QuotaSpec { selector: CLUSTER_SCOPE_LABEL, ..QuotaSpec::with_cpu_limit(3) },
    );
    fixture.observe_ledger(build_record(&[]));
    fixture.replica.on_namespaces_listed(fixture.now, 9, Vec::new());
    let build_cluster_scoped_create = |name| Request {
        key: ObjectKey { namespace: CLUSTER_SCOPE.into(), ..pod_key(name) },
        ..build_create(name, 2)
    };
    assert_eq!(get_denial_cause(&mut fixture, build_cluster_scoped_create("one")), None);
    assert_eq!(
        get_denial_cause(&mut fixture, build_cluster_scoped_create("two")),
        Some(DenialCause::OverLimit)
    );
    assert_eq!(fixture.replica.namespaces().count(), 0);
}
