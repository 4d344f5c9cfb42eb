//! Determines the cause and the shortfalls of a denial.

use plimsoll_quantity::{Quantity, Shortfall};

use crate::amounts::Amounts;
use crate::hold_limit::HoldLimitResult;
use crate::messages::{Denial, DenialCause};
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::types::Time;

impl<Q: QuotaDefinition> QuotaState<Q> {
    /// Determines why a request that fits the limit has not been granted capacity.
    pub(crate) fn find_denial_cause(
        &self,
        now: Time,
        namespace: &str,
        increase: &Amounts,
    ) -> DenialCause {
        let is_contended = increase
            .iter_positive()
            .any(|(limit_index, amount)| self.is_contended(limit_index, amount));
        // Peers do not release capacity for a request that cannot pass the hold limit, so the hold
        // limit is the cause even if the capacity is contended.
        let is_at_hold_limit = (!is_contended
            || !self.could_pass_hold_limit(now, namespace, increase))
            && self.check_hold_limit(now, namespace, increase, self.get_queued())
                == HoldLimitResult::OverLimit;
        if self.record().is_some_and(|record| !record.awaiting.is_empty()) {
            DenialCause::Rebuilding
        } else if is_at_hold_limit {
            let holds_nothing = increase.iter_positive().all(|(limit_index, _)| {
                self.get_held_in_namespace(namespace, limit_index).is_zero()
            });
            let backoff = self.fairness.backoffs.get_remaining(now, namespace);
            backoff.filter(|_| holds_nothing).map_or(DenialCause::HoldLimit, DenialCause::Backoff)
        } else if is_contended {
            DenialCause::HeldInFlight
        } else {
            DenialCause::Unconfirmed
        }
    }

    fn is_contended(&self, limit_index: usize, amount: Quantity) -> bool {
        self.reserved[limit_index] + amount > self.compute_available(limit_index)
    }

    /// Returns the part of [`Self::get_known_held`] that belongs to `namespace`.
    fn get_held_in_namespace(&self, namespace: &str, limit_index: usize) -> Quantity {
        let peer_held = self.fairness.peer_delayed.get(namespace, limit_index);
        self.get_known_held(limit_index).min(self.get_own_held(namespace, limit_index) + peer_held)
    }

    pub(crate) fn build_denial(
        &self,
        now: Time,
        cause: DenialCause,
        namespace: &str,
        increase: &Amounts,
    ) -> Denial {
        let has_shortfall = |&(limit_index, requested): &(usize, Quantity)| match cause {
            DenialCause::OverLimit => requested > self.compute_headroom(limit_index),
            DenialCause::HeldInFlight => self.is_contended(limit_index, requested),
            DenialCause::HoldLimit | DenialCause::Backoff(_) => {
                self.check_hold_limit_for_key(
                    now,
                    namespace,
                    (limit_index, requested),
                    self.get_queued(),
                ) == HoldLimitResult::OverLimit
            }
            _ => true,
        };
        let build_shortfall = |(limit_index, requested): (usize, Quantity)| {
            let (limit, held) =
                (&self.definition.limits()[limit_index], self.get_known_held(limit_index));
            let allocated =
                self.held[limit_index] + self.peer_shares[limit_index] + self.reserved[limit_index];
            Shortfall {
                key: limit.key.clone(),
                requested,
                used: self.used[limit_index],
                held,
                held_in_namespace: self.get_held_in_namespace(namespace, limit_index),
                reserved: match cause {
                    DenialCause::OverLimit => Quantity::ZERO,
                    _ => (allocated - held).max(Quantity::ZERO),
                },
                hard: limit.hard,
            }
        };
        let shortfalls =
            increase.iter_positive().filter(has_shortfall).map(build_shortfall).collect();
        Denial {
            quota: self.definition.name().into(),
            namespace: namespace.into(),
            cause,
            shortfalls,
        }
    }
}
