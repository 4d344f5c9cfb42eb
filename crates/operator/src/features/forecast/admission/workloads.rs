//! The warnings for one workload.
//!
//! A workload that fits in addition to the current usage is answered from memory. Otherwise its own
//! pods are listed, since its new pods replace those.

use plimsoll_policy::cluster_view::{ForecastInput, ReplicaBounds, build_namespace_context};
use plimsoll_policy::forecast::{
    AdmissionContext, FindingKind, KindContext, LiveState, PodSets, QuotaUsage, UsageDelta,
    Workload, get_controller, get_template_reference,
};
use plimsoll_policy::objects::WorkloadKind;
use plimsoll_policy::split_group_resource;
use serde_json::Value;

use super::live_reads::{self, MAX_WHOLE_OBJECTS};
use crate::features::autoscaler::CacheView;
use crate::features::forecast::quota_usage::build_quota_usage;
use crate::features::forecast::state::Forecast;

/// What decides the number of replicas.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scaling {
    Spec,
    /// A write of the `scale` subresource.
    Manual(u64),
    Autoscaler(ReplicaBounds),
}

#[derive(Clone, Copy)]
pub(super) struct WorkloadChange<'a> {
    pub namespace: &'a str,
    pub group_resource: &'a str,
    pub object: &'a Value,
    pub stored: Option<&'a Value>,
    pub scaling: Scaling,
}

impl WorkloadChange<'_> {
    pub(super) async fn list_warnings(self, forecast: &Forecast) -> Option<Vec<String>> {
        let (plural, group) = split_group_resource(self.group_resource);
        let Some(kind) = WorkloadKind::from_resource(group, plural) else {
            return self.list_custom_warnings(forecast).await;
        };
        let old = self.stored.and_then(|stored| Workload::from_json(kind, stored).ok());
        self.check_workload(forecast, &Workload::from_json(kind, self.object).ok()?, old.as_ref())
            .await
    }

    async fn list_custom_warnings(self, forecast: &Forecast) -> Option<Vec<String>> {
        // A controller writes this object, and no user would see the warning.
        if get_controller(self.object).is_some() && self.scaling == Scaling::Spec {
            return None;
        }
        let referenced = match get_template_reference(self.object) {
            Some(target) => {
                let group_resource = live_reads::find_group_resource(forecast, &target).await?;
                live_reads::fetch_object(forecast, &group_resource, self.namespace, &target.name)
                    .await
            }
            None => None,
        };
        let rules = forecast.context.configuration.get_workload_kinds();
        let is_autoscaled = self.scaling != Scaling::Spec;
        let context = KindContext {
            rules: &rules,
            scale: None,
            is_autoscaled,
            referenced: referenced.as_ref(),
        };
        let scale = match PodSets::find(self.object, &context).needs_scale_path {
            true => {
                live_reads::fetch_scale_definition(forecast, self.group_resource, self.object).await
            }
            false => None,
        };
        let context = KindContext { scale: scale.as_ref(), ..context };
        let PodSets { counted, uncounted_reason, has_pod_fields, .. } =
            PodSets::find(self.object, &context);
        let old = self
            .stored
            .and_then(|it| Workload::from_pod_sets(it, PodSets::find(it, &context).counted));
        let mut warnings = match Workload::from_pod_sets(self.object, counted) {
            Some(workload) => self.check_workload(forecast, &workload, old.as_ref()).await?,
            None => Vec::new(),
        };
        // An object with no pod fields is probably configuration, and gets no warning.
        if let Some(reason) = uncounted_reason.filter(|_| has_pod_fields) {
            let [kind, name] =
                [&self.object["kind"], &self.object["metadata"]["name"]].map(Value::as_str);
            warnings.push(format!(
                "{} {} may create pods that were not checked against the quotas, as {reason}; an \
                 administrator can describe the kind in workloadKinds of the PlimsollConfiguration",
                kind?, name?
            ));
        }
        Some(warnings)
    }

    /// Returns the shared and the native quotas of the namespace, or None if it is exempt.
    fn list_quotas(self, forecast: &Forecast) -> Option<Vec<QuotaUsage>> {
        (!forecast.context.configuration.get_settings().is_exempt(self.namespace)).then_some(())?;
        let mut quotas: Vec<_> = forecast.quotas.read(|state| {
            let usages = state.replica.list_usages_in_namespace(self.namespace);
            usages.filter_map(|usage| build_quota_usage(&usage)).collect()
        });
        quotas.extend(forecast.cache.list_native_quotas(self.namespace));
        Some(quotas)
    }

    /// `old` is the stored version of `workload`.
    async fn check_workload(
        self,
        forecast: &Forecast,
        workload: &Workload<'_>,
        old: Option<&Workload<'_>>,
    ) -> Option<Vec<String>> {
        (!workload.is_too_large()).then_some(())?;
        let (namespace, is_daemon_set) =
            (self.namespace, workload.kind == Some(WorkloadKind::DaemonSet));
        let labels = live_reads::get_namespace_labels(forecast, namespace).await?;
        forecast.cache.wait_for_sync(is_daemon_set).await.then_some(())?;
        let mut quotas = self.list_quotas(forecast)?;

        let tenant = forecast.find_tenant(namespace, &labels);
        let (tenant, classes) =
            (tenant.as_deref(), tenant.as_ref().map(|_| forecast.list_restricted_classes()));
        let overcommit = forecast.overcommit.get_classes();
        let view = CacheView::new(&forecast.autoscalers, &overcommit.class_set)
            .with_limit_ranges(&forecast.cache.limit_ranges);
        let input = ForecastInput {
            namespace,
            labels: &labels,
            cluster_defaults: &forecast.cache.get_cluster_defaults(),
            // The API server gives its own warning for Pod Security.
            admission: AdmissionContext {
                tenant,
                classes: classes.as_ref(),
                ..AdmissionContext::default()
            },
            keeps_objects: quotas.iter().any(|quota| quota.cost_function.reads_objects()),
        };
        let namespace_context = build_namespace_context(&view, input, Some(&workload.target()));

        let node_count = is_daemon_set.then(|| {
            workload.count_nodes(forecast.cache.nodes.read().iter().map(|(_, it)| &**it), tenant)
        });
        let node_count = node_count.transpose().ok()?;
        let replicas = workload.replicas().or_else(|| old?.replicas()).unwrap_or(1);
        let (pod_count, max_pod_count) = match self.scaling {
            Scaling::Spec => (node_count.map_or(replicas, |it| it.total), None),
            Scaling::Manual(count) => (count, None),
            Scaling::Autoscaler(bounds) => {
                (bounds.clamp_replicas(workload, replicas)?, Some(bounds.max))
            }
        };
        let compute_deltas = |live_state: LiveState<'_>| {
            let compute_delta = |count| {
                let live_state = LiveState { desired_pods: Some(count), ..live_state };
                workload.compute_delta(&namespace_context, &live_state).ok()
            };
            Some((compute_delta(pod_count)?, max_pod_count.and_then(compute_delta)))
        };
        let has_template_change =
            old.is_some_and(|old| workload.replaces_pods(old, |new, old| new != old));
        let live_state =
            LiveState { stored: self.stored, has_template_change, ..LiveState::default() };
        let (mut steady, mut at_maximum) = compute_deltas(live_state)?;
        let is_new_job = workload.kind == Some(WorkloadKind::Job) && self.stored.is_none();
        if !is_new_job
            && at_maximum.iter().chain([&steady]).any(|it| !it.list_findings(&quotas).is_empty())
        {
            let (pods, claims) =
                live_reads::list_own_objects(forecast, &namespace_context, workload).await?;
            if pods.len() + claims.len() > MAX_WHOLE_OBJECTS {
                quotas.retain(|quota| !quota.cost_function.reads_objects());
            }
            (steady, at_maximum) =
                compute_deltas(LiveState { pods: &pods, claims: Some(&claims), ..live_state })?;
        }
        let node_warning =
            tenant.and_then(|tenant| workload.check_node_selector(tenant, node_count));
        let other_warnings = node_warning.into_iter().chain(steady.find_warning(workload));
        let mut warnings =
            describe_findings(&workload.to_string(), &steady, at_maximum.as_ref(), &quotas);
        warnings.extend(other_warnings.map(|warning| warning.message));
        Some(warnings)
    }
}

/// The findings of `at_maximum` are reported only if `steady` fits.
fn describe_findings(
    subject: &str,
    steady: &UsageDelta,
    at_maximum: Option<&UsageDelta>,
    quotas: &[QuotaUsage],
) -> Vec<String> {
    let findings = steady.list_findings(quotas);
    if let Some(delta) =
        at_maximum.filter(|_| findings.iter().all(|it| it.kind >= FindingKind::SurgeExceedsQuota))
    {
        let (subject, mut findings) =
            (format!("{subject}, at its autoscaler's maximum,"), delta.list_findings(quotas));
        findings.retain(|it| it.kind < FindingKind::RolloutStalls);
        if !findings.is_empty() {
            return findings.iter().map(|it| it.describe(&subject, delta)).collect();
        }
    }
    findings.iter().map(|it| it.describe(subject, steady)).collect()
}
