//! The hold limit: an admission must leave as much capacity free as its namespace then holds.
//!
//! The holds of one namespace thus take at most half of the free capacity. As the only exception,
//! a namespace that holds nothing may have one request of any size. A ledger write must attribute
//! that request to the namespace first, so that no two replicas make the exception at once.
//!
//! Exactness does not depend on anything in this module.

use plimsoll_quantity::Quantity;

use crate::amounts::Amounts;
use crate::fairness::FairnessState;
use crate::fairness::NamespaceAmounts;
use crate::membership::Membership;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::timing::{MAX_REQUEST_TIMEOUT, PUBLISH_INTERVAL};
use crate::types::Time;

/// The capacity reserved by earlier waiting requests, in total and by namespace.
#[derive(Clone, Copy)]
pub(crate) struct QueuedCapacity<'a> {
    pub total: &'a Amounts,
    pub by_namespace: &'a NamespaceAmounts,
}

/// Whether a request passes the hold limit, from the most to the least permissive result.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HoldLimitResult {
    WithinLimit,
    /// The request passes as its namespace's only hold, once a ledger write attributes it to that
    /// namespace.
    NeedsGrant,
    OverLimit,
}

impl<Q: QuotaDefinition> QuotaState<Q> {
    /// False if the quota selects at most one namespace, since no other namespace can be starved.
    pub(crate) fn has_hold_limit(&self) -> bool {
        self.by_namespace.len() > 1
    }

    pub(crate) fn get_own_held(&self, namespace: &str, limit_index: usize) -> Quantity {
        self.by_namespace.get(namespace).map_or(Quantity::ZERO, |totals| totals.held[limit_index])
    }

    pub(crate) fn get_queued(&self) -> QueuedCapacity<'_> {
        QueuedCapacity { total: &self.reserved, by_namespace: &self.fairness.reserved }
    }

    pub(crate) fn check_hold_limit(
        &self,
        now: Time,
        namespace: &str,
        increase: &Amounts,
        queued: QueuedCapacity<'_>,
    ) -> HoldLimitResult {
        let check = |(limit_index, amount)| {
            self.check_hold_limit_for_key(now, namespace, (limit_index, amount), queued)
        };
        let increases = increase.iter_positive().filter(|_| self.has_hold_limit());
        increases.map(check).max().unwrap_or(HoldLimitResult::WithinLimit)
    }

    pub(crate) fn check_hold_limit_for_key(
        &self,
        now: Time,
        namespace: &str,
        (limit_index, amount): (usize, Quantity),
        queued: QueuedCapacity<'_>,
    ) -> HoldLimitResult {
        let fairness = &self.fairness;
        let allowed =
            self.compute_available(limit_index) - queued.total[limit_index] - amount - amount;
        // Fast path: the request passes even if every hold and every share belongs to `namespace`.
        if self.held[limit_index] + queued.total[limit_index] + self.peer_shares[limit_index]
            <= allowed
        {
            return HoldLimitResult::WithinLimit;
        }
        let attributed = self.get_own_held(namespace, limit_index)
            + queued.by_namespace.get(namespace, limit_index)
            + fairness.peer_attributed.get(namespace, limit_index);
        // Peers may have spent the unattributed part of their shares in `namespace` without a
        // ledger write.
        let peer_total =
            fairness.peer_attributed_total.get(limit_index).copied().unwrap_or_default();
        let unattributed = (self.peer_shares[limit_index] - peer_total).max(Quantity::ZERO);
        if attributed + unattributed <= allowed {
            HoldLimitResult::WithinLimit
        } else if attributed.is_zero() && fairness.backoffs.get_remaining(now, namespace).is_none()
        {
            HoldLimitResult::NeedsGrant
        } else {
            HoldLimitResult::OverLimit
        }
    }

    /// Whether the hold limit allows a request to be admitted now.
    pub(crate) fn can_hold(&self, now: Time, namespace: &str, increase: &Amounts) -> bool {
        match self.check_hold_limit(now, namespace, increase, self.get_queued()) {
            HoldLimitResult::WithinLimit => true,
            HoldLimitResult::NeedsGrant => {
                (increase.iter_positive()).all(|(limit_index, amount)| {
                    amount <= self.fairness.granted.get(namespace, limit_index)
                })
            }
            HoldLimitResult::OverLimit => false,
        }
    }

    /// Whether the request would pass if peers released their unused capacity and all recent holds
    /// were confirmed. If not, a capacity request would only take capacity from other namespaces.
    pub(crate) fn could_pass_hold_limit(
        &self,
        now: Time,
        namespace: &str,
        increase: &Amounts,
    ) -> bool {
        let FairnessState { delayed, peer_delayed, backoffs, .. } = &self.fairness;
        increase.iter_positive().all(|(limit_index, amount)| {
            let held =
                delayed.get(namespace, limit_index) + peer_delayed.get(namespace, limit_index);
            held + amount + amount <= self.get_free_after_delayed(limit_index)
                || (held.is_zero() && backoffs.get_remaining(now, namespace).is_none())
        })
    }

    fn get_free_after_delayed(&self, limit_index: usize) -> Quantity {
        let delayed =
            self.fairness.delayed.sum(limit_index) + self.fairness.peer_delayed.sum(limit_index);
        self.definition.limits()[limit_index].hard - self.used[limit_index] - delayed
    }

    /// Returns this replica's holds plus the peers' delayed holds. The view may already count the
    /// peers' objects, so their part is capped at the headroom.
    pub(crate) fn get_known_held(&self, limit_index: usize) -> Quantity {
        let peer_held =
            self.fairness.peer_delayed.sum(limit_index).min(self.compute_headroom(limit_index));
        self.held[limit_index] + peer_held.max(Quantity::ZERO)
    }

    /// Returns the delayed holds of all replicas.
    pub(crate) fn collect_delayed_holds(&self) -> NamespaceAmounts {
        let mut delayed = self.fairness.delayed.clone();
        delayed.add_all(&self.fairness.peer_delayed);
        delayed
    }

    /// Stores this replica's delayed holds and updates the backoffs. Returns true if the ledger
    /// must be written.
    pub(crate) fn update_delayed_holds(
        &mut self,
        now: Time,
        membership: &Membership,
        delayed: NamespaceAmounts,
    ) -> bool {
        let fairness = &mut self.fairness;
        fairness
            .progress
            .retain(|_, increased_at| now < *increased_at.get_or_insert(now) + MAX_REQUEST_TIMEOUT);
        self.revision += u64::from(fairness.delayed != delayed);
        fairness.delayed = delayed;
        let has_own_delayed = !fairness.delayed.is_empty() || fairness.has_published_delayed;
        if !has_own_delayed && fairness.peer_delayed.is_empty() && fairness.backoffs.is_empty() {
            fairness.must_publish = false;
            return false;
        }

        let all_delayed = self.collect_delayed_holds();
        let free =
            Amounts::from_iter((0..self.used.len()).map(|it| self.get_free_after_delayed(it)));
        let exceeding = (all_delayed.iter())
            .filter(|(_, held)| {
                held.iter_positive().any(|(limit_index, amount)| amount > free[limit_index])
            })
            .map(|(namespace, _)| namespace);
        self.fairness.backoffs.update(now, &exceeding.collect());

        let mut shares = self.record().into_iter().flat_map(|record| &record.shares);
        let own_share = shares.find(|(replica, _)| membership.is_current(replica));
        let held = self.fairness.delayed.to_lists(self.definition.limits());
        self.fairness.must_publish = own_share.is_some_and(|(_, share)| share.held != held)
            && now >= self.sync_state.written_at + PUBLISH_INTERVAL;
        self.fairness.must_publish
    }
}
