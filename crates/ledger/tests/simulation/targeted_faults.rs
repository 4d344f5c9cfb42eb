//! Combinations of faults and requests that rarely occur at random. Each tests one part of a rule.

use plimsoll_ledger::{Operation, Time};

use crate::common::RESOURCES;
use crate::faults::{Fault, delete_ledger};
use crate::model::process::Pid;
use crate::model::server::{LEDGER_WATCH, NAMESPACE_WATCH, get_watch_index};
use crate::simulation::{Simulation, seconds};

pub(crate) const TARGETED_FAULTS: [Fault; 5] = [
    ("update during a watch stall", update_during_watch_stall),
    ("crash during a watch stall", crash_during_watch_stall),
    ("resume with a stale ledger", resume_with_stale_ledger),
    ("namespace relabel during a watch stall", relabel_namespace_during_watch_stall),
    ("ledger created late", |simulation, pid| {
        simulation.network.delays_next_ledger_create = true;
        delete_ledger(simulation, pid);
    }),
];

fn find_peer(simulation: &Simulation, pid: Pid) -> Option<Pid> {
    simulation.list_serving_pids().into_iter().find(|peer| *peer != pid)
}

fn send_create(simulation: &mut Simulation, pid: Pid, resource: &str, namespace: &str, size: i64) {
    let call = simulation.build_create(resource, namespace, size);
    simulation.send_call(pid, call);
    simulation.run_for(Time::from_millis(500));
}

fn update_during_watch_stall(simulation: &mut Simulation, pid: Pid) {
    let Some((key, old)) = simulation.rng.choice(simulation.server.objects.clone()) else { return };
    simulation.processes[pid].watches[get_watch_index(&key.group_resource)].stalled_until =
        simulation.now + seconds(45);
    let operation = Operation::Update { base_version: old.version, old_object: old.size };
    simulation.send_call(pid, simulation.build_call(key, operation, old.size + 1));
    simulation.run_for(seconds(40));
}

fn crash_during_watch_stall(simulation: &mut Simulation, pid: Pid) {
    let (resource_index, until) =
        (simulation.rng.usize(..RESOURCES.len()), simulation.now + seconds(80));
    simulation
        .processes
        .iter_mut()
        .for_each(|process| process.watches[resource_index].stalled_until = until);
    send_create(simulation, pid, RESOURCES[resource_index], "n0", 2);
    simulation.kill_process(pid);
    simulation.set_leaders(find_peer(simulation, pid).as_slice());
    simulation.run_for(seconds(70));
    simulation.start_process();
}

fn resume_with_stale_ledger(simulation: &mut Simulation, pid: Pid) {
    let resource = RESOURCES[simulation.rng.usize(..RESOURCES.len())];
    send_create(simulation, pid, resource, "n0", 1);
    let process = &mut simulation.processes[pid];
    process.frozen_until = simulation.now + seconds(75);
    process.watches[LEDGER_WATCH].stalled_until = process.frozen_until + seconds(10);
    simulation.set_leaders(find_peer(simulation, pid).as_slice());
    simulation.run_for(seconds(76));
}

/// A peer fills the quota in a namespace that the stalled watch of `pid` still shows as unselected.
fn relabel_namespace_during_watch_stall(simulation: &mut Simulation, pid: Pid) {
    let Some(peer) = find_peer(simulation, pid) else { return };
    let (name, resource) = ("n3".into(), RESOURCES[simulation.rng.usize(..RESOURCES.len())]);
    simulation.delete_namespace(&name);
    simulation.label_namespace(&name, 0);
    simulation.run_for(seconds(1));
    simulation.processes[pid].watches[NAMESPACE_WATCH].stalled_until = simulation.now + seconds(20);
    simulation.label_namespace(&name, 3);
    simulation.run_for(seconds(1));
    let available = simulation.server.compute_available(resource, &name).unwrap_or(1).max(1);
    send_create(simulation, peer, resource, &name, available);
    send_create(simulation, pid, resource, "n0", 1);
}
