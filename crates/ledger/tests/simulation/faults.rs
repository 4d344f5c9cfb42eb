//! The faults and administrative changes that a run injects.

use plimsoll_ledger::{Name, Time};

use crate::common::{LIMIT_KEYS, QuotaSpec};
use crate::model::process::Pid;
use crate::model::server::WATCHES;
use crate::simulation::{Simulation, seconds};

/// A fault's name, and the function that injects it. Cluster-wide faults ignore the process ID.
pub(crate) type Fault = (&'static str, fn(&mut Simulation, Pid));

pub(crate) const FAULTS: [Fault; 19] = [
    ("stalled watch", stall_watch),
    ("stalled watch on all replicas", stall_watch_on_all_replicas),
    ("disconnected watch", disconnect_watch),
    ("outage", |simulation, _| {
        simulation.network.down_until = simulation.now + pick_fault_duration(simulation)
    }),
    ("partition", |simulation, pid| {
        simulation.processes[pid].partitioned_until =
            simulation.now + pick_fault_duration(simulation)
    }),
    ("crash", |simulation, pid| replace_process(simulation, pid, Simulation::kill_process)),
    ("leave", |simulation, pid| replace_process(simulation, pid, Simulation::shut_down_process)),
    ("short freeze", |simulation, pid| freeze_process(simulation, pid, 100, 20_000)),
    ("long freeze", |simulation, pid| freeze_process(simulation, pid, 30_000, 100_000)),
    ("deleted Lease", delete_lease),
    ("deleted ledger", delete_ledger),
    ("election", elect_random_leaders),
    ("limit edit", |simulation, _| {
        edit_random_quota(simulation, |spec, new| spec.hard = merge_limits(spec, &new))
    }),
    ("key edit", |simulation, _| edit_random_quota(simulation, |spec, new| spec.hard = new.hard)),
    ("selector edit", |simulation, _| {
        edit_random_quota(simulation, |spec, new| spec.selector = new.selector)
    }),
    ("mode edit", |simulation, _| {
        edit_random_quota(simulation, |spec, new| spec.is_enforced = new.is_enforced)
    }),
    ("replaced quota", replace_quota),
    ("namespace relabel", relabel_or_delete_namespace),
    ("status write", increase_cost_by_status_write),
];

pub(crate) fn build_random_spec(simulation: &mut Simulation) -> QuotaSpec {
    let scale = if simulation.sample_percent(30) { 12 } else { 100 };
    let mut hard = [(); LIMIT_KEYS.len()]
        .map(|()| simulation.sample_percent(50).then(|| simulation.rng.i64(4..=scale)));
    hard[simulation.rng.usize(1..LIMIT_KEYS.len())] = Some(simulation.rng.i64(4..=scale));
    QuotaSpec {
        hard,
        selector: simulation.rng.u8(1..=3),
        is_enforced: simulation.sample_percent(85),
    }
}

fn merge_limits(old: &QuotaSpec, new: &QuotaSpec) -> [Option<i64>; 3] {
    std::array::from_fn(|key_index| {
        old.hard[key_index].map(|hard| new.hard[key_index].unwrap_or(hard + 1))
    })
}

/// Picks a duration from 50 ms to 100 s, which exceeds the Lease duration plus the commit deadline.
fn pick_fault_duration(simulation: &mut Simulation) -> Time {
    match simulation.rng.u8(..4) {
        0 => simulation.pick_millis(50..=1000),
        1 => simulation.pick_millis(1000..=10_000),
        2 => simulation.pick_millis(10_000..=50_000),
        _ => simulation.pick_millis(50_000..=100_000),
    }
}

fn stall_watch(simulation: &mut Simulation, pid: Pid) {
    let watch = simulation.rng.usize(..WATCHES.len());
    simulation.event_counts.increment(&format!("stalled {}", WATCHES[watch]));
    simulation.processes[pid].watches[watch].stalled_until =
        simulation.now + pick_fault_duration(simulation);
}

fn stall_watch_on_all_replicas(simulation: &mut Simulation, _: Pid) {
    let (watch, until) =
        (simulation.rng.usize(..WATCHES.len()), simulation.now + pick_fault_duration(simulation));
    simulation
        .processes
        .iter_mut()
        .for_each(|process| process.watches[watch].stalled_until = until);
}

fn disconnect_watch(simulation: &mut Simulation, pid: Pid) {
    let (watch, delay) =
        (simulation.rng.usize(..WATCHES.len()), simulation.pick_millis(0..=10_000));
    simulation.event_counts.increment(&format!("disconnected {}", WATCHES[watch]));
    simulation.processes[pid].watches[watch].stalled_until = simulation.now + delay;
    simulation.schedule_in_process(pid, delay, move |simulation| {
        simulation.relist_if_watched(pid, watch)
    });
}

fn replace_process(simulation: &mut Simulation, pid: Pid, stop: fn(&mut Simulation, Pid)) {
    stop(simulation, pid);
    let delay = simulation.pick_millis(0..=10_000);
    simulation.schedule(delay, |simulation| {
        simulation.start_process();
        let leader = simulation.rng.choice(simulation.list_serving_pids());
        simulation.set_leaders(leader.as_slice());
    });
}

fn freeze_process(simulation: &mut Simulation, pid: Pid, min_millis: u64, max_millis: u64) {
    simulation.processes[pid].frozen_until =
        simulation.now + simulation.pick_millis(min_millis..=max_millis);
}

fn delete_lease(simulation: &mut Simulation, pid: Pid) {
    if let Some(identity) = simulation.processes[pid].identities.last().cloned() {
        simulation.delete_lease(&identity);
        simulation.oracle.deleted_leases.push((identity, simulation.now));
    }
}

/// The protocol assumes that no ledger is deleted before its quota was first Ready.
pub(crate) fn delete_ledger(simulation: &mut Simulation, _: Pid) {
    let ready = simulation.server.quotas.iter().filter(|(_, quota)| quota.ready_generation > 0);
    if let Some(quota_id) =
        simulation.rng.choice(ready.map(|(quota_id, _)| quota_id.clone()).collect::<Vec<_>>())
    {
        simulation.delete_ledger(&quota_id);
        if simulation.sample_percent(50) {
            let delay = simulation.pick_millis(0..=5000);
            simulation.schedule(delay, move |simulation| simulation.delete_ledger(&quota_id));
        }
    }
}

fn elect_random_leaders(simulation: &mut Simulation, _: Pid) {
    let mut leaders = simulation.list_serving_pids();
    simulation.rng.shuffle(&mut leaders);
    leaders.truncate(simulation.rng.usize(..=2));
    simulation.event_counts.increment(&format!("{} leaders", leaders.len()));
    simulation.set_leaders(&leaders);
}

fn edit_random_quota(simulation: &mut Simulation, change: fn(&mut QuotaSpec, QuotaSpec)) {
    if let Some((quota_id, mut quota)) = simulation.rng.choice(simulation.server.quotas.clone()) {
        change(&mut quota.spec, build_random_spec(simulation));
        simulation.put_quota(&quota_id, quota.spec);
    }
}

fn replace_quota(simulation: &mut Simulation, _: Pid) {
    if let Some(quota_id) = simulation.rng.choice(simulation.server.quotas.keys()).cloned() {
        simulation.delete_quota(&quota_id);
    }
    let spec = build_random_spec(simulation);
    simulation.create_quota(spec);
}

fn relabel_or_delete_namespace(simulation: &mut Simulation, _: Pid) {
    let name = Name::from(format!("n{}", simulation.rng.u8(..5)));
    if name != "n0"
        && simulation.server.namespaces.contains_key(&name)
        && simulation.sample_percent(30)
    {
        simulation.event_counts.increment("deleted namespace");
        simulation.delete_namespace(&name);
    } else {
        let labels = simulation.rng.u8(..=3);
        simulation.label_namespace(&name, labels);
        if simulation.sample_percent(20) && name != "n0" {
            simulation.schedule(seconds(1), move |simulation| simulation.delete_namespace(&name));
        }
    }
}

fn increase_cost_by_status_write(simulation: &mut Simulation, _: Pid) {
    if let Some((key, object)) = simulation.rng.choice(simulation.server.objects.clone()) {
        let size = object.size + simulation.rng.i64(1..=5);
        simulation.put_object(&key, object.uid, size);
        simulation.oracle.on_status_write(&simulation.server, &key, object.size);
    }
}
