//! The inputs of one sync of a quota's ledger, and how it starts API calls.

use std::collections::VecDeque;

use crate::allocator::{AllocationPlan, Allocator};
use crate::membership::Membership;
use crate::messages::Action;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::record::LedgerRecord;
use crate::types::{QuotaId, Time};
use crate::view::WatchVersions;

#[derive(PartialEq, Eq)]
pub(crate) enum Requeue {
    /// Sync again only after an event that affects the quota.
    Idle,
    /// Sync again on the next tick.
    NextTick,
}

pub(crate) struct SyncPlanner<'a> {
    pub now: Time,
    pub watch_versions: &'a mut WatchVersions,
    pub membership: &'a mut Membership,
    pub actions: &'a mut VecDeque<Action>,
    pub is_leader: bool,
    pub is_leaving: bool,
}

impl SyncPlanner<'_> {
    pub(super) fn start_call<Q>(&mut self, state: &mut QuotaState<Q>, action: Action) -> Requeue {
        state.sync_state.in_flight_call = Some(state.sync_state.latest_version);
        self.actions.push_back(action);
        Requeue::Idle
    }

    pub(super) fn send_write<Q: QuotaDefinition>(
        &mut self,
        quota: &QuotaId,
        state: &mut QuotaState<Q>,
        record: LedgerRecord,
    ) -> Requeue {
        state.sync_state.start_write(self.now);
        let base_version = state.sync_state.stored.as_ref().map(|stored| stored.version);
        let name = state.definition.name().into();
        self.start_call(
            state,
            Action::WriteLedger { quota: quota.clone(), name, base_version, record },
        )
    }

    pub(super) fn plan_allocation<Q: QuotaDefinition>(
        &self,
        state: &QuotaState<Q>,
        record: &LedgerRecord,
    ) -> AllocationPlan {
        let Self { now, is_leaving, .. } = *self;
        Allocator {
            now,
            watch_versions: self.watch_versions,
            membership: self.membership,
            is_leaving,
        }
        .plan_allocation(state, record)
    }
}
