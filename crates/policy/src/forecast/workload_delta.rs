//! The objects that a workload's controller creates and removes after an apply.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::namespace_context::NewPod;
use super::pod_sets::is_argo_rollout;
use super::strategy::compute_custom_surge;
use super::usage_delta::{DeltaComponent, Rollout};
use super::{CostedObject, LivePod, NamespaceContext, PodSet, UsageDelta, Workload};
use crate::FieldError;
use crate::objects::WorkloadKind::{CronJob, DaemonSet, Deployment, Job, StatefulSet};
use crate::objects::cost::ObjectUsage;

/// The current state of a workload in the cluster.
#[derive(Clone, Copy, Default)]
pub struct LiveState<'a> {
    pub stored: Option<&'a Value>,
    /// Whether the new pod template differs from the stored one.
    pub has_template_change: bool,
    pub pods: &'a [LivePod],
    /// The namespace's volume claims, by name.
    pub claims: Option<&'a BTreeMap<String, CostedObject>>,
    /// The desired number of pods, where the spec does not determine it.
    pub desired_pods: Option<u64>,
}

impl Workload<'_> {
    /// The change in usage from applying this workload, excluding the workload object itself.
    pub fn compute_delta(
        &self,
        context: &NamespaceContext<'_>,
        live_state: &LiveState<'_>,
    ) -> Result<UsageDelta, FieldError> {
        let create_pod = |PodSet { template, path, has_full_template, .. }: &PodSet<'_>| {
            context.admit_pod(template, path.as_deref().unwrap_or_default(), *has_full_template)
        };
        let new_pods = self.list_pod_sets().map(create_pod).collect::<Result<Vec<_>, _>>()?;
        let desired_pods = self.compute_desired_pods(live_state);
        let mut retainable_count = self.compute_max_retained_pods(live_state).min(desired_pods);
        if !self.other_pod_sets.is_empty() && (live_state.pods.len() as u64) < desired_pods {
            retainable_count = 0;
        }
        let (mut retained_count, mut terminating_pods, mut removed_pods) =
            (0, Vec::new(), Vec::new());
        for live in live_state.pods {
            if !live.is_terminating && retainable_count > 0 {
                (retained_count, retainable_count) = (retained_count + 1, retainable_count - 1);
                continue;
            }
            let own_claims = new_pods.iter().flat_map(|it| &it.claims).filter_map(|(volume, _)| {
                live_state.claims?.get(&format!("{}-{volume}", live.name)).cloned()
            });
            let items = [live.item.clone()].into_iter().chain(own_claims).collect();
            if live.is_terminating { &mut terminating_pods } else { &mut removed_pods }.push(items);
        }

        let new_pod_count = desired_pods - retained_count;
        let (mut components, mut start) = (Vec::new(), 0);
        for (pod_set, NewPod { pod, claims }) in self.list_pod_sets().zip(new_pods) {
            let range = start..start + u64::from(pod_set.replicas.unwrap_or(1));
            start = range.end;
            let items = [pod].into_iter().chain(claims.into_iter().map(|(_, claim)| claim));
            components.extend(items.map(|item| match self.other_pod_sets.is_empty() {
                true => DeltaComponent::WithEachPod(item),
                false => DeltaComponent::WithPodRange(range.clone(), item),
            }));
            for (index, template) in pod_set.claim_templates.iter().enumerate() {
                let item = context
                    .admit_claim(template, &format!("spec.volumeClaimTemplates[{index}]"))?;
                let existing = match self.kind {
                    Some(_) => self.count_stored_claims(template, desired_pods, live_state),
                    // The names of a custom kind's claims are unknown.
                    None => desired_pods.min(live_state.pods.len() as u64),
                };
                let count = if self.is_scalable() { desired_pods } else { range.end - range.start };
                components
                    .push(DeltaComponent::WithLastPods(count.min(desired_pods - existing), item));
            }
        }
        components.extend(
            self.build_child_object(context, live_state, desired_pods).map(DeltaComponent::Once),
        );

        let surge = match self.kind {
            Some(kind) => self.spec.strategy.compute_surge(kind, desired_pods)?,
            None => compute_custom_surge(self.object, desired_pods)?,
        };
        let is_in_progress = new_pod_count > 0 && !removed_pods.is_empty();
        let rollout = (surge.max_pods > 0).then_some(Rollout { surge, is_in_progress });
        Ok(UsageDelta {
            desired_pods,
            new_pod_count,
            components,
            removed_pods,
            terminating_pods,
            rollout,
            ..UsageDelta::default()
        })
    }

    fn compute_desired_pods(&self, live_state: &LiveState<'_>) -> u64 {
        let stored = live_state.stored.unwrap_or(&Value::Null);
        let status = &stored["status"];
        match self.kind {
            Some(Job | CronJob) => {
                let mut conditions = status["conditions"].as_array().into_iter().flatten();
                let has_ended = conditions.any(|condition| {
                    let terminal_types =
                        ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"];
                    condition["status"] == "True"
                        && terminal_types
                            .iter()
                            .any(|terminal_type| condition["type"] == *terminal_type)
                });
                let succeeded = status["succeeded"].as_u64().unwrap_or_default();
                let remaining = match self.spec.completions {
                    _ if has_ended || self.is_suspended() => 0,
                    Some(completions) => u64::from(completions).saturating_sub(succeeded),
                    // A work queue starts no more pods once one has succeeded.
                    None if succeeded > 0 => status["active"].as_u64().unwrap_or_default(),
                    None => u64::MAX,
                };
                remaining.min(self.spec.parallelism.unwrap_or(1).into())
            }
            Some(DaemonSet) => {
                live_state.desired_pods.or(status["desiredNumberScheduled"].as_u64()).unwrap_or(1)
            }
            None if self.is_suspended() => 0,
            None if !self.is_scalable() => {
                self.list_pod_sets().map(|it| u64::from(it.replicas.unwrap_or(1))).sum()
            }
            _ => live_state
                .desired_pods
                .or(self.replicas())
                .or(stored["spec"]["replicas"].as_u64())
                .unwrap_or(1),
        }
    }

    /// The maximum number of existing pods that are not replaced.
    fn compute_max_retained_pods(&self, live_state: &LiveState<'_>) -> u64 {
        let status = &live_state.stored.unwrap_or(&Value::Null)["status"];
        let is_behind = |updated: &str, total: &str| {
            status[updated].as_u64().unwrap_or_default()
                < status[total].as_u64().unwrap_or_default()
        };
        let is_outdated = live_state.has_template_change
            || is_behind("updatedReplicas", "replicas")
            || is_behind("updatedNumberScheduled", "currentNumberScheduled");
        let is_rolling =
            is_outdated && !*self.spec.paused && *self.spec.strategy.r#type != "OnDelete";
        match self.kind {
            Some(CronJob) => 0,
            Some(Deployment | DaemonSet) if is_rolling => 0,
            Some(StatefulSet) if is_rolling => {
                (*self.spec.strategy.rolling_update.partition).into()
            }
            None if live_state.has_template_change
                || (is_rolling && is_argo_rollout(self.object)) =>
            {
                0
            }
            _ => u64::MAX,
        }
    }

    /// The new ReplicaSet or Job through which the workload creates its pods, if it needs one.
    fn build_child_object(
        &self,
        context: &NamespaceContext<'_>,
        live_state: &LiveState<'_>,
        desired_pods: u64,
    ) -> Option<CostedObject> {
        let is_new_revision = live_state.stored.is_none() || live_state.has_template_change;
        let group_resource = match self.kind {
            Some(Deployment) if is_new_revision => "replicasets.apps",
            None if is_new_revision && is_argo_rollout(self.object) => "replicasets.apps",
            Some(CronJob) if desired_pods > 0 => "jobs.batch",
            _ => return None,
        };
        let object = context.keeps_objects.then(|| match self.kind {
            Some(CronJob) => {
                context.instantiate_template(&self.object["spec"]["jobTemplate"], "batch/v1", "Job")
            }
            _ => {
                let template = &self.first_pod_set.template;
                let spec = json!({"replicas": desired_pods, "template": template});
                let template = json!({"metadata": template["metadata"], "spec": spec});
                context.instantiate_template(&template, "apps/v1", "ReplicaSet")
            }
        });
        Some(CostedObject::new(group_resource, ObjectUsage::CountOnly, object.as_ref()))
    }

    /// A StatefulSet's claims outlive its pods, and are reused.
    fn count_stored_claims(
        &self,
        template: &Value,
        desired_pods: u64,
        live_state: &LiveState<'_>,
    ) -> u64 {
        let name = template["metadata"]["name"].as_str().unwrap_or_default();
        let (prefix, start) =
            (format!("{name}-{}-", self.name), u64::from(*self.spec.ordinals.start));
        let names = live_state.claims.into_iter().flat_map(|claims| claims.range(prefix.clone()..));
        let ordinals = names.map_while(|(name, _)| name.strip_prefix(&prefix));
        let is_desired_ordinal = |text: &&str| {
            text.parse::<u64>().is_ok_and(|ordinal| {
                (start..start + desired_pods).contains(&ordinal) && ordinal.to_string() == *text
            })
        };
        ordinals.filter(is_desired_ordinal).count() as u64
    }
}
