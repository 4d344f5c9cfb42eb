//! A pool's usage, for UsageReview and the `usage` command.

use plimsoll_api::{LimitUsage, Mode, PolicyUsage};
use plimsoll_quantity::{Quantity, ResourceList};

use super::Pool;
use super::amounts::{get_amount, sum_grants};
use crate::Labels;
use crate::common::selector::Selector;

impl Pool {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.quota.selects(labels)
    }

    pub fn selectors(&self) -> &[Selector] {
        self.quota.selectors()
    }

    /// Returns the sum of the grants in `namespace`.
    pub fn sum_namespace_grants(&self, namespace: &str) -> ResourceList {
        sum_grants(self.status.claims.get(namespace).into_iter().flatten())
    }

    /// Includes the grants of `namespace` as `own`, if one is given. `cluster_mode` is the mode of
    /// the PlimsollConfiguration.
    pub fn build_usage(&self, namespace: Option<&str>, cluster_mode: Mode) -> PolicyUsage {
        let total_granted = sum_grants(self.status.claims.values().flatten());
        let namespace_granted = namespace.map(|namespace| self.sum_namespace_grants(namespace));
        let limit = |(key, hard): (&String, &Quantity)| LimitUsage {
            key: key.clone(),
            hard: *hard,
            used: get_amount(&total_granted, key),
            held: Quantity::ZERO,
            retained: Some(
                self.status.retained.values().map(|it| get_amount(&it.amounts, key)).sum(),
            ),
            own: namespace_granted
                .as_ref()
                .map(|namespace_granted| get_amount(namespace_granted, key)),
            max_per_namespace: self.namespace_limits.get(key).copied(),
        };
        PolicyUsage {
            kind: "ResourcePool".into(),
            name: self.name().into(),
            mode: if self.is_enforced(cluster_mode) { Mode::Enforce } else { Mode::Audit },
            namespace_count: self.status.namespace_count,
            limits: self.hard.iter().map(limit).collect(),
            ..PolicyUsage::default()
        }
    }
}
