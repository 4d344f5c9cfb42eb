//! Warns the writer of a workload, an autoscaler or a namespace that will not fit. Never denies.

use std::time::Duration;

use plimsoll_policy::cluster_view::ReplicaBounds;
use plimsoll_policy::forecast::read_reference;
use serde_json::Value;
use tokio::time::timeout;

use super::live_reads::{fetch_object, find_group_resource};
use super::namespaces::list_namespace_warnings;
use super::workloads::{Scaling, WorkloadChange};
use crate::admission::{
    AdmissionRequest, AdmissionResponse, Review, ReviewResult, Route, UnverifiedCaller,
};
use crate::cache::namespaces;
use crate::features::forecast::state::Forecast;

pub(crate) const WARNING_ROUTE: Route = Route {
    path: "/workloads",
    fail_open_timeout_seconds: 3,
    unverified_caller: UnverifiedCaller::Retry,
};
/// Less than the route's timeout.
const REVIEW_TIMEOUT: Duration = Duration::from_millis(2500);
/// The API server truncates warnings once their total length exceeds 4096 characters.
const MAX_WARNINGS: usize = 5;

pub(crate) async fn review_workload(forecast: &Forecast, review: Review<'_>) -> ReviewResult {
    let request = AdmissionRequest::<Value>::decode(review.body)?;
    let warnings = timeout(REVIEW_TIMEOUT, list_warnings(forecast, &request)).await;
    let mut warnings = warnings.ok().flatten().unwrap_or_default();
    warnings.truncate(MAX_WARNINGS);
    AdmissionResponse { denial: None, warnings }.encode(&request.uid)
}

/// Returns None if an input is unknown, since a wrong warning is worse than none.
async fn list_warnings(
    forecast: &Forecast,
    request: &AdmissionRequest<Value>,
) -> Option<Vec<String>> {
    let (group_resource, namespace) =
        (request.resource.qualified_name(), request.namespace.as_str());
    let (object, stored) = (request.object.as_ref()?, request.old_object.as_ref());
    // An autoscaler and a Scale name their workload, which must be read.
    let (group_resource, name, scaling) = match group_resource.as_str() {
        namespaces::RESOURCE => return list_namespace_warnings(forecast, object, stored).await,
        "horizontalpodautoscalers.autoscaling" => {
            let scaling = Scaling::Autoscaler(ReplicaBounds::from_spec(&object["spec"]).ok()?);
            let target = read_reference(&object["spec"]["scaleTargetRef"]);
            (find_group_resource(forecast, &target).await?, target.name.to_string(), scaling)
        }
        _ if request.sub_resource.is_some() => {
            let get_replicas =
                |scale: &Value| scale["spec"]["replicas"].as_u64().unwrap_or_default();
            let replicas =
                Some(get_replicas(object)).filter(|it| Some(*it) > stored.map(get_replicas))?;
            let name = object["metadata"]["name"].as_str()?;
            (group_resource.to_string(), name.to_owned(), Scaling::Manual(replicas))
        }
        group_resource => {
            let change = WorkloadChange {
                namespace,
                group_resource,
                object,
                stored,
                scaling: Scaling::Spec,
            };
            return change.list_warnings(forecast).await;
        }
    };
    let (group_resource, object) =
        (&group_resource, &fetch_object(forecast, &group_resource, namespace, &name).await?);
    WorkloadChange { namespace, group_resource, object, stored: Some(object), scaling }
        .list_warnings(forecast)
        .await
}
