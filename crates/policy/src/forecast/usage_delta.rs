//! The objects that an apply adds and removes, and the resulting change in a quota's usage.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use plimsoll_quantity::Quantity;
use serde_json::Value;

use super::quota_usage::multiply_quantity;
use super::strategy::Surge;
use super::{CostedObject, Diagnostic, NamespaceContext, QuotaUsage};
use crate::FieldError;
use crate::objects::cost::{CostModel, ObjectUsage};

#[derive(Debug)]
pub(super) enum DeltaComponent {
    /// Created once, before any pod.
    Once(CostedObject),
    WithEachPod(CostedObject),
    /// Created for only this many pods, which are the last to be created.
    WithLastPods(u64, CostedObject),
    /// Created for the new pods with these indexes.
    WithPodRange(Range<u64>, CostedObject),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rollout {
    pub surge: Surge,
    /// If false, `surge` describes the next rollout.
    pub is_in_progress: bool,
}

#[derive(Debug, Default)]
pub struct UsageDelta {
    /// The number of pods of the workload in its steady state.
    pub desired_pods: u64,
    /// The number of desired pods that have yet to be created.
    pub new_pod_count: u64,
    pub(super) components: Vec<DeltaComponent>,
    /// The pods that will be removed, each with its ephemeral volume claims.
    pub(super) removed_pods: Vec<Vec<CostedObject>>,
    /// The same for pods that are already terminating.
    pub(super) terminating_pods: Vec<Vec<CostedObject>>,
    /// The object that an update replaces. The update is charged only for the increase.
    pub(super) replaced: Option<CostedObject>,
    pub(super) rollout: Option<Rollout>,
}

/// The change in the usage of one key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyDelta {
    pub added: Quantity,
    pub freed: Quantity,
    /// The cost of one more pod.
    pub per_pod: Quantity,
    /// The peak usage of a rollout above the steady state.
    pub surge: Quantity,
    /// The part of `surge` without which the rollout cannot progress.
    pub required_surge: Quantity,
}

impl UsageDelta {
    /// The change from applying `object` itself. `stored` is the object that it replaces.
    pub fn from_object(
        context: &NamespaceContext<'_>,
        group_resource: &str,
        object: &Value,
        stored: Option<&Value>,
    ) -> Result<Self, FieldError> {
        let replaced = stored.and_then(|stored| {
            CostedObject::from_json(group_resource, stored, "", context.keeps_objects).ok()
        });
        let mut items = match CostModel::from_group_resource(group_resource) {
            CostModel::Pod => {
                let new_pod = context.admit_pod(object, "", true)?;
                [new_pod.pod].into_iter().chain(new_pod.claims.into_iter().map(|it| it.1)).collect()
            }
            CostModel::VolumeClaim => vec![context.admit_claim(object, "")?],
            _ => vec![context.admit_object(group_resource, object, stored)?],
        };
        // An apply cannot change what a stored pod costs, nor the class of a stored claim.
        match (replaced.as_ref().map(|it| &it.usage), items.first_mut()) {
            (Some(ObjectUsage::Pod(_)), _) => return Ok(Self::default()),
            (
                Some(ObjectUsage::VolumeClaim(old)),
                Some(CostedObject { usage: ObjectUsage::VolumeClaim(new), findings, .. }),
            ) => {
                // Only a Tenant's findings concern the class.
                findings.take_if(|it| it.denial.as_ref().is_none_or(|it| it.policy.is_some()));
                if let Some(new) = Arc::get_mut(new) {
                    new.storage_class = old.storage_class.clone();
                }
            }
            _ => {}
        }
        let components = items.into_iter().map(DeltaComponent::Once).collect();
        Ok(Self { components, replaced, ..Self::default() })
    }

    pub fn is_rolling(&self) -> bool {
        self.rollout.is_some_and(|rollout| rollout.is_in_progress)
    }

    /// Whether the workload's pods have several templates.
    pub(super) fn has_pod_ranges(&self) -> bool {
        self.components
            .iter()
            .any(|component| matches!(component, DeltaComponent::WithPodRange(..)))
    }

    /// The number of each object that is needed to create `pod_count` of the new pods.
    pub(super) fn list_item_counts(
        &self,
        pod_count: u64,
    ) -> impl Iterator<Item = (u64, &CostedObject)> {
        self.components.iter().map(move |component| match component {
            DeltaComponent::Once(item) => (1, item),
            DeltaComponent::WithEachPod(item) => (pod_count, item),
            DeltaComponent::WithLastPods(count, item) => {
                (count.saturating_sub(self.new_pod_count - pod_count), item)
            }
            DeltaComponent::WithPodRange(range, item) => {
                (pod_count.min(range.end).saturating_sub(range.start), item)
            }
        })
    }

    /// The objects that will be created.
    pub(super) fn list_new_items(&self) -> impl Iterator<Item = &CostedObject> {
        self.list_item_counts(self.new_pod_count)
            .filter(|(count, _)| *count > 0)
            .map(|(_, item)| item)
    }

    /// The denial of a new object by a check that precedes the quotas.
    pub fn find_denial(&self) -> Option<&Diagnostic> {
        self.list_new_items().find_map(|item| item.findings.as_ref()?.denial.as_ref())
    }

    /// A denial that is only audited or cannot be confirmed, with `subject` as its prefix.
    pub fn find_warning(&self, subject: &dyn Display) -> Option<Diagnostic> {
        let warning =
            self.list_new_items().find_map(|it| it.findings.as_ref()?.warning.as_ref())?;
        Some(Diagnostic { message: format!("{subject}: {}", warning.message), ..warning.clone() })
    }

    /// Whether `quota` charges for or denies any object that the apply creates, at any number of
    /// pods.
    pub fn is_limited_by(&self, quota: &QuotaUsage) -> bool {
        let mut items = self.list_item_counts(0).map(|(_, item)| item);
        items.any(|item| {
            quota.compute_total_cost([(1, item)]).iter().any(|cost| cost.is_positive())
                || quota.cost_function.find_denial(item, None).is_some()
        })
    }

    /// The group resources of the objects that the apply creates.
    pub fn list_group_resources(&self) -> impl Iterator<Item = &str> {
        self.list_item_counts(0).map(|(_, item)| item.group_resource.as_str())
    }

    /// Returns the deltas in the order of `quota.keys`.
    pub fn compute_key_deltas(&self, quota: &QuotaUsage) -> Vec<KeyDelta> {
        let added = quota.compute_total_cost(self.list_item_counts(self.new_pod_count));
        let per_pod =
            quota.compute_total_cost(self.components.iter().filter_map(
                |component| match component {
                    DeltaComponent::WithEachPod(item) => Some((1, item)),
                    _ => None,
                },
            ));
        let compute_cost = |items: &Vec<CostedObject>| {
            quota.compute_total_cost(items.iter().map(|item| (1, item)))
        };
        let removed_costs: Vec<_> = self.removed_pods.iter().map(compute_cost).collect();
        let terminating_cost =
            quota.compute_total_cost(self.terminating_pods.iter().flatten().map(|item| (1, item)));
        let replaced = quota.compute_total_cost(self.replaced.iter().map(|item| (1, item)));

        let compute_key_delta = |key_index: usize| {
            let mut removed_amounts: Vec<_> =
                removed_costs.iter().map(|amounts| amounts[key_index]).collect();
            removed_amounts.sort_unstable_by(|a, b| b.cmp(a));
            let (unchanged, per_pod) =
                (replaced[key_index].min(added[key_index]), per_pod[key_index]);
            let compute_surge = |pod_count| match self.is_rolling() {
                true => {
                    compute_rollout_surge(self.desired_pods, pod_count, per_pod, &removed_amounts)
                }
                false => multiply_quantity(per_pod, pod_count),
            };
            let rollout = self.rollout.filter(|_| per_pod.is_positive());
            KeyDelta {
                added: added[key_index] - unchanged,
                freed: removed_amounts.iter().sum::<Quantity>()
                    + terminating_cost[key_index]
                    + replaced[key_index]
                    - unchanged,
                per_pod,
                surge: rollout.map(|it| compute_surge(it.surge.max_pods)).unwrap_or_default(),
                required_surge: rollout
                    .filter(|it| it.surge.required_pods > 0)
                    .map(|it| compute_surge(it.surge.required_pods))
                    .unwrap_or_default(),
            }
        };
        (0..quota.keys.len()).map(compute_key_delta).collect()
    }
}

/// The peak usage of a rollout minus its final usage. `removed_amounts` is sorted, largest first.
///
/// There are at most `desired_pods + surge` pods at once, and the first `surge` new ones are among
/// them.
fn compute_rollout_surge(
    desired_pods: u64,
    surge: u64,
    new_pod_cost: Quantity,
    removed_amounts: &[Quantity],
) -> Quantity {
    // Each remaining old pod occupies a surge slot, or else delays a new pod and adds the amount by
    // which it costs more.
    let compute_excess = |(index, amount): (u64, &Quantity)| match index < surge {
        true => *amount,
        false => (*amount - new_pod_cost).max(Quantity::ZERO),
    };
    (0..desired_pods).zip(removed_amounts).map(compute_excess).sum()
}
