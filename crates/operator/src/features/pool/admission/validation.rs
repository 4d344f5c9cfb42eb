//! Validates pools and claims, and protects the ResourceQuotas that pools manage.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceQuota;
use plimsoll_api::{ResourcePool, ResourcePoolClaim};
use plimsoll_policy::pool::{self, Claim, Pool, PoolValidation};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::MetadataObject;
use tokio::time::timeout;

use crate::admission::{
    AdmissionResponse, HttpError, ObjectVersions, RawAdmissionRequest, Review, Route,
    UnverifiedCaller,
};
use crate::features::pool::cache::Pools;

pub(crate) const ROUTE: Route = Route {
    path: "/pools",
    fail_open_timeout_seconds: 2,
    unverified_caller: UnverifiedCaller::Handle,
};
/// The in-use check is best effort, so its reads must not delay a write for long.
const LIVE_READ_TIMEOUT: Duration = Duration::from_millis(1500);

/// Builds a denial, or a warning in Audit mode, and counts the outcome.
fn build_response(
    pools: &Pools,
    request: &RawAdmissionRequest,
    denial: Option<(String, bool)>,
) -> AdmissionResponse {
    let (outcome, response) = AdmissionResponse::from_denial_reason(denial);
    if request.dry_run != Some(true) {
        pools.metrics.decisions.increment(outcome);
    }
    response
}

pub(crate) fn review_pool(pools: &Pools, review: Review<'_>) -> Result<Vec<u8>, HttpError> {
    let request = RawAdmissionRequest::decode(review.body)?;
    let ObjectVersions { old, new: Some(new) } = request.decode_objects::<ResourcePool>()? else {
        return AdmissionResponse::default().encode(&request.uid);
    };
    let (spec, new, old) = (new.spec.clone(), Pool::from(new), old.map(Pool::from));
    let (settings, others) = (pools.context.configuration.get_settings(), pools.list_all());
    let others = Vec::from_iter(others.iter().map(Arc::as_ref));
    let PoolValidation { errors, denial, warnings } =
        pool::validate_pool_update(&settings, old.as_ref(), (&spec, &new), &others);
    if !errors.is_empty() {
        return AdmissionResponse::invalid("ResourcePool", new.name(), &errors)
            .encode(&request.uid);
    }
    let mut response = build_response(pools, &request, denial);
    response.warnings.extend(warnings);
    let build_warning = pools.tenant_warning.get().filter(|_| new.is_enforced(settings.mode));
    response.warnings.extend(build_warning.and_then(|build_warning| build_warning(&new)));
    response.encode(&request.uid)
}

/// Reviews a claim or a ResourceQuota. A denial includes usage only if `is_caller_verified`, so
/// that a team's pod cannot read it.
pub(crate) async fn review(pools: &Pools, review: Review<'_>) -> Result<Vec<u8>, HttpError> {
    let request = RawAdmissionRequest::decode(review.body)?;
    let response = match request.resource.qualified_name().as_str() {
        "resourcequotas" => review_quota(pools, &request)?,
        _ => review_claim(pools, &request, review.is_caller_verified).await?,
    };
    response.encode(&request.uid)
}

/// The webhook's match condition skips users who may update the pool.
fn review_quota(
    pools: &Pools,
    request: &RawAdmissionRequest,
) -> Result<AdmissionResponse, HttpError> {
    let ObjectVersions { old, new } = request.decode_objects::<MetadataObject>()?;
    let name = &old.or(new).map(|quota| quota.metadata.name).unwrap_or_default();
    let mode = pools.get_cluster_mode();
    let pool =
        pool::parse_pool_name(name).and_then(|pool| pools.store.read().get("", pool).cloned());
    let denial = pool.map(|pool| {
        (pool::describe_managed_quota_denial(name, pool.name()), pool.is_enforced(mode))
    });
    Ok(build_response(pools, request, denial))
}

async fn review_claim(
    pools: &Pools,
    request: &RawAdmissionRequest,
    is_caller_verified: bool,
) -> Result<AdmissionResponse, HttpError> {
    let ObjectVersions { old, new } = request.decode_objects::<ResourcePoolClaim>()?;
    let (new, old) = (new.map(Claim::from), old.map(Claim::from));
    if let Some(new) = &new {
        let errors = pool::validate_claim(old.as_ref(), new);
        if !errors.is_empty() {
            return Ok(AdmissionResponse::invalid("ResourcePoolClaim", &new.name, &errors));
        }
    }
    let denial = match old.filter(|_| is_caller_verified) {
        Some(old) => timeout(LIVE_READ_TIMEOUT, find_in_use_denial(pools, &old, new.as_ref()))
            .await
            .ok()
            .flatten(),
        None => None,
    };
    Ok(build_response(pools, request, denial.map(|message| (message, true))))
}

/// Returns the denial if workloads use the capacity that this change would release. Reads usage
/// live, since a pod may have just started. A failed read allows the request.
async fn find_in_use_denial(pools: &Pools, old: &Claim, new: Option<&Claim>) -> Option<String> {
    let context = &pools.context;
    let pool =
        pools.list_enforced_pools().into_iter().find(|pool| pool.find_grant(old).is_some())?;
    let quotas = ResourceEndpoint::for_type::<ResourceQuota>().in_namespace(&old.namespace);
    let quota: ResourceQuota =
        context.client.get(&quotas, &pool.build_quota_name()).await.ok()??;
    let denial = pool::check_claim_in_use(&pool, old, new, &quota.into())?;
    let namespace = context.namespaces.fetch(&context.client, &old.namespace).await.ok()??;
    (!namespace.is_terminating).then_some(denial)
}
