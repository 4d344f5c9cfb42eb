//! Forecasts the usage delta of applying one object.

use plimsoll_api::ENFORCE_LABEL;
use plimsoll_policy::FieldError;
use plimsoll_policy::cluster_view::{ForecastInput, build_namespace_context};
use plimsoll_policy::forecast::{
    AdmissionContext, CostedObject, Diagnostic, KindContext, LiveState, NamespaceContext, PodSets,
    Reason, UsageDelta, Workload, get_controller, get_enforced_level, get_template_reference,
};
use plimsoll_policy::objects::cost::{CostModel, PODS};
use plimsoll_policy::objects::{Pod, Target, WorkloadKind, list_pod_owners};
use plimsoll_policy::tenant::pod_security::Level;
use serde::Deserialize;
use serde_json::Value;

use super::namespace_model::{SecurityLevel, get_target_key};
use super::{ClusterModel, Entry, kinds, template_diff};

#[derive(Default)]
pub(crate) struct Forecast {
    /// The delta of the object itself, if any quota counts its kind.
    pub object: Option<UsageDelta>,
    /// The delta of a workload's pods and volume claims.
    pub pods: Option<UsageDelta>,
    /// The same delta at the maximum replicas of the workload's autoscaler.
    pub autoscaled: Option<UsageDelta>,
    /// Why the object may create pods that are not in `pods`.
    pub uncounted: Option<String>,
    pub warnings: Vec<Diagnostic>,
    pub is_suspended: bool,
}

impl Forecast {
    fn has_denial(&self) -> bool {
        self.object.iter().chain(&self.pods).any(|delta| delta.find_denial().is_some())
    }
}

fn get_built_in_kind(entry: &Entry) -> Option<WorkloadKind> {
    WorkloadKind::from_group_kind(entry.manifest.group(), entry.manifest.kind())
}

impl ClusterModel {
    /// `owner` is the workload whose autoscalers apply to the pods.
    fn build_namespace_context<'a>(
        &'a self,
        name: &'a str,
        owner: Option<&Target>,
        min_security_level: Option<Level>,
    ) -> Option<NamespaceContext<'a>> {
        let (namespace, labels) = (self.namespaces.get(name)?, self.get_labels(name)?);
        let review = namespace.review.as_deref();
        let input = ForecastInput {
            namespace: name,
            labels,
            cluster_defaults: review.map_or(&self.class_defaults, |(review, _)| &review.defaults),
            admission: AdmissionContext {
                tenant: namespace.tenant.as_deref(),
                classes: Some(&self.classes),
                has_all_classes: self.is_live && review.is_none(),
                security_level: get_enforced_level(labels).max(min_security_level),
            },
            keeps_objects: self.reads_objects_in(name),
        };
        Some(build_namespace_context(self, input, owner))
    }

    /// A StatefulSet adopts the volume claims that match its names, so those must not count twice.
    pub(super) fn index_volume_claims(&mut self) {
        for entry in self.objects.list(kinds::VOLUME_CLAIM) {
            // Only stored claims can be freed, so only their cost is read from this map.
            let item = CostedObject::from_json(&entry.group_resource, &entry.decode(), "", false);
            if let (Ok(item), Some(namespace)) = (item, self.namespaces.get_mut(&entry.namespace)) {
                namespace.contents_mut().volume_claims.insert(entry.manifest.name().into(), item);
            }
        }
    }

    /// Finds the pod sets of a custom `object`, which is the decoded `entry` or its stored version.
    /// `referenced` is the object that holds the pod template, if that is a different object.
    pub(crate) fn find_pod_sets<'a>(
        &'a self,
        entry: &Entry,
        object: &'a Value,
        referenced: Option<&'a Value>,
    ) -> PodSets<'a> {
        let target_autoscalers = self.find_autoscalers(&entry.namespace, &entry.to_target());
        let context = KindContext {
            rules: &self.workload_kinds,
            scale: self.objects.definitions.get_scale(&entry.manifest),
            is_autoscaled: target_autoscalers.is_some_and(|it| it.replica_bounds.is_some()),
            referenced,
        };
        PodSets::find(object, &context)
    }

    /// Whether `entry` is a workload whose pods can be counted.
    pub(crate) fn is_workload(&self, entry: &Entry) -> bool {
        get_built_in_kind(entry).is_some() || {
            let object = entry.decode();
            let source = self.find_template_source(entry, &object).map(Entry::decode);
            !self.find_pod_sets(entry, &object, source.as_deref()).counted.is_empty()
        }
    }

    fn find_template_source(&self, entry: &Entry, object: &Value) -> Option<&Entry> {
        self.objects.find_target(&entry.namespace, &get_template_reference(object)?)
    }

    /// Whether a workload or pod in the input creates `entry`. An export lists both, and `entry`
    /// must not count twice.
    fn is_created_by_input_workload(&self, entry: &Entry, object: &Value) -> bool {
        let Some(controller) = get_controller(object) else { return false };
        let find_input = |owner: &Target| {
            self.objects.find_target(&entry.namespace, owner).filter(|it| it.is_input())
        };
        let is_workload = |owner: &Target| find_input(owner).is_some_and(|it| self.is_workload(it));
        match entry.group_resource.as_str() {
            "persistentvolumeclaims" => {
                controller.kind == "Pod" && find_input(&controller).is_some()
            }
            // The input may omit the ReplicaSet or Job between the pod and its workload.
            PODS => {
                is_workload(&controller)
                    || Pod::deserialize(object)
                        .is_ok_and(|pod| list_pod_owners(&pod, |_, _| None).iter().any(is_workload))
            }
            _ => {
                !controller.matches(&entry.to_target())
                    && self.is_workload(entry)
                    && is_workload(&controller)
            }
        }
    }

    /// `object` is the decoded `entry`, and `stored` is the object that it updates.
    pub(crate) fn forecast_entry(
        &self,
        entry: &Entry,
        object: &Value,
        stored: Option<&Value>,
    ) -> Result<Forecast, FieldError> {
        let forecast_at = |level| self.forecast_at_security_level(entry, object, stored, level);
        let namespace = self.namespaces.get(&entry.namespace);
        let (max, reason) =
            match namespace.and_then(|it| it.contents().default_security_level.as_ref()) {
                None => return forecast_at(None),
                Some(SecurityLevel::Known(level)) => return forecast_at(Some(*level)),
                Some(SecurityLevel::Unknown { max, reason }) => (*max, reason),
            };
        let mut forecast = forecast_at(None)?;
        if !forecast.has_denial() && forecast_at(Some(max))?.has_denial() {
            let message = format!(
                "{entry} violates the Pod Security level {}, and the level of namespace {} is unknown; \
                 set its label {ENFORCE_LABEL}, or check as a user who may create pods: {reason}",
                max.name(),
                entry.namespace
            );
            forecast.warnings.push(Diagnostic::new(Reason::NotEvaluated, message));
        }
        Ok(forecast)
    }

    /// `min_security_level` applies if the namespace's label sets no stricter level.
    fn forecast_at_security_level(
        &self,
        entry: &Entry,
        object: &Value,
        stored: Option<&Value>,
        min_security_level: Option<Level>,
    ) -> Result<Forecast, FieldError> {
        let source = self.find_template_source(entry, object);
        let referenced = source.map(Entry::decode);
        // For the stored version, only the pod template and the replicas matter.
        let old_source = stored.and_then(|it| self.find_template_source(entry, it)?.stored());
        let (workload, old, uncounted) = match get_built_in_kind(entry) {
            Some(kind) => {
                let old = stored.and_then(|it| Workload::from_json(kind, it).ok());
                (Some(Workload::from_json(kind, object)?), old, None)
            }
            None => {
                let pod_sets = self.find_pod_sets(entry, object, referenced.as_deref());
                // The namespace of the pods of a cluster-scoped object is unknown.
                if entry.namespace.is_empty() {
                    let reason = pod_sets.has_pod_fields.then(|| "it is in no namespace".into());
                    return Ok(Forecast { uncounted: reason, ..Forecast::default() });
                }
                let old = stored.and_then(|stored| {
                    Workload::from_pod_sets(
                        stored,
                        self.find_pod_sets(entry, stored, old_source).counted,
                    )
                });
                (Workload::from_pod_sets(object, pod_sets.counted), old, pod_sets.uncounted_reason)
            }
        };
        let context = self.build_namespace_context(
            &entry.namespace,
            workload.as_ref().map(Workload::target).as_ref(),
            min_security_level,
        );
        let Some(context) = context.filter(|_| !self.is_created_by_input_workload(entry, object))
        else {
            return Ok(Forecast::default());
        };
        let mut forecast = Forecast { uncounted, ..Forecast::default() };
        if let Some(workload) = &workload {
            let applied = old_source.or(stored).unwrap_or(&Value::Null);
            let differs = |new: &Value, old: &Value| {
                new != old && template_diff::is_changed(new, old, applied)
            };
            let live_state = LiveState {
                stored,
                has_template_change: old
                    .as_ref()
                    .is_some_and(|old| workload.replaces_pods(old, differs)),
                desired_pods: workload.replicas().or_else(|| old.as_ref()?.replicas()),
                ..LiveState::default()
            };
            self.forecast_pods(workload, live_state, &context, &mut forecast)?;
        }
        let group_resource = entry.group_resource.as_str();
        let is_counted = self
            .iter_namespace_quotas(&entry.namespace)
            .any(|(_, it)| it.quota.counts_resource(group_resource));
        if is_counted
            || CostModel::from_group_resource(group_resource) != CostModel::CountOnly
            || context.checks_resource(group_resource)
        {
            forecast.object =
                Some(UsageDelta::from_object(&context, group_resource, object, stored)?);
        }
        Ok(forecast)
    }

    /// `live_state.desired_pods` is the number of replicas before any autoscaler acts.
    fn forecast_pods(
        &self,
        workload: &Workload<'_>,
        live_state: LiveState<'_>,
        context: &NamespaceContext<'_>,
        forecast: &mut Forecast,
    ) -> Result<(), FieldError> {
        let (namespace, target) = (&self.namespaces[context.namespace], workload.target());
        let replicas = live_state.desired_pods.unwrap_or(1);
        let bounds = namespace.find_autoscalers(&target).and_then(|it| it.replica_bounds);
        let autoscaled_replicas = bounds.and_then(|it| it.clamp_replicas(workload, replicas));
        let count = if workload.kind == Some(WorkloadKind::DaemonSet) {
            self.count_daemon_pods(workload, live_state.stored.is_some(), context, forecast)?
        } else {
            Some(autoscaled_replicas.unwrap_or(replicas))
        };
        let contents = namespace.contents();
        let live_state = LiveState {
            pods: contents.pods_by_owner.get(&get_target_key(&target)).map_or(&[], Vec::as_slice),
            claims: Some(&contents.volume_claims),
            desired_pods: count,
            ..live_state
        };
        let pods = workload.compute_delta(context, &live_state)?;
        let maximum = autoscaled_replicas
            .and(bounds)
            .map(|it| it.max)
            .filter(|maximum| *maximum > pods.desired_pods);
        forecast.autoscaled = maximum
            .map(|_| {
                workload.compute_delta(context, &LiveState { desired_pods: maximum, ..live_state })
            })
            .transpose()?;
        (forecast.pods, forecast.is_suspended) = (Some(pods), workload.is_suspended());
        Ok(())
    }

    /// Returns `None` if the nodes are unknown.
    fn count_daemon_pods(
        &self,
        workload: &Workload<'_>,
        is_stored: bool,
        context: &NamespaceContext<'_>,
        forecast: &mut Forecast,
    ) -> Result<Option<u64>, FieldError> {
        let tenant = context.admission.tenant;
        let nodes =
            (!self.nodes.is_empty()).then(|| workload.count_nodes(self.nodes.iter(), tenant));
        let nodes = nodes.transpose()?;
        forecast.warnings.extend(tenant.and_then(|it| workload.check_node_selector(it, nodes)));
        let count = self.node_count.or(nodes.map(|it| it.total));
        if count.is_none()
            && !is_stored
            && self.iter_namespace_quotas(context.namespace).next().is_some()
        {
            let message =
                format!("{workload} is counted for one node; give the number with --nodes");
            forecast.warnings.push(Diagnostic::new(Reason::NotEvaluated, message));
        }
        Ok(count)
    }
}
