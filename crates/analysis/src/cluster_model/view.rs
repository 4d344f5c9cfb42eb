//! Implements [`ClusterView`], so that the model combines decisions as the operator does.

use std::sync::Arc;

use plimsoll_policy::ClusterSettings;
use plimsoll_policy::autoscaler::{Autoscaler, HorizontalAutoscaler, NodeSize, TargetLookup};
use plimsoll_policy::cluster_view::ClusterView;
use plimsoll_policy::forecast::CostFunction;
use plimsoll_policy::objects::{LimitRange, PartialObject, Target, Workload};
use plimsoll_policy::overcommit::ClassSet;
use plimsoll_policy::quota::standard::Quota;
use serde::Deserialize;

use super::ClusterModel;
use super::namespace_model::TargetAutoscalers;

impl ClusterModel {
    pub(super) fn find_autoscalers(
        &self,
        namespace: &str,
        target: &Target,
    ) -> Option<&TargetAutoscalers> {
        self.namespaces.get(namespace)?.find_autoscalers(target)
    }
}

impl ClusterView for ClusterModel {
    fn get_settings(&self) -> &ClusterSettings {
        &self.settings
    }

    fn get_overcommit_classes(&self, namespace: &str) -> &ClassSet {
        let review = self.namespaces.get(namespace).and_then(|it| it.review.as_deref());
        review.map_or(&self.overcommit_classes, |(_, classes)| classes)
    }

    fn list_limit_ranges(&self, namespace: &str) -> impl Iterator<Item = Arc<LimitRange>> {
        self.namespaces
            .get(namespace)
            .into_iter()
            .flat_map(|it| &it.contents().limit_ranges)
            .cloned()
    }

    fn list_vertical_autoscalers(&self, namespace: &str, target: &Target) -> Vec<Arc<Autoscaler>> {
        self.find_autoscalers(namespace, target).map_or_default(|it| it.verticals.clone())
    }

    fn list_horizontal_autoscalers(
        &self,
        namespace: &str,
        target: &Target,
    ) -> Vec<Arc<HorizontalAutoscaler>> {
        self.find_autoscalers(namespace, target).map_or_default(|it| it.horizontals.clone())
    }

    /// A `target` that is not in the model may still exist, so its presence is unknown.
    fn find_workload(&self, namespace: &str, target: &Target) -> TargetLookup {
        let workload = target.workload_kind().and_then(|kind| {
            let (group, kind, _) = kind.group_kind_plural();
            let object = self.objects.get(group, kind, namespace, &target.name)?.decode();
            Some(Workload::from_object(&PartialObject::deserialize(&*object).ok()?))
        });
        workload.map_or(TargetLookup::Unknown, |it| TargetLookup::Found(Arc::new(it)))
    }

    fn get_node_sizes(&self) -> Arc<[NodeSize]> {
        self.node_sizes.clone()
    }

    fn visit_enforced_quotas(&self, namespace: &str, mut visit: impl FnMut(&'static str, &Quota)) {
        for (_, limit) in
            self.iter_namespace_quotas(namespace).filter(|(_, limit)| limit.quota.is_enforced)
        {
            if let CostFunction::Standard(quota) = &limit.quota.cost_function {
                visit(limit.quota.source.kind(), quota);
            }
        }
    }
}
