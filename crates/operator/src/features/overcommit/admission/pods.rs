//! Sets the requests of a pod that is created or resized.

use std::time::Duration;

use plimsoll_policy::objects::Pod;
use plimsoll_policy::overcommit::{ClassSelection, Decision, decide_pod};
use plimsoll_runtime::client::ApiError;
use tokio::time::{Instant, timeout_at};

use crate::admission::{
    AdmissionRequest, AdmissionResponse, HttpError, Mutation, Operation, Review, Route,
    UnverifiedCaller, build_malformed_error,
};
use crate::features::autoscaler::{Autoscalers, CacheView};
use crate::features::overcommit::cache::Overcommit;

pub(crate) const ROUTE: Route = Route {
    path: "/overcommit",
    fail_open_timeout_seconds: 2,
    unverified_caller: UnverifiedCaller::Retry,
};

/// The part of the webhook's timeout that is reserved for the connection and the response.
const RESPONSE_MARGIN: Duration = Duration::from_millis(750);

pub(crate) async fn review(
    overcommit: &Overcommit,
    review: Review<'_>,
) -> Result<Vec<u8>, HttpError> {
    let request = AdmissionRequest::<Pod>::decode(review.body)?;
    let old = match (request.operation, request.sub_resource.as_deref()) {
        _ if request.resource.qualified_name() != "pods" => {
            return AdmissionResponse::default().encode(&request.uid);
        }
        (Operation::Create, None) => None,
        (Operation::Update, Some("resize")) => Some(
            request
                .old_object
                .as_ref()
                .ok_or_else(|| build_malformed_error("a resize has no oldObject"))?,
        ),
        // No other operation can change resources, so a patch would only make the request invalid.
        _ => return AdmissionResponse::default().encode(&request.uid),
    };
    let pod = request.object.as_ref().ok_or_else(|| build_malformed_error("object is missing"))?;
    let (namespace, started_at) = (request.namespace.as_str(), Instant::now());
    overcommit.autoscalers.wait_for_sync(Autoscalers::find_syncing_for_pods).await;
    if let Some(resource) = overcommit.find_unsynced_for_pods() {
        return Err(HttpError::service_unavailable(&format!("{resource} are still being listed")));
    }

    // The API server discards the labels and owners that come with a resize.
    let stored = old.unwrap_or(pod);
    let classes = overcommit.get_classes();
    if classes.class_set.is_empty() {
        return AdmissionResponse::default().encode(&request.uid);
    }
    let view = CacheView::new(&overcommit.autoscalers, &classes.class_set);
    let selection = match view.select_class(namespace, &stored.metadata.labels) {
        Some(selection) if selection.is_unambiguous() => selection,
        _ => Box::pin(select_class_live(overcommit, &view, namespace, stored, started_at)).await?,
    };
    let Decision { outcome, patch, denial, warnings } =
        decide_pod(&selection, pod, old, &view.build_pod_context(namespace, stored));

    let class = selection.class.as_ref().map_or("", |class| class.name());
    if let Some(counters) =
        classes.call_counters.get(class).filter(|_| request.dry_run != Some(true))
    {
        let counters = if old.is_some() { &counters.resizes } else { &counters.creates };
        counters.increment(outcome);
    }
    let response = AdmissionResponse {
        warnings,
        ..denial.as_deref().map(AdmissionResponse::forbid).unwrap_or_default()
    };
    response
        .encode_with_mutation(&request.uid, patch.as_deref().map(|patch| Mutation { patch, class }))
}

/// Selects the class from live reads, since the pod's namespace or class may be newer than the
/// caches.
async fn select_class_live(
    overcommit: &Overcommit,
    view: &CacheView<'_>,
    namespace: &str,
    pod: &Pod,
    started_at: Instant,
) -> Result<ClassSelection, HttpError> {
    let (context, permits) = (&overcommit.context, &overcommit.live_read_permits);
    let select = |view: &CacheView<'_>| view.select_class(namespace, &pod.metadata.labels);
    let map_read_error = |error: ApiError| {
        HttpError::service_unavailable(&format!("namespace {namespace} cannot be read: {error}"))
    };
    // The fallback to the cached class must reach the API server before it fails open.
    let timeout_seconds = ROUTE.fail_open_timeout_seconds.unsigned_abs();
    let deadline = started_at + Duration::from_secs(timeout_seconds.into()) - RESPONSE_MARGIN;
    let _permit = match (permits.try_acquire(), select(view)) {
        (Ok(permit), _) => Some(permit),
        (Err(_), Some(cached)) => return Ok(cached),
        // An uncached namespace has no fallback, so wait for a permit.
        (Err(_), None) => {
            let permit = timeout_at(deadline, permits.acquire()).await;
            permit.map_err(|_| map_read_error(ApiError::Timeout))?.ok()
        }
    };
    let read = timeout_at(deadline, context.namespaces.fetch(&context.client, namespace)).await;
    let selection = select(view).ok_or_else(|| match read.unwrap_or(Err(ApiError::Timeout)) {
        Ok(_) => HttpError::service_unavailable(&format!("namespace {namespace} does not exist")),
        Err(error) => map_read_error(error),
    })?;
    if !selection.is_missing {
        return Ok(selection);
    }
    let Ok(Ok(classes)) = timeout_at(deadline, overcommit.fetch_classes()).await else {
        return Ok(selection);
    };
    Ok(select(&CacheView::new(&overcommit.autoscalers, &classes)).unwrap_or(selection))
}
