//! Which objects and namespaces count towards usage.

use plimsoll_ledger::{DenialCause, Namespace, ObservedObject, Time, Uid};

use crate::fixture::{Fixture, build_create, pod_key};

#[test]
fn an_object_stops_counting_at_its_expiry() {
    let mut fixture = Fixture::new(10);
    let (key, uid, expiry) =
        (pod_key("pod"), Uid::new("pod"), Some((fixture.now + Time::from_secs(5), 0)));
    fixture
        .replica
        .on_object_changed(fixture.now, ObservedObject { key, uid, version: 9, object: 4, expiry });
    fixture.advance_time(Time::from_secs(4));
    assert_eq!(fixture.used(), 4);
    fixture.advance_time(Time::from_secs(2));
    assert_eq!(fixture.used(), 0);
}

#[test]
fn namespace_label_change_moves_usage_and_holds() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.observe_pod("old", 4);
    for (labels, expected) in [(0, (0, 0)), (1, (4, 1))] {
        let team = Namespace { name: "team".into(), version: fixture.next_version(), labels };
        fixture.replica.on_namespace_changed(fixture.now, team);
        assert_eq!((fixture.used(), fixture.held()), expected);
    }
}

#[test]
fn stale_read_does_not_restore_deleted_namespace() {
    let mut fixture = Fixture::new(10);
    let team = |version| Namespace { name: "team".into(), version, labels: 1 };
    fixture.replica.on_namespace_deleted(fixture.now, "team", 20);
    fixture.replica.on_namespace_read(team(1));
    assert_eq!(fixture.replica.namespaces().count(), 0);
    fixture.replica.on_namespace_read(team(21));
    assert_eq!(fixture.replica.namespaces().count(), 1);
}

#[test]
fn unavailable_resource_is_denied_without_ledger_write() {
    let mut fixture = Fixture::with_unused_capacity();
    fixture.replica.on_resource_unavailable(fixture.now, "pods");
    fixture.enqueue_request(build_create("second", 1));
    assert_eq!(fixture.drain_actions(), []);
    assert_eq!(
        fixture.wait_for_decision(build_create("third", 1)).denial.unwrap().cause,
        DenialCause::NotCounted
    );
}

#[test]
fn unavailable_resource_keeps_its_watermark() {
    let mut fixture = Fixture::with_unused_capacity();
    let stored_version = fixture.observe_pod("first", 1);
    fixture.replica.on_resource_unavailable(fixture.now, "pods");
    fixture.replica.leave();
    assert_eq!(fixture.expect_write().high_watermarks["pods"], stored_version);
}
