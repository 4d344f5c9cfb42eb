//! Explains why a workload has fewer pods than desired, or why a claim is pending.

mod claim;
mod holders;
mod job_failure;
mod kinds;
mod pod_and_autoscaler;
mod report;
mod workload;
mod workload_state;

use anyhow::{Context, Result};

use crate::cluster_model::{KindDefinitions, ObjectReference};
use crate::session::Session;

pub use report::{Cause, PodTotals, Report};

/// Explains the object `name` in the session's namespace. `kind_name` is a kind, a plural or a short
/// name, optionally followed by a dot and the API group.
pub async fn explain_object(session: &Session, kind_name: &str, name: &str) -> Result<Report> {
    let mut definitions = KindDefinitions::default();
    let definition = kinds::resolve_kind(session, &mut definitions, kind_name).await?;
    let (namespace, kind) = (&session.namespace, &definition.kind);
    let object = definition.get_object(session, namespace, name).await?;
    let object = object.with_context(|| format!("namespace {namespace} has no {kind} {name}"))?;
    let mut report = match (definition.group.as_str(), kind.as_str()) {
        (plimsoll_api::GROUP, claim::KIND) => {
            claim::explain_claim(session, serde_json::from_value(object)?).await?
        }
        ("", "Pod") => pod_and_autoscaler::explain_pod(session, &mut definitions, object).await?,
        ("autoscaling", _) => {
            pod_and_autoscaler::explain_autoscaler(session, &mut definitions, object).await?
        }
        _ => workload::explain_workload(session, &mut definitions, object, false).await?,
    };
    report.object = ObjectReference {
        api_version: definition.get_api_version(),
        kind: kind.clone(),
        name: name.into(),
    };
    report.namespace.clone_from(namespace);
    Ok(report)
}
