//! Rule 2: computes how much capacity a replica allocates or releases in its next ledger write.

use plimsoll_quantity::Quantity;

use crate::amounts::Amounts;
use crate::fairness::NamespaceAmounts;
use crate::hold_limit::{HoldLimitResult, QueuedCapacity};
use crate::membership::Membership;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::record::LedgerRecord;
use crate::timing::{CAPACITY_REQUEST_PRIORITY_PERIOD, CAPACITY_REQUEST_TTL};
use crate::types::{NAMESPACE_LABELS_RESOURCE, Time};
use crate::view::WatchVersions;

pub(crate) struct AllocationPlan {
    pub unused_capacity: Amounts,
    /// The part of `unused_capacity` that is allocated to waiting requests.
    pub granted: NamespaceAmounts,
    /// Whether the new `unused_capacity` is enough for at least one waiting request.
    pub unblocks_request: bool,
    /// The capacity that waiting requests lack because it is in peers' shares.
    pub shortfall: Amounts,
    /// Whether a waiting request is blocked by a watch that has not reached the high watermarks.
    pub is_watch_behind: bool,
    /// Whether this replica's share exceeds what it uses on a key that a peer has requested.
    pub releases_to_peer: bool,
}

pub(crate) struct Allocator<'a> {
    pub now: Time,
    pub watch_versions: &'a WatchVersions,
    pub membership: &'a Membership,
    pub is_leaving: bool,
}

pub(crate) fn has_reached_watermark(
    watch_versions: &WatchVersions,
    record: &LedgerRecord,
    group_resource: &str,
) -> bool {
    watch_versions.get(group_resource).is_some_and(|version| {
        record.high_watermarks.get(group_resource).is_none_or(|watermark| version >= *watermark)
    })
}

impl Allocator<'_> {
    pub(crate) fn plan_allocation<Q: QuotaDefinition>(
        &self,
        state: &QuotaState<Q>,
        record: &LedgerRecord,
    ) -> AllocationPlan {
        let limits = state.definition.limits();
        let is_granting = record.awaiting.is_empty();
        let has_current_namespaces =
            has_reached_watermark(self.watch_versions, record, NAMESPACE_LABELS_RESOURCE);
        let is_caught_up = |limit_index: usize| {
            has_current_namespaces
                && state.is_usage_known(self.watch_versions, limit_index)
                && limits[limit_index].group_resources.iter().all(|group_resource| {
                    has_reached_watermark(self.watch_versions, record, group_resource)
                })
        };
        let (peer_requested, higher_priority) = self.sum_peer_capacity_requests(state, record);

        let max_allocation = |limit_index: usize| {
            if is_granting && is_caught_up(limit_index) {
                (state.compute_available(limit_index) - higher_priority[limit_index])
                    .max(Quantity::ZERO)
            } else if state.is_usage_known(self.watch_versions, limit_index) {
                state.compute_spendable(limit_index)
            } else {
                // Capacity cannot be spent while the usage is unknown, so allocating would unblock
                // no request.
                Quantity::ZERO
            }
        };

        let mut unused_capacity = state.reserved.clone();
        for limit_index in 0..limits.len() {
            unused_capacity[limit_index] =
                unused_capacity[limit_index].min(state.compute_spendable(limit_index));
        }
        let (mut unblocks_request, mut is_watch_behind, mut shortfall) =
            (false, false, state.zero_amounts());
        let mut granted = state.fairness.reserved.clone();
        for (namespace, increase) in &state.pending_requests {
            let queued = QueuedCapacity { total: &unused_capacity, by_namespace: &granted };
            let can_hold = state.check_hold_limit(self.now, namespace, increase, queued)
                != HoldLimitResult::OverLimit;
            if can_hold
                && increase.iter_positive().all(|(limit_index, amount)| {
                    unused_capacity[limit_index] + amount <= max_allocation(limit_index)
                })
            {
                unused_capacity += increase;
                granted.add(namespace, increase);
                unblocks_request = true;
            } else if !increase.iter_positive().all(|(limit_index, _)| is_caught_up(limit_index)) {
                is_watch_behind = true;
            } else if is_granting && can_hold {
                shortfall += increase;
            } else if is_granting
                // Adding and removing a capacity request at each step of a burst would cause extra
                // writes.
                && (!record.capacity_requests.is_empty() || state.peer_shares.has_positive())
                && state.could_pass_hold_limit(self.now, namespace, increase)
            {
                // Peers only have to shrink their shares, so the maximum is enough. A sum would
                // delay other namespaces.
                shortfall.combine(increase, Ord::max);
            }
        }

        if state.definition.is_enforced() && !self.is_leaving {
            let replica_count = self.membership.live_peers().count() + 1;
            for limit_index in
                (0..limits.len()).filter(|limit_index| !peer_requested[*limit_index].is_positive())
            {
                let preallocation = state.demand.estimate_preallocation(
                    limit_index,
                    state.compute_available(limit_index) - unused_capacity[limit_index],
                    replica_count,
                );
                unused_capacity[limit_index] = unused_capacity[limit_index].max(
                    (unused_capacity[limit_index] + preallocation).min(max_allocation(limit_index)),
                );
            }
        }

        let releases_to_peer = peer_requested.iter_positive().any(|(limit_index, _)| {
            state.own_share[limit_index] > state.held[limit_index] + unused_capacity[limit_index]
        });
        AllocationPlan {
            unused_capacity,
            granted,
            unblocks_request,
            shortfall,
            is_watch_behind,
            releases_to_peer,
        }
    }

    /// Returns the total of the peers' capacity requests, and the part of it that has priority over
    /// this replica's requests.
    fn sum_peer_capacity_requests<Q: QuotaDefinition>(
        &self,
        state: &QuotaState<Q>,
        record: &LedgerRecord,
    ) -> (Amounts, Amounts) {
        let (mut peer_requested, mut higher_priority) =
            (state.zero_amounts(), state.zero_amounts());
        let mut is_older = true;
        for request in &record.capacity_requests {
            let age = state.sync_state.get_capacity_request_age(self.now, request);
            if self.membership.is_own(&request.replica) {
                is_older &= age >= CAPACITY_REQUEST_PRIORITY_PERIOD;
            } else if age < CAPACITY_REQUEST_TTL {
                let mut amounts = Amounts::from_list(state.definition.limits(), &request.amounts);
                amounts.subtract_saturating(&state.zero_amounts());
                peer_requested += &amounts;
                if is_older && age < CAPACITY_REQUEST_PRIORITY_PERIOD {
                    higher_priority += &amounts;
                }
            }
        }
        (peer_requested, higher_priority)
    }
}
