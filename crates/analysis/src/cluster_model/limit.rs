//! One quota of the model, with its usage before and after the input changes its namespaces.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_policy::forecast::QuotaUsage;
use plimsoll_quantity::Quantity;

/// How the input changes whether a quota selects a stored namespace.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Membership {
    Unchanged,
    Joins,
    Leaves,
}

/// The cost of the stored objects of one namespace, with one amount for each key of a quota.
pub(crate) struct NamespaceCost {
    pub namespace: String,
    pub amounts: Vec<Quantity>,
}

pub(crate) struct Limit {
    pub quota: QuotaUsage,
    /// Empty for a quota that several namespaces share.
    pub namespace: String,
    /// The usage of each key before the input adds or removes namespaces.
    pub before: Vec<Quantity>,
    /// The stored namespaces that the input adds to the quota. The usage in `quota` includes them.
    pub joining: Vec<NamespaceCost>,
    /// Whether the input creates the quota or changes its spec.
    pub is_changed: bool,
    /// The resources that the stored quota does not count.
    pub(super) new_kinds: BTreeSet<String>,
    /// The stored namespaces whose objects must be counted because the status does not give the
    /// usage.
    pub(super) namespaces_to_recount: BTreeMap<String, Membership>,
}

impl Limit {
    pub(super) fn new(quota: QuotaUsage, namespace: String) -> Self {
        Self {
            before: quota.keys.iter().map(|key_usage| key_usage.used).collect(),
            quota,
            namespace,
            joining: Vec::new(),
            is_changed: false,
            new_kinds: BTreeSet::new(),
            namespaces_to_recount: BTreeMap::new(),
        }
    }

    pub(super) fn add_cost(
        &mut self,
        namespace: String,
        membership: Membership,
        amounts: Vec<Quantity>,
    ) {
        for ((key_usage, before), amount) in
            self.quota.keys.iter_mut().zip(&mut self.before).zip(&amounts)
        {
            if membership != Membership::Leaves {
                key_usage.used += *amount;
            }
            if membership != Membership::Joins {
                *before += *amount;
            }
        }
        if membership == Membership::Joins {
            self.joining.push(NamespaceCost { namespace, amounts });
        }
    }
}
