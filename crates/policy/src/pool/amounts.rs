//! Arithmetic on resource lists. A missing key is zero.

use plimsoll_api::Grant;
use plimsoll_quantity::{Quantity, ResourceList};

use crate::quota::standard::QuotaKey;

pub(super) fn collect_limits(keys: &[QuotaKey]) -> ResourceList {
    keys.iter().map(|key| (key.name.clone(), key.hard)).collect()
}

pub(super) fn get_amount(list: &ResourceList, key: &str) -> Quantity {
    list.get(key).copied().unwrap_or_default()
}

pub(super) fn add_amounts(sum: &mut ResourceList, addend: &ResourceList) {
    for (key, amount) in addend {
        match sum.get_mut(key) {
            Some(total) => *total += *amount,
            None => drop(sum.insert(key.clone(), *amount)),
        }
    }
}

/// Returns `list - other` for the keys where the difference is positive.
pub(super) fn compute_excess(list: &ResourceList, other: &ResourceList) -> ResourceList {
    let differences = list.iter().map(|(key, amount)| (key, *amount - get_amount(other, key)));
    differences
        .filter(|(_, difference)| difference.is_positive())
        .map(|(key, difference)| (key.clone(), difference))
        .collect()
}

pub(super) fn sum_grants<'a>(grants: impl IntoIterator<Item = &'a Grant>) -> ResourceList {
    let mut sum = ResourceList::new();
    grants.into_iter().for_each(|grant| add_amounts(&mut sum, &grant.claims));
    sum
}

/// Formats `list` as in `pods=3, requests.cpu=500m`.
pub(super) fn format_amounts(list: &ResourceList) -> String {
    list.iter().map(|(key, amount)| format!("{key}={amount}")).collect::<Vec<_>>().join(", ")
}
