//! Delivers the model API server's lists and watch events to the replicas.

use std::collections::BTreeMap;

use plimsoll_ledger::{
    Name, Namespace, ObjectTable, ObservedObject, QuotaId, ResourceVersion, StoredLedger, Time,
};

use crate::common::{LIMIT_KEYS, RESOURCES, TestQuota, UNEVALUATED_SIZE};
use crate::model::process::{Pid, Watch};
use crate::model::server::{
    Change, LEDGER_WATCH, Lease, NAMESPACE_WATCH, QUOTA_WATCH, Server, StoredQuota, WATCHES,
};
use crate::simulation::{Simulation, Step};

impl Simulation {
    pub(crate) fn notify_watchers(&mut self, watch: usize) {
        for pid in 0..self.processes.len() {
            if !self.processes[pid].is_dead {
                self.send_events(pid, watch);
            }
        }
    }

    fn send_events(&mut self, pid: Pid, watch: usize) {
        let (end, lag) = (self.server.logs[watch].len(), self.pick_latency());
        self.schedule_in_process(pid, lag, move |simulation| {
            simulation.receive_events(pid, watch, end)
        });
    }

    fn receive_events(&mut self, pid: Pid, watch: usize, end: usize) {
        let resumes_at =
            self.get_partition_end(pid).max(self.processes[pid].watches[watch].stalled_until);
        let Some(cursor) = self.processes[pid].watches[watch].cursor else { return };
        if self.now < resumes_at && cursor < end {
            let delay = resumes_at - self.now + self.pick_millis(0..=300);
            return self.schedule_in_process(pid, delay, move |simulation| {
                simulation.receive_events(pid, watch, end)
            });
        }
        for index in cursor..end {
            let (version, change) = self.server.logs[watch][index].clone();
            let state = &mut self.processes[pid].watches[watch];
            (state.cursor, state.watch_version) = (Some(index + 1), version);
            self.deliver_change(pid, version, change);
        }
    }

    fn deliver_change(&mut self, pid: Pid, version: ResourceVersion, change: Change) {
        let now = self.get_process_time(pid);
        let is_unevaluated = self.network.unevaluated_object_percent > 0
            && self.sample_percent(self.network.unevaluated_object_percent);
        let process = &mut self.processes[pid];
        let replica = &mut process.replica;
        match change {
            Change::Object(key, uid, Some(size)) => {
                let object = if is_unevaluated { UNEVALUATED_SIZE } else { size };
                replica.on_object_changed(
                    now,
                    ObservedObject { key, uid, version, object, expiry: None },
                );
            }
            Change::Object(key, uid, None) => replica.on_object_deleted(now, &key, uid, version),
            Change::Namespace(name, Some(labels)) => {
                replica.on_namespace_changed(now, Namespace { name, version, labels });
            }
            Change::Namespace(name, None) => replica.on_namespace_deleted(now, &name, version),
            Change::Ledger(quota_id, Some(record)) => {
                replica.on_ledger_changed(now, &quota_id, StoredLedger { version, record });
            }
            Change::Ledger(quota_id, None) => replica.on_ledger_deleted(now, &quota_id, version),
            Change::Lease(name, lease) => {
                let has_left = lease.is_some_and(|lease| lease.has_left);
                replica.on_lease_changed(now, &name, lease.map(|_| version), has_left);
                process.known_leases.insert(name);
            }
            Change::Quota(quota_id, quota) => {
                let mut quotas = process.quotas.clone();
                quotas.remove(&quota_id);
                quotas.extend(quota.map(|quota| (quota_id, quota)));
                self.deliver_quotas(pid, quotas);
            }
        }
    }

    /// Also starts and stops the object watches, which run only while a quota counts their
    /// resource.
    fn deliver_quotas(&mut self, pid: Pid, quotas: BTreeMap<QuotaId, StoredQuota>) {
        let now = self.get_process_time(pid);
        let process = &mut self.processes[pid];
        for quota_id in process.quotas.keys().filter(|quota_id| !quotas.contains_key(*quota_id)) {
            process.replica.remove_quota(quota_id);
        }
        for (quota_id, quota) in &quotas {
            process.replica.upsert_quota(
                now,
                quota_id.clone(),
                quota.generation,
                TestQuota::new(quota_id, quota.spec),
            );
        }
        process.quotas = quotas;
        for (resource_index, name) in RESOURCES.iter().enumerate() {
            let process = &mut self.processes[pid];
            let mut keys = process.quotas.values().flat_map(|quota| quota.spec.key_indices());
            let watch = &mut process.watches[resource_index];
            match (keys.any(|key| LIMIT_KEYS[key].1.contains(&resource_index)), watch.is_required) {
                (true, false) => self.relist(pid, resource_index),
                (false, true) => {
                    *watch = Watch { list_sequence: watch.list_sequence + 1, ..Watch::default() };
                    process.replica.remove_resource(name);
                }
                _ => {}
            }
        }
    }

    pub(crate) fn deliver_leases(&mut self, pid: Pid, sent_at: Time, items: BTreeMap<Name, Lease>) {
        let now = self.get_process_time(pid);
        let process = &mut self.processes[pid];
        process.known_leases.extend(items.keys().cloned());
        let items: Vec<_> =
            items.into_iter().map(|(name, item)| (name, item.version, item.has_left)).collect();
        process.replica.on_leases_listed(now, sent_at, &items);
    }

    pub(crate) fn relist_if_watched(&mut self, pid: Pid, watch: usize) {
        if self.processes[pid].watches[watch].is_required {
            self.relist(pid, watch);
        }
    }

    /// Stops the watch, retries a list until it succeeds, and watches from the list's version.
    pub(crate) fn relist(&mut self, pid: Pid, watch: usize) {
        let sent_at = self.get_process_time(pid);
        let state = &mut self.processes[pid].watches[watch];
        (state.is_required, state.cursor, state.list_sequence) =
            (true, None, state.list_sequence + 1);
        let sequence = state.list_sequence;
        let serve = move |Self { server, .. }: &mut Self| {
            (server.revision, server.logs[watch].len(), take_snapshot(server, pid, watch, sent_at))
        };
        self.call_api_server(pid, Time::ZERO, serve, move |simulation, response| {
            let state = &mut simulation.processes[pid].watches[watch];
            match response {
                _ if state.list_sequence != sequence => {}
                None => simulation.relist(pid, watch),
                Some((watch_version, cursor, deliver_list)) => {
                    (state.watch_version, state.cursor) = (watch_version, Some(cursor));
                    deliver_list(simulation);
                    simulation.send_events(pid, watch);
                }
            }
        });
    }
}

/// Takes a consistent list now, and returns a step that delivers it.
fn take_snapshot(server: &Server, pid: Pid, watch: usize, sent_at: Time) -> Step {
    let watch_version = server.revision;
    match watch {
        resource_index if resource_index < RESOURCES.len() => {
            let mut table = ObjectTable::default();
            for (key, item) in server
                .objects
                .iter()
                .filter(|(key, _)| key.group_resource == RESOURCES[resource_index])
            {
                let (key, uid, version) = (key.clone(), item.uid, item.version);
                table.insert(ObservedObject { key, uid, version, object: item.size, expiry: None });
            }
            Box::new(move |simulation| {
                simulation.processes[pid].replica.on_objects_listed(
                    sent_at,
                    WATCHES[resource_index],
                    watch_version,
                    table,
                );
            })
        }
        NAMESPACE_WATCH => {
            let namespace = |(name, (version, labels))| Namespace { name, version, labels };
            let items = server.namespaces.clone().into_iter().map(namespace).collect();
            Box::new(move |simulation| {
                simulation.processes[pid].replica.on_namespaces_listed(
                    sent_at,
                    watch_version,
                    items,
                );
            })
        }
        QUOTA_WATCH => {
            let items = server.quotas.clone();
            Box::new(move |simulation| {
                simulation.deliver_quotas(pid, items);
                simulation.finish_joining(pid);
            })
        }
        LEDGER_WATCH => {
            let items = server.ledgers.clone().into_iter().collect();
            Box::new(move |simulation| {
                let now = simulation.get_process_time(pid);
                simulation.processes[pid].replica.on_ledgers_listed(now, watch_version, items);
            })
        }
        _ => {
            let items = server.leases.clone();
            Box::new(move |simulation| simulation.deliver_leases(pid, sent_at, items))
        }
    }
}
