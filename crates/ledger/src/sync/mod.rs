//! Decides when a replica reads or writes a quota's ledger.

mod bootstrap;
mod planner;
mod relist;
mod share_write;

pub(crate) use planner::{Requeue, SyncPlanner};

use std::mem;

use crate::demand::needs_refill;
use crate::messages::Action;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::record::LedgerRecord;
use crate::timing::SHARE_SHRINK_DELAY;
use crate::types::{Name, QuotaId};

impl SyncPlanner<'_> {
    pub(crate) fn plan_sync<Q: QuotaDefinition>(
        &mut self,
        quota: &QuotaId,
        state: &mut QuotaState<Q>,
    ) -> Requeue {
        let was_requested =
            mem::replace(&mut state.is_reevaluation_requested, !state.unevaluated.is_empty());
        if state.is_reevaluation_requested && !was_requested {
            self.actions.push_back(Action::Reevaluate(quota.clone()));
        }
        let sync_state = &mut state.sync_state;
        if sync_state.in_flight_call.is_some() || self.membership.identity(self.now).is_none() {
            return Requeue::Idle;
        }
        // The cost of an unevaluated hold is unknown, so a write could shrink the share below it.
        if self.now < sync_state.retry_at || state.unevaluated_hold_count > 0 {
            return Requeue::NextTick;
        }
        if sync_state
            .outdated_version
            .take_if(|version| *version != sync_state.latest_version)
            .is_none()
            && sync_state.outdated_version.is_some()
        {
            return self.start_call(state, Action::ReadLedger(quota.clone()));
        }
        match state.record() {
            None => self.bootstrap_ledger(quota, state),
            Some(record) if record.is_placeholder() => self.bootstrap_ledger(quota, state),
            Some(record) if record.generation > state.generation => Requeue::Idle,
            Some(_) => self.sync_share(quota, state),
        }
    }

    fn sync_share<Q: QuotaDefinition>(
        &mut self,
        quota: &QuotaId,
        state: &mut QuotaState<Q>,
    ) -> Requeue {
        if !self.can_write_share(state) {
            return Requeue::NextTick;
        }
        state.demand.decay(self.now);
        let Some(record) = state.record() else { return Requeue::Idle };
        let plan = self.plan_allocation(state, record);
        let (terminated_peers, awaits_list) = self.find_removable_peers(state, record);

        let is_depleted = |(limit_index, unused_capacity)| {
            needs_refill(state.compute_spendable(limit_index), unused_capacity)
        };
        let should_refill =
            state.sync_state.has_spent && plan.unused_capacity.iter_positive().any(is_depleted);
        let is_share_oversized = (0..state.held.len()).any(|limit_index| {
            state.own_share[limit_index]
                > state.held[limit_index] + state.compute_spendable(limit_index)
        });
        let is_shrink_due = self.is_leaving
            || state.sync_state.shrink_at.is_some_and(|shrink_at| shrink_at <= self.now);

        if plan.unblocks_request
            || plan.releases_to_peer
            || should_refill
            || state.fairness.must_publish
            || (is_share_oversized && is_shrink_due)
            || !terminated_peers.is_empty()
            || self.is_capacity_request_stale(state, record, &plan)
            || self.is_own_share_stale(state, record)
            || (self.is_leader && self.needs_cleanup(state, record))
        {
            let mut record = record.clone();
            terminated_peers.iter().for_each(|replica| record.remove_replica(replica));
            return self.write_share(quota, state, record, plan);
        }

        let needs_tick = is_share_oversized || awaits_list || !record.capacity_requests.is_empty();
        state.sync_state.shrink_at = is_share_oversized
            .then(|| state.sync_state.shrink_at.unwrap_or(self.now + SHARE_SHRINK_DELAY));
        self.relist_stalled_watches(state, plan.is_watch_behind);
        if needs_tick || plan.is_watch_behind { Requeue::NextTick } else { Requeue::Idle }
    }

    /// Rule 6: returns the terminated peers whose shares can be removed, and whether another
    /// removal is waiting for a relist.
    fn find_removable_peers<Q: QuotaDefinition>(
        &mut self,
        state: &QuotaState<Q>,
        record: &LedgerRecord,
    ) -> (Vec<Name>, bool) {
        let (mut terminated_peers, mut awaits_list) = (Vec::new(), false);
        if self.is_leader {
            for replica in record.holders() {
                match self.membership.terminated_at(replica) {
                    Some(terminated_at)
                        if self.ensure_all_listed(&state.definition, terminated_at) =>
                    {
                        terminated_peers.push(replica.clone())
                    }
                    Some(_) => awaits_list = true,
                    None => {}
                }
            }
        }
        (terminated_peers, awaits_list)
    }
}
