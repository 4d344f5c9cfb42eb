//! Writes a replica's share and capacity request to a ledger, and detects when they are stale.

use super::planner::{Requeue, SyncPlanner};
use crate::allocator::AllocationPlan;
use crate::fairness::NamespaceAmounts;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::record::{CapacityRequest, LedgerRecord, Share};
use crate::timing::{CAPACITY_REQUEST_TTL, REQUEST_TIMEOUT};
use crate::types::{NAMESPACE_LABELS_RESOURCE, Name, QuotaId};

impl SyncPlanner<'_> {
    fn find_own_capacity_request<'r>(
        &self,
        record: &'r LedgerRecord,
    ) -> Option<&'r CapacityRequest> {
        record.capacity_requests.iter().find(|request| self.membership.is_current(&request.replica))
    }

    pub(super) fn is_capacity_request_stale<Q: QuotaDefinition>(
        &self,
        state: &QuotaState<Q>,
        record: &LedgerRecord,
        plan: &AllocationPlan,
    ) -> bool {
        let Some(request) = self.find_own_capacity_request(record) else {
            return plan.shortfall.has_positive();
        };
        if !plan.shortfall.has_positive() {
            return !plan.is_watch_behind;
        }
        let limits = state.definition.limits();
        let is_requested = |(limit_index, _): (usize, _)| {
            request.amounts.contains_key(limits[limit_index].key.as_str())
        };
        state.sync_state.get_capacity_request_age(self.now, request) >= REQUEST_TIMEOUT
            || !plan.shortfall.iter_positive().all(is_requested)
    }

    /// Whether `record` omits some of this replica's holds, awaits it, or has its share under an
    /// earlier identity or generation.
    pub(super) fn is_own_share_stale<Q: QuotaDefinition>(
        &self,
        state: &QuotaState<Q>,
        record: &LedgerRecord,
    ) -> bool {
        let is_stale = |(replica, share): (&Name, &Share)| {
            self.membership.is_own(replica)
                && (!self.membership.is_current(replica) || share.generation != state.generation)
        };
        state.held.iter_positive().any(|(limit_index, held)| held > state.own_share[limit_index])
            || record.shares.iter().any(is_stale)
            || record.awaiting.iter().any(|replica| self.membership.is_own(replica))
    }

    pub(super) fn needs_cleanup<Q: QuotaDefinition>(
        &self,
        state: &QuotaState<Q>,
        record: &LedgerRecord,
    ) -> bool {
        record.generation < state.generation
            || record.capacity_requests.iter().any(|request| {
                state.sync_state.get_capacity_request_age(self.now, request) >= CAPACITY_REQUEST_TTL
            })
    }

    pub(super) fn write_share<Q: QuotaDefinition>(
        &mut self,
        quota: &QuotaId,
        state: &mut QuotaState<Q>,
        mut record: LedgerRecord,
        plan: AllocationPlan,
    ) -> Requeue {
        let Some(identity) = self.membership.identity(self.now) else { return Requeue::Idle };
        let mut attributed = NamespaceAmounts::default();
        if state.has_hold_limit() {
            attributed.add_all(&plan.granted);
            state.by_namespace.iter().for_each(|(name, totals)| attributed.add(name, &totals.held));
        }
        let QuotaState { definition, sync_state, generation, fairness, .. } = state;
        // Only a new generation prunes watermarks: replicas on one generation may have resolved
        // different resources for the quota.
        if record.generation < *generation {
            record.high_watermarks.retain(|group_resource, _| {
                group_resource == NAMESPACE_LABELS_RESOURCE
                    || definition.counts_resource(group_resource)
            });
        }
        record.generation = *generation;

        // Rule 2: holds of stored objects leave the share, so peers must observe those objects
        // before they allocate.
        for (group_resource, version) in &state.high_watermarks {
            let watermark = record.high_watermarks.entry(group_resource.clone()).or_default();
            *watermark = (*version).max(*watermark);
        }

        let mut share = state.held.clone();
        share += &plan.unused_capacity;
        record.shares.retain(|replica, _| !self.membership.is_own(replica));
        record.awaiting.retain(|replica| !self.membership.is_own(replica));
        if share.has_positive() {
            let share = Share {
                generation: *generation,
                amounts: share.to_list(definition.limits()),
                namespaces: attributed.to_lists(definition.limits()),
                held: fairness.delayed.to_lists(definition.limits()),
            };
            record.shares.insert(identity.clone(), share);
        }

        let requested = plan.shortfall.to_list(definition.limits());
        record.capacity_requests.retain(|request| {
            let age = sync_state.get_capacity_request_age(self.now, request);
            if request.replica == *identity {
                age < REQUEST_TIMEOUT && (!requested.is_empty() || plan.is_watch_behind)
            } else {
                age < CAPACITY_REQUEST_TTL
            }
        });
        if !requested.is_empty() {
            if let Some(own_request) = record
                .capacity_requests
                .iter_mut()
                .find(|own_request| own_request.replica == *identity)
            {
                own_request.amounts = requested;
            } else {
                sync_state.last_serial += 1;
                let (replica, serial) = (identity.clone(), sync_state.last_serial);
                record.capacity_requests.push(CapacityRequest {
                    replica,
                    serial,
                    amounts: requested,
                });
            }
        }

        // Rule 3 also applies to grants: during the write, only the minimum of the old and new
        // grant is valid.
        fairness.granted.intersect(&plan.granted);
        (fairness.next_granted, fairness.must_publish) = (plan.granted, false);
        state.next_unused_capacity = Some(plan.unused_capacity);
        self.send_write(quota, state, record)
    }
}
