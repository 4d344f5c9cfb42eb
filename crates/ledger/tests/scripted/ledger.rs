//! Capacity allocation, and what is spendable during and after a ledger write.

use plimsoll_ledger::timing::REQUEST_TIMEOUT;
use plimsoll_ledger::{Action, CapacityRequest, LedgerRecord, PendingReason, Time, WriteResult};

use crate::common::{QuotaSpec, TestQuota, to_units};
use crate::fixture::{Fixture, build_create, build_record, quota_id};

/// Builds a fixture with an in-flight write that releases all unused capacity to a peer.
fn build_releasing_fixture() -> Fixture {
    let mut fixture = Fixture::with_unused_capacity();
    let amounts = [("cpu".into(), 990.into())].into();
    let capacity_requests = vec![CapacityRequest { replica: "peer".into(), serial: 1, amounts }];
    fixture.observe_ledger(LedgerRecord { capacity_requests, ..build_record(&[("me", 33)]) });
    assert_eq!(to_units(fixture.expect_write().shares["me"].amounts["cpu"]), 1);
    fixture
}

#[test]
fn capacity_released_by_in_flight_write_is_not_spent() {
    let mut fixture = build_releasing_fixture();
    fixture.enqueue_request(build_create("second", 1));
    assert_eq!(fixture.held(), 1);
}

#[test]
fn unknown_write_result_keeps_smaller_unused_capacity() {
    let mut shrinking = build_releasing_fixture();
    shrinking.finish_write(WriteResult::Unknown);
    assert_eq!(shrinking.unused_capacity(), 0);

    let mut growing = Fixture::with_unused_capacity();
    growing.enqueue_request(build_create("large", 100));
    growing.expect_write();
    growing.finish_write(WriteResult::Unknown);
    assert_eq!(growing.unused_capacity(), 32);
}

#[test]
fn allocation_waits_for_watermarks_and_relists_stalled_watch() {
    let mut fixture = Fixture::new(10);
    fixture.observe_ledger(LedgerRecord {
        high_watermarks: [("pods".into(), 50)].into(),
        ..build_record(&[])
    });
    fixture.enqueue_request(build_create("new", 1));
    assert_eq!(fixture.advance_time(REQUEST_TIMEOUT * 3 / 4), [Action::Relist("pods".into())]);
    fixture.replica.on_bookmark(fixture.now, "pods", 50);
    fixture.tick();
    assert!(fixture.expect_write().shares.contains_key("me"));
}

#[test]
fn refill_is_retried_after_conflict() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.decide_immediately(build_create("second", 30));
    fixture.expect_write();
    fixture.observe_ledger(build_record(&[("me", 33), ("peer", 1)]));
    fixture.finish_write(WriteResult::Conflict);
    assert!(to_units(fixture.expect_write().shares["me"].amounts["cpu"]) > 33);
}

#[test]
fn slow_successful_write_delays_next_write() {
    let mut fixture = Fixture::new(1000);
    fixture.replica.on_lease_changed(fixture.now, &"peer".into(), Some(1), false);
    fixture.enqueue_request(build_create("first", 1));
    let written_record = fixture.expect_write();
    fixture.now += Time::from_millis(200);
    fixture.store_write(written_record);
    fixture.enqueue_request(build_create("large", 500));
    assert!(matches!(&fixture.drain_actions()[..], [Action::Respond(..)]));
    fixture.tick();
    fixture.expect_write();
}

#[test]
fn quota_edit_discards_unused_capacity_and_is_pending_until_live_peers_update_shares() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.observe_ledger(build_record(&[("me", 33), ("peer", 5)]));
    fixture.replica.upsert_quota(
        fixture.now,
        quota_id(),
        2,
        TestQuota::new("a", QuotaSpec::with_cpu_limit(500)),
    );
    assert_eq!((fixture.held(), fixture.unused_capacity()), (1, 0));
    assert_eq!(fixture.replica.get_pending_reason("a"), Some(PendingReason::GenerationMismatch));
    fixture.store_all_writes();
    assert_eq!(
        fixture.replica.get_pending_reason("a"),
        Some(PendingReason::AwaitingReplicas(vec!["peer".into()]))
    );
}

#[test]
fn a_replica_on_an_older_generation_neither_spends_nor_writes() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.observe_ledger(LedgerRecord { generation: 2, ..build_record(&[("me", 33)]) });
    fixture.enqueue_request(build_create("second", 1));
    assert_eq!((fixture.unused_capacity(), fixture.drain_actions()), (0, vec![]));
}

#[test]
fn a_quota_that_is_removed_and_defined_again_has_one_call_at_a_time() {
    let mut fixture = build_releasing_fixture();
    fixture.replica.remove_quota(&quota_id());
    fixture.upsert_quota("a", QuotaSpec::with_cpu_limit(1000));
    fixture.observe_ledger(build_record(&[]));
    assert_eq!(fixture.drain_actions(), []);
    fixture.finish_write(WriteResult::Conflict);
    assert_eq!(fixture.expect_write().shares, build_record(&[("me", 1)]).shares);
}
