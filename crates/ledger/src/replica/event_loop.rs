//! Produces actions and runs the timers.

use super::state::Replica;
use crate::messages::Action;
use crate::quota_definition::QuotaDefinition;
use crate::sync::{Requeue, SyncPlanner};
use crate::types::Time;

/// The interval between checks for overdue holds and expired objects.
const EXPIRY_INTERVAL: Time = Time::from_millis(500);

impl<Q: QuotaDefinition> Replica<Q> {
    /// Returns the next action. After every input or batch of inputs, call this until it returns
    /// `None`.
    pub fn poll(&mut self, now: Time) -> Option<Action> {
        if self.actions.is_empty() {
            self.process_wait_queue(now);
            let mut planner = SyncPlanner {
                now,
                watch_versions: &mut self.watch_versions,
                membership: &mut self.membership,
                actions: &mut self.actions,
                is_leader: self.is_leader,
                is_leaving: self.is_leaving,
            };
            while let Some(quota) = self.dirty_quotas.pop_first() {
                if let Some(state) = self.quota_states.get_mut(&quota)
                    && planner.plan_sync(&quota, state) == Requeue::NextTick
                {
                    self.next_tick_quotas.insert(quota);
                }
            }
        }
        self.actions.pop_front()
    }

    /// Must be called every [`crate::timing::TICK_INTERVAL`].
    pub fn tick(&mut self, now: Time) {
        self.dirty_quotas.append(&mut self.next_tick_quotas);
        self.queue.mark_dirty();
        if self.membership.is_any_lease_read_due(now) && self.membership.try_request_lease_list(now)
        {
            self.actions.push_back(Action::ReadLeases);
        }
        if now < self.next_expiry_at {
            return;
        }
        self.next_expiry_at = now + EXPIRY_INTERVAL;
        self.expire_objects(now);
        self.update_delayed_holds(now);
        self.actions.extend(self.holds.start_live_reads(now).into_iter().map(Action::ReadObject));
        if self.is_leader {
            let terminated_peers = self.membership.start_lease_deletions(now);
            self.actions.extend(terminated_peers.into_iter().map(Action::DeleteLease));
        }
        self.membership.prune_peers(|replica| {
            let mut records = self.quota_states.values().filter_map(|state| state.record());
            records.any(|record| record.holders().any(|holder| holder == replica))
        });
    }
}
