//! Validates an autoscaler against related objects.

use super::capacity::CapacityCheck;
use super::container_policy::ANY_CONTAINER;
use super::horizontal::Metric;
use super::spec::{POLICIES_PATH, TARGET_PATH};
use super::{
    Autoscaler, AutoscalerContext, Finding, HorizontalAutoscaler, MAX_PEERS, OvercommitSummary,
    Rule, TargetLookup,
};
use crate::common::text::{format_list, quote_text};
use crate::objects::{ContainerRole, PodSize, PodTemplate, Resource, Target, Workload};

const MAX_REPORTED_OVERLAPS: usize = 3;

const MAX_NAMES: usize = 10;

impl Autoscaler {
    /// Returns the findings of every rule, regardless of its mode.
    pub fn validate(&self, context: &AutoscalerContext) -> Vec<Finding> {
        let mut findings = self.field_findings.clone();
        let overlapping = context.autoscalers.iter().filter(|other| self.overlaps(other));
        findings.extend(overlapping.take(MAX_REPORTED_OVERLAPS).map(|other| {
            let message = format!(
                "{other} acts on {} already, and two would undo each other; edit that one, or \
                 delete it first",
                self.target
            );
            Finding::error(Rule::Overlap, TARGET_PATH, message)
        }));
        let Some(pod) = context.get_pod_size(self) else { return findings };
        let horizontal_autoscalers = context.horizontal_autoscalers.iter().take(MAX_PEERS);
        findings
            .extend(horizontal_autoscalers.flat_map(|it| it.validate_against_vertical(self, &pod)));
        findings.extend(CapacityCheck { autoscaler: self, pod: &pod, context }.collect_findings());
        if !self.target.kind.is_empty() && !self.target.name.is_empty() {
            findings.extend(check_target(&self.target, &context.workload));
        }
        findings.extend(
            context.workload.template().into_iter().flat_map(|it| self.check_container_names(it)),
        );
        findings.extend(context.workload.workload().and_then(|it| self.check_replica_count(it)));
        findings
            .extend(context.class.as_ref().and_then(|it| self.check_overcommit_overlap(it, &pod)));
        findings
    }

    /// The finding for a write whose target is locked by `lock_holder`, a concurrent write that may
    /// still be stored.
    pub fn build_lock_conflict_finding(&self, lock_holder: &str, seconds_left: u64) -> Finding {
        let message = format!(
            "{lock_holder} is concurrently acquiring {}; if that write fails, try again in \
             {seconds_left} s",
            self.target
        );
        Finding::error(Rule::Overlap, TARGET_PATH, message)
    }

    fn check_container_names(&self, template: &PodTemplate) -> Vec<Finding> {
        let container_names =
            self.policies.iter().map(|policy| policy.container.as_str()).enumerate();
        let warnings = container_names
            .filter(|(_, name)| !["", ANY_CONTAINER].contains(name))
            .filter_map(|(index, name)| {
                let container =
                    template.size.containers.iter().find(|container| container.name == name);
                let message = match container.map(|container| container.role) {
                    Some(ContainerRole::App) => return None,
                    Some(_) => {
                        format!(
                            "{} is an init container, and those are not scaled",
                            quote_text(name)
                        )
                    }
                    None => format!(
                        "{} has no container {}, unless it is injected; it has: {}",
                        self.target,
                        quote_text(name),
                        format_list(
                            template.size.app_containers().map(|it| it.name.as_str()),
                            MAX_NAMES
                        )
                    ),
                };
                let path = format!("{POLICIES_PATH}[{index}].containerName");
                Some(Finding::warning(Rule::Target, path, message))
            });
        warnings.collect()
    }

    fn check_replica_count(&self, workload: &Workload) -> Option<Finding> {
        let (min_replicas, replicas) = self.min_replicas.zip(workload.replicas)?;
        (1..min_replicas).contains(&replicas).then(|| {
            let message = format!(
                "nothing is evicted below {min_replicas} replicas, and {} has {replicas}; add replicas, \
                 or lower minReplicas",
                self.target
            );
            Finding::warning(Rule::Capacity, "spec.updatePolicy.minReplicas", message)
        })
    }

    fn check_overcommit_overlap(
        &self,
        class: &OvercommitSummary,
        pod: &PodSize,
    ) -> Option<Finding> {
        let shared = Resource::ALL.into_iter().filter(|resource| {
            class.is_scaled[*resource]
                && pod
                    .app_containers()
                    .any(|container| self.writes_request(&container.name, *resource))
        });
        let shared = format_list(shared.map(Resource::name), Resource::ALL.len());
        (!shared.is_empty()).then(|| {
            let message = format!(
                "{} covers the same pods, and leaves to this autoscaler the requests that it \
                 sets: {shared}",
                class.description
            );
            Finding::warning(Rule::Overcommit, TARGET_PATH, message)
        })
    }
}

/// Only warns, since the target may be created shortly after the autoscaler.
fn check_target(target: &Target, lookup: &TargetLookup) -> Option<Finding> {
    let message = match lookup {
        TargetLookup::Unknown => return None,
        TargetLookup::NoSuchKind => format!(
            "the cluster has no workload kind {}; check kind and apiVersion",
            quote_text(&target.kind)
        ),
        TargetLookup::Missing => format!("{target} does not exist in this namespace"),
        TargetLookup::Found(workload) => match workload.controller()? {
            owner if owner.workload_kind().is_some() => {
                format!("{target} belongs to {owner}, so it is ignored; target {owner}")
            }
            owner => format!("{target} belongs to {owner}; target that if it can be scaled"),
        },
    };
    Some(Finding::warning(Rule::Target, TARGET_PATH, message))
}

impl HorizontalAutoscaler {
    /// Validates this autoscaler against the vertical autoscalers of its target.
    pub fn validate(&self, context: &AutoscalerContext) -> Vec<Finding> {
        let overflow_error = self
            .overflow_error
            .iter()
            .map(|it| Finding::error(Rule::Policy, "spec.metrics", it.as_str()));
        let mut findings: Vec<_> = overflow_error.collect();
        for vertical in context.autoscalers.iter().filter(|it| it.is_active()).take(MAX_PEERS) {
            let Some(pod) = context.get_pod_size(vertical) else { continue };
            for metric in self.find_conflicting_metrics(vertical, &pod) {
                let path = format!("spec.metrics[{}]", metric.index);
                findings.push(self.build_conflict_finding(vertical, metric, path));
            }
        }
        findings
    }

    /// Returns the conflicts with `vertical`, with field paths of `vertical`.
    fn validate_against_vertical(&self, vertical: &Autoscaler, pod: &PodSize) -> Vec<Finding> {
        let finding = |metric| self.build_conflict_finding(vertical, metric, TARGET_PATH.into());
        self.find_conflicting_metrics(vertical, pod).map(finding).collect()
    }

    fn find_conflicting_metrics(
        &self,
        vertical: &Autoscaler,
        pod: &PodSize,
    ) -> impl Iterator<Item = &Metric> {
        self.metrics.iter().filter(move |metric| {
            let is_set = |name: &str| vertical.find_control(name, metric.resource).is_some();
            let is_injected = |name: &str| pod.containers.iter().all(|it| it.name != name);
            self.target.matches(&vertical.target)
                && (pod.app_containers().any(|it| metric.reads(it) && is_set(&it.name))
                    || metric.container.as_ref().is_some_and(|it| is_injected(it) && is_set(it)))
        })
    }

    fn build_conflict_finding(
        &self,
        vertical: &Autoscaler,
        metric: &Metric,
        path: String,
    ) -> Finding {
        let (name, target, resource) = (&self.name, &self.target, metric.resource);
        let describe_conflict = |measure| {
            format!(
                "HorizontalPodAutoscaler {name} scales {target} on {resource} {measure}, and \
                 {vertical} sets its {resource} request"
            )
        };
        if metric.is_utilization {
            let suggestion =
                format!("take {resource} out of the controlled resources, or use another metric");
            Finding::error(
                Rule::Horizontal,
                path,
                format!("{}; {suggestion}", describe_conflict("utilization")),
            )
        } else {
            Finding::warning(
                Rule::Horizontal,
                path,
                format!("{}; both will react to the same load", describe_conflict("usage")),
            )
        }
    }
}
