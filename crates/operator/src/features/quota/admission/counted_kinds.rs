//! Checks that Plimsoll can count the resources that a policy names, before the policy is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_policy::objects::cost::CostModel;
use plimsoll_policy::quota::standard::CountedKey;
use plimsoll_policy::{FieldError, split_group_resource};
use plimsoll_runtime::client::discovery::{ResourceError, discover_namespaced_resource};
use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use tokio::time::timeout;

use crate::admission::HttpError;
use crate::context::Context;
use crate::resource_discovery::DescribeResourceError;

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// Discovery of an aggregated API can hang. The permissions are then checked without its result.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CONCURRENT_CHECKS: usize = 8;

#[derive(Default)]
pub(crate) struct KindFindings {
    pub errors: Vec<FieldError>,
    pub warnings: Vec<String>,
}

/// A resource that cannot be counted is an error, or a warning if `old_keys` names it too. One that
/// is not served is a warning, since a policy may be applied before the CRD.
pub(crate) async fn check_counted_kinds(
    context: &Context,
    old_keys: &[CountedKey],
    new_keys: &[CountedKey],
) -> Result<KindFindings, HttpError> {
    let [old_resources, new_resources] = [old_keys, new_keys]
        .map(|keys| BTreeSet::from_iter(keys.iter().map(|it| &it.group_resource)));
    let mut checks = Vec::new();
    for &resource in &new_resources {
        let is_added = !old_resources.contains(resource);
        checks.push(async move {
            match find_count_error(&context.client, resource).await {
                // An API error must not block an update that adds no resource.
                Err(_) if !is_added => Ok((resource, None)),
                result => result.map(|error| (resource, error)),
            }
        });
    }
    let checks = stream::iter(checks).buffer_unordered(MAX_CONCURRENT_CHECKS).try_collect();
    let errors: BTreeMap<_, _> = match timeout(CHECK_TIMEOUT, checks).await {
        Err(_) if new_resources.is_subset(&old_resources) => BTreeMap::new(),
        result => result.unwrap_or(Err(ApiError::Timeout)).map_err(|error| {
            HttpError::service_unavailable(&format!(
                "its permissions on the counted kinds cannot be checked: {error}"
            ))
        })?,
    };
    let mut findings = KindFindings::default();
    for CountedKey { path, group_resource } in new_keys {
        let Some(Some(error)) = errors.get(group_resource) else { continue };
        if *error == ResourceError::NotFound || old_resources.contains(group_resource) {
            let message = error.describe_for_quota_author(group_resource);
            findings.warnings.push(format!("{path}: {message}"));
        } else {
            findings
                .errors
                .push(FieldError { path: path.clone(), message: error.describe(group_resource) });
        }
    }
    Ok(findings)
}

async fn find_count_error(
    client: &ApiClient,
    group_resource: &str,
) -> Result<Option<ResourceError>, ApiError> {
    // The chart always grants the resources that have a cost model, such as pods.
    if CostModel::from_group_resource(group_resource) != CostModel::CountOnly {
        return Ok(None);
    }
    let discovery =
        timeout(DISCOVERY_TIMEOUT, discover_namespaced_resource(client, group_resource));
    let error = discovery.await.ok().and_then(Result::err);
    if matches!(error, Some(ResourceError::Unsupported(_))) {
        return Ok(error);
    }
    let (plural, group) = split_group_resource(group_resource);
    if !is_readable(client, &ResourceEndpoint::new(group, "", plural)).await? {
        return Ok(Some(ResourceError::Forbidden));
    }
    Ok(error.filter(|error| *error == ResourceError::NotFound))
}

/// Whether Plimsoll may get, list and watch `endpoint` in all namespaces.
pub(super) async fn is_readable(
    client: &ApiClient,
    endpoint: &ResourceEndpoint,
) -> Result<bool, ApiError> {
    let check_verb = |verb| client.is_self_allowed(verb, endpoint);
    let (may_get, may_list, may_watch) =
        tokio::try_join!(check_verb("get"), check_verb("list"), check_verb("watch"))?;
    Ok(may_get && may_list && may_watch)
}
