//! Creates a quota's first ledger, or rebuilds a deleted one.
//!
//! A create has no version precondition, so it can be stored after another ledger was created and
//! deleted. It therefore stores only a placeholder. The real record is computed from reads made
//! after the placeholder was observed, and is written by compare-and-swap.

use std::mem;

use super::planner::{Requeue, SyncPlanner};
use crate::messages::Action;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::record::LedgerRecord;
use crate::sync_state::BootstrapPhase;
use crate::types::QuotaId;

impl SyncPlanner<'_> {
    pub(super) fn bootstrap_ledger<Q: QuotaDefinition>(
        &mut self,
        quota: &QuotaId,
        state: &mut QuotaState<Q>,
    ) -> Requeue {
        let QuotaState { definition, sync_state, pending_requests, .. } = state;
        if !definition.is_enforced() || (!self.is_leader && pending_requests.is_empty()) {
            sync_state.bootstrap_phase = BootstrapPhase::Unknown;
            return Requeue::Idle;
        }
        let (quota, name) = (quota.clone(), definition.name().into());
        let mut record = LedgerRecord::default();
        match sync_state.bootstrap_phase {
            BootstrapPhase::Unknown => {
                return self.start_call(state, Action::ReadQuota { quota, name });
            }
            BootstrapPhase::LedgerMissing => {
                sync_state.bootstrap_phase = BootstrapPhase::Unknown;
                return self.send_write(&quota, state, LedgerRecord::placeholder());
            }
            BootstrapPhase::FirstLedger => {}
            BootstrapPhase::ListingPeers(since) if self.membership.has_listed_since(since) => {
                // Only an object list sent after this point includes everything that the terminated
                // peers admitted.
                sync_state.awaited_peers = self.membership.unterminated_peers().cloned().collect();
                sync_state.bootstrap_phase = BootstrapPhase::ListingObjects(self.now);
                self.ensure_all_listed(definition, self.now);
                return Requeue::NextTick;
            }
            BootstrapPhase::ListingPeers(_) => {
                if self.membership.try_request_lease_list(self.now) {
                    self.actions.push_back(Action::ReadLeases);
                }
                return Requeue::NextTick;
            }
            BootstrapPhase::ListingObjects(since) if self.ensure_all_listed(definition, since) => {
                record.awaiting = mem::take(&mut sync_state.awaited_peers);
            }
            BootstrapPhase::ListingObjects(_) => return Requeue::NextTick,
        }
        sync_state.bootstrap_phase = BootstrapPhase::Unknown;
        let plan = self.plan_allocation(state, &record);
        self.write_share(&quota, state, record, plan)
    }

    /// False while a rebuilt ledger awaits this replica and its relist is incomplete. The high
    /// watermarks may omit resources that this replica counts, since the rebuilding replica may
    /// have been on an older generation.
    pub(super) fn can_write_share<Q: QuotaDefinition>(
        &mut self,
        state: &mut QuotaState<Q>,
    ) -> bool {
        let mut awaiting = state.record().into_iter().flat_map(|record| &record.awaiting);
        let is_awaited = awaiting.any(|replica| self.membership.is_own(replica));
        let since = state.sync_state.awaited_since.unwrap_or(self.now);
        state.sync_state.awaited_since = is_awaited.then_some(since);
        !is_awaited || self.ensure_all_listed(&state.definition, since)
    }
}
