//! A quota's first ledger, and the rebuild of a deleted one.

use plimsoll_ledger::timing::TICK_INTERVAL;
use plimsoll_ledger::{
    Action, DenialCause, LedgerHistory, LedgerRecord, Namespace, ObjectTable, PendingReason,
};

use crate::common::QuotaSpec;
use crate::fixture::{Fixture, build_create, build_record, quota_id};

fn respond_to_quota_read(fixture: &mut Fixture, history: LedgerHistory) {
    assert_eq!(
        fixture.drain_actions(),
        [Action::ReadQuota { quota: quota_id(), name: "a".into() }]
    );
    fixture.replica.on_quota_read(fixture.now, &quota_id(), history);
}

/// Builds a leader that found no ledger and has created the placeholder.
fn build_leader_with_placeholder() -> Fixture {
    let mut fixture = Fixture::without_quota();
    fixture.replica.set_leader(true);
    fixture.upsert_quota("a", QuotaSpec::with_cpu_limit(10));
    respond_to_quota_read(&mut fixture, LedgerHistory::NeverReady);
    let created = fixture.expect_write();
    assert!(created.is_placeholder() && created.shares.is_empty());
    fixture.store_write(created);
    fixture
}

fn respond_to_relists(fixture: &mut Fixture) {
    assert_eq!(
        fixture.drain_actions(),
        ["pods", plimsoll_ledger::NAMESPACE_LABELS_RESOURCE]
            .map(|resource| Action::Relist(resource.into()))
    );
    let (list_version, team) =
        (fixture.next_version(), Namespace { name: "team".into(), version: 1, labels: 1 });
    fixture.replica.on_objects_listed(fixture.now, "pods", list_version, ObjectTable::default());
    fixture.replica.on_namespaces_listed(fixture.now, list_version, vec![team]);
}

#[test]
fn first_ledger_awaits_no_replica() {
    let mut fixture = build_leader_with_placeholder();
    fixture.replica.on_lease_changed(fixture.now, &"peer".into(), Some(1), false);
    assert_eq!(fixture.replica.get_pending_reason("a"), Some(PendingReason::NoLedger));
    respond_to_quota_read(&mut fixture, LedgerHistory::NeverReady);
    assert_eq!(
        (fixture.store_all_writes(), fixture.replica.get_pending_reason("a")),
        (vec![], None)
    );
}

#[test]
fn placeholder_created_after_ledger_deletion_starts_rebuild() {
    let mut fixture = build_leader_with_placeholder();
    respond_to_quota_read(&mut fixture, LedgerHistory::HadLedger);
    assert_eq!(fixture.drain_actions(), [Action::ReadLeases]);
    fixture.replica.on_leases_listed(
        fixture.now,
        fixture.now,
        &[("me".into(), 1, false), ("peer".into(), 2, false)],
    );
    respond_to_relists(&mut fixture);
    assert_eq!(
        fixture.wait_for_decision(build_create("new", 1)).denial.unwrap().cause,
        DenialCause::Rebuilding
    );
    assert_eq!(
        fixture.replica.get_pending_reason("a"),
        Some(PendingReason::AwaitingReplicas(vec!["peer".into()]))
    );
}

#[test]
fn awaited_replica_relists_and_writes_its_holds() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.advance_time(TICK_INTERVAL);
    fixture.observe_ledger(LedgerRecord { awaiting: ["me".into()].into(), ..build_record(&[]) });
    respond_to_relists(&mut fixture);
    let written_record = fixture.expect_write();
    assert_eq!(
        (written_record.awaiting.len(), written_record.shares),
        (0, build_record(&[("me", 1)]).shares)
    );
}

#[test]
fn no_ledger_is_created_for_deleted_quota() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.replica.set_leader(true);
    let version = fixture.next_version();
    fixture.replica.on_ledger_deleted(fixture.now, &quota_id(), version);
    respond_to_quota_read(&mut fixture, LedgerHistory::QuotaDeleted);
    assert_eq!((fixture.unused_capacity(), fixture.drain_actions()), (0, vec![]));
}
