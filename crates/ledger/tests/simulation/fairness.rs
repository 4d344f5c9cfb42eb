//! One namespace retries creates that are admitted and never stored.

use plimsoll_ledger::timing::{BACKOFF_DURATIONS, DELAYED_HOLD_THRESHOLD};
use plimsoll_ledger::{DenialCause, Time};

use crate::common::{QuotaSpec, to_units};
use crate::model::call::RequestOutcome;
use crate::seeds;
use crate::simulation::{Simulation, seconds};

const RETRY_INTERVAL: Time = Time::from_millis(100);

/// Starts 1 to 6 replicas with a quota on `n0` and `n1`. In 60% of runs, each replica has unused
/// capacity.
fn start_cluster(simulation: &mut Simulation, hard: i64) {
    let replica_count = simulation.rng.usize(1..=6);
    simulation.set_up(replica_count, &[1, 1], &[QuotaSpec::with_cpu_limit(hard)]);
    if simulation.sample_percent(60) {
        for pid in simulation.list_serving_pids() {
            let call = simulation.build_create("pods", "n1", 1);
            assert_eq!(simulation.send_and_wait(pid, call), None);
        }
    }
}

fn get_free_capacity(simulation: &Simulation) -> i64 {
    simulation.server.compute_available("pods", "n0").unwrap()
}

fn sum_holds(simulation: &Simulation) -> i64 {
    let quota = simulation.server.quotas.keys().next().unwrap();
    simulation
        .processes
        .iter()
        .map(|it| to_units(it.replica.get_usage(quota).unwrap().held[0]))
        .sum()
}

/// Sends `count` failing creates from `n0` at once, each to a random replica.
fn send_failing_creates(simulation: &mut Simulation, count: usize, size: i64) {
    for _ in 0..count {
        let mut call = simulation.build_create("pods", "n0", size);
        call.outcome = RequestOutcome::NeverStored;
        let pid = simulation.rng.choice(simulation.list_serving_pids()).unwrap();
        simulation.send_call(pid, call);
    }
}

#[test]
fn failing_retries_leave_half_of_the_free_capacity_to_other_namespaces() {
    seeds::run_seeds(30, &["denied as HoldLimit", "overdue hold"], |simulation| {
        let hard = simulation.rng.i64(32..=200);
        start_cluster(simulation, hard);
        let free = get_free_capacity(simulation);
        let max_size = if simulation.sample_percent(50) { 4 } else { free / 2 };
        let (size, concurrency) = (simulation.rng.i64(1..=max_size), simulation.rng.usize(1..=3));
        for _ in 0..simulation.rng.usize(50..=600) {
            send_failing_creates(simulation, concurrency, size);
            simulation.run_for(RETRY_INTERVAL);
            let held = sum_holds(simulation);
            assert!(held <= free / 2, "starved: n0 holds {held} of {free} at {:?}", simulation.now);
        }

        let stored_count = simulation.server.objects.len();
        let (call, pid) = (
            simulation.build_create("pods", "n1", free / 2),
            simulation.rng.choice(simulation.list_serving_pids()),
        );
        simulation.send_call(pid.unwrap(), call);
        for _ in 0..30 {
            send_failing_creates(simulation, concurrency, size);
            simulation.run_for(RETRY_INTERVAL);
        }
        assert_eq!(
            simulation.server.objects.len(),
            stored_count + 1,
            "starved: the request from n1 was denied"
        );
    });
}

#[test]
fn oversized_failing_retries_back_off_on_every_replica() {
    const STEP_COUNT: usize = 1200;
    seeds::run_seeds(6, &["overdue hold"], |simulation| {
        start_cluster(simulation, 32);
        let size = simulation
            .rng
            .i64(get_free_capacity(simulation) / 2 + 1..=get_free_capacity(simulation));
        let mut starved_steps = 0;
        for _ in 0..STEP_COUNT {
            send_failing_creates(simulation, 1, size);
            simulation.run_for(RETRY_INTERVAL * 5);
            starved_steps += usize::from(sum_holds(simulation) > 0);
        }
        // The bound allows four holds of 39 s in ten minutes.
        assert!(
            starved_steps * 100 <= STEP_COUNT * 27,
            "starved: n0 had a hold in {starved_steps} of {STEP_COUNT} steps"
        );

        let call = simulation.build_create("pods", "n0", size);
        simulation.run_for(seconds(3));
        let denial = simulation.send_and_wait(0, call);
        assert!(matches!(denial, Some(DenialCause::Backoff(_))), "{denial:?}");
        let call = simulation.build_create("pods", "n0", 1);
        assert_eq!(
            simulation.send_and_wait(0, call),
            None,
            "a request of size 1 was denied during the backoff"
        );
        simulation.run_for(BACKOFF_DURATIONS[3]);
        let call = simulation.build_create("pods", "n0", get_free_capacity(simulation));
        assert_eq!(simulation.send_and_wait(0, call), None, "the backoff did not end");
    });
}

#[test]
fn one_failed_oversized_create_can_be_repeated_within_45_seconds() {
    seeds::run_seeds(10, &["limit reached"], |simulation| {
        start_cluster(simulation, 32);
        let free = get_free_capacity(simulation);
        send_failing_creates(simulation, 1, free);
        simulation.run_for(seconds(44));
        let (call, pid) = (
            simulation.build_create("pods", "n0", free),
            simulation.rng.choice(simulation.list_serving_pids()),
        );
        assert_eq!(simulation.send_and_wait(pid.unwrap(), call), None);
    });
}

#[test]
fn every_replica_reports_delayed_holds_until_they_expire() {
    seeds::run_seeds(10, &["overdue hold"], |simulation| {
        start_cluster(simulation, 1000);
        let assert_reported = |simulation: &Simulation, expected: i64| {
            let quota = simulation.server.quotas.keys().next().unwrap();
            for process in &simulation.processes {
                let usage = process.replica.get_usage(quota).unwrap();
                let delayed = usage.list_delayed_holds();
                assert!(delayed.keys().all(|namespace| namespace == "n0"), "{delayed:?}");
                assert_eq!(delayed.get("n0").map_or(0, |it| to_units(it["cpu"])), expected);
                assert_eq!(to_units(usage.get_known_held(0)), expected);
            }
        };
        assert_reported(simulation, 0);
        send_failing_creates(simulation, 5, 2);
        simulation.run_for(DELAYED_HOLD_THRESHOLD + seconds(3));
        assert_reported(simulation, 10);
        simulation.run_for(seconds(40));
        assert_reported(simulation, 0);
    });
}

#[test]
fn retries_at_the_hold_limit_cause_no_ledger_writes() {
    seeds::run_seeds(10, &["denied as HoldLimit"], |simulation| {
        start_cluster(simulation, 32);
        let [_, write_count] = [(); 2].map(|()| {
            let before = simulation.event_counts.get("ledger write");
            for _ in 0..150 {
                send_failing_creates(simulation, 1, 4);
                simulation.run_for(RETRY_INTERVAL);
            }
            simulation.event_counts.get("ledger write") - before
        });
        assert!(write_count <= 6, "{write_count} writes in the second 15 s");
    });
}
