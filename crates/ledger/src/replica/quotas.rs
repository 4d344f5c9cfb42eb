//! Adds, replaces and removes quotas.

use super::state::Replica;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::types::{QuotaId, Time};

impl<Q: QuotaDefinition> Replica<Q> {
    /// Adds a quota or replaces its definition. Unused capacity from the previous definition is
    /// discarded.
    pub fn upsert_quota(&mut self, now: Time, quota: QuotaId, generation: i64, definition: Q) {
        let existing = self.quota_states.get(&quota);
        if existing.is_some_and(|existing| {
            existing.generation == generation && existing.definition == definition
        }) {
            return;
        }
        let (mut sync_state, revision) = match self.take_quota_state(&quota) {
            Some(state) => (state.sync_state, state.revision + 1),
            None => (self.removed_sync_states.remove(&quota).unwrap_or_default(), 0),
        };
        sync_state.shrink_at = Some(now);
        let mut state = QuotaState::new(definition, generation, sync_state, revision);
        state.load_shares(&self.membership);
        self.quota_states.insert(quota.clone(), state.into());
        self.add_selected_namespaces(&quota);
        if let Some(stored) = self.unmatched_ledgers.remove(&quota) {
            self.on_ledger_changed(now, &quota, stored);
        }
        self.queue.mark_dirty();
        self.dirty_quotas.insert(quota);
    }

    pub fn remove_quota(&mut self, quota: &QuotaId) {
        if let Some(state) =
            self.take_quota_state(quota).filter(|it| it.sync_state.in_flight_call.is_some())
        {
            self.removed_sync_states.insert(quota.clone(), state.sync_state);
        }
        self.queue.mark_dirty();
    }

    fn take_quota_state(&mut self, quota: &QuotaId) -> Option<Box<QuotaState<Q>>> {
        let state = self.quota_states.remove(quota)?;
        for name in state.by_namespace.keys() {
            if let Some(namespace) = self.namespaces.get_mut(name) {
                namespace.quotas.retain(|selecting_quota| selecting_quota != quota);
            }
        }
        Some(state)
    }
}
