//! Grants or queues the claims of one pool, oldest first.

use std::collections::BTreeMap;

use plimsoll_api::Exhaustion;
use plimsoll_quantity::{ResourceList, Unit};

use super::allocations::{AllocationError, Allocations, MAX_GRANTS, MAX_GRANTS_PER_NAMESPACE};
use super::amounts::{format_amounts, get_amount};
use super::{Claim, Pool};

/// Only claims up to this position report the available amount. Otherwise each grant would rewrite
/// the status of every pending claim.
const MAX_DETAILED_POSITIONS: u32 = 20;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct PendingReason {
    pub reason: &'static str,
    pub message: String,
    pub position: Option<u32>,
}

#[derive(Default)]
pub(super) struct Queue<'a> {
    /// Why each pending claim is not granted, by claim UID.
    pub pending: BTreeMap<&'a str, PendingReason>,
    pub exhaustions: BTreeMap<String, Exhaustion>,
    length: u32,
}

/// Grants the claims that fit and queues the rest. `claims` is sorted by [`Claim::creation_order`].
pub(super) fn process_claims<'a>(
    pool: &Pool,
    allocations: &mut Allocations<'_>,
    claims: &[&'a Claim],
) -> Queue<'a> {
    // A grant changes the shortfall of older claims, so repeat until an iteration grants nothing.
    loop {
        let (mut queue, mut has_granted) = (Queue::default(), false);
        for &claim in claims {
            has_granted |= queue.process_claim(pool, allocations, claim);
        }
        if !has_granted {
            return queue;
        }
    }
}

impl<'a> Queue<'a> {
    /// Grants `claim` or appends it to the queue. Returns whether `allocations` changed.
    pub(super) fn process_claim(
        &mut self,
        pool: &Pool,
        allocations: &mut Allocations<'_>,
        claim: &'a Claim,
    ) -> bool {
        if allocations.find_grant(claim) == Some(&claim.requested) {
            return false;
        }
        if let Some(reason) = self.enqueue_if_blocked(pool, allocations, claim) {
            self.pending.insert(&claim.uid, reason);
            return false;
        }
        allocations.grant_claim(claim);
        true
    }

    pub(super) fn would_grant(
        &self,
        pool: &Pool,
        allocations: &Allocations<'_>,
        claim: &Claim,
    ) -> bool {
        allocations.check_allocation(claim).is_none()
            && self.find_contested_amounts(pool, allocations, claim).is_empty()
    }

    /// Returns what `claim` requires of the keys that older claims in an ordered queue are waiting
    /// for.
    fn find_contested_amounts(
        &self,
        pool: &Pool,
        allocations: &Allocations<'_>,
        claim: &Claim,
    ) -> ResourceList {
        let mut contested = allocations.compute_required(claim);
        contested.retain(|key, _| pool.config.ordered_queue && self.exhaustions.contains_key(key));
        contested
    }

    fn enqueue_if_blocked(
        &mut self,
        pool: &Pool,
        allocations: &Allocations<'_>,
        claim: &Claim,
    ) -> Option<PendingReason> {
        // More pool capacity would not help these claims, so they get no position and block no
        // other claim.
        let without_position =
            |reason, message| Some(PendingReason { reason, message, position: None });
        let shortfall = match allocations.check_allocation(claim) {
            Some(AllocationError::NamespaceLimit(excess_amounts)) => {
                let pairs = excess_amounts.iter().map(|(key, excess)| {
                    let limit = get_amount(&pool.namespace_limits, key);
                    let [limit, excess] = Unit::format_all([limit, *excess]);
                    (format!("{key}={limit}"), format!("{key}={excess}"))
                });
                let (limits, excesses): (Vec<_>, Vec<_>) = pairs.unzip();
                let (namespace_limits, excess_amounts) = (limits.join(", "), excesses.join(", "));
                let message = format!(
                    "a namespace may be granted at most {namespace_limits}, and this claim would exceed that by \
                     {excess_amounts}. Ask for less, or shrink another claim"
                );
                return without_position("NamespaceCapped", message);
            }
            Some(AllocationError::StatusFull) => {
                let message = format!(
                    "the pool can record no more claims (at most {MAX_GRANTS}, and \
                     {MAX_GRANTS_PER_NAMESPACE} in one namespace). Raise an existing claim instead"
                );
                return without_position("TooManyClaims", message);
            }
            Some(AllocationError::InsufficientCapacity(shortfall)) => shortfall,
            None => ResourceList::new(),
        };
        let contested = self.find_contested_amounts(pool, allocations, claim);
        if contested.is_empty() && shortfall.is_empty() {
            return None;
        }
        self.length += 1;
        let position = Some(self.length);
        if !contested.is_empty() {
            let message = format!(
                "the claim needs {}, and older claims that wait for the same keys are granted first",
                format_amounts(&contested)
            );
            return Some(PendingReason { reason: "QueueExhausted", message, position });
        }
        let descriptions = shortfall.into_iter().map(|(key, required)| {
            let available = allocations.compute_available(&key);
            let description = match self.length <= MAX_DETAILED_POSITIONS {
                true => {
                    let [required, available] = Unit::format_all([required, available]);
                    format!("{key}: requested={required}, available={available}")
                }
                false => format!("{key}: requested={required}"),
            };
            let exhaustion = self.exhaustions.entry(key).or_default();
            *exhaustion =
                Exhaustion { available, requesting: (exhaustion.requesting + required).clamped() };
            description
        });
        let descriptions = descriptions.collect::<Vec<_>>().join("; ");
        let message =
            format!("the pool is short of {descriptions}. Ask for less, or have the pool enlarged");
        Some(PendingReason { reason: "PoolExhausted", message, position })
    }
}
