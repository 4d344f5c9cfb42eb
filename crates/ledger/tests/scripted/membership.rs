//! Leases, and the removal of a terminated peer's share.

use plimsoll_ledger::timing::{COMMIT_DEADLINE, LEASE_DURATION};
use plimsoll_ledger::{Action, NAMESPACE_LABELS_RESOURCE, ResourceVersion, Time};

use crate::fixture::{Fixture, build_record};

const SECOND: Time = Time::from_secs(1);

/// Builds a leader that observes a peer with a share and a Lease at version 7.
fn build_leader_with_peer() -> Fixture {
    let mut fixture = Fixture::new(10);
    fixture.replica.set_leader(true);
    fixture.observe_ledger(build_record(&[("peer", 5)]));
    fixture.replica.on_lease_changed(fixture.now, &"peer".into(), Some(7), false);
    fixture
}

/// Whether a Lease list after `duration` that returns `version` starts the removal of the peer's
/// share.
fn is_terminated_after(fixture: &mut Fixture, duration: Time, version: ResourceVersion) -> bool {
    fixture.advance_time(duration);
    fixture.replica.on_leases_listed(fixture.now, fixture.now, &[("peer".into(), version, false)]);
    fixture.drain_actions().contains(&Action::Relist("pods".into()))
}

#[test]
fn peer_is_terminated_after_lease_duration_and_commit_deadline() {
    let mut fixture = build_leader_with_peer();
    assert!(!is_terminated_after(&mut fixture, LEASE_DURATION + COMMIT_DEADLINE - SECOND, 7));
    assert_eq!(fixture.replica.live_peers().count(), 0);
    assert!(is_terminated_after(&mut fixture, SECOND, 7));
}

#[test]
fn slow_list_or_lagging_watch_does_not_restart_termination_timer() {
    let mut fixture = build_leader_with_peer();
    fixture.advance_time(LEASE_DURATION);
    fixture.replica.on_leases_listed(fixture.now, Time::ZERO, &[("peer".into(), 5, false)]);
    fixture.replica.on_lease_changed(fixture.now, &"peer".into(), Some(6), false);
    assert!(is_terminated_after(&mut fixture, COMMIT_DEADLINE, 7));
}

#[test]
fn lease_change_in_fresh_list_restarts_termination_timer() {
    for version in [3, 8] {
        assert!(!is_terminated_after(
            &mut build_leader_with_peer(),
            LEASE_DURATION + COMMIT_DEADLINE,
            version
        ));
    }
}

#[test]
fn new_identity_keeps_holds_and_discards_unused_capacity() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.replica.on_lease_lost();
    assert_eq!(fixture.replica.identity(fixture.now), None);
    fixture.replica.join("anew".into(), fixture.now);
    assert_eq!((fixture.held(), fixture.unused_capacity()), (1, 0));
    assert_eq!(fixture.expect_write().shares.into_keys().collect::<Vec<_>>(), ["anew"]);
}

#[test]
fn leaving_replica_keeps_holds_until_objects_are_stored() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.replica.leave();
    let written_record = fixture.expect_write();
    assert_eq!(written_record.shares, build_record(&[("me", 1)]).shares);
    fixture.store_write(written_record);
    assert!(!fixture.replica.has_no_share());
    fixture.observe_pod("first", 1);
    fixture.store_all_writes();
    assert!(fixture.replica.has_no_share());
}

#[test]
fn lease_of_departed_peer_is_read_after_lease_duration() {
    let mut fixture = build_leader_with_peer();
    fixture.replica.on_lease_changed(fixture.now, &"peer".into(), Some(8), true);
    assert_eq!(fixture.advance_time(LEASE_DURATION), [Action::ReadLeases]);
}

#[test]
fn caught_up_watch_substitutes_for_relist() {
    let mut fixture = build_leader_with_peer();
    assert!(is_terminated_after(&mut fixture, LEASE_DURATION + COMMIT_DEADLINE, 7));
    fixture.replica.on_watch_caught_up(fixture.now, NAMESPACE_LABELS_RESOURCE);
    fixture.replica.on_watch_caught_up(fixture.now - SECOND, "pods");
    assert_eq!(
        fixture.drain_actions(),
        [],
        "a read from before the peer's termination must not allow the share's removal"
    );
    fixture.replica.on_watch_caught_up(fixture.now, "pods");
    assert!(fixture.expect_write().shares.is_empty());
}
