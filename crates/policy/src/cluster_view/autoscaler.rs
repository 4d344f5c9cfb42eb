//! Validates a create or update of an autoscaler against the objects in a [`ClusterView`].

use super::view::{ClusterView, select_overcommit_class};
use crate::Labels;
use crate::autoscaler::{
    Autoscaler, AutoscalerContext, Finding, HorizontalAutoscaler, QuotaLimit, Rules,
    ValidationResult,
};
use crate::objects::{PackedLabels, Target, Workload};

/// Collects the objects that affect the autoscalers of `target`.
pub fn build_autoscaler_context(
    view: &impl ClusterView,
    namespace: &str,
    namespace_labels: Option<&Labels>,
    target: &Target,
) -> AutoscalerContext {
    let workload = view.find_workload(namespace, target);
    let mut quota_limits = Vec::new();
    view.visit_enforced_quotas(namespace, |kind, quota| {
        quota_limits.extend(QuotaLimit::list_applicable(kind, quota, &workload));
    });
    let no_labels = PackedLabels::default();
    let pod_labels = workload.workload().and_then(Workload::labels).unwrap_or(&no_labels);
    let selection = select_overcommit_class(view, namespace, namespace_labels, pod_labels);
    AutoscalerContext {
        autoscalers: view.list_vertical_autoscalers(namespace, target),
        horizontal_autoscalers: view.list_horizontal_autoscalers(namespace, target),
        limit_ranges: view.list_limit_ranges(namespace).collect(),
        nodes: view.get_node_sizes(),
        class: selection.and_then(|selection| Some(selection.enforced_class()?.summarize())),
        quota_limits,
        workload,
    }
}

/// A create or update of a vertical autoscaler. A caller that learns more than the view shows can
/// change `context` and evaluate again.
pub struct AutoscalerUpdate {
    /// The context of the new autoscaler's target.
    pub context: AutoscalerContext,
    /// The findings of the stored autoscaler. Repeating one does not deny the update.
    pub old_findings: Vec<Finding>,
}

impl AutoscalerUpdate {
    pub fn new(
        view: &impl ClusterView,
        namespace: &str,
        namespace_labels: Option<&Labels>,
        old: Option<&Autoscaler>,
        new: &Autoscaler,
    ) -> Self {
        let build_context =
            |target| build_autoscaler_context(view, namespace, namespace_labels, target);
        let context = build_context(&new.target);
        let old_findings = match old {
            Some(old) if old.target == new.target => old.validate(&context),
            Some(old) => old.validate(&build_context(&old.target)),
            None => Vec::new(),
        };
        Self { context, old_findings }
    }

    pub fn evaluate(&self, rules: &Rules, new: &Autoscaler) -> ValidationResult {
        rules.evaluate(&self.old_findings, &new.validate(&self.context))
    }
}

/// Validates a create or update of a HorizontalPodAutoscaler. `old` is the stored one.
pub fn validate_horizontal_autoscaler(
    view: &impl ClusterView,
    rules: &Rules,
    namespace: &str,
    namespace_labels: Option<&Labels>,
    old: Option<&HorizontalAutoscaler>,
    new: &HorizontalAutoscaler,
) -> ValidationResult {
    let validate = |autoscaler: &HorizontalAutoscaler| {
        let target = &autoscaler.target;
        autoscaler.validate(&build_autoscaler_context(view, namespace, namespace_labels, target))
    };
    rules.evaluate(&old.map(validate).unwrap_or_default(), &validate(new))
}
