//! Read accessors for UsageReviews and quota status.

use std::collections::BTreeMap;

use plimsoll_quantity::{Quantity, ResourceList};

use super::state::Replica;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::types::Name;

/// This replica's state for one quota. Amounts are in the order of the definition's limits.
pub struct Usage<'a, Q> {
    pub definition: &'a Q,
    /// Changes whenever the usage or the delayed holds may have changed.
    pub revision: u64,
    pub used: &'a [Quantity],
    /// This replica's own holds.
    pub held: &'a [Quantity],
    pub unused_capacity: &'a [Quantity],
    state: &'a QuotaState<Q>,
}

impl<'a, Q> Usage<'a, Q> {
    /// Every namespace that the quota selects with its usage, unordered. May include
    /// [`crate::CLUSTER_SCOPE`].
    pub fn namespaces(&self) -> impl Iterator<Item = (&'a str, &'a [Quantity])> + use<'a, Q> {
        self.state.by_namespace.iter().map(|(name, it)| (name.as_str(), &*it.used))
    }

    /// The namespaces with objects that the definition cannot evaluate, and that `used` therefore
    /// omits.
    pub fn unevaluated_namespaces(&self) -> impl Iterator<Item = &'a Name> + use<'a, Q> {
        self.state.unevaluated.keys()
    }

    pub fn namespace_count(&self) -> usize {
        self.state.by_namespace.keys().filter(|name| !name.is_empty()).count()
    }

    /// Returns the usage of `namespace` on the limit at `limit_index`.
    pub fn get_namespace_usage(&self, namespace: &str, limit_index: usize) -> Quantity {
        self.state.by_namespace.get(namespace).map(|it| it.used[limit_index]).unwrap_or_default()
    }
}

impl<Q: QuotaDefinition> Usage<'_, Q> {
    /// Returns this replica's holds on a limit, plus the delayed holds that its peers have
    /// published.
    pub fn get_known_held(&self, limit_index: usize) -> Quantity {
        self.state.get_known_held(limit_index)
    }

    /// Returns the delayed holds of all replicas by namespace, truncated to a bounded size.
    pub fn list_delayed_holds(&self) -> BTreeMap<Name, ResourceList> {
        self.state.collect_delayed_holds().to_lists(self.definition.limits())
    }
}

/// Why a quota's ledger does not yet enforce its current generation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PendingReason {
    NoLedger,
    GenerationMismatch,
    /// These replicas have not written their holds under the current generation.
    AwaitingReplicas(Vec<Name>),
}

impl<Q: QuotaDefinition> Replica<Q> {
    pub fn get_usage(&self, quota: &str) -> Option<Usage<'_, Q>> {
        self.quota_states.get(quota).map(|state| Usage {
            definition: &state.definition,
            revision: state.revision,
            used: &state.used,
            held: &state.held,
            unused_capacity: &state.unused_capacity,
            state,
        })
    }

    /// Yields the usage of each quota that selects `namespace`, in name order.
    pub fn list_usages_in_namespace(&self, namespace: &str) -> impl Iterator<Item = Usage<'_, Q>> {
        let quotas = self.namespaces.get(namespace).into_iter().flat_map(|it| &it.quotas);
        quotas.filter_map(|quota| self.get_usage(quota))
    }

    /// Returns `None` once the ledger and the shares of all live replicas are at the quota's
    /// generation.
    pub fn get_pending_reason(&self, quota: &str) -> Option<PendingReason> {
        let state = self.quota_states.get(quota).filter(|state| state.definition.is_enforced())?;
        let Some(record) = state.record().filter(|record| !record.is_placeholder()) else {
            return Some(PendingReason::NoLedger);
        };
        if record.generation != state.generation {
            return Some(PendingReason::GenerationMismatch);
        }
        let is_outdated = |peer: &&Name| {
            record.shares.get(*peer).is_some_and(|share| share.generation < record.generation)
        };
        let outdated_replicas: Vec<_> = self
            .membership
            .live_peers()
            .filter(is_outdated)
            .chain(&record.awaiting)
            .cloned()
            .collect();
        (!outdated_replicas.is_empty())
            .then_some(PendingReason::AwaitingReplicas(outdated_replicas))
    }
}
