//! Releases holds when the watch delivers the object, or a live read shows that it was not stored.

use std::net::IpAddr;

use foldhash::HashMap;

use super::state::Replica;
use crate::amounts::Amounts;
use crate::fairness::NamespaceAmounts;
use crate::holds::Hold;
use crate::messages::{Action, Operation};
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::timing::COMMIT_DEADLINE;
use crate::types::{QuotaId, ResourceVersion, Time};
use crate::view::{ObjectKey, Uid};

impl<Q: QuotaDefinition> Replica<Q> {
    pub(super) fn release_holds_on_event(
        &mut self,
        now: Time,
        key: &ObjectKey,
        uid: Uid,
        version: ResourceVersion,
    ) {
        self.watch_versions.advance(now, &key.group_resource, version);
        self.holds.confirm_caller(key, uid);
        self.release_matching_holds(key, None, |hold| match hold.operation() {
            Operation::Create { uid: created_uid } => *created_uid == uid,
            Operation::Update { base_version, .. } => version > *base_version,
        });
    }

    fn release_matching_holds(
        &mut self,
        key: &ObjectKey,
        shrink_at: Option<Time>,
        should_release: impl Fn(&Hold<Q::Object>) -> bool,
    ) {
        if !self.holds.get(key).is_some_and(|group| group.holds().iter().any(&should_release)) {
            return;
        }
        self.for_each_hold_cost(key, |state, cost, unevaluated_count| {
            state.subtract_held(&key.namespace, cost);
            state.unevaluated_hold_count -= unevaluated_count;
        });
        self.holds.release(key, should_release);
        self.for_each_hold_cost(key, |state, cost, unevaluated_count| {
            state.add_held(&key.namespace, cost);
            state.unevaluated_hold_count += unevaluated_count;
        });
        for quota in self.namespaces.get(&key.namespace).into_iter().flat_map(|entry| &entry.quotas)
        {
            if let Some(state) = self.quota_states.get_mut(quota) {
                state.sync_state.shrink_at = shrink_at.or(state.sync_state.shrink_at);
                self.queue.mark_dirty_for_quota(quota);
                self.dirty_quotas.insert(quota.clone());
            }
        }
    }

    /// Calls `apply` for each enforced quota that selects the namespace of `key`, with the cost of
    /// the holds on `key` and the number of unevaluated ones.
    fn for_each_hold_cost(
        &mut self,
        key: &ObjectKey,
        apply: impl Fn(&mut QuotaState<Q>, &Amounts, usize),
    ) {
        let Some(group) = self.holds.get(key) else { return };
        for quota in self.namespaces.get(&key.namespace).into_iter().flat_map(|entry| &entry.quotas)
        {
            if let Some(state) =
                self.quota_states.get_mut(quota).filter(|state| state.definition.is_enforced())
            {
                let cost = group.compute_cost(&state.definition, &key.group_resource);
                let unevaluated_count =
                    group.count_unevaluated(&state.definition, &key.group_resource);
                apply(state, &cost, unevaluated_count);
            }
        }
    }

    /// Reports a live read that was sent at `sent_at`. `found` is the object's UID and version, if
    /// it exists.
    pub fn on_object_read(
        &mut self,
        now: Time,
        sent_at: Time,
        key: &ObjectKey,
        found: Option<(Uid, ResourceVersion)>,
    ) {
        self.holds.finish_live_read(now, key);
        if let Some((uid, _)) = found {
            self.holds.confirm_caller(key, uid);
        }
        self.release_matching_holds(key, Some(now), |hold| hold.has_expired(sent_at, found));
        // A hold that is still overdue belongs to a stored object that the watch has missed.
        let is_missed = |hold: &Hold<Q::Object>| hold.is_overdue(sent_at);
        let since = sent_at.saturating_sub(COMMIT_DEADLINE);
        if self.holds.get(key).is_some_and(|group| group.holds().iter().any(is_missed))
            && self.watch_versions.try_request_relist(now, &key.group_resource, since)
        {
            self.actions.push_back(Action::Relist(key.group_resource.clone()));
        }
    }

    /// Releases the holds and denies the waiting requests of a caller that is not an API server,
    /// and returns the number of holds. Returns `None` and changes nothing if a create from
    /// `caller` was ever stored.
    pub fn release_caller_holds(&mut self, now: Time, caller: IpAddr) -> Option<usize> {
        if self.holds.is_confirmed_caller(caller) {
            return None;
        }
        self.deny_waiting_requests(caller);
        let is_from_caller = |hold: &Hold<Q::Object>| hold.caller == Some(caller);
        let mut keys = Vec::new();
        for (key, group) in self.holds.iter() {
            keys.extend(group.holds().iter().filter(|it| is_from_caller(it)).map(|_| key.clone()));
        }
        keys.iter().for_each(|key| self.release_matching_holds(key, Some(now), is_from_caller));
        Some(keys.len())
    }

    pub(super) fn update_delayed_holds(&mut self, now: Time) {
        let mut delayed = HashMap::<&QuotaId, NamespaceAmounts>::default();
        for (key, group) in self.holds.iter().filter(|(_, group)| group.is_delayed(now)) {
            for quota in
                self.namespaces.get(&key.namespace).into_iter().flat_map(|entry| &entry.quotas)
            {
                if let Some(state) =
                    self.quota_states.get(quota).filter(|it| it.definition.is_enforced())
                {
                    let cost = group.compute_cost(&state.definition, &key.group_resource);
                    delayed.entry(quota).or_default().add(&key.namespace, &cost);
                }
            }
        }
        for (quota, state) in &mut self.quota_states {
            let delayed = delayed.remove(quota).unwrap_or_default();
            if state.update_delayed_holds(now, &self.membership, delayed) {
                self.dirty_quotas.insert(quota.clone());
            }
        }
    }

    pub fn on_object_read_failed(&mut self, now: Time, key: &ObjectKey) {
        self.holds.finish_live_read(now, key);
    }
}
