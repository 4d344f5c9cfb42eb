//! Applies ledger watch events and the results of ledger API calls.

use std::collections::BTreeSet;
use std::mem;

use super::state::Replica;
use crate::messages::{LedgerHistory, WriteResult};
use crate::quota_definition::QuotaDefinition;
use crate::record::StoredLedger;
use crate::sync_state::BootstrapPhase;
use crate::timing::{LIVE_READ_INTERVAL, RETRY_DELAY};
use crate::types::{QuotaId, ResourceVersion, Time};

impl<Q: QuotaDefinition> Replica<Q> {
    pub fn on_ledgers_listed(
        &mut self,
        now: Time,
        watch_version: ResourceVersion,
        ledgers: Vec<(QuotaId, StoredLedger)>,
    ) {
        self.unmatched_ledgers.clear();
        let listed: BTreeSet<_> = ledgers.iter().map(|(quota, _)| quota).collect();
        let unlisted = self.quota_states.keys().filter(|quota| !listed.contains(quota));
        for quota in unlisted.cloned().collect::<Vec<_>>() {
            self.on_ledger_deleted(now, &quota, watch_version);
        }
        ledgers.into_iter().for_each(|(quota, stored)| self.on_ledger_changed(now, &quota, stored));
    }

    pub fn on_ledger_changed(&mut self, now: Time, quota: &QuotaId, stored: StoredLedger) {
        match self.quota_states.get(quota) {
            None => drop(self.unmatched_ledgers.insert(quota.clone(), stored)),
            Some(state) if stored.version > state.sync_state.latest_version => {
                self.apply_ledger(now, quota, Some(stored));
            }
            Some(_) => {}
        }
    }

    /// `version` is the resource version of the delete event.
    pub fn on_ledger_deleted(&mut self, now: Time, quota: &QuotaId, version: ResourceVersion) {
        self.unmatched_ledgers.remove(quota);
        if let Some(state) = self.quota_states.get_mut(quota)
            && state.sync_state.stored.is_some()
            && version >= state.sync_state.latest_version
        {
            state.sync_state.latest_version = version;
            self.apply_ledger(now, quota, None);
        }
    }

    fn apply_ledger(&mut self, now: Time, quota: &QuotaId, stored: Option<StoredLedger>) {
        let Some(state) = self.quota_states.get_mut(quota) else { return };
        match stored {
            Some(stored) => {
                stored
                    .record
                    .holders()
                    .for_each(|replica| self.membership.track_peer(now, replica));
                state.sync_state.store_ledger(now, stored);
            }
            None => {
                (state.sync_state.stored, state.sync_state.bootstrap_phase) =
                    (None, BootstrapPhase::Unknown)
            }
        }
        state.load_shares(&self.membership);
        self.queue.mark_dirty_for_quota(quota);
        self.dirty_quotas.insert(quota.clone());
    }

    /// Clears the in-flight call, and returns the latest ledger version at the time that it was
    /// sent.
    fn finish_call(&mut self, quota: &QuotaId) -> Option<ResourceVersion> {
        self.removed_sync_states.remove(quota);
        self.queue.mark_dirty_for_quota(quota);
        self.dirty_quotas.insert(quota.clone());
        self.quota_states.get_mut(quota)?.sync_state.in_flight_call.take()
    }

    pub fn on_ledger_written(&mut self, now: Time, quota: &QuotaId, result: WriteResult) {
        let base_version = self.finish_call(quota);
        let Some(state) = self.quota_states.get_mut(quota) else { return };
        // `None` if the quota's definition was replaced during the write.
        let next_unused_capacity =
            state.next_unused_capacity.take().unwrap_or_else(|| state.zero_amounts());
        let next_granted = mem::take(&mut state.fairness.next_granted);
        state.sync_state.record_write_latency(now);
        match result {
            WriteResult::Stored(stored) => {
                if self.membership.live_peers().next().is_some() {
                    state.sync_state.delay_next_write(now);
                }
                (state.unused_capacity, state.fairness.granted) =
                    (next_unused_capacity, next_granted);
                if stored.version > state.sync_state.latest_version {
                    self.apply_ledger(now, quota, Some(stored));
                } else {
                    state.load_shares(&self.membership);
                }
            }
            WriteResult::Conflict => {
                state.sync_state.roll_back_write();
                state.sync_state.outdated_version = base_version;
            }
            WriteResult::Unknown => {
                // Rule 4: keep the minimum of the old and new unused capacity.
                state.unused_capacity.combine(&next_unused_capacity, Ord::min);
                state.sync_state.roll_back_write();
                state.sync_state.outdated_version = base_version;
                state.sync_state.retry_at = now + RETRY_DELAY;
            }
        }
    }

    pub fn on_ledger_read(&mut self, now: Time, quota: &QuotaId, found: Option<StoredLedger>) {
        let base_version = self.finish_call(quota);
        let Some(state) = self.quota_states.get_mut(quota) else { return };
        state.sync_state.outdated_version = None;
        match found {
            // If no event arrived since the read was sent, the result is authoritative even if the
            // version decreased, as it does after an etcd restore.
            found if base_version == Some(state.sync_state.latest_version) => {
                self.apply_ledger(now, quota, found)
            }
            Some(stored) => self.on_ledger_changed(now, quota, stored),
            None => {}
        }
    }

    pub fn on_quota_read(&mut self, now: Time, quota: &QuotaId, history: LedgerHistory) {
        let base_version = self.finish_call(quota);
        let state = self.quota_states.get_mut(quota);
        let Some(sync_state) = state.map(|state| &mut state.sync_state) else { return };
        match history {
            // The ledger changed after the read was sent, so `history` may be stale.
            _ if base_version != Some(sync_state.latest_version) => {}
            LedgerHistory::QuotaDeleted => sync_state.retry_at = now + LIVE_READ_INTERVAL,
            _ if sync_state.stored.is_none() => {
                sync_state.bootstrap_phase = BootstrapPhase::LedgerMissing
            }
            LedgerHistory::NeverReady if !sync_state.was_bootstrapped => {
                sync_state.bootstrap_phase = BootstrapPhase::FirstLedger
            }
            LedgerHistory::NeverReady | LedgerHistory::HadLedger => {
                sync_state.bootstrap_phase = BootstrapPhase::ListingPeers(now)
            }
        }
    }

    /// Reports that a read of a ledger or a quota failed.
    pub fn on_call_failed(&mut self, now: Time, quota: &QuotaId) {
        self.finish_call(quota);
        if let Some(state) = self.quota_states.get_mut(quota) {
            state.sync_state.retry_at = now + RETRY_DELAY;
        }
    }
}
