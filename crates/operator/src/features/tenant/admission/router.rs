//! Passes a request to the handler of its path, and counts the outcome.

use http::StatusCode;
use plimsoll_policy::AUDIT_PREFIX;
use plimsoll_policy::tenant::webhook_rules::TenantRoute;
use serde_json::Value;

use super::request::{Decision, Handler, RequestContext};
use super::{assignment, guards, namespaces, validation, workloads};
use crate::admission::{
    HttpError, Mutation, RawAdmissionRequest, Review, Route, UnverifiedCaller,
    build_malformed_error,
};
use crate::features::tenant::cache::state::build_unsynced_error;
use crate::metrics::Outcome;

/// The segment before this path is the name of a [`TenantRoute`].
pub(crate) const ROUTE: Route = Route {
    path: "/tenancy",
    fail_open_timeout_seconds: 8,
    unverified_caller: UnverifiedCaller::LookUp,
};

pub(crate) async fn review(handler: &Handler, review: Review<'_>) -> Result<Vec<u8>, HttpError> {
    let name = review.path.rsplit('/').nth(1);
    let route = TenantRoute::ALL.into_iter().find(|route| Some(route.name()) == name);
    let route = route.ok_or_else(|| build_malformed_error("the path names no Tenant webhook"))?;
    let request = RawAdmissionRequest::decode(review.body)?;
    let result = decide(handler, route, &request, &review).await;
    if let Some(outcome) =
        classify_outcome(route, &result).filter(|_| request.dry_run != Some(true))
    {
        handler.tenants.metrics.decisions.increment(outcome);
    }
    let Decision { response, patch } = result?;
    let patch =
        (!patch.is_empty() && response.denial.is_none()).then(|| Value::Array(patch).to_string());
    let mutation = patch.as_deref().map(|patch| Mutation { patch, class: "" });
    response.encode_with_mutation(&request.uid, mutation)
}

/// Returns None for an allowed mutation, since a validating webhook may still deny the request.
fn classify_outcome(route: TenantRoute, result: &Result<Decision, HttpError>) -> Option<Outcome> {
    let Ok(Decision { response, .. }) = result else { return Some(Outcome::Undecided) };
    match &response.denial {
        Some(denial) if denial.code == StatusCode::TOO_MANY_REQUESTS => Some(Outcome::Undecided),
        Some(_) => Some(Outcome::Denied),
        None if response.warnings.iter().any(|it| it.starts_with(AUDIT_PREFIX)) => {
            Some(Outcome::Audited)
        }
        None => (!route.is_mutating()).then_some(Outcome::Admitted),
    }
}

async fn decide(
    handler: &Handler,
    route: TenantRoute,
    request: &RawAdmissionRequest,
    review: &Review<'_>,
) -> Result<Decision, HttpError> {
    let Handler { tenants: cache, .. } = handler;
    let is_validation = route == TenantRoute::Policies;
    if !review.is_caller_verified && !is_validation {
        return Err(HttpError::service_unavailable("the cluster's pods are still being listed"));
    }
    // The other routes are registered only while Tenants exist, so an inactive snapshot is stale.
    let snapshot = cache.wait_for_snapshot(|it| it.is_active || is_validation).await;
    let snapshot = snapshot.ok_or_else(build_unsynced_error)?;
    let context = RequestContext { handler, cache, snapshot, request, body: review.body };
    match route {
        TenantRoute::Policies => validation::review(&context).await,
        TenantRoute::AssignTenant => assignment::assign_tenant(&context, false).await,
        TenantRoute::AssignTenantFailOpen => assignment::assign_tenant(&context, true).await,
        TenantRoute::Namespaces => namespaces::review(&context).await,
        TenantRoute::NamespacesFailOpen => namespaces::review_fail_open(&context).await,
        TenantRoute::Guard => guards::review(&context).await,
        TenantRoute::LastBindings => guards::review_binding_deletion(&context).await,
        TenantRoute::Cordon => guards::review_cordon(&context).await,
        TenantRoute::Gate | TenantRoute::ApplyDefaults | TenantRoute::Classes => {
            workloads::review(&context, route).await
        }
    }
}
