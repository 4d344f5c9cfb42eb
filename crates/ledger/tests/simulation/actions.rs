//! Executes a replica's actions against the model API server.

use std::mem;

use plimsoll_ledger::{
    Action, LedgerHistory, LedgerRecord, ObjectKey, QuotaId, ResourceVersion, Time, WriteResult,
};
use plimsoll_quantity::Quantity;

use crate::model::process::{Pid, Process};
use crate::model::server::get_watch_index;
use crate::simulation::Simulation;

impl Simulation {
    pub(crate) fn execute_actions(&mut self, pid: Pid) {
        let now = self.get_process_time(pid);
        while let Some(action) = self.processes[pid].replica.poll(now) {
            match action {
                Action::Respond(request_id, decision) => {
                    let call = self.processes[pid]
                        .waiting
                        .remove(&request_id)
                        .expect("each waiting request must get exactly one response");
                    self.handle_decision(pid, call, decision);
                }
                Action::WriteLedger { quota, base_version, record, .. } => {
                    self.write_ledger(pid, quota, base_version, record);
                }
                Action::ReadLedger(quota_id) => self.read_ledger(pid, quota_id),
                Action::ReadQuota { quota, .. } => self.read_quota(pid, quota),
                Action::ReadObject(key) => self.read_object(pid, key),
                Action::ReadLeases => self.read_leases(pid, |_, _| {}),
                Action::DeleteLease(name) => {
                    self.call_api_server(
                        pid,
                        Time::ZERO,
                        move |simulation| simulation.delete_lease(&name),
                        |_, _| {},
                    );
                }
                Action::Reevaluate(quota_id) => self.reevaluate_objects(pid, quota_id),
                Action::Relist(resource) => {
                    self.event_counts.increment("relist on request");
                    self.relist_if_watched(pid, get_watch_index(&resource));
                }
            }
        }
    }

    fn write_ledger(
        &mut self,
        pid: Pid,
        quota_id: QuotaId,
        base_version: Option<ResourceVersion>,
        record: LedgerRecord,
    ) {
        self.event_counts.increment("ledger write");
        if !record.capacity_requests.is_empty() {
            self.event_counts.increment("capacity request");
        }
        let watch_versions = self.processes[pid].get_watch_versions();
        self.skip_checks_if_rebuild_missed_lease(pid, &quota_id, base_version);
        let quota = quota_id.clone();
        if base_version.is_none() && mem::take(&mut self.network.delays_next_ledger_create) {
            return self.delay_ledger_create(pid, quota_id, record);
        }
        let write =
            move |simulation: &mut Self| simulation.put_ledger(&quota, base_version, record);
        self.call_api_server(
            pid,
            self.network.ledger_write_time,
            write,
            move |simulation, result| {
                if result.is_none() {
                    // Each racing create may cause another failed write, so the probability must be
                    // low enough to converge.
                    simulation.send_racing_creates(pid, 40);
                }
                let now = simulation.get_process_time(pid);
                let process = &mut simulation.processes[pid];
                let before = list_unused_capacity(process, &quota_id);
                process.replica.on_ledger_written(
                    now,
                    &quota_id,
                    result.unwrap_or(WriteResult::Unknown),
                );
                for ((key_index, before), (_, after)) in
                    before.into_iter().zip(list_unused_capacity(process, &quota_id))
                {
                    if after > before {
                        process.allocation_versions.entry(quota_id.clone()).or_default()
                            [key_index] = watch_versions;
                    }
                }
            },
        );
    }

    /// Times out a ledger create, and stores it only after a later ledger has been used and
    /// deleted.
    fn delay_ledger_create(&mut self, pid: Pid, quota_id: QuotaId, record: LedgerRecord) {
        let (quota, delay) = (quota_id.clone(), self.pick_millis(5000..=25_000));
        self.schedule(delay, move |simulation| {
            if simulation.server.quotas.get(&quota).is_some_and(|quota| quota.ready_generation > 0)
            {
                simulation.delete_ledger(&quota);
                simulation.put_ledger(&quota, None, record);
            }
        });
        self.schedule_in_process(pid, Time::from_secs(1), move |simulation| {
            let now = simulation.get_process_time(pid);
            simulation.processes[pid].replica.on_ledger_written(
                now,
                &quota_id,
                WriteResult::Unknown,
            );
        });
    }

    fn read_ledger(&mut self, pid: Pid, quota_id: QuotaId) {
        let quota = quota_id.clone();
        let read = move |simulation: &mut Self| simulation.server.ledgers.get(&quota).cloned();
        self.call_api_server(pid, Time::ZERO, read, move |simulation, found| {
            let now = simulation.get_process_time(pid);
            match found {
                Some(found) => {
                    simulation.processes[pid].replica.on_ledger_read(now, &quota_id, found)
                }
                None => simulation.processes[pid].replica.on_call_failed(now, &quota_id),
            }
        });
    }

    fn read_quota(&mut self, pid: Pid, quota_id: QuotaId) {
        let quota = quota_id.clone();
        let read = move |simulation: &mut Self| match simulation.server.quotas.get(&quota) {
            None => LedgerHistory::QuotaDeleted,
            Some(quota) if quota.ready_generation == 0 => LedgerHistory::NeverReady,
            Some(_) => LedgerHistory::HadLedger,
        };
        self.call_api_server(pid, Time::ZERO, read, move |simulation, history| {
            let now = simulation.get_process_time(pid);
            match history {
                Some(history) => {
                    simulation.processes[pid].replica.on_quota_read(now, &quota_id, history)
                }
                None => simulation.processes[pid].replica.on_call_failed(now, &quota_id),
            }
        });
    }

    fn reevaluate_objects(&mut self, pid: Pid, quota_id: QuotaId) {
        let usage = self.processes[pid].replica.get_usage(&quota_id);
        if usage.is_none_or(|usage| usage.unevaluated_namespaces().next().is_none()) {
            return;
        }
        self.event_counts.increment("reevaluation");
        let list = |simulation: &mut Self| simulation.server.objects.clone();
        self.call_api_server(pid, Time::ZERO, list, move |simulation, objects| {
            for (key, object) in objects.into_iter().flatten() {
                simulation.processes[pid]
                    .replica
                    .amend_object(key, object.version, |_| object.size);
            }
            simulation.schedule_in_process(pid, Time::from_secs(1), move |simulation| {
                simulation.reevaluate_objects(pid, quota_id)
            });
        });
    }

    fn read_object(&mut self, pid: Pid, key: ObjectKey) {
        self.event_counts.increment("overdue hold");
        let (sent_at, target) = (self.get_process_time(pid), key.clone());
        let read = move |simulation: &mut Self| {
            simulation.server.objects.get(&target).map(|object| (object.uid, object.version))
        };
        self.call_api_server(pid, Time::ZERO, read, move |simulation, found| {
            let now = simulation.get_process_time(pid);
            match found {
                Some(found) => {
                    simulation.processes[pid].replica.on_object_read(now, sent_at, &key, found)
                }
                None => simulation.processes[pid].replica.on_object_read_failed(now, &key),
            }
        });
    }
}

fn list_unused_capacity(process: &Process, quota_id: &str) -> Vec<(usize, Quantity)> {
    let Some(usage) = process.replica.get_usage(quota_id) else { return Vec::new() };
    usage.definition.spec.key_indices().zip(usage.unused_capacity.iter().copied()).collect()
}
