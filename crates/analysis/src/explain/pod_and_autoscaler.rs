//! Explains a pod or a HorizontalPodAutoscaler, together with its workload.

use anyhow::Result;
use plimsoll_policy::forecast::{MAX_OWNER_DEPTH, Reason, get_owner, read_reference};
use plimsoll_policy::objects::Target;
use serde_json::Value;

use super::report::{Cause, Report};
use super::workload;
use super::workload_state::{find_condition, get_text};
use crate::cluster_model::KindDefinitions;
use crate::session::{Session, is_forbidden};

/// Returns `None` if `target` does not exist in the session's namespace.
async fn get_target(
    session: &Session,
    definitions: &mut KindDefinitions,
    target: &Target,
) -> Result<Option<Value>> {
    match definitions.resolve_target(session, target).await?.filter(|it| it.is_namespaced) {
        Some(definition) => definition.get_object(session, &session.namespace, &target.name).await,
        None => Ok(None),
    }
}

pub(super) async fn explain_pod(
    session: &Session,
    definitions: &mut KindDefinitions,
    pod: Value,
) -> Result<Report> {
    let (name, phase) = (get_text(&pod["metadata"]["name"]), get_text(&pod["status"]["phase"]));
    let (mut top_controller, mut owner) = (pod.clone(), None);
    for _ in 0..MAX_OWNER_DEPTH {
        let Some(target) = get_owner(&top_controller) else { break };
        match get_target(session, definitions, &target).await {
            Ok(Some(object)) => (top_controller, owner) = (object, Some(target)),
            Err(error) if !is_forbidden(&error) => return Err(error),
            _ => break,
        }
    }
    let mut report =
        workload::explain_workload(session, definitions, top_controller, false).await?;
    let is_ready = find_condition(&pod, "Ready").is_some_and(|it| it["status"] == "True");
    let state = match phase {
        "Succeeded" => "has completed",
        "Failed" => "has failed",
        _ if is_ready => "is ready",
        _ => "is not ready",
    };
    report.is_satisfied =
        (is_ready || phase == "Succeeded") && (owner.is_none() || report.is_satisfied);
    report.summary = match owner {
        Some(owner) => format!("Pod {name} {state}, and belongs to {owner}. {}", report.summary),
        None => format!("Pod {name} {state}."),
    };
    if phase == "Failed" {
        let details = ["reason", "message"].map(|field| get_text(&pod["status"][field]));
        let details = Vec::from_iter(details.into_iter().filter(|it| !it.is_empty())).join(": ");
        let details =
            if details.is_empty() { "a container exited with an error" } else { &details };
        report
            .causes
            .insert(0, Cause::new(Reason::PodNotReady, format!("Pod {name} failed: {details}")));
    }
    Ok(report)
}

pub(super) async fn explain_autoscaler(
    session: &Session,
    definitions: &mut KindDefinitions,
    autoscaler: Value,
) -> Result<Report> {
    let (spec, name) = (&autoscaler["spec"], get_text(&autoscaler["metadata"]["name"]));
    let target = read_reference(&spec["scaleTargetRef"]);
    let summary = format!(
        "HorizontalPodAutoscaler {name} scales {target} between {} and {} pods.",
        spec["minReplicas"].as_u64().unwrap_or(1),
        spec["maxReplicas"]
    );
    let mut report = match get_target(session, definitions, &target).await? {
        Some(object) => workload::explain_workload(session, definitions, object, true).await?,
        None => Report { summary: format!("{target} does not exist."), ..Report::default() },
    };
    report.summary = format!("{summary} {}", report.summary);
    for condition_type in ["AbleToScale", "ScalingActive", "ScalingLimited"] {
        let Some(condition) = find_condition(&autoscaler, condition_type) else { continue };
        let prevents_scaling = match condition_type {
            "ScalingLimited" => {
                condition["status"] == "True" && condition["reason"] == "TooManyReplicas"
            }
            _ => condition["status"] == "False",
        };
        if prevents_scaling {
            let [reason, message] = ["reason", "message"].map(|field| get_text(&condition[field]));
            report.causes.push(Cause::new(
                Reason::Other,
                format!("HorizontalPodAutoscaler {name} reports {reason}: {message}"),
            ));
            report.is_satisfied = false;
        }
    }
    Ok(report)
}
