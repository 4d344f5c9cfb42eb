//! Ranks the namespaces and workloads that use a policy.

use std::collections::BTreeMap;

use plimsoll_api::LimitUsage;
use plimsoll_policy::forecast::{CostedObject, LivePod, QuotaUsage};
use plimsoll_quantity::{Quantity, ResourceList};
use serde::Serialize;

/// Returns `amount / total`. Returns 0 if `amount` is not positive, and infinity if `amount` is
/// positive and `total` is 0.
pub fn compute_fraction(amount: Quantity, total: Quantity) -> f64 {
    if amount.is_positive() { amount.to_f64() / total.to_f64() } else { 0.0 }
}

/// A namespace or a workload, with its usage of one policy.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Consumer {
    pub name: String,
    pub used: ResourceList,
}

impl Consumer {
    /// Returns the limit of which this consumer uses the largest fraction, and that fraction.
    pub fn find_largest_share<'a>(
        &self,
        limits: &'a [LimitUsage],
    ) -> Option<(f64, &'a LimitUsage)> {
        let fractions = limits
            .iter()
            .filter_map(|it| Some((compute_fraction(*self.used.get(&it.key)?, it.hard), it)));
        fractions.filter(|(fraction, _)| *fraction > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// Returns at most `count` consumers with any usage, the largest first.
    pub(crate) fn select_largest(
        consumers: impl IntoIterator<Item = Self>,
        limits: &[LimitUsage],
        count: usize,
    ) -> Vec<Self> {
        let mut ranked: Vec<_> = consumers
            .into_iter()
            .filter_map(|it| Some((it.find_largest_share(limits)?.0, it)))
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.name.cmp(&b.1.name)));
        ranked.into_iter().take(count).map(|(_, consumer)| consumer).collect()
    }

    /// Returns one consumer for each workload, and one for each pod that has no owner.
    pub(crate) fn group_pods(quota: &QuotaUsage, pods: &[LivePod]) -> Vec<Self> {
        let mut by_owner = BTreeMap::<String, Vec<(u64, &CostedObject)>>::new();
        for pod in pods {
            by_owner.entry(pod.owner.to_string()).or_default().push((1, &pod.item));
        }
        let create_consumer = |(name, items): (String, Vec<_>)| {
            let keys = quota.keys.iter().map(|key_usage| key_usage.key.clone());
            Self {
                name,
                used: keys
                    .zip(quota.compute_total_cost(items))
                    .filter(|it| !it.1.is_zero())
                    .collect(),
            }
        };
        by_owner.into_iter().map(create_consumer).collect()
    }
}
