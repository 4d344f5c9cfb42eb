//! Admission decisions, with their denial causes and shortfalls.

use plimsoll_ledger::timing::{LEASE_DURATION, MAX_REQUEST_TIMEOUT, REQUEST_TIMEOUT};
use plimsoll_ledger::{
    Action, AdmissionOutcome, Decision, DenialCause, MAX_WAITING_REQUESTS, Request, Time,
    WriteResult,
};

use crate::common::QuotaSpec;
use crate::fixture::{Fixture, build_create, build_record, build_update, get_shortfall_amounts};

#[test]
fn admission_from_unused_capacity_makes_no_api_call() {
    let mut fixture = Fixture::with_unused_capacity();
    assert_eq!(fixture.decide_immediately(build_create("second", 1)), Decision::default());
    fixture.observe_pod("second", 1);
    assert_eq!(fixture.drain_actions(), []);
    assert_eq!((fixture.used(), fixture.held(), fixture.unused_capacity()), (1, 1, 31));
}

#[test]
fn request_over_limit_is_denied_immediately_and_request_at_limit_is_admitted() {
    let mut fixture = Fixture::new(10);
    fixture.observe_pod("old", 4);
    fixture.wait_for_decision(build_create("held", 3));
    let denial = fixture.decide_immediately(build_create("new", 5)).denial.unwrap();
    assert_eq!((denial.quota.as_str(), denial.cause), ("a", DenialCause::OverLimit));
    assert_eq!(
        (denial.shortfalls[0].key.as_str(), get_shortfall_amounts(&denial)),
        ("cpu", [5, 4, 3, 10])
    );
    assert_eq!(fixture.wait_for_decision(build_create("new", 3)).denial, None);
}

#[test]
fn exceeded_quota_admits_requests_that_add_no_usage() {
    let mut fixture = Fixture::new(10);
    let version = fixture.observe_pod("large", 20);
    assert_eq!(fixture.decide_immediately(build_update("large", version, 20, 15)).denial, None);
    assert_eq!(fixture.decide_immediately(build_create("free", 0)).denial, None);
    assert_eq!((fixture.held(), fixture.drain_actions()), (0, vec![]));
}

#[test]
fn unreleased_peer_share_causes_held_denial_after_timeout() {
    let mut fixture = Fixture::new(10);
    fixture.observe_ledger(build_record(&[("peer", 8)]));
    let start = fixture.now;
    let denial = fixture.wait_for_decision(build_create("new", 3)).denial.unwrap();
    assert_eq!(
        (denial.cause, get_shortfall_amounts(&denial)),
        (DenialCause::HeldInFlight, [3, 0, 0, 10])
    );
    assert_eq!(
        denial.shortfalls[0].reserved,
        8.into(),
        "a peer's unused capacity must count as reserved, not held"
    );
    assert_eq!(fixture.now - start, REQUEST_TIMEOUT);
}

#[test]
fn slow_writes_extend_request_timeout_up_to_maximum() {
    let mut fixture = Fixture::new(10);
    let start = fixture.now;
    fixture.enqueue_request(build_create("new", 3));
    fixture.expect_write();
    fixture.now += Time::from_secs(1);
    fixture.finish_write(WriteResult::Conflict);
    let denial = loop {
        if let Some(Action::Respond(_, decision)) = fixture.drain_actions().pop() {
            break decision.denial.unwrap();
        }
        fixture.tick();
    };
    assert_eq!(
        (denial.cause, fixture.now - start),
        (DenialCause::Unconfirmed, MAX_REQUEST_TIMEOUT)
    );
}

#[test]
fn request_waits_for_slow_first_write() {
    let mut fixture = Fixture::new(10);
    fixture.enqueue_request(build_create("new", 3));
    let written_record = fixture.expect_write();
    assert_eq!(fixture.advance_time(REQUEST_TIMEOUT * 2), []);
    fixture.store_write(written_record);
    assert!(
        matches!(&fixture.drain_actions()[..], [Action::Respond(_, it), ..] if it.denial.is_none())
    );
}

#[test]
fn unused_capacity_is_not_spent_after_lease_expiry() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.now = LEASE_DURATION;
    assert_eq!(
        fixture.wait_for_decision(build_create("late", 1)).denial.unwrap().cause,
        DenialCause::Unconfirmed
    );
    assert_eq!(
        fixture.replica.identity(fixture.now),
        None,
        "a renewal after expiry restored the identity"
    );
}

#[test]
fn dry_run_checks_limits_without_creating_hold() {
    let mut fixture = Fixture::new(10);
    let dry_run = |size| Request { dry_run: true, ..build_create("new", size) };
    assert_eq!(fixture.decide_immediately(dry_run(10)).denial, None);
    assert_eq!(
        fixture.decide_immediately(dry_run(11)).denial.unwrap().cause,
        DenialCause::OverLimit
    );
    assert_eq!((fixture.held(), fixture.drain_actions()), (0, vec![]));
}

#[test]
fn audit_mode_reports_denial_without_creating_hold() {
    let mut fixture = Fixture::without_quota();
    fixture.upsert_quota("a", QuotaSpec { is_enforced: false, ..QuotaSpec::with_cpu_limit(10) });
    let Decision { denial, audited_denials } = fixture.decide_immediately(build_create("new", 11));
    assert_eq!((denial, audited_denials[0].cause), (None, DenialCause::OverLimit));
    assert_eq!(get_shortfall_amounts(&audited_denials[0]), [11, 0, 0, 10]);
    assert_eq!((fixture.held(), fixture.drain_actions()), (0, vec![]));
}

#[test]
fn denial_by_one_quota_leaves_no_hold_in_another() {
    for (size, cause) in [(11, DenialCause::OverLimit), (5, DenialCause::HeldInFlight)] {
        let mut fixture = Fixture::new(100);
        fixture.upsert_quota("b", QuotaSpec::with_cpu_limit(10));
        let stored = fixture.build_stored_ledger(build_record(&[("peer", 8)]));
        fixture.replica.on_ledger_changed(fixture.now, &"b".into(), stored);
        let denial = fixture.wait_for_decision(build_create("new", size)).denial.unwrap();
        assert_eq!((denial.quota.as_str(), denial.cause, fixture.held()), ("b", cause, 0));
    }
}

#[test]
fn full_queue_denies_immediately_and_one_write_admits_all_waiting_requests() {
    let mut fixture = Fixture::new(1_000_000);
    (0..MAX_WAITING_REQUESTS)
        .for_each(|index| fixture.enqueue_request(build_create(&index.to_string(), 1)));
    assert_eq!(
        fixture.decide_immediately(build_create("extra", 1)).denial.unwrap().cause,
        DenialCause::QueueFull
    );
    let written_record = fixture.expect_write();
    fixture.store_write(written_record);
    let is_admitted = |it: &Action| matches!(it, Action::Respond(_, it) if it.denial.is_none());
    assert_eq!(
        fixture.drain_actions().into_iter().filter(is_admitted).count(),
        MAX_WAITING_REQUESTS
    );
}

#[test]
fn unknown_namespace_or_used_name_returns_request_to_caller() {
    let mut fixture = Fixture::new(10);
    let mut request = build_create("new", 1);
    request.key.namespace = "unseen".into();
    assert!(matches!(
        fixture.replica.admit(fixture.now, request),
        AdmissionOutcome::UnknownNamespace(_)
    ));
    fixture.observe_pod("old", 1);
    assert!(matches!(
        fixture.replica.admit(fixture.now, build_create("old", 1)),
        AdmissionOutcome::NameInUse(_)
    ));
    assert_eq!(fixture.held(), 0);
}
