//! Detects the cluster's default Pod Security level, which no API reports, by a dry-run pod create.
//!
//! Every replica probes, because each labels the namespaces that it admits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use plimsoll_api::ENFORCE_LABEL;
use plimsoll_policy::tenant::pod_security::{DefaultLevel, Level, PROBE_NAMESPACE, WARN_LABEL};
use plimsoll_runtime::client::{ApiError, ResourceEndpoint};
use plimsoll_runtime::controller::work_queue::{ReconcileResult, WorkQueue};
use plimsoll_runtime::throttled_log::log_failure;
use serde_json::json;

use super::cache::state::Tenants;
use super::projections::AnnotatedObject;
use crate::cache::namespaces;
use crate::context::Context;

/// The default changes only when the API servers restart.
const PROBE_INTERVAL: Duration = Duration::from_secs(300);
/// Failures are not logged for this long, since the first probes fail until the new namespace has
/// its default service account.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

pub(super) async fn run(cache: Arc<Tenants>) {
    let (queue, mut failing_since) = (WorkQueue::default(), None);
    queue.add("");
    loop {
        let item = queue.next().await;
        let level = probe_default_level(&cache.context).await.unwrap_or_else(|error| {
            DefaultLevel::Unknown(format!("cannot probe in namespace {PROBE_NAMESPACE}: {error}"))
        });
        item.finish(match &level {
            DefaultLevel::Known(_) => {
                failing_since = None;
                ReconcileResult::requeue_after(PROBE_INTERVAL)
            }
            DefaultLevel::Unknown(reason) => {
                if failing_since.get_or_insert_with(Instant::now).elapsed() >= GRACE_PERIOD {
                    log_failure(
                        "failed to detect the cluster's default Pod Security level",
                        reason,
                    );
                }
                ReconcileResult::retry()
            }
        });
        cache.set_default_level(level);
    }
}

async fn probe_default_level(context: &Context) -> Result<DefaultLevel, ApiError> {
    let labels = get_or_create_namespace(context).await?.metadata.meta.labels;
    if labels.contains_key(ENFORCE_LABEL)
        || labels.get(WARN_LABEL) != Some(Level::Restricted.name())
    {
        return Ok(DefaultLevel::Unknown(format!(
            "namespace {PROBE_NAMESPACE} must have the label {WARN_LABEL}=restricted, and no label {ENFORCE_LABEL}"
        )));
    }
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "dry-run"},
        "spec": {
            "automountServiceAccountToken": false,
            // Explicit, so that a webhook which adds safe defaults does not make the pod
            // `restricted`.
            "securityContext": {"runAsNonRoot": false},
            "containers": [{"name": "dry-run", "image": "dry-run.invalid/none"}],
        },
    });
    let pods = ResourceEndpoint::for_type::<Pod>().in_namespace(PROBE_NAMESPACE);
    let response = context.client.dry_run_create(&pods, &pod).await?;
    Ok(DefaultLevel::from_dry_run(response.denial.as_deref(), &response.warnings))
}

async fn get_or_create_namespace(context: &Context) -> Result<AnnotatedObject, ApiError> {
    let endpoint = namespaces::endpoint();
    if let Some(namespace) = context.client.get(&endpoint, PROBE_NAMESPACE).await? {
        return Ok(namespace);
    }
    let mut metadata = context.build_owned_metadata(PROBE_NAMESPACE).await?;
    metadata.labels.get_or_insert_default().extend([
        (WARN_LABEL.into(), Level::Restricted.name().into()),
        // OpenShift would otherwise set the namespace's levels itself.
        ("security.openshift.io/scc.podSecurityLabelSync".into(), "false".into()),
    ]);
    let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    context.client.create_as(&endpoint, &manifest).await
}
