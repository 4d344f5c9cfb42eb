//! Estimates how much capacity to preallocate, from the size and rate of recent requests.

use plimsoll_quantity::Quantity;

use crate::amounts::Amounts;
use crate::timing::DEMAND_HALF_LIFE;
use crate::types::Time;

/// An idle replica still preallocates for this many requests, which covers a small rollout.
const MIN_PREALLOCATED_REQUESTS: i128 = 32;

/// At a steady request rate, this preallocates about 15 s of demand, so refills are rare.
const RATE_MULTIPLIER: i128 = 5;

/// All replicas together preallocate at most the free capacity divided by this value.
const FREE_CAPACITY_DIVISOR: i128 = 3;

/// Whether less than a quarter of `target` remains. At any steady rate, a quarter lasts longer than
/// the ledger write that refills it.
pub(crate) fn needs_refill(remaining: Quantity, target: Quantity) -> bool {
    remaining.nanos() < target.nanos() / 4
}

pub(crate) struct DemandEstimator {
    min_request: Amounts,
    max_request: Amounts,
    /// The spent capacity, halved every [`DEMAND_HALF_LIFE`].
    rate: Amounts,
    decayed_at: Time,
}

impl DemandEstimator {
    pub(crate) fn new(limit_count: usize) -> Self {
        let zero = Amounts::zero(limit_count);
        Self {
            min_request: zero.clone(),
            max_request: zero.clone(),
            rate: zero,
            decayed_at: Time::ZERO,
        }
    }

    pub(crate) fn record_request_size(&mut self, increase: &Amounts) {
        for (limit_index, amount) in increase.iter_positive() {
            if self.min_request[limit_index].is_zero() || amount < self.min_request[limit_index] {
                self.min_request[limit_index] = amount;
            }
            self.max_request[limit_index] = self.max_request[limit_index].max(amount);
        }
    }

    pub(crate) fn record_spending(&mut self, now: Time, increase: &Amounts) {
        self.record_request_size(increase);
        self.decay(now);
        self.rate += increase;
    }

    pub(crate) fn decay(&mut self, now: Time) {
        let elapsed = now.saturating_sub(self.decayed_at);
        if elapsed >= DEMAND_HALF_LIFE {
            let halvings = (elapsed.as_millis() / DEMAND_HALF_LIFE.as_millis()).min(127);
            for rate in self.rate.iter_mut() {
                *rate = Quantity::from_nanos(rate.nanos() >> halvings);
            }
            self.decayed_at = now;
        }
    }

    /// Returns the capacity to preallocate for one limit: a multiple of the smallest request, and
    /// zero when `free` is small.
    pub(crate) fn estimate_preallocation(
        &self,
        limit_index: usize,
        free: Quantity,
        replica_count: usize,
    ) -> Quantity {
        let unit = self.min_request[limit_index].nanos();
        if unit == 0 || !free.is_positive() {
            return Quantity::ZERO;
        }
        let for_rollout =
            self.max_request[limit_index].nanos().saturating_mul(MIN_PREALLOCATED_REQUESTS);
        let for_rate = self.rate[limit_index].nanos().saturating_mul(RATE_MULTIPLIER);
        let allowed = free.nanos() / (FREE_CAPACITY_DIVISOR * replica_count.max(1) as i128);
        let preallocation = for_rollout.max(for_rate).min(allowed);
        Quantity::from_nanos(preallocation - preallocation % unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_estimator(request_count: usize) -> DemandEstimator {
        let mut demand = DemandEstimator::new(1);
        for _ in 0..request_count {
            demand.record_spending(Time::ZERO, &Amounts::from_iter([Quantity::from(2)]));
        }
        demand
    }

    #[test]
    fn preallocation_follows_request_rate_and_decays_to_minimum() {
        let mut demand = build_estimator(100);
        let large_capacity = Quantity::from(1_000_000);
        assert_eq!(demand.estimate_preallocation(0, large_capacity, 2), Quantity::from(1000));
        demand.decay(Time::from_secs(600));
        assert_eq!(demand.estimate_preallocation(0, large_capacity, 2), Quantity::from(64));
    }

    #[test]
    fn preallocation_is_capped_by_free_capacity_in_whole_requests() {
        let demand = build_estimator(100);
        assert_eq!(demand.estimate_preallocation(0, Quantity::from(90), 2), Quantity::from(14));
        assert_eq!(demand.estimate_preallocation(0, Quantity::from(11), 2), Quantity::ZERO);
        assert_eq!(
            build_estimator(0).estimate_preallocation(0, Quantity::from(90), 2),
            Quantity::ZERO
        );
    }
}
