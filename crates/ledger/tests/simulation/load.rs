//! Concurrent clients on a cluster with no faults.

use plimsoll_ledger::{DenialCause, Time};

use crate::common::QuotaSpec;
use crate::seeds;
use crate::simulation::{Simulation, seconds};

const CLIENT_COUNT: u64 = 64;

/// Sends the next create, until `TOTAL` have been sent.
fn send_next_create<const TOTAL: u64, const NAMESPACE_COUNT: u8>(simulation: &mut Simulation) {
    if simulation.event_counts.get("sent") < TOTAL {
        simulation.event_counts.increment("sent");
        let namespace = format!("n{}", simulation.rng.u8(..NAMESPACE_COUNT));
        let call = simulation.build_create("pods", &namespace, 1);
        let pid = simulation.rng.choice(simulation.list_serving_pids()).unwrap();
        simulation.send_call(pid, call);
    }
}

/// Sends `TOTAL` creates through three replicas, under one quota or two overlapping quotas.
fn run_concurrent_creates<const TOTAL: u64, const NAMESPACE_COUNT: u8>(
    simulation: &mut Simulation,
    hard: i64,
    write_millis: u64,
) {
    let quotas = [QuotaSpec::with_cpu_limit(hard), QuotaSpec::with_cpu_limit(hard + 10)];
    let quota_count = simulation.rng.usize(1..=2);
    simulation.set_up(3, &[1; 4], &quotas[..quota_count]);
    if hard > TOTAL as i64 {
        simulation.oracle.disable_checks();
    }
    simulation.network.ledger_write_time = Time::from_millis(write_millis);
    simulation.on_response = Some(send_next_create::<TOTAL, NAMESPACE_COUNT>);
    (0..CLIENT_COUNT).for_each(|_| send_next_create::<TOTAL, NAMESPACE_COUNT>(simulation));
    simulation.run_for(seconds(60));
    assert_eq!(simulation.responses.len() as u64, TOTAL);
    // With slow writes, the steps of the hold limit take as long as the request timeout, so a
    // surplus request can time out just before the quota is full. The quota must still end up full.
    let may_time_out = NAMESPACE_COUNT == 1 && write_millis >= 200 && TOTAL as i64 > hard;
    let mut admitted = 0;
    for response in &simulation.responses {
        match response.denial {
            None => admitted += response.size,
            Some(DenialCause::HeldInFlight | DenialCause::HoldLimit | DenialCause::Unconfirmed)
                if may_time_out => {}
            Some(cause) => {
                assert_eq!(admitted, hard, "denied as {cause:?} before the limit was reached");
                assert!(
                    matches!(cause, DenialCause::OverLimit | DenialCause::HeldInFlight),
                    "{cause:?}"
                );
            }
        }
    }
    assert_eq!(simulation.server.objects.len() as i64, hard.min(TOTAL as i64));
}

fn run_concurrent_scenarios(write_millis: u64) {
    let required_events = ["limit reached", "ledger conflict"];
    seeds::run_seeds(10, &required_events, |simulation| {
        run_concurrent_creates::<1000, 4>(simulation, 100, write_millis)
    });
    seeds::run_seeds(10, &required_events, |simulation| {
        run_concurrent_creates::<300, 4>(simulation, 300, write_millis)
    });
    seeds::run_seeds(3, &["waited"], |simulation| {
        run_concurrent_creates::<1000, 4>(simulation, 100_000, write_millis)
    });
}

#[test]
fn concurrent_creates_fill_limit_exactly_without_false_denials() {
    run_concurrent_scenarios(3);
}

#[test]
fn concurrent_creates_with_slow_writes_fill_limit_exactly() {
    run_concurrent_scenarios(200);
}

#[test]
fn a_burst_from_one_namespace_passes_the_hold_limit_and_fills_the_quota() {
    for write_millis in [3, 50, 200] {
        println!("ledger writes take {write_millis} ms");
        seeds::run_seeds(10, &["limit reached"], |simulation| {
            run_concurrent_creates::<60, 1>(simulation, 60, write_millis)
        });
        seeds::run_seeds(10, &["limit reached"], |simulation| {
            run_concurrent_creates::<1000, 1>(simulation, 100, write_millis)
        });
    }
}

#[test]
fn steady_load_takes_under_one_write_for_200_requests() {
    seeds::run_seeds(2, &[], |simulation| {
        simulation.set_up(3, &[1, 1], &[QuotaSpec::with_cpu_limit(1_000_000)]);
        simulation.oracle.disable_checks();
        let request_count = 12_000;
        for index in 0..request_count {
            let call = simulation.build_create("pods", "n0", 1);
            simulation.send_call(index % 3, call);
            simulation.run_for(Time::from_millis(5));
        }
        simulation.run_for(seconds(1));
        assert_eq!(simulation.event_counts.get("admitted"), request_count as u64);
        let (write_count, wait_count) =
            (simulation.event_counts.get("ledger write"), simulation.event_counts.get("waited"));
        assert!(
            write_count * 200 < request_count as u64,
            "{write_count} ledger writes for {request_count} requests"
        );
        assert!(
            wait_count <= 10,
            "{wait_count} requests waited; only the first on each replica should"
        );
    });
}
