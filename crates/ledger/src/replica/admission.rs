//! Admits or denies requests, immediately from unused capacity or after waiting for an allocation.

use std::mem;
use std::net::IpAddr;

use smallvec::SmallVec;

use super::state::Replica;
use super::wait_queue::MAX_WAITING_REQUESTS;
use crate::amounts::Amounts;
use crate::fairness::NamespaceAmounts;
use crate::hold_limit::HoldLimitResult;
use crate::holds::{can_evaluate_request, compute_increase};
use crate::messages::{
    Action, AdmissionOutcome, Decision, Denial, DenialCause, Operation, Request, RequestId,
};
use crate::quota_definition::QuotaDefinition;
use crate::timing::MAX_REQUEST_TIMEOUT;
use crate::types::{Name, QuotaId, Time};

/// The amounts that a request would add to the holds of each enforced quota, in name order.
type Charges = SmallVec<(QuotaId, Amounts), 2>;

enum Evaluation {
    /// The request is decided and needs no hold.
    Final(Decision),
    Admit(Decision, Charges),
    Wait,
}

impl<Q: QuotaDefinition> Replica<Q> {
    pub fn admit(&mut self, now: Time, request: Request<Q::Object>) -> AdmissionOutcome<Q::Object> {
        if !self.namespaces.contains_key(&request.key.namespace) {
            return AdmissionOutcome::UnknownNamespace(request);
        }
        if self.is_name_in_use(&request) {
            return AdmissionOutcome::NameInUse(request);
        }
        let arrived_at = (self.queue.waiting.len() < MAX_WAITING_REQUESTS).then_some(now);
        match self.evaluate_request(now, &request, arrived_at) {
            Evaluation::Final(decision) => AdmissionOutcome::Decided(decision),
            Evaluation::Admit(decision, charges) => {
                self.create_hold(now, request, charges);
                AdmissionOutcome::Decided(decision)
            }
            Evaluation::Wait => {
                self.queue.last_request_id += 1;
                let request_id = RequestId(self.queue.last_request_id);
                self.queue.waiting.push((request_id, now, request));
                AdmissionOutcome::Waiting(request_id)
            }
        }
    }

    /// Returns the quotas that select `namespace` in name order, and its labels. `None` if the
    /// namespace is not in the view.
    pub fn get_selecting_quotas(
        &self,
        namespace: &str,
    ) -> Option<(impl Iterator<Item = &Q>, &Q::Labels)> {
        let namespace = self.namespaces.get(namespace)?;
        let quota_states = namespace.quotas.iter().filter_map(|quota| self.quota_states.get(quota));
        Some((quota_states.map(|state| &state.definition), &namespace.labels))
    }

    fn is_name_in_use(&self, request: &Request<Q::Object>) -> bool {
        let key = &request.key;
        matches!(request.operation, Operation::Create { .. })
            && !request.is_name_available
            && self
                .objects
                .get(&key.group_resource)
                .is_some_and(|objects| objects.get(key).is_some())
            && self.get_selecting_quotas(&key.namespace).is_some_and(|(mut definitions, _)| {
                definitions.any(|definition| {
                    definition.is_enforced() && definition.counts_resource(&key.group_resource)
                })
            })
    }

    /// Re-evaluates the waiting requests, oldest first, if the queue is dirty.
    pub(super) fn process_wait_queue(&mut self, now: Time) {
        if !mem::take(&mut self.queue.is_dirty) {
            return;
        }
        for quota in mem::take(&mut self.queue.quotas) {
            if let Some(state) = self.quota_states.get_mut(&quota) {
                state.reserved.clear();
                state.fairness.reserved = NamespaceAmounts::default();
                state.pending_requests.clear();
                self.dirty_quotas.insert(quota);
            }
        }
        for (request_id, arrived_at, request) in mem::take(&mut self.queue.waiting) {
            let decision = match self.evaluate_request(now, &request, Some(arrived_at)) {
                Evaluation::Final(decision) => decision,
                Evaluation::Admit(decision, charges) => {
                    self.create_hold(now, request, charges);
                    decision
                }
                Evaluation::Wait => {
                    self.queue.waiting.push((request_id, arrived_at, request));
                    continue;
                }
            };
            self.actions.push_back(Action::Respond(request_id, decision));
        }
    }

    pub(super) fn deny_waiting_requests(&mut self, caller: IpAddr) {
        for (request_id, _, request) in
            self.queue.waiting.extract_if(.., |(_, _, request)| request.caller == Some(caller))
        {
            let denial = Denial {
                quota: Name::default(),
                namespace: request.key.namespace,
                cause: DenialCause::Unconfirmed,
                shortfalls: Vec::new(),
            };
            let decision = Decision { denial: Some(denial), audited_denials: Vec::new() };
            self.actions.push_back(Action::Respond(request_id, decision));
        }
        self.queue.mark_dirty();
    }

    /// `arrived_at` is `None` if the wait queue is full.
    fn evaluate_request(
        &mut self,
        now: Time,
        request: &Request<Q::Object>,
        arrived_at: Option<Time>,
    ) -> Evaluation {
        let (mut decision, charges) = self.check_limits(now, request);
        if decision.denial.is_some() || charges.is_empty() {
            return Evaluation::Final(decision);
        }
        let watch_version = self.watch_versions.get(&request.key.group_resource);
        let entry =
            self.objects.get(&request.key.group_resource).and_then(|table| table.get(&request.key));
        if let Some(watch_version) = watch_version
            && (request.dry_run || request.operation.is_resolved(watch_version, entry))
        {
            // A dry run or an update of a stale version is never stored, so it needs no hold.
            return Evaluation::Final(decision);
        }

        // Rule 6: spending requires a valid Lease.
        let may_spend = watch_version.is_some() && self.membership.identity(now).is_some();
        let namespace = &request.key.namespace;
        let blocking_index = charges.iter().position(|(quota, charge)| {
            !may_spend
                || self.quota_states.get(quota).is_none_or(|state| {
                    !state.can_spend(charge)
                        || !state.is_usage_known_for_all(&self.watch_versions, charge)
                        || !state.can_hold(now, namespace, charge)
                })
        });
        let Some(blocking_index) = blocking_index else {
            return Evaluation::Admit(decision, charges);
        };
        if let Some(arrived_at) = arrived_at
            && !request.dry_run
            && now < self.compute_deadline(now, arrived_at, namespace, &charges)
        {
            self.reserve_and_request_capacity(
                (now, arrived_at),
                namespace,
                charges,
                blocking_index,
            );
            return Evaluation::Wait;
        }
        let (quota, charge) = &charges[blocking_index];
        decision.denial = self.quota_states.get(quota).map(|state| {
            let is_counted = watch_version.is_some()
                && state.is_usage_known_for_all(&self.watch_versions, charge);
            let cause = match arrived_at {
                _ if !is_counted => DenialCause::NotCounted,
                None => DenialCause::QueueFull,
                Some(_) => state.find_denial_cause(now, namespace, charge),
            };
            state.build_denial(now, cause, namespace, charge)
        });
        Evaluation::Final(decision)
    }

    /// Returns when a request that arrived at `arrived_at` times out. A burst passes the hold limit
    /// in several steps, so the timeout restarts whenever one of the namespace's holds is
    /// confirmed.
    fn compute_deadline(
        &mut self,
        now: Time,
        arrived_at: Time,
        namespace: &str,
        charges: &Charges,
    ) -> Time {
        let (mut started_at, mut timeout) = (arrived_at, Time::ZERO);
        for (quota, _) in charges {
            let Some(state) = self.quota_states.get_mut(quota) else { continue };
            started_at = started_at
                .max(state.fairness.get_last_progress(now, namespace).unwrap_or(arrived_at));
            timeout = timeout.max(state.sync_state.compute_request_timeout());
        }
        (started_at + timeout).min(arrived_at + MAX_REQUEST_TIMEOUT)
    }

    /// Compares `request` with the limits of the keys whose usage it increases.
    fn check_limits(&self, now: Time, request: &Request<Q::Object>) -> (Decision, Charges) {
        let (mut decision, mut charges) = (Decision::default(), Charges::new());
        let Request { key, operation, object, .. } = request;
        let namespace = &key.namespace;
        for quota in self.namespaces.get(&key.namespace).into_iter().flat_map(|entry| &entry.quotas)
        {
            let Some(state) = self.quota_states.get(quota) else { continue };
            if state.definition.is_enforced()
                && !can_evaluate_request(&state.definition, &key.group_resource, operation, object)
            {
                decision.denial = Some(state.build_denial(
                    now,
                    DenialCause::Unevaluated,
                    namespace,
                    &state.zero_amounts(),
                ));
                break;
            }
            let mut charge =
                compute_increase(&state.definition, &key.group_resource, operation, object);
            if !charge.has_positive() {
                continue;
            }
            if !state.definition.is_enforced() {
                if state.exceeds_limit(&self.watch_versions, &charge) {
                    decision.audited_denials.push(state.build_denial(
                        now,
                        DenialCause::OverLimit,
                        namespace,
                        &charge,
                    ));
                }
                continue;
            }
            self.holds.subtract_conflicting_holds(&state.definition, request, &mut charge);
            if decision.denial.is_none() && state.exceeds_limit(&self.watch_versions, &charge) {
                decision.denial =
                    Some(state.build_denial(now, DenialCause::OverLimit, namespace, &charge));
            }
            charges.push((quota.clone(), charge));
        }
        (decision, charges)
    }

    /// Reserves the charges before `blocking_index`, and records the charge at that index as
    /// pending. All replicas acquire quotas in name order, so they cannot deadlock.
    fn reserve_and_request_capacity(
        &mut self,
        (now, arrived_at): (Time, Time),
        namespace: &Name,
        charges: Charges,
        blocking_index: usize,
    ) {
        for (index, (quota, charge)) in charges.into_iter().enumerate().take(blocking_index + 1) {
            let Some(state) = self.quota_states.get_mut(&quota) else { continue };
            if index < blocking_index {
                state.reserved += &charge;
                state.fairness.reserved.add(namespace, &charge);
            } else if charge.has_positive() {
                state.demand.record_request_size(&charge);
                if state.check_hold_limit(now, namespace, &charge, state.get_queued())
                    != HoldLimitResult::WithinLimit
                {
                    state.fairness.start_tracking_progress(arrived_at, namespace);
                }
                state.pending_requests.push((namespace.clone(), charge));
            }
            self.queue.quotas.insert(quota.clone());
            self.dirty_quotas.insert(quota);
        }
    }

    fn create_hold(&mut self, now: Time, request: Request<Q::Object>, charges: Charges) {
        for (quota, charge) in charges {
            if let Some(state) = self.quota_states.get_mut(&quota) {
                state.spend_capacity(now, &request.key.namespace, &charge);
                // While more than half of the share is spendable, the refill check can wait for the
                // next tick.
                let is_urgent = charge.iter_positive().any(|(limit_index, _)| {
                    state.compute_spendable(limit_index).nanos()
                        <= state.own_share[limit_index].nanos() / 2
                });
                if is_urgent { &mut self.dirty_quotas } else { &mut self.next_tick_quotas }
                    .insert(quota);
            }
        }
        self.holds.add(now, request);
    }
}
