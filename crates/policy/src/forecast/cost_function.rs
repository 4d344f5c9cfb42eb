//! One interface to the cost functions of standard and custom quotas.

use std::sync::Arc;

use compact_str::CompactString;
use plimsoll_quantity::Quantity;

use super::CostedObject;
use crate::common::selector::Selector;
use crate::quota::custom::{CostLimit, Evaluation, MAX_STEPS};
use crate::quota::standard::Quota;
use crate::quota::{QuotaReference, custom, denial};
use crate::{Labels, pluralize_kind};

#[derive(Clone, Debug, PartialEq)]
pub enum CostFunction {
    Standard(Arc<Quota>),
    Custom(Arc<CustomCostFunction>),
}

#[derive(Debug)]
pub struct CustomCostFunction {
    pub(super) quota: custom::Quota,
    /// The group resource of each of the quota's evaluators.
    group_resources: Vec<CompactString>,
    max_steps: usize,
}

impl PartialEq for CustomCostFunction {
    fn eq(&self, other: &Self) -> bool {
        self.quota.spec() == other.quota.spec() && self.quota.selectors() == other.quota.selectors()
    }
}

impl CustomCostFunction {
    /// `find_plural` returns the plural for a group and a kind, if it may be irregular. An object
    /// whose evaluation exceeds `max_steps` costs the amount computed up to that point.
    pub fn new(
        quota: custom::Quota,
        find_plural: impl Fn(&str, &str) -> Option<String>,
        max_steps: usize,
    ) -> Self {
        let group_resources = quota.evaluators().iter().map(|evaluator| {
            let plural = find_plural(evaluator.group(), evaluator.kind())
                .unwrap_or_else(|| pluralize_kind(evaluator.kind()));
            format!("{plural}.{}", evaluator.group()).trim_end_matches('.').into()
        });
        Self { group_resources: group_resources.collect(), quota, max_steps }
    }

    fn evaluate(&self, item: &CostedObject) -> Option<Evaluation> {
        let (_, evaluator) = self
            .group_resources
            .iter()
            .zip(self.quota.evaluators())
            .find(|it| *it.0 == item.group_resource)?;
        Some(
            evaluator
                .evaluate_with_limit(item.object.as_ref()?, &mut CostLimit::new(self.max_steps)),
        )
    }
}

impl CostFunction {
    pub fn name(&self) -> &str {
        match self {
            Self::Standard(quota) => quota.name(),
            Self::Custom(custom) => QuotaReference::parse(custom.quota.name()).name,
        }
    }

    /// Each key with its limit.
    pub(super) fn list_limits(&self) -> Vec<(&str, Quantity)> {
        match self {
            Self::Standard(quota) => {
                quota.keys().iter().map(|key| (&*key.name, key.hard)).collect()
            }
            Self::Custom(custom) => vec![(custom::KEY, custom.quota.limit())],
        }
    }

    /// The group resources that the quota charges for, possibly with duplicates.
    pub fn list_group_resources(&self) -> impl Iterator<Item = &str> {
        let (keys, group_resources) = match self {
            Self::Standard(quota) => (quota.keys(), &[][..]),
            Self::Custom(custom) => (&[][..], &custom.group_resources[..]),
        };
        keys.iter().map(|key| &key.group_resource).chain(group_resources).map(CompactString::as_str)
    }

    /// Whether the quota needs whole objects, and not only their
    /// [`ObjectUsage`](crate::objects::cost::ObjectUsage).
    pub fn reads_objects(&self) -> bool {
        matches!(self, Self::Custom(_))
    }

    pub fn selectors(&self) -> &[Selector] {
        match self {
            Self::Standard(quota) => quota.selectors(),
            Self::Custom(custom) => custom.quota.selectors(),
        }
    }

    /// Whether the quota selects a namespace with `labels`.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.selectors().iter().any(|selector| selector.matches(labels))
    }

    /// Whether the usage of `other` is also valid for this quota, given the same namespaces.
    pub fn has_same_usage_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Standard(left), Self::Standard(right)) => left.has_same_usage_as(right),
            (Self::Custom(left), Self::Custom(right)) => {
                let [left, right] = [left, right].map(|it| it.quota.spec());
                (&left.scope_selectors, &left.sources) == (&right.scope_selectors, &right.sources)
            }
            _ => false,
        }
    }

    /// Calls `charge` with the index of each key and the cost of `item` for that key.
    pub(super) fn charge_item(&self, item: &CostedObject, mut charge: impl FnMut(usize, Quantity)) {
        match self {
            Self::Standard(quota) => {
                quota
                    .compute_costs(&item.group_resource, &item.usage)
                    .enumerate()
                    .for_each(|(key_index, cost)| charge(key_index, cost));
            }
            Self::Custom(custom) => charge(0, custom.evaluate(item).unwrap_or_default().amount),
        }
    }

    /// Why the quota would deny `item` regardless of free capacity. `old` is the object that `item`
    /// replaces.
    pub(super) fn find_denial(
        &self,
        item: &CostedObject,
        old: Option<&CostedObject>,
    ) -> Option<String> {
        match self {
            Self::Standard(quota) => {
                quota.check_required_resources(item.pod.as_ref()?, &item.usage)
            }
            Self::Custom(custom) => {
                let evaluation = custom
                    .evaluate(item)
                    .filter(|it| custom.max_steps >= MAX_STEPS || !it.exceeds_cost_limit())?;
                let error =
                    evaluation.find_new_error(old.and_then(|old| custom.evaluate(old)).as_ref())?;
                Some(denial::describe_evaluation_error(custom.quota.name(), error))
            }
        }
    }
}
