//! The operator's implementation of [`ClusterView`].

use std::sync::Arc;

use plimsoll_ledger::QuotaDefinition;
use plimsoll_policy::autoscaler::{Autoscaler, HorizontalAutoscaler, NodeSize, TargetLookup};
use plimsoll_policy::cluster_view::{self, ClusterView};
use plimsoll_policy::objects::{LimitRange, PackedLabels, Pod, Target, list_pod_owners};
use plimsoll_policy::overcommit::{ClassSelection, ClassSet, PodContext};
use plimsoll_policy::quota::standard::Quota;
use plimsoll_policy::{ClusterSettings, split_group_resource};
use plimsoll_runtime::informer::store::Store;

use super::projections::CacheProjection;
use super::state::Autoscalers;

/// Reads the caches, with one version of the settings and the classes.
pub(crate) struct CacheView<'a> {
    autoscalers: &'a Autoscalers,
    settings: Arc<ClusterSettings>,
    classes: &'a ClassSet,
    limit_ranges: &'a Store<LimitRange, CacheProjection>,
}

impl<'a> CacheView<'a> {
    pub(crate) fn new(autoscalers: &'a Autoscalers, classes: &'a ClassSet) -> Self {
        let settings = autoscalers.context.configuration.get_settings();
        Self { autoscalers, settings, classes, limit_ranges: &autoscalers.limit_ranges }
    }

    /// Reads LimitRanges from `limit_ranges`, for a feature that watches them at other times.
    pub(crate) fn with_limit_ranges(
        self,
        limit_ranges: &'a Store<LimitRange, CacheProjection>,
    ) -> Self {
        Self { limit_ranges, ..self }
    }

    /// Returns None if the result depends on the labels of `namespace`, which is not cached.
    pub(crate) fn select_class(
        &self,
        namespace: &str,
        pod_labels: &PackedLabels,
    ) -> Option<ClassSelection> {
        let cached = self.autoscalers.context.namespaces.get(namespace);
        let labels = cached.as_ref().map(|cached| &cached.labels);
        cluster_view::select_overcommit_class(self, namespace, labels, pod_labels)
    }

    pub(crate) fn build_pod_context(&self, namespace: &str, pod: &Pod) -> PodContext {
        let owners = list_pod_owners(pod, |kind, name| {
            let workloads = self.autoscalers.workloads[kind as usize].read();
            Some(workloads.get(namespace, name)?.controller().cloned())
        });
        cluster_view::build_pod_context(self, namespace, &owners)
    }

    /// Whether a CRD may define the kind of `target`. This is a heuristic: only CRD names are
    /// cached, and a plural nearly always starts with its lower-case kind.
    fn may_have_crd(&self, target: &Target) -> bool {
        let kind = target.kind.to_lowercase();
        let matches_kind = |crd_name: &str| {
            let (plural, group) = split_group_resource(crd_name);
            plural.starts_with(kind.trim_end_matches('y'))
                && target.group.as_ref().is_none_or(|target_group| target_group == group)
        };
        self.autoscalers.context.crds.any(matches_kind).unwrap_or(true)
    }
}

impl ClusterView for CacheView<'_> {
    fn get_settings(&self) -> &ClusterSettings {
        &self.settings
    }

    fn get_overcommit_classes(&self, _namespace: &str) -> &ClassSet {
        self.classes
    }

    fn list_limit_ranges(&self, namespace: &str) -> impl Iterator<Item = Arc<LimitRange>> {
        let store = self.limit_ranges.read();
        Vec::from_iter(store.iter_namespace(namespace).map(|(_, it)| it.clone())).into_iter()
    }

    fn list_vertical_autoscalers(&self, namespace: &str, target: &Target) -> Vec<Arc<Autoscaler>> {
        let indexes = self.autoscalers.verticals.iter();
        indexes.flat_map(|index| index.list_active(namespace, target)).collect()
    }

    fn list_horizontal_autoscalers(
        &self,
        namespace: &str,
        target: &Target,
    ) -> Vec<Arc<HorizontalAutoscaler>> {
        self.autoscalers.horizontals.list_active(namespace, target)
    }

    fn find_workload(&self, namespace: &str, target: &Target) -> TargetLookup {
        let Some(kind) = target.workload_kind() else {
            return match self.may_have_crd(target) {
                true => TargetLookup::Unknown,
                false => TargetLookup::NoSuchKind,
            };
        };
        let workloads = self.autoscalers.workloads[kind as usize].read();
        match workloads.get(namespace, &target.name) {
            Some(workload) => TargetLookup::Found(workload.clone()),
            None if workloads.has_synced() => TargetLookup::Missing,
            None => TargetLookup::Unknown,
        }
    }

    fn get_node_sizes(&self) -> Arc<[NodeSize]> {
        self.autoscalers.node_sizes.lock().clone()
    }

    fn visit_enforced_quotas(&self, namespace: &str, mut visit: impl FnMut(&'static str, &Quota)) {
        for (_, quota) in self.autoscalers.native_quotas.read().iter_namespace(namespace) {
            visit("ResourceQuota", &quota.0);
        }
        let covering = self.autoscalers.quotas.list_covering(namespace);
        let enforced = covering.iter().filter(|quota| quota.is_enforced());
        enforced.filter_map(|it| it.as_standard()).for_each(|it| visit("GlobalResourceQuota", it));
    }
}
