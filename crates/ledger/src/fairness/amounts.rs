//! Amounts by namespace, and their bounded form in a ledger.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plimsoll_quantity::{Quantity, ResourceList};

use crate::amounts::Amounts;
use crate::limit::Limit;
use crate::types::Name;

/// The key under which a truncated list sums the omitted namespaces. It is not a valid namespace
/// name.
pub const OTHER_NAMESPACES: &str = "*";

const MAX_LISTED_NAMESPACES: usize = 32;
/// Lowers the number of listed namespaces if the quota's keys are many or long.
const MAX_LIST_BYTES: usize = 16 << 10;
const MAX_AMOUNT_BYTES: usize = 40;

/// Has no entry for a namespace whose amounts are all zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct NamespaceAmounts(BTreeMap<Name, Amounts>);

impl NamespaceAmounts {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, &Amounts)> {
        self.0.iter()
    }

    pub(crate) fn get(&self, namespace: &str, limit_index: usize) -> Quantity {
        self.0.get(namespace).map_or(Quantity::ZERO, |amounts| amounts[limit_index])
    }

    pub(crate) fn sum(&self, limit_index: usize) -> Quantity {
        self.0.values().map(|amounts| amounts[limit_index]).sum()
    }

    pub(crate) fn add(&mut self, namespace: &str, amounts: &Amounts) {
        match self.0.get_mut(namespace) {
            Some(total) => *total += amounts,
            None if amounts.has_positive() => {
                self.0.insert(namespace.into(), amounts.clone());
            }
            None => {}
        }
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        other.iter().for_each(|(namespace, amounts)| self.add(namespace, amounts));
    }

    pub(crate) fn add_lists(&mut self, limits: &[Limit], lists: &BTreeMap<Name, ResourceList>) {
        for (namespace, list) in lists {
            let mut amounts = Amounts::from_list(limits, list);
            amounts.subtract_saturating(&Amounts::zero(limits.len()));
            self.add(namespace, &amounts);
        }
    }

    /// Lowers each amount to the corresponding amount in `other`.
    pub(crate) fn intersect(&mut self, other: &Self) {
        self.0.retain(|namespace, amounts| {
            let Some(bound) = other.0.get(namespace) else { return false };
            amounts.combine(bound, Ord::min);
            amounts.has_positive()
        });
    }

    /// Lists the namespaces with the largest fraction of any limit, and sums the rest under
    /// [`OTHER_NAMESPACES`].
    pub(crate) fn to_lists(&self, limits: &[Limit]) -> BTreeMap<Name, ResourceList> {
        let entry_bytes: usize = limits.iter().map(|it| it.key.len() + MAX_AMOUNT_BYTES).sum();
        let max_count = (MAX_LIST_BYTES / entry_bytes.max(1)).clamp(1, MAX_LISTED_NAMESPACES);
        let to_millionths = |(limit_index, amount): (usize, Quantity)| {
            amount.nanos().saturating_mul(1_000_000) / limits[limit_index].hard.nanos().max(1)
        };
        let mut ranked = Vec::from_iter(self.iter());
        ranked.sort_by_cached_key(|(_, it)| Reverse(it.iter_positive().map(to_millionths).max()));
        let mut bounded = Self::default();
        for (index, (namespace, amounts)) in ranked.into_iter().enumerate() {
            bounded.add(if index < max_count { namespace } else { OTHER_NAMESPACES }, amounts);
        }
        bounded.0.into_iter().map(|(namespace, it)| (namespace, it.to_list(limits))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_lists_keeps_the_largest_namespaces_and_the_total() {
        let limits =
            [Limit { key: "cpu".into(), group_resources: Vec::new(), hard: 10_000.into() }];
        let mut amounts = NamespaceAmounts::default();
        for size in 1..=40 {
            amounts.add(&format!("n{size}"), &Amounts::from_iter([Quantity::from(size)]));
        }
        let lists = amounts.to_lists(&limits);
        assert_eq!(lists.len(), MAX_LISTED_NAMESPACES + 1);
        assert_eq!(lists["n40"]["cpu"], Quantity::from(40));
        assert_eq!(lists[OTHER_NAMESPACES]["cpu"], Quantity::from((1..=8).sum::<i64>()));
    }
}
