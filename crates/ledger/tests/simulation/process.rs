//! One operator process: its lifecycle, its Lease and the leader's `Ready` condition.

use std::collections::BTreeMap;
use std::mem;

use plimsoll_ledger::timing::TICK_INTERVAL;
use plimsoll_ledger::{Name, QuotaId, ResourceVersion, Time};

use crate::model::process::{Pid, Process};
use crate::model::server::{LEASE_WATCH, LEDGER_WATCH, NAMESPACE_WATCH, QUOTA_WATCH, StoredQuota};
use crate::simulation::{Simulation, Step, seconds};

impl Simulation {
    /// Returns the process's clock, which has a random offset from its peers'.
    pub(crate) fn get_process_time(&self, pid: Pid) -> Time {
        self.now + self.processes[pid].clock_offset
    }

    pub(crate) fn get_identity(&self, pid: Pid) -> Option<&Name> {
        self.processes[pid].replica.identity(self.get_process_time(pid))
    }

    /// Runs `step` in process `pid` after `delay`. A frozen process defers the step, and a dead one
    /// drops it.
    pub(crate) fn schedule_in_process(
        &mut self,
        pid: Pid,
        delay: Time,
        step: impl FnOnce(&mut Self) + 'static,
    ) {
        self.schedule(delay, move |simulation| simulation.run_in_process(pid, Box::new(step)));
    }

    fn run_in_process(&mut self, pid: Pid, step: Step) {
        let Process { is_dead, frozen_until, .. } = self.processes[pid];
        if self.now < frozen_until {
            // A resumed process does not run its deferred steps in their original order.
            let delay = frozen_until - self.now + self.pick_millis(0..=20);
            self.schedule(delay, move |simulation| simulation.run_in_process(pid, step));
        } else if !is_dead {
            let is_lease_expired = self.get_identity(pid).is_none();
            let was_lease_expired =
                mem::replace(&mut self.processes[pid].is_lease_expired, is_lease_expired);
            assert!(
                is_lease_expired || !was_lease_expired,
                "Lease: the expired identity of process {pid} became valid again at {:?}",
                self.now
            );
            step(self);
            self.execute_actions(pid);
        }
    }

    pub(crate) fn start_process(&mut self) {
        let pid = self.processes.len();
        let clock_offset = self.pick_millis(0..=200_000);
        self.processes.push(Process { clock_offset, is_serving: true, ..Process::default() });
        for watch in [NAMESPACE_WATCH, LEDGER_WATCH, LEASE_WATCH] {
            self.relist(pid, watch);
        }
        self.run_periodically(pid, TICK_INTERVAL, |simulation, pid| {
            let now = simulation.get_process_time(pid);
            simulation.processes[pid].replica.tick(now);
        });
        self.run_periodically(pid, seconds(5), Self::maintain_lease);
        self.run_periodically(pid, seconds(1), Self::reconcile_ready_conditions);
    }

    fn run_periodically(&mut self, pid: Pid, period: Time, task: fn(&mut Self, Pid)) {
        task(self, pid);
        let delay = period + self.pick_millis(0..=2);
        self.schedule_in_process(pid, delay, move |simulation| {
            simulation.run_periodically(pid, period, task)
        });
    }

    pub(crate) fn kill_process(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        (process.is_dead, process.is_serving) = (true, false);
    }

    /// Stops accepting requests, responds to the waiting ones, and only then marks the Lease as
    /// left.
    pub(crate) fn shut_down_process(&mut self, pid: Pid) {
        self.processes[pid].is_serving = false;
        self.schedule_in_process(pid, Time::ZERO, move |simulation| {
            simulation.processes[pid].replica.leave();
            simulation.schedule_in_process(pid, seconds(3), move |simulation| {
                simulation.renew_lease(pid, true);
                simulation.kill_process(pid);
            });
        });
    }

    pub(crate) fn set_leaders(&mut self, leaders: &[Pid]) {
        for pid in 0..self.processes.len() {
            let is_leader = leaders.contains(&pid);
            self.processes[pid].is_leader = is_leader;
            self.schedule_in_process(pid, Time::ZERO, move |simulation| {
                let process = &mut simulation.processes[pid];
                process.replica.set_leader(process.is_leader);
            });
        }
    }

    fn maintain_lease(&mut self, pid: Pid) {
        let process = &self.processes[pid];
        if self.get_identity(pid).is_some() {
            self.renew_lease(pid, false);
        } else if !process.is_creating_lease && process.pending_identity.is_none() {
            self.create_lease(pid);
        }
    }

    fn create_lease(&mut self, pid: Pid) {
        self.processes[pid].is_creating_lease = true;
        let (identity, sent_at) =
            (Name::from(format!("r{pid}-{}", self.next_id())), self.get_process_time(pid));
        let create = move |simulation: &mut Self| {
            simulation.put_lease(&identity, false, 0);
            identity
        };
        self.call_api_server(pid, Time::ZERO, create, move |simulation, created| {
            simulation.processes[pid].is_creating_lease = false;
            if let Some(identity) = created {
                simulation.processes[pid].pending_identity = Some((identity, sent_at));
                simulation.relist(pid, QUOTA_WATCH);
            }
        });
    }

    pub(crate) fn finish_joining(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        if let Some((identity, sent_at)) = process.pending_identity.take() {
            if !process.identities.is_empty() {
                self.event_counts.increment("rejoin");
            }
            process.identities.push(identity.clone());
            process.replica.join(identity, sent_at);
            process.is_lease_expired = false;
            self.send_racing_creates(pid, 100);
        }
    }

    fn renew_lease(&mut self, pid: Pid, has_left: bool) {
        let Some(identity) = self.get_identity(pid).cloned() else { return };
        let (sent_at, quota_watch_version) =
            (self.get_process_time(pid), self.processes[pid].watches[QUOTA_WATCH].watch_version);
        let write = move |simulation: &mut Self| {
            let lease = simulation.server.leases.get(&identity).copied();
            if let Some(lease) = lease {
                simulation.put_lease(&identity, has_left || lease.has_left, quota_watch_version);
            }
            (identity, lease.is_some())
        };
        self.call_api_server(pid, Time::ZERO, write, move |simulation, response| {
            let now = simulation.get_process_time(pid);
            let process = &mut simulation.processes[pid];
            match response.filter(|(identity, _)| process.identities.last() == Some(identity)) {
                Some((_, true)) => process.replica.on_lease_renewed(now, sent_at),
                Some((_, false)) => process.replica.on_lease_lost(),
                None => {}
            }
        });
    }

    fn reconcile_ready_conditions(&mut self, pid: Pid) {
        let process = &self.processes[pid];
        let is_due = |(quota_id, cached_quota): &(&QuotaId, &StoredQuota)| {
            self.server
                .quotas
                .get(*quota_id)
                .is_some_and(|quota| quota.ready_generation < cached_quota.generation)
                && process.is_leader
                && process.replica.get_pending_reason(quota_id).is_none()
        };
        let due = process
            .quotas
            .iter()
            .filter(is_due)
            .map(|(quota_id, cached_quota)| (quota_id.clone(), *cached_quota));
        for (quota_id, cached_quota) in due.collect::<Vec<_>>() {
            self.read_leases(pid, move |simulation, quota_watch_versions| {
                let replica = &simulation.processes[pid].replica;
                let has_seen = |peer| quota_watch_versions.get(peer) >= Some(&cached_quota.version);
                if replica.get_pending_reason(&quota_id).is_none()
                    && replica.live_peers().all(has_seen)
                {
                    simulation.write_ready(pid, quota_id, cached_quota.generation);
                }
            });
        }
    }

    fn write_ready(&mut self, pid: Pid, quota_id: QuotaId, generation: i64) {
        let write = move |simulation: &mut Self| {
            if let Some(quota) = simulation.server.quotas.get_mut(&quota_id) {
                quota.ready_generation = quota.ready_generation.max(generation);
            }
        };
        self.call_api_server(pid, Time::ZERO, write, |_, _| {});
    }

    /// Lists the Leases, reports them to the replica, and passes each one's quota watch version to
    /// `on_listed`.
    pub(crate) fn read_leases(
        &mut self,
        pid: Pid,
        on_listed: impl FnOnce(&mut Self, BTreeMap<Name, ResourceVersion>) + 'static,
    ) {
        let sent_at = self.get_process_time(pid);
        let list = |simulation: &mut Self| simulation.server.leases.clone();
        self.call_api_server(pid, Time::ZERO, list, move |simulation, leases| {
            let Some(leases) = leases else { return };
            simulation.deliver_leases(pid, sent_at, leases.clone());
            on_listed(
                simulation,
                leases.into_iter().map(|(name, lease)| (name, lease.quota_watch_version)).collect(),
            );
        });
    }
}
