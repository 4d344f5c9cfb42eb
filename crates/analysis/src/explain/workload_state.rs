//! Reads a workload's pods and Events, to find the causes other than limits.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use plimsoll_policy::forecast::{Diagnostic, LivePod, Reason, read_reference};
use plimsoll_policy::objects::{Target, WorkloadKind};
use plimsoll_policy::tenant::Tenant;
use plimsoll_runtime::client::{ListParams, ResourceEndpoint};
use serde_json::Value;

use super::report::Cause;
use crate::cluster_model::{ClusterModel, OwnerIndex};
use crate::session::{Session, is_forbidden};
use crate::text::{QUOTA_DENIAL_PREFIXES, format_count};

const MAX_PENDING_REASONS: usize = 5;

#[derive(Default)]
pub(super) struct WorkloadState {
    pub pod_count: u64,
    pub ready_count: u64,
    /// For each reason, the number of pending pods and the name of one of them.
    pending_pods: BTreeMap<String, (u64, String)>,
    /// The time and message of the last failure to create a pod.
    last_failure: Option<(String, String)>,
}

pub(super) fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list_items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn find_condition<'a>(object: &'a Value, condition_type: &str) -> Option<&'a Value> {
    list_items(&object["status"]["conditions"]).find(|it| it["type"] == condition_type)
}

impl WorkloadState {
    /// `pod_selector` matches at least the pods of `target`. `owners` is needed for a custom kind.
    pub(super) async fn fetch(
        session: &Session,
        target: &Target,
        pod_selector: &str,
        owners: &OwnerIndex,
    ) -> Result<Self> {
        let (mut state, now) = (Self::default(), Timestamp::now());
        let get_endpoint =
            |plural| ResourceEndpoint::new("", "v1", plural).in_namespace(&session.namespace);
        let add_pod = |object: Value| {
            let Some(mut pod) =
                LivePod::from_json(&object, false, now).filter(|it| !it.is_terminating)
            else {
                return;
            };
            pod.resolve_owners(|it| owners.find_owner(it));
            if pod.is_owned_by(target) || Target::new("v1", "Pod", &pod.name).matches(target) {
                state.add_pod(&object);
            }
        };
        session
            .visit_list(&get_endpoint("pods"), ListParams::default().labels(pod_selector), add_pod)
            .await?;

        let kind = target.workload_kind();
        let add_event = |event: Value| {
            let (involved, message) =
                (read_reference(&event["involvedObject"]), get_text(&event["message"]));
            // The ReplicaSet or Job may have been deleted, so it is matched by name.
            let is_child = matches!(
                (kind, involved.kind.as_str()),
                (Some(WorkloadKind::Deployment), "ReplicaSet")
                    | (Some(WorkloadKind::CronJob), "Job")
            ) && involved
                .name
                .rsplit_once('-')
                .is_some_and(|(prefix, _)| prefix == target.name);
            // Each operator has its own reason for a failed create.
            let is_failure = event["reason"] == "FailedCreate"
                || QUOTA_DENIAL_PREFIXES.iter().any(|it| message.contains(it));
            if is_failure && (is_child || owners.list_chain(involved).any(|it| it.matches(target)))
            {
                let times = [
                    &event["lastTimestamp"],
                    &event["series"]["lastObservedTime"],
                    &event["eventTime"],
                ];
                let time = times.into_iter().find_map(Value::as_str).unwrap_or_default();
                state.last_failure =
                    state.last_failure.take().max(Some((time.into(), message.into())));
            }
        };
        let filter =
            ListParams::default().fields(if kind.is_some() { "reason=FailedCreate" } else { "" });
        match session.visit_list(&get_endpoint("events"), filter, add_event).await {
            Err(error) if !is_forbidden(&error) => Err(error),
            _ => Ok(state),
        }
    }

    fn add_pod(&mut self, pod: &Value) {
        let status = &pod["status"];
        self.pod_count += 1;
        if find_condition(pod, "Ready").is_some_and(|ready| ready["status"] == "True") {
            return self.ready_count += 1;
        }
        let mut containers = list_items(&status["initContainerStatuses"])
            .chain(list_items(&status["containerStatuses"]));
        let waiting = containers.find_map(|it| it["state"]["waiting"]["reason"].as_str());
        let reason = match (
            find_condition(pod, "PodScheduled").filter(|it| it["status"] == "False"),
            waiting,
        ) {
            (Some(unscheduled), _) => {
                format!("not scheduled: {}", get_text(&unscheduled["message"]))
            }
            (None, Some(reason)) => format!("not started: {reason}"),
            (None, None) => "not ready yet".into(),
        };
        self.pending_pods
            .entry(reason)
            .or_insert_with(|| (0, get_text(&pod["metadata"]["name"]).into()))
            .0 += 1;
    }

    /// Describes the last failed create, with the quota of `namespace` that its message names.
    pub(super) fn describe_last_failure(
        &self,
        model: &ClusterModel,
        namespace: &str,
    ) -> Option<Cause> {
        let (time, reason) = self.last_failure.as_ref()?;
        let diagnostic = Diagnostic::new(
            Reason::PodCreationFailed,
            format!("A pod was denied at {time}: {reason}"),
        );
        let quota_name = QUOTA_DENIAL_PREFIXES
            .iter()
            .find_map(|it| reason.split_once(it)?.1.split([',', ':', ' ']).next());
        let name = quota_name.and_then(|it| it.rsplit('/').next());
        let mut quotas = model.iter_namespace_quotas(namespace).map(|(_, limit)| &limit.quota);
        Some(Cause::from(match quotas.find(|it| Some(it.name.as_str()) == name) {
            Some(quota) => diagnostic.with_policy(quota.source.kind(), &quota.name),
            None => diagnostic,
        }))
    }

    /// For a workload that lacks pods although they fit.
    pub(super) fn describe_past_denial(&self, target: &Target, namespace: &str) -> Option<Cause> {
        let (time, reason) = self.last_failure.as_ref()?;
        if !reason.contains("exceeded quota") {
            let message = format!("Its pods fit, but one was denied at {time}: {reason}");
            return Some(Cause::new(Reason::PodCreationFailed, message));
        }
        let group = target.group.as_deref().filter(|_| target.workload_kind().is_none());
        let suffix = group.map(|group| format!(".{group}")).unwrap_or_default();
        let retry = format!(
            "Wait, or trigger a retry with any edit: kubectl annotate {}{suffix}/{} -n {namespace} --overwrite retry={}",
            target.kind.to_lowercase(),
            target.name,
            Timestamp::now().as_second()
        );
        let message = format!(
            "Its pods fit now. A quota denied one at {time}, and the controller waits longer after \
             each denial."
        );
        Some(Cause { remedies: vec![retry], ..Cause::new(Reason::PodCreationFailed, message) })
    }

    pub(super) fn describe_pending_pods(&self) -> impl Iterator<Item = Cause> {
        self.pending_pods.iter().take(MAX_PENDING_REASONS).map(|(reason, (count, name))| {
            let message = match count {
                1 => format!("Pod {name} is {reason}"),
                _ => format!("{}, such as {name}, are {reason}", format_count(*count, "pod")),
            };
            Cause::new(Reason::PodNotReady, message)
        })
    }

    /// The scheduler's message does not say that the node selector came from `tenant`.
    pub(super) fn describe_node_selector(&self, tenant: &Tenant) -> Option<Cause> {
        let terms = Vec::from_iter(
            tenant.node_selector().iter().map(|(key, value)| format!("{key}={value}")),
        );
        let is_excluded = self
            .pending_pods
            .keys()
            .any(|reason| reason.contains("node affinity") || reason.contains("NodeAffinity"));
        (is_excluded && !terms.is_empty()).then(|| {
            let message = format!(
                "Tenant {} adds the node selector {} to every pod, so only nodes with those labels can run them.",
                tenant.name,
                terms.join(",")
            );
            Diagnostic::new(Reason::NodeSelector, message).with_policy("Tenant", &tenant.name).into()
        })
    }
}
