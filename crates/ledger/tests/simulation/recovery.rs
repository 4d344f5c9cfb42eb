//! The time until capacity is available again after a single fault.

use plimsoll_ledger::{DenialCause, Time};

use crate::common::QuotaSpec;
use crate::model::call::RequestOutcome;
use crate::model::process::Pid;
use crate::seeds;
use crate::simulation::{Simulation, seconds};

/// Gives process 1 one stored pod and unused capacity, then runs to a random point between Lease
/// renewals.
fn warm_up(simulation: &mut Simulation) {
    simulation.set_up(3, &[1], &[QuotaSpec::with_cpu_limit(100)]);
    assert_eq!(create_pod(simulation, 1, 1, RequestOutcome::StoredPromptly), None);
    let delay = simulation.pick_millis(0..=15_000);
    simulation.run_for(delay);
}

fn create_pod(
    simulation: &mut Simulation,
    pid: Pid,
    size: i64,
    outcome: RequestOutcome,
) -> Option<DenialCause> {
    let mut call = simulation.build_create("pods", "n0", size);
    call.outcome = outcome;
    simulation.send_and_wait(pid, call)
}

/// Asserts that the remaining capacity is denied with `cause` now, and granted within `timeout` of
/// `since`.
fn assert_capacity_recovers(
    simulation: &mut Simulation,
    since: Time,
    timeout: Time,
    cause: DenialCause,
) {
    assert_eq!(create_pod(simulation, 2, 99, RequestOutcome::StoredPromptly), Some(cause));
    simulation.run_for(since + timeout - seconds(1) - simulation.now);
    assert_eq!(create_pod(simulation, 2, 99, RequestOutcome::StoredPromptly), None);
}

#[test]
fn share_of_killed_replica_is_released_within_90_seconds() {
    seeds::run_seeds(10, &["limit reached"], |simulation| {
        warm_up(simulation);
        simulation.kill_process(1);
        assert_capacity_recovers(
            simulation,
            simulation.now,
            seconds(90),
            DenialCause::HeldInFlight,
        );
    });
}

#[test]
fn hold_of_failed_create_is_released_within_45_seconds() {
    seeds::run_seeds(10, &["limit reached"], |simulation| {
        warm_up(simulation);
        let since = simulation.now;
        assert_eq!(create_pod(simulation, 1, 50, RequestOutcome::NeverStored), None);
        assert_capacity_recovers(simulation, since, seconds(45), DenialCause::HeldInFlight);
    });
}

#[test]
fn shutdown_releases_unused_capacity_immediately() {
    seeds::run_seeds(10, &["limit reached"], |simulation| {
        warm_up(simulation);
        assert!(!simulation.processes[1].replica.has_no_share());
        simulation.shut_down_process(1);
        simulation.run_for(seconds(4));
        assert!(simulation.processes[1].replica.has_no_share());
        assert_eq!(create_pod(simulation, 2, 99, RequestOutcome::StoredPromptly), None);
    });
}

#[test]
fn a_deleted_ledger_is_rebuilt_while_a_request_waits() {
    seeds::run_seeds(10, &["limit reached"], |simulation| {
        warm_up(simulation);
        simulation
            .server
            .ledgers
            .clone()
            .keys()
            .for_each(|quota_id| simulation.delete_ledger(quota_id));
        assert_eq!(create_pod(simulation, 2, 99, RequestOutcome::StoredPromptly), None);
    });
}

#[test]
fn rebuild_waits_for_dead_replica_even_if_its_lease_was_deleted() {
    seeds::run_seeds(10, &["limit reached"], |simulation| {
        warm_up(simulation);
        simulation.kill_process(1);
        simulation.delete_lease(&simulation.processes[1].identities[0].clone());
        simulation
            .server
            .ledgers
            .clone()
            .keys()
            .for_each(|quota_id| simulation.delete_ledger(quota_id));
        assert_capacity_recovers(simulation, simulation.now, seconds(90), DenialCause::Rebuilding);
    });
}
