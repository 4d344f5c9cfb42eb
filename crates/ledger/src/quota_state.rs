//! One replica's usage, holds and allocated capacity for one quota.

use std::collections::BTreeMap;

use foldhash::HashMap;
use plimsoll_quantity::Quantity;

use crate::amounts::Amounts;
use crate::demand::DemandEstimator;
use crate::fairness::FairnessState;
use crate::fairness::{NamespaceAmounts, OTHER_NAMESPACES};
use crate::membership::Membership;
use crate::quota_definition::QuotaDefinition;
use crate::record::LedgerRecord;
use crate::sync_state::SyncState;
use crate::types::{Name, ResourceVersion, Time};
use crate::view::WatchVersions;

/// One namespace's part of [`QuotaState::used`] and [`QuotaState::held`].
pub(crate) struct NamespaceTotals {
    pub used: Amounts,
    pub held: Amounts,
}

pub(crate) struct QuotaState<Q> {
    pub definition: Q,
    pub generation: i64,
    pub sync_state: SyncState,
    pub demand: DemandEstimator,
    pub fairness: FairnessState,

    /// The total cost of the objects in the view. `by_namespace` has an entry for every selected
    /// namespace.
    pub used: Amounts,
    pub by_namespace: HashMap<Name, NamespaceTotals>,
    pub high_watermarks: BTreeMap<Name, ResourceVersion>,
    /// Incremented on every change that can affect the quota's status.
    pub revision: u64,
    /// The number of objects that `definition` cannot evaluate, for each namespace that has any.
    pub unevaluated: BTreeMap<Name, usize>,
    /// Whether [`crate::Action::Reevaluate`] has been emitted for the objects in `unevaluated`.
    pub is_reevaluation_requested: bool,
    pub unevaluated_hold_count: usize,

    pub held: Amounts,
    pub unused_capacity: Amounts,
    /// The value of `unused_capacity` if the in-flight ledger write is stored.
    pub next_unused_capacity: Option<Amounts>,
    /// This replica's share in the last observed ledger. `peer_shares` is the sum of all other
    /// shares.
    pub own_share: Amounts,
    pub peer_shares: Amounts,

    /// Unused capacity that is reserved for waiting requests which are blocked on another quota.
    pub reserved: Amounts,
    /// The namespace and usage increase of each request that is blocked on this quota, oldest
    /// first.
    pub pending_requests: Vec<(Name, Amounts)>,
}

impl<Q: QuotaDefinition> QuotaState<Q> {
    /// Creates a state with no usage, holds or allocated capacity.
    pub(crate) fn new(
        definition: Q,
        generation: i64,
        sync_state: SyncState,
        revision: u64,
    ) -> Self {
        let limit_count = definition.limits().len();
        let zero = || Amounts::zero(limit_count);
        Self {
            generation,
            demand: DemandEstimator::new(limit_count),
            fairness: FairnessState::default(),
            used: zero(),
            by_namespace: HashMap::default(),
            high_watermarks: BTreeMap::new(),
            revision,
            unevaluated: BTreeMap::new(),
            is_reevaluation_requested: false,
            unevaluated_hold_count: 0,
            held: zero(),
            unused_capacity: zero(),
            next_unused_capacity: None,
            own_share: zero(),
            peer_shares: zero(),
            reserved: zero(),
            pending_requests: Vec::new(),
            sync_state,
            definition,
        }
    }

    pub(crate) fn zero_amounts(&self) -> Amounts {
        Amounts::zero(self.used.len())
    }

    pub(crate) fn record(&self) -> Option<&LedgerRecord> {
        self.sync_state.stored.as_ref().map(|stored| &stored.record)
    }

    pub(crate) fn add_usage(&mut self, namespace: &str, delta: &Amounts) {
        if let Some(totals) = self.by_namespace.get_mut(namespace)
            && delta.iter().any(|amount| !amount.is_zero())
        {
            totals.used += delta;
            if delta.has_positive() {
                self.fairness.record_progress(namespace);
            }
            self.used += delta;
            self.revision += 1;
        }
    }

    pub(crate) fn add_unevaluated_count(&mut self, namespace: &Name, delta: isize) {
        if delta != 0 {
            let count =
                self.unevaluated.remove(namespace).unwrap_or(0).saturating_add_signed(delta);
            self.unevaluated.extend((count > 0).then(|| (namespace.clone(), count)));
            self.revision += 1;
        }
    }

    /// Whether every resource of the limit has been listed, and every object and hold has been
    /// evaluated.
    pub(crate) fn is_usage_known(
        &self,
        watch_versions: &WatchVersions,
        limit_index: usize,
    ) -> bool {
        self.unevaluated.is_empty()
            && self.unevaluated_hold_count == 0
            && self.definition.limits()[limit_index]
                .group_resources
                .iter()
                .all(|group_resource| watch_versions.get(group_resource).is_some())
    }

    pub(crate) fn is_usage_known_for_all(
        &self,
        watch_versions: &WatchVersions,
        increase: &Amounts,
    ) -> bool {
        increase
            .iter_positive()
            .all(|(limit_index, _)| self.is_usage_known(watch_versions, limit_index))
    }

    pub(crate) fn raise_watermark(&mut self, group_resource: &str, version: ResourceVersion) {
        match self.high_watermarks.get_mut(group_resource) {
            Some(watermark) => *watermark = version.max(*watermark),
            None => drop(self.high_watermarks.insert(group_resource.into(), version)),
        }
    }

    /// Returns the hard limit minus the usage and this replica's holds.
    pub(crate) fn compute_headroom(&self, limit_index: usize) -> Quantity {
        self.definition.limits()[limit_index].hard - self.used[limit_index] - self.held[limit_index]
    }

    /// Returns the headroom minus the peers' shares. This is an upper bound on the spendable
    /// capacity.
    pub(crate) fn compute_available(&self, limit_index: usize) -> Quantity {
        self.compute_headroom(limit_index) - self.peer_shares[limit_index]
    }

    pub(crate) fn compute_spendable(&self, limit_index: usize) -> Quantity {
        // Rule 3: during a write, only the minimum of the old and new unused capacity is spendable.
        let next = self
            .next_unused_capacity
            .as_ref()
            .map_or(self.unused_capacity[limit_index], |next| next[limit_index]);
        self.unused_capacity[limit_index]
            .min(next)
            .min(self.compute_available(limit_index))
            .max(Quantity::ZERO)
    }

    pub(crate) fn can_spend(&self, increase: &Amounts) -> bool {
        increase.iter_positive().all(|(limit_index, amount)| {
            self.reserved[limit_index] + amount <= self.compute_spendable(limit_index)
        })
    }

    /// Has no effect if the quota does not select `namespace`.
    pub(crate) fn add_held(&mut self, namespace: &str, amounts: &Amounts) {
        if let Some(totals) = self.by_namespace.get_mut(namespace) {
            totals.held += amounts;
            self.held += amounts;
        }
    }

    pub(crate) fn subtract_held(&mut self, namespace: &str, amounts: &Amounts) {
        if let Some(totals) = self.by_namespace.get_mut(namespace) {
            totals.held -= amounts;
            self.held -= amounts;
        }
    }

    pub(crate) fn spend_capacity(&mut self, now: Time, namespace: &str, increase: &Amounts) {
        self.add_held(namespace, increase);
        self.unused_capacity -= increase;
        if let Some(next) = &mut self.next_unused_capacity {
            *next -= increase;
        }
        self.demand.record_spending(now, increase);
        self.sync_state.has_spent = true;
    }

    pub(crate) fn discard_unused_capacity(&mut self) {
        self.unused_capacity.clear();
        if let Some(next) = &mut self.next_unused_capacity {
            next.clear();
        }
    }

    /// Loads the shares from the last observed ledger, and lowers `unused_capacity` to the part
    /// that this replica's share covers.
    pub(crate) fn load_shares(&mut self, membership: &Membership) {
        let (mut own_share, mut peer_shares) = (self.zero_amounts(), self.zero_amounts());
        for (replica, share) in self.record().into_iter().flat_map(|record| &record.shares) {
            let mut amounts = Amounts::from_list(self.definition.limits(), &share.amounts);
            amounts.subtract_saturating(&self.zero_amounts());
            if membership.is_current(replica) {
                own_share = amounts;
            } else if !membership.is_own(replica) {
                peer_shares += &amounts;
            }
        }
        let mut unspent_share = own_share.clone();
        unspent_share.subtract_saturating(&self.held);
        self.unused_capacity.combine(&unspent_share, Ord::min);
        (self.own_share, self.peer_shares) = (own_share, peer_shares);
        self.load_attributions(membership);
        if self.record().is_some_and(|record| record.generation > self.generation) {
            self.discard_unused_capacity();
        }
    }

    /// Loads the per-namespace parts of the shares from the last observed ledger.
    fn load_attributions(&mut self, membership: &Membership) {
        let limits = self.definition.limits();
        let (mut attributed, mut delayed) = <(NamespaceAmounts, NamespaceAmounts)>::default();
        let mut own_share = None;
        for (replica, share) in self.sync_state.stored.iter().flat_map(|it| &it.record.shares) {
            if membership.is_current(replica) {
                own_share = Some(share);
            } else if !membership.is_own(replica) {
                attributed.add_lists(limits, &share.namespaces);
                delayed.add_lists(limits, &share.held);
            }
        }
        let fairness = &mut self.fairness;
        fairness.has_published_delayed = own_share.is_some_and(|share| !share.held.is_empty());
        if own_share.is_none() {
            fairness.granted = NamespaceAmounts::default();
        }
        fairness.peer_attributed_total = (0..limits.len())
            .map(|limit_index| {
                attributed.sum(limit_index) - attributed.get(OTHER_NAMESPACES, limit_index)
            })
            .collect();
        fairness.peer_attributed = attributed;
        self.revision += u64::from(fairness.peer_delayed != delayed);
        fairness.peer_delayed = delayed;
    }

    /// Whether `increase` exceeds the headroom of a limit whose usage is known. An uncounted object
    /// may have a negative cost, so a partial total cannot justify a denial.
    pub(crate) fn exceeds_limit(&self, watch_versions: &WatchVersions, increase: &Amounts) -> bool {
        (increase.iter_positive()).any(|(limit_index, amount)| {
            amount > self.compute_headroom(limit_index)
                && self.is_usage_known(watch_versions, limit_index)
        })
    }
}
