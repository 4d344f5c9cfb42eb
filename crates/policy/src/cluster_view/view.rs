//! The [`ClusterView`] trait, and the overcommit inputs that every other combination needs.

use std::sync::Arc;

use crate::autoscaler::{Autoscaler, HorizontalAutoscaler, MAX_PEERS, NodeSize, TargetLookup};
use crate::objects::{LimitRange, PackedLabels, Target};
use crate::overcommit::{ClassSelection, ClassSet, PodContext};
use crate::quota::standard::Quota;
use crate::{ClusterSettings, Labels};

/// Read-only access to the objects that affect a decision in one namespace.
///
/// An implementation only looks objects up. The callers in this module apply the exemptions and
/// the limits on list lengths.
pub trait ClusterView {
    fn get_settings(&self) -> &ClusterSettings;

    /// Returns the classes that can apply in `namespace`. The set may include others.
    fn get_overcommit_classes(&self, namespace: &str) -> &ClassSet;

    fn list_limit_ranges(&self, namespace: &str) -> impl Iterator<Item = Arc<LimitRange>>;

    /// Returns the vertical autoscalers in `namespace` whose target is `target`.
    fn list_vertical_autoscalers(&self, namespace: &str, target: &Target) -> Vec<Arc<Autoscaler>>;

    /// Returns the HorizontalPodAutoscalers in `namespace` whose target is `target`.
    fn list_horizontal_autoscalers(
        &self,
        namespace: &str,
        target: &Target,
    ) -> Vec<Arc<HorizontalAutoscaler>>;

    fn find_workload(&self, namespace: &str, target: &Target) -> TargetLookup;

    /// Returns the distinct node sizes, or none if the nodes are unknown.
    fn get_node_sizes(&self) -> Arc<[NodeSize]>;

    /// Calls `visit` with the kind and the compiled spec of each ResourceQuota and
    /// GlobalResourceQuota that is enforced in `namespace`.
    fn visit_enforced_quotas(&self, namespace: &str, visit: impl FnMut(&'static str, &Quota));
}

/// Selects the overcommit class of a pod. A pod in an exempt namespace gets no class. Returns
/// `None` if the result depends on `namespace_labels` and those are unknown.
pub fn select_overcommit_class(
    view: &impl ClusterView,
    namespace: &str,
    namespace_labels: Option<&Labels>,
    pod_labels: &PackedLabels,
) -> Option<ClassSelection> {
    if view.get_settings().is_exempt(namespace) {
        return Some(ClassSelection::default());
    }
    let classes = view.get_overcommit_classes(namespace);
    Some(classes.select_class(namespace, namespace_labels?, pod_labels))
}

/// Collects the objects that affect the requests of a pod that `owners` control.
pub fn build_pod_context(
    view: &impl ClusterView,
    namespace: &str,
    owners: &[Target],
) -> PodContext {
    let vertical = owners.iter().flat_map(|owner| view.list_vertical_autoscalers(namespace, owner));
    let horizontal =
        owners.iter().flat_map(|owner| view.list_horizontal_autoscalers(namespace, owner));
    PodContext {
        limit_ranges: view.list_limit_ranges(namespace).collect(),
        autoscalers: vertical.take(MAX_PEERS).collect(),
        horizontal_autoscalers: horizontal.take(MAX_PEERS).collect(),
    }
}
