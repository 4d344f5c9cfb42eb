//! The cost and release of holds.

use std::net::IpAddr;

use plimsoll_ledger::timing::COMMIT_DEADLINE;
use plimsoll_ledger::{Action, Operation, Request, Time, Uid};

use crate::fixture::{Fixture, build_create, build_update, pod_key};

const SECOND: Time = Time::from_secs(1);

#[test]
fn creates_of_one_name_cost_their_maximum() {
    let mut fixture = Fixture::new(10);
    for (uid, size, held) in [("x", 6, 6), ("y", 9, 9), ("z", 2, 9)] {
        let operation = Operation::Create { uid: Uid::new(uid) };
        assert_eq!(
            fixture.wait_for_decision(Request { operation, ..build_create("same", size) }).denial,
            None
        );
        assert_eq!(fixture.held(), held);
    }
}

#[test]
fn updates_of_one_version_cost_their_maximum_and_other_updates_are_summed() {
    let mut fixture = Fixture::new(100);
    let version = fixture.observe_pod("pod", 1);
    for (base_version, size, held) in [(version, 4, 3), (version, 6, 5), (version + 100, 3, 7)] {
        assert_eq!(
            fixture.wait_for_decision(build_update("pod", base_version, 1, size)).denial,
            None
        );
        assert_eq!(fixture.held(), held);
    }
    fixture.observe_pod("pod", 6);
    assert_eq!((fixture.used(), fixture.held()), (6, 2));
}

#[test]
fn update_of_stale_version_creates_no_hold() {
    let mut fixture = Fixture::new(10);
    let stale = fixture.observe_pod("pod", 1);
    fixture.observe_pod("pod", 2);
    assert_eq!(fixture.decide_immediately(build_update("pod", stale, 1, 5)).denial, None);
    assert_eq!(fixture.held(), 0);
}

#[test]
fn hold_expires_only_on_live_read_sent_after_commit_deadline() {
    let mut fixture = Fixture::with_unused_capacity();
    let before_deadline = fixture.now;
    assert_eq!(fixture.advance_time(COMMIT_DEADLINE - SECOND), []);
    assert_eq!(fixture.advance_time(2 * SECOND), [Action::ReadObject(pod_key("first"))]);
    fixture.replica.on_object_read_failed(fixture.now, &pod_key("first"));
    assert_eq!(fixture.advance_time(4 * SECOND), [Action::ReadObject(pod_key("first"))]);
    fixture.replica.on_object_read(fixture.now, before_deadline, &pod_key("first"), None);
    assert_eq!(fixture.held(), 1);
    fixture.replica.on_object_read(fixture.now, fixture.now, &pod_key("first"), None);
    assert_eq!(fixture.held(), 0);
}

#[test]
fn hold_of_object_missed_by_watch_is_kept_and_triggers_relist() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.advance_time(COMMIT_DEADLINE + SECOND);
    fixture.replica.on_object_read(
        fixture.now,
        fixture.now,
        &pod_key("first"),
        Some((Uid::new("first"), 99)),
    );
    assert_eq!((fixture.held(), fixture.drain_actions()), (1, vec![Action::Relist("pods".into())]));
}

#[test]
fn hold_that_expires_during_write_triggers_another_write() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.advance_time(COMMIT_DEADLINE + SECOND);
    fixture.enqueue_request(build_create("large", 40));
    let written_record = fixture.expect_write();
    fixture.replica.on_object_read(fixture.now, fixture.now, &pod_key("first"), None);
    fixture.store_write(written_record);
    assert!(matches!(
        &fixture.drain_actions()[..],
        [Action::Respond(..), Action::WriteLedger { .. }]
    ));
}

const API_SERVER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(127, 0, 0, 1));
const TEAM_POD: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(127, 1, 0, 1));

fn build_create_from(caller: IpAddr, name: &str, size: i64) -> Request<i64> {
    Request { caller: Some(caller), ..build_create(name, size) }
}

#[test]
fn release_caller_holds_affects_only_that_caller() {
    let mut fixture = Fixture::new(100);
    assert_eq!(fixture.wait_for_decision(build_create_from(TEAM_POD, "same", 50)).denial, None);
    assert_eq!(fixture.wait_for_decision(build_create_from(API_SERVER, "same", 3)).denial, None);
    fixture.enqueue_request(build_create_from(TEAM_POD, "waiting", 40));

    assert_eq!(fixture.replica.release_caller_holds(fixture.now, TEAM_POD), Some(1));
    assert!(
        matches!(&fixture.store_all_writes()[..], [Action::Respond(_, it)] if it.denial.is_some())
    );
    assert_eq!(fixture.held(), 3);
}

#[test]
fn release_caller_holds_ignores_caller_whose_create_was_stored() {
    let mut fixture = Fixture::new(100);
    fixture.wait_for_decision(build_create_from(API_SERVER, "stored", 1));
    fixture.wait_for_decision(build_create_from(API_SERVER, "in-flight", 5));
    fixture.observe_pod("stored", 1);
    assert_eq!(fixture.replica.release_caller_holds(fixture.now, API_SERVER), None);
    assert_eq!(fixture.held(), 5);
}
