//! The safety invariants. `check_store` is the protocol's guarantee; the others detect a violation
//! earlier.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use plimsoll_ledger::timing::{COMMIT_DEADLINE, LEASE_DURATION};
use plimsoll_ledger::{QuotaId, ResourceVersion};

use crate::common::{LIMIT_KEYS, to_units};
use crate::model::call::ClientCall;
use crate::model::oracle::{InFlightRequest, KeyHistory};
use crate::model::process::Pid;
use crate::simulation::Simulation;

impl Simulation {
    pub(crate) fn record_admission(
        &mut self,
        pid: Pid,
        call: ClientCall,
        namespace_watch_version: ResourceVersion,
    ) -> u64 {
        let process = &self.processes[pid];
        let conflict_key = (pid, call.request.key.clone(), call.base_version());
        let allocation_versions =
            self.oracle.allocation_versions_by_conflict.entry(conflict_key).or_default();
        for (quota_id, watch_versions) in &process.allocation_versions {
            allocation_versions.entry(quota_id.clone()).or_insert(*watch_versions);
        }
        let request = InFlightRequest {
            call,
            pid,
            generations: process
                .quotas
                .iter()
                .map(|(quota_id, quota)| (quota_id.clone(), quota.generation))
                .collect(),
            namespace_watch_version,
            allocation_versions: allocation_versions.clone(),
        };
        let request_number = self.next_id();
        self.oracle.in_flight_requests.insert(request_number, request);
        self.check_admission(&self.oracle.in_flight_requests[&request_number]);
        self.check_shares_cover_admissions(pid..=pid);
        request_number
    }

    /// Yields the key histories of the quotas that still exist.
    fn iter_key_histories(&self) -> impl Iterator<Item = (&QuotaId, usize, &KeyHistory)> {
        let histories = self
            .oracle
            .key_histories
            .iter()
            .map(|((quota_id, key_index), history)| (quota_id, *key_index, history));
        histories.filter(|(quota_id, ..)| self.server.quotas.contains_key(*quota_id))
    }

    /// Sums the usage that charged in-flight requests can still add, for process `pid` or for all
    /// processes.
    fn sum_in_flight(
        &self,
        quota_id: &QuotaId,
        key_index: usize,
        history: &KeyHistory,
        pid: Option<Pid>,
    ) -> i64 {
        let mut by_name = BTreeMap::new();
        for request in self.oracle.in_flight_requests.values() {
            let increase = request.call.compute_increase(key_index);
            if increase > 0
                && pid.is_none_or(|pid| pid == request.pid)
                && history.is_charged(quota_id, request)
                && self.can_store(&request.call)
            {
                let max_increase = by_name.entry(&request.call.request.key).or_insert(0);
                *max_increase = increase.max(*max_increase);
            }
        }
        by_name.values().sum()
    }

    fn check_admission(&self, request: &InFlightRequest) {
        let (now, process) = (self.now, &self.processes[request.pid]);
        let identity = process.identities.last().unwrap();
        if self.get_identity(request.pid).is_some() && self.server.leases.contains_key(identity) {
            for (quota_id, quota) in &self.server.quotas {
                let generation = request.generations.get(quota_id).copied().unwrap_or(0);
                assert!(
                    generation >= quota.ready_generation,
                    "Ready: {identity} admitted under stale generation {generation} of {quota_id} at {now:?}"
                );
            }
        }
        for (quota_id, key_index, history) in self.iter_key_histories() {
            if request.call.compute_increase(key_index) == 0
                || !history.is_charged(quota_id, request)
                || !self.can_store(&request.call)
            {
                continue;
            }
            let (hard, unobserved) = history.compute_bound(quota_id, key_index, request);
            let used = self.server.compute_usage(&self.server.quotas[quota_id].spec, key_index);
            let in_flight = self.sum_in_flight(quota_id, key_index, history, None);
            assert!(
                used + in_flight <= hard + unobserved,
                "overcommitted: {quota_id} {} at {now:?}: {used} + {in_flight} > {hard} + {unobserved} unobserved",
                LIMIT_KEYS[key_index].0
            );
            let lease_expiry = self.server.renewed_at[identity] + LEASE_DURATION;
            assert!(
                now < lease_expiry,
                "Lease: {identity} spent capacity after its Lease expired, at {now:?}"
            );
        }
    }

    /// Asserts that storing `request` did not take a quota past its limit.
    pub(crate) fn check_store(&mut self, request: InFlightRequest) {
        if self.oracle.key_histories.is_empty() {
            return;
        }
        let object_key = &request.call.request.key;
        for ((quota_id, key_index), history) in &mut self.oracle.key_histories {
            let increase = request.call.compute_increase(*key_index);
            let Some(quota) = self.server.quotas.get(quota_id).filter(|_| increase > 0) else {
                continue;
            };
            if !history.is_charged(quota_id, &request) {
                history.record_unadmitted_increase(
                    object_key,
                    self.server.objects[object_key].version,
                    increase,
                );
                continue;
            }
            let (hard, unobserved) = history.compute_bound(quota_id, *key_index, &request);
            let used = self.server.compute_usage(&quota.spec, *key_index);
            assert!(
                used <= hard + unobserved,
                "overshoot: {quota_id} {} at {:?}: {used} > {hard} + {unobserved} unobserved",
                LIMIT_KEYS[*key_index].0,
                self.now
            );
            self.event_counts.increment(if unobserved == 0 {
                "store with exact bound"
            } else {
                "store with unobserved increase"
            });
            if used == hard {
                self.event_counts.increment("limit reached");
            }
        }
        let objects = &self.server.objects;
        self.oracle
            .stored_requests
            .insert(object_key.clone(), (objects[object_key].version, request));
        self.oracle.stored_requests.retain(|object_key, (version, _)| {
            objects.get(object_key).is_some_and(|it| it.version == *version)
        });
    }

    /// Sums the stored, charged requests of process `pid` whose versions are above the high
    /// watermarks.
    fn sum_above_watermark(
        &self,
        quota_id: &QuotaId,
        key_index: usize,
        history: &KeyHistory,
        pid: Pid,
    ) -> i64 {
        let get_watermark = |resource: &str| {
            self.server.ledgers[quota_id].record.high_watermarks.get(resource).copied().unwrap_or(0)
        };
        let stored =
            self.oracle.stored_requests.iter().filter(|(object_key, (version, request))| {
                request.pid == pid
                    && *version > get_watermark(&object_key.group_resource)
                    && history.is_charged(quota_id, request)
                    && self
                        .server
                        .objects
                        .get(object_key)
                        .is_some_and(|object| object.version == *version)
            });
        stored.map(|(_, (_, request))| request.call.compute_increase(key_index)).sum()
    }

    /// Asserts that each admitted request is in its replica's share until it is stored and below
    /// the high watermarks.
    pub(crate) fn check_shares_cover_admissions(&self, pids: RangeInclusive<Pid>) {
        for (quota_id, key_index, history) in self.iter_key_histories() {
            let record = self.server.ledgers.get(quota_id).map(|stored| &stored.record);
            let Some(record) = record.filter(|record| record.awaiting.is_empty()) else { continue };
            for pid in pids.clone() {
                let process = &self.processes[pid];
                let shares = process.identities.iter().filter_map(|name| record.shares.get(name));
                let amounts = shares.filter_map(|share| share.amounts.get(LIMIT_KEYS[key_index].0));
                let share = to_units(amounts.sum());
                let in_flight = self.sum_in_flight(quota_id, key_index, history, Some(pid))
                    + self.sum_above_watermark(quota_id, key_index, history, pid);
                assert!(
                    in_flight <= share,
                    "uncovered: {quota_id} {} at {:?}: process {pid} admitted {in_flight} on a share of {share}",
                    LIMIT_KEYS[key_index].0,
                    self.now
                );
            }
        }
    }

    /// A rebuild cannot await a replica whose Lease was deleted before the rebuilding replica
    /// observed it. The protocol assumes that this does not happen, so the quota is not checked
    /// until its next edit.
    pub(crate) fn skip_checks_if_rebuild_missed_lease(
        &mut self,
        pid: Pid,
        quota_id: &QuotaId,
        base_version: Option<ResourceVersion>,
    ) {
        let stored = self.server.ledgers.get(quota_id);
        let is_rebuild =
            base_version.is_none() || stored.is_some_and(|stored| stored.record.is_placeholder());
        let is_missed = self.oracle.deleted_leases.iter().any(|(name, deleted_at)| {
            self.now < *deleted_at + LEASE_DURATION + COMMIT_DEADLINE
                && !self.processes[pid].known_leases.contains(name)
        });
        if is_rebuild && is_missed {
            self.event_counts.increment("unchecked rebuild");
            self.oracle.key_histories.retain(|(quota, _), _| quota != quota_id);
        }
    }
}
