//! Random traffic under random faults, after which the cluster must become quiescent.

use std::collections::VecDeque;

use plimsoll_ledger::timing::BACKOFF_DURATIONS;
use plimsoll_ledger::{DenialCause, Operation, Time, Uid};
use plimsoll_quantity::Quantity;

use crate::common::{LIMIT_KEYS, RESOURCES, to_units};
use crate::faults::{FAULTS, build_random_spec};
use crate::model::call::{ClientCall, RequestOutcome};
use crate::model::network::Network;
use crate::model::server::WATCHES;
use crate::seeds;
use crate::simulation::{Simulation, seconds};
use crate::targeted_faults::TARGETED_FAULTS;

const FAULT_PHASE_DURATION: Time = seconds(200);

#[rustfmt::skip]
const REQUIRED_EVENTS: [&str; 37] = [
    "lost request", "lost response", "delayed request", "delayed response", "ledger conflict",
    "rejoin", "0 leaders", "2 leaders", "deleted namespace", "unknown namespace",
    "relist on request", "create", "increasing update", "non-increasing update", "stale update",
    "delete", "duplicate name", "name in use", "stored late", "never stored", "overdue hold",
    "dry run", "audited", "capacity request", "replica not serving", "denied as OverLimit",
    "denied as HeldInFlight", "denied as NotCounted", "denied as Rebuilding",
    "denied as Unconfirmed", "limit reached", "store with exact bound",
    "store with unobserved increase", "allocated all free capacity",
    "allocated a peer's unused capacity", "reevaluation", "denied as HoldLimit",
];

#[test]
fn no_fault_exceeds_limit_or_leaks_capacity() {
    let watch_events: Vec<_> = WATCHES
        .iter()
        .flat_map(|name| [format!("stalled {name}"), format!("disconnected {name}")])
        .collect();
    let mut required_events = REQUIRED_EVENTS.to_vec();
    required_events.extend(FAULTS.iter().chain(&TARGETED_FAULTS).map(|(name, _)| *name));
    required_events.extend(watch_events.iter().map(String::as_str));
    seeds::run_seeds(300, &required_events, |simulation| {
        let quotas: Vec<_> =
            (0..simulation.rng.u8(1..=3)).map(|_| build_random_spec(simulation)).collect();
        let replica_count = simulation.rng.usize(2..=3);
        simulation.set_up(replica_count, &[3, 1, 2, 0], &quotas);
        run_fault_phase(simulation);
        recover_from_faults(simulation);
        assert_quiescent(simulation);
        assert_all_capacity_is_allocatable(simulation);
    });
}

#[test]
fn same_seed_produces_same_run() {
    let run = || {
        let mut simulation = Simulation::new(7);
        let quotas = [build_random_spec(&mut simulation), build_random_spec(&mut simulation)];
        simulation.set_up(3, &[3, 1, 2, 0], &quotas);
        run_fault_phase(&mut simulation);
        format!("{:?} {:?}", simulation.event_counts, simulation.server.ledgers)
    };
    assert_eq!(run(), run());
}

/// Each run enables a subset of the faults, so that frequent faults do not mask rare ones.
fn run_fault_phase(simulation: &mut Simulation) {
    let fault_percent = simulation.rng.u32(10..=45);
    let faults: Vec<_> = FAULTS
        .iter()
        .chain(&TARGETED_FAULTS)
        .filter(|_| simulation.sample_percent(fault_percent))
        .collect();
    let mut pick_rate = |max_percent: u32| {
        if simulation.sample_percent(40) { simulation.rng.u32(1..=max_percent) } else { 0 }
    };
    let mut traffic = TrafficGenerator {
        late_percent: pick_rate(30),
        lost_percent: pick_rate(10),
        recent_calls: VecDeque::new(),
    };
    simulation.network = Network {
        lost_request_percent: pick_rate(20),
        lost_response_percent: pick_rate(30),
        delayed_request_percent: pick_rate(20),
        delayed_response_percent: pick_rate(20),
        unevaluated_object_percent: pick_rate(20),
        jitter_millis: pick_rate(400).into(),
        sends_racing_creates: true,
        ..Network::default()
    };
    let (fault_rate, end) = (simulation.rng.u32(1..=8), simulation.now + FAULT_PHASE_DURATION);
    while simulation.now < end {
        let Some(pid) = simulation.rng.choice(simulation.list_serving_pids()) else {
            simulation.run_for(seconds(1));
            continue;
        };
        if simulation.sample_percent(fault_rate)
            && let Some((name, inject)) = simulation.rng.choice(&faults)
        {
            simulation.event_counts.increment(name);
            inject(simulation, pid);
        } else if simulation.sample_percent(30) {
            traffic.delete_random_object(simulation);
        } else {
            let call = traffic.build_next_call(simulation);
            simulation.send_call(pid, call);
        }
        let delay = if simulation.sample_percent(60) {
            simulation.pick_millis(0..=20)
        } else {
            simulation.pick_millis(20..=1000)
        };
        simulation.run_for(delay);
    }
}

struct TrafficGenerator {
    late_percent: u32,
    lost_percent: u32,
    recent_calls: VecDeque<ClientCall>,
}

impl TrafficGenerator {
    fn delete_random_object(&self, simulation: &mut Simulation) {
        if let Some(key) = simulation.rng.choice(simulation.server.objects.keys()).cloned() {
            simulation.event_counts.increment("delete");
            simulation.delete_object(&key);
        }
    }

    fn build_next_call(&mut self, simulation: &mut Simulation) -> ClientCall {
        let mut call = match simulation.rng.u8(..10) {
            0 | 1 => self.build_conflicting_call(simulation),
            2 | 3 => build_random_update(simulation),
            _ => None,
        }
        .unwrap_or_else(|| build_random_create(simulation));
        call.request.dry_run = simulation.sample_percent(4);
        if simulation.sample_percent(self.late_percent) {
            call.outcome = RequestOutcome::StoredLate;
        } else if simulation.sample_percent(self.lost_percent) {
            call.outcome = RequestOutcome::NeverStored;
        }
        self.recent_calls.push_front(call.clone());
        self.recent_calls.truncate(4);
        call
    }

    /// Builds a create of a recently used name, or an update of a version that may be stale.
    fn build_conflicting_call(&self, simulation: &mut Simulation) -> Option<ClientCall> {
        let earlier = simulation.rng.choice(&self.recent_calls)?.request.clone();
        let operation = match earlier.operation {
            Operation::Create { .. } => {
                Operation::Create { uid: Uid::new(&simulation.next_id().to_string()) }
            }
            update => update,
        };
        let size = simulation.rng.i64(1..=6);
        Some(simulation.build_call(earlier.key, operation, size))
    }
}

fn build_random_update(simulation: &mut Simulation) -> Option<ClientCall> {
    let (key, old) = simulation.rng.choice(&simulation.server.objects)?;
    let (key, operation) =
        (key.clone(), Operation::Update { base_version: old.version, old_object: old.size });
    let size = simulation.rng.i64(0..=6);
    Some(simulation.build_call(key, operation, size))
}

fn build_random_create(simulation: &mut Simulation) -> ClientCall {
    let resource = RESOURCES[usize::from(simulation.sample_percent(35))];
    let namespace = simulation.rng.choice(simulation.server.namespaces.keys()).unwrap().clone();
    let size = match simulation.server.compute_available(resource, &namespace) {
        Some(available) if available > 0 && simulation.sample_percent(15) => {
            available + simulation.rng.i64(0..=1)
        }
        _ => simulation.rng.i64(1..=3),
    };
    simulation.build_create(resource, &namespace, size)
}

/// Stops injecting faults, waits for the active ones to end, and runs for the 90 s recovery bound.
fn recover_from_faults(simulation: &mut Simulation) {
    simulation.network =
        Network { down_until: simulation.network.down_until, ..Network::default() };
    let fault_end_times = simulation.processes.iter().flat_map(|process| {
        let stalls = process.watches.iter().map(|watch| watch.stalled_until);
        stalls.chain([
            process.frozen_until,
            process.partitioned_until,
            simulation.network.down_until,
        ])
    });
    // A call whose request and response are both delayed takes up to 60 s.
    simulation
        .run_for(fault_end_times.max().unwrap().saturating_sub(simulation.now).max(seconds(60)));
    simulation.set_leaders(&simulation.list_serving_pids()[..1]);
    simulation.run_for(seconds(90));
}

fn assert_quiescent(simulation: &mut Simulation) {
    simulation.assert_ready();
    let serving = simulation.list_serving_pids();
    for (quota_id, quota) in &simulation.server.quotas {
        let record = simulation.server.ledgers.get(quota_id).map(|stored| stored.record.clone());
        let mut record = record.unwrap_or_default();
        assert_eq!(record.capacity_requests, [], "{quota_id} has a capacity request while idle");
        for pid in &serving {
            let replica = &simulation.processes[*pid].replica;
            assert!(
                replica.namespaces().count() == simulation.server.namespaces.len(),
                "process {pid} and the server have different namespace counts"
            );
            let usage = replica.get_usage(quota_id).unwrap();
            let share = record.shares.remove(
                simulation
                    .get_identity(*pid)
                    .expect("every serving replica must have a valid Lease"),
            );
            let share = share.map(|share| share.amounts).unwrap_or_default();
            for (index, key_index) in quota.spec.key_indices().enumerate() {
                assert_eq!(
                    to_units(usage.used[index]),
                    simulation.server.compute_usage(&quota.spec, key_index),
                    "process {pid} and the server have different usage for {quota_id}"
                );
                assert_eq!(usage.held[index], Quantity::ZERO, "{quota_id} has a leaked hold");
                let share = share.get(LIMIT_KEYS[key_index].0).copied().unwrap_or_default();
                assert_eq!(
                    share, usage.unused_capacity[index],
                    "{quota_id} has a share that differs from the unused capacity of process {pid}"
                );
            }
        }
        assert!(record.shares.is_empty(), "{quota_id} has leaked shares: {:?}", record.shares);
    }
    let write_count = simulation.event_counts.get("ledger write");
    simulation.run_for(seconds(25));
    assert_eq!(
        simulation.event_counts.get("ledger write"),
        write_count,
        "ledgers are written while idle"
    );
    assert_eq!(
        simulation.server.leases.len(),
        serving.len(),
        "the Lease of a terminated replica was not deleted"
    );
}

fn assert_all_capacity_is_allocatable(simulation: &mut Simulation) {
    simulation.server.objects.clone().keys().for_each(|key| simulation.delete_object(key));
    simulation.run_for(seconds(1));
    let (serving, resource) =
        (simulation.list_serving_pids(), RESOURCES[simulation.rng.usize(..RESOURCES.len())]);
    for pid in &serving[1..] {
        let call = simulation.build_create(resource, "n0", 1);
        assert_eq!(
            simulation.send_and_wait(*pid, call),
            None,
            "a request of size 1 that fits the limit was denied"
        );
    }
    let Some(available) = simulation.server.compute_available(resource, "n0") else { return };
    let has_unused_capacity = |quota_id: &str| {
        let usage = simulation.processes[serving[1]].replica.get_usage(quota_id).unwrap();
        usage.unused_capacity.iter().any(|amount| amount.is_positive())
    };
    if simulation.server.quotas.keys().any(|quota_id| has_unused_capacity(quota_id)) {
        simulation.event_counts.increment("allocated a peer's unused capacity");
    }
    let call = simulation.build_create(resource, "n0", available);
    let mut denial = simulation.send_and_wait(serving[0], call);
    if let Some(DenialCause::Backoff(remaining)) = denial {
        assert!(BACKOFF_DURATIONS.iter().any(|duration| remaining <= *duration));
        simulation.run_for(remaining);
        let call = simulation.build_create(resource, "n0", available);
        denial = simulation.send_and_wait(serving[0], call);
    }
    assert_eq!(denial, None, "a request for all {available} free units was denied");
    simulation.event_counts.increment("allocated all free capacity");
    let call = simulation.build_create(resource, "n0", 1);
    assert_eq!(simulation.send_and_wait(serving[1], call), Some(DenialCause::OverLimit));
}
