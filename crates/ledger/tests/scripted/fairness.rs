//! The hold limit of one namespace.

use plimsoll_ledger::{Action, DenialCause, Namespace, Time};

use crate::common::to_units;
use crate::fixture::{Fixture, build_create, get_shortfall_amounts};

/// Builds a quota of 100 CPU that selects `team` and a second namespace.
fn build_shared_quota() -> Fixture {
    let mut fixture = Fixture::new(100);
    let other = Namespace { name: "other".into(), version: 2, labels: 1 };
    fixture.replica.on_namespace_changed(fixture.now, other);
    fixture
}

fn assert_admitted(actions: &[Action]) {
    assert!(matches!(actions, [Action::Respond(_, it)] if it.denial.is_none()), "{actions:?}");
}

#[test]
fn a_namespace_holds_at_most_half_of_the_free_capacity() {
    let mut fixture = build_shared_quota();
    assert_eq!(fixture.wait_for_decision(build_create("first", 30)).denial, None);
    assert_eq!(fixture.wait_for_decision(build_create("second", 20)).denial, None);
    let denial = fixture.wait_for_decision(build_create("third", 1)).denial.unwrap();
    assert_eq!(
        (denial.cause, get_shortfall_amounts(&denial)),
        (DenialCause::HoldLimit, [1, 0, 50, 100])
    );
    assert_eq!(to_units(denial.shortfalls[0].held_in_namespace), 50);
}

#[test]
fn each_confirmed_hold_restarts_timeout_at_hold_limit() {
    let mut fixture = build_shared_quota();
    for name in ["first", "second"] {
        assert_eq!(fixture.wait_for_decision(build_create(name, 20)).denial, None);
    }
    fixture.enqueue_request(build_create("large", 45));
    for name in ["first", "second"] {
        assert_eq!(fixture.advance_time(Time::from_millis(1500)), []);
        fixture.observe_pod(name, 20);
    }
    assert_admitted(&fixture.store_all_writes());
}

#[test]
fn oversized_request_needs_ledger_write_even_with_enough_unused_capacity() {
    let mut fixture = build_shared_quota();
    fixture.wait_for_decision(build_create("first", 1));
    fixture.observe_pod("first", 1);
    fixture.observe_pod("unadmitted", 70);
    assert!(fixture.unused_capacity() >= 20);

    fixture.enqueue_request(build_create("oversized", 20));
    let record = fixture.expect_write();
    assert_eq!(to_units(record.shares["me"].namespaces["team"]["cpu"]), 20);
    fixture.store_write(record);
    assert_admitted(&fixture.store_all_writes());
}
