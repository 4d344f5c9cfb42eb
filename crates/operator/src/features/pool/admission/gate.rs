//! Delays creates in a namespace until the ResourceQuotas of its pools are enforced, and removes
//! `READY_LABEL` from a namespace write that would make it incorrect.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceQuota;
use plimsoll_policy::pool::{Pool, READY_LABEL, keeps_ready_label};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, timeout, timeout_at};

use crate::admission::{
    AdmissionResponse, HttpError, Mutation, ObjectVersions, RawAdmissionRequest, Review, Route,
    UnverifiedCaller, build_malformed_error,
};
use crate::cache::namespaces::{self, PartialNamespace};
use crate::features::pool::cache::Pools;

pub(crate) const ROUTE: Route = Route {
    path: "/pool-gate",
    fail_open_timeout_seconds: 2,
    unverified_caller: UnverifiedCaller::Retry,
};

/// Must be below the webhook's timeout of 10 s.
const GATE_TIMEOUT: Duration = Duration::from_secs(6);
/// The time for the API server's quota admission cache to receive a ResourceQuota that a live read
/// returned.
const PROPAGATION_DELAY: Duration = Duration::from_millis(200);

pub(crate) async fn review(pools: &Pools, review: Review<'_>) -> Result<Vec<u8>, HttpError> {
    let request = RawAdmissionRequest::decode(review.body)?;
    let enforcing = pools.list_enforced_pools();
    let enforcing = Vec::from_iter(enforcing.iter().map(Arc::as_ref));
    if request.resource.qualified_name() == namespaces::RESOURCE {
        return review_namespace(&request, &enforcing);
    }
    let namespace = &request.namespace;
    let denial = wait_for_quotas(pools, &enforcing, namespace).await.unwrap_or_else(|error| {
        Some(format!(
            "The ResourceQuotas of namespace {namespace} cannot be read: {error}. Try again shortly."
        ))
    });
    denial.as_deref().map(AdmissionResponse::retry_later).unwrap_or_default().encode(&request.uid)
}

fn review_namespace(request: &RawAdmissionRequest, pools: &[&Pool]) -> Result<Vec<u8>, HttpError> {
    let ObjectVersions { old, new } = request.decode_objects::<PartialNamespace>()?;
    let new_labels = new.ok_or_else(|| build_malformed_error("object is missing"))?.metadata.labels;
    let old_labels = old.map(|old| old.metadata.labels).unwrap_or_default();
    let needs_label_update =
        new_labels.contains_key(READY_LABEL) && !keeps_ready_label(pools, &old_labels, &new_labels);
    let path = format!("/metadata/labels/{}", READY_LABEL.replace('/', "~1"));
    let patch = needs_label_update.then(|| json!([{"op": "remove", "path": path}]).to_string());
    let mutation = patch.as_deref().map(|patch| Mutation { patch, class: "" });
    AdmissionResponse::default().encode_with_mutation(&request.uid, mutation)
}

enum GateState<'a> {
    Open,
    /// The quotas are enforced, but the leader has not labelled the namespace yet.
    Unlabelled,
    MissingQuota(&'a Pool),
}

/// Returns the denial if a ResourceQuota is still missing after [`GATE_TIMEOUT`].
async fn wait_for_quotas(
    pools: &Pools,
    enforcing: &[&Pool],
    namespace: &str,
) -> Result<Option<String>, ApiError> {
    let (mut ready_namespaces, deadline) =
        (pools.ready_namespaces.subscribe(), Instant::now() + GATE_TIMEOUT);
    loop {
        let read = read_gate_state(&pools.context.client, enforcing, namespace);
        match pools.context.live_reads.run(read).await? {
            GateState::Open => return Ok(None),
            GateState::Unlabelled => {
                let _ =
                    timeout(PROPAGATION_DELAY, wait_for_label(&mut ready_namespaces, namespace))
                        .await;
                return Ok(None);
            }
            GateState::MissingQuota(pool) => {
                if timeout_at(deadline, wait_for_label(&mut ready_namespaces, namespace))
                    .await
                    .is_err()
                {
                    return Ok(Some(pool.explain_missing_quota(namespace)));
                }
            }
        }
    }
}

/// Also returns if the receiver lagged, since a missed event may have been for `namespace`.
async fn wait_for_label(ready_namespaces: &mut Receiver<Name>, namespace: &str) {
    while ready_namespaces.recv().await.is_ok_and(|name| name != namespace) {}
}

/// Reads live, since the cache may have stale labels, or an earlier namespace with this name.
async fn read_gate_state<'a>(
    client: &ApiClient,
    pools: &[&'a Pool],
    namespace: &str,
) -> Result<GateState<'a>, ApiError> {
    let stored = client.get::<PartialNamespace>(&namespaces::endpoint(), namespace).await?;
    let labels = stored.map(|stored| stored.metadata.labels).unwrap_or_default();
    let (quotas, mut state) =
        (ResourceEndpoint::for_type::<ResourceQuota>().in_namespace(namespace), GateState::Open);
    for pool in
        pools.iter().filter(|pool| !labels.contains_key(READY_LABEL) && pool.selects(&labels))
    {
        let quota = client.get::<ResourceQuota>(&quotas, &pool.build_quota_name()).await?;
        if !quota.is_some_and(|quota| pool.is_enforced_by(&quota.into())) {
            return Ok(GateState::MissingQuota(pool));
        }
        state = GateState::Unlabelled;
    }
    Ok(state)
}
