//! Finds the version and scope in which the cluster serves a resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList,
};

use super::api_client::ApiClient;
use super::endpoint::{ResourceEndpoint, encode_path_segment};
use super::error::ApiError;
use crate::backoff;

const MAX_DISCOVERY_LAG_RETRIES: usize = 6;

/// Why a resource cannot be discovered, listed or watched.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResourceError {
    #[error("the cluster does not serve the resource")]
    NotFound,
    #[error("access to the resource is forbidden")]
    Forbidden,
    /// The resource exists, but its scope, verbs or resource versions do not suit the caller.
    #[error("{0}")]
    Unsupported(&'static str),
    /// A retry may succeed.
    #[error("{0}")]
    Transient(String),
}

pub const NOT_NAMESPACED: ResourceError =
    ResourceError::Unsupported("its objects belong to no namespace");

impl From<ApiError> for ResourceError {
    fn from(error: ApiError) -> Self {
        match error.code() {
            Some(403) => Self::Forbidden,
            Some(404) => Self::NotFound,
            _ => Self::Transient(error.to_string()),
        }
    }
}

pub struct DiscoveredResource {
    pub version: String,
    pub resource: APIResource,
    pub has_scale: bool,
}

/// Returns the metadata-only endpoint of `group_resource`, such as `deployments.apps`, and whether
/// the resource is namespaced.
pub async fn discover_resource(
    client: &ApiClient,
    group_resource: &str,
) -> Result<(ResourceEndpoint, bool), ResourceError> {
    let (plural, group) = group_resource.split_once('.').unwrap_or((group_resource, ""));
    let DiscoveredResource { version, resource, .. } =
        find_resource(client, group, |it| it.name == plural).await?;
    Ok((ResourceEndpoint::new(group, &version, plural).metadata_only(), resource.namespaced))
}

/// Fails with [`NOT_NAMESPACED`] for a cluster-scoped resource.
pub async fn discover_namespaced_resource(
    client: &ApiClient,
    group_resource: &str,
) -> Result<ResourceEndpoint, ResourceError> {
    let (endpoint, is_namespaced) = discover_resource(client, group_resource).await?;
    is_namespaced.then_some(endpoint).ok_or(NOT_NAMESPACED)
}

/// For a namespaced resource whose CRD exists. `NotFound` is retried, because discovery lags behind
/// the creation of a CRD.
pub async fn discover_crd_resource(
    client: &ApiClient,
    group_resource: &str,
) -> Result<ResourceEndpoint, ResourceError> {
    let discover = || discover_namespaced_resource(client, group_resource);
    let is_retryable = |error: &ResourceError| *error == ResourceError::NotFound;
    backoff::DISCOVERY_LAG.retry(MAX_DISCOVERY_LAG_RETRIES, discover, is_retryable).await
}

/// Returns the resource of a manifest's `apiVersion` and `kind`.
pub async fn resolve_kind(
    client: &ApiClient,
    api_version: &str,
    kind: &str,
) -> Result<APIResource, ResourceError> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let versions = vec![version.into()];
    Ok(find_resource_in_versions(client, group, versions, |it| it.kind == kind).await?.resource)
}

/// Returns the matching resource of `group` in the most preferred version that serves it.
pub async fn find_resource(
    client: &ApiClient,
    group: &str,
    is_match: impl Fn(&APIResource) -> bool,
) -> Result<DiscoveredResource, ResourceError> {
    let versions = list_group_versions(client, group).await?;
    find_resource_in_versions(client, group, versions, is_match).await
}

/// Returns the names of the served API groups, starting with the core group's empty name.
pub async fn list_groups(client: &ApiClient) -> Result<Vec<String>, ApiError> {
    let list: Option<APIGroupList> = client.get_path("/apis").await?;
    let names = list.into_iter().flat_map(|it| it.groups).map(|group| group.name);
    Ok([String::new()].into_iter().chain(names).collect())
}

/// Returns the resources of every version of `group`, starting with the preferred version.
pub async fn list_group_resources(
    client: &ApiClient,
    group: &str,
) -> Result<Vec<DiscoveredResource>, ApiError> {
    let mut resources = Vec::new();
    for version in list_group_versions(client, group).await? {
        resources.extend(list_version_resources(client, group, &version).await?);
    }
    Ok(resources)
}

async fn find_resource_in_versions(
    client: &ApiClient,
    group: &str,
    versions: Vec<String>,
    is_match: impl Fn(&APIResource) -> bool,
) -> Result<DiscoveredResource, ResourceError> {
    for version in versions {
        let resources = list_version_resources(client, group, &version).await?;
        let Some(discovered) = resources.into_iter().find(|it| is_match(&it.resource)) else {
            continue;
        };
        let supports_verb = |verb: &str| discovered.resource.verbs.iter().any(|it| it == verb);
        if !["get", "list", "watch"].into_iter().all(supports_verb) {
            return Err(ResourceError::Unsupported("its objects cannot be listed and watched"));
        }
        return Ok(discovered);
    }
    Err(ResourceError::NotFound)
}

/// Omits subresources.
async fn list_version_resources(
    client: &ApiClient,
    group: &str,
    version: &str,
) -> Result<Vec<DiscoveredResource>, ApiError> {
    let path = ResourceEndpoint::new(group, version, "").api_path();
    let resources = client.get_path::<APIResourceList>(&path).await?.unwrap_or_default().resources;
    let discovered = resources.iter().filter(|it| !it.name.contains('/')).map(|resource| {
        let has_scale =
            resources.iter().any(|it| it.name.strip_suffix("/scale") == Some(&resource.name));
        DiscoveredResource { version: version.into(), resource: resource.clone(), has_scale }
    });
    Ok(discovered.collect())
}

/// The preferred version is first.
async fn list_group_versions(client: &ApiClient, group: &str) -> Result<Vec<String>, ApiError> {
    if group.is_empty() {
        return Ok(vec!["v1".into()]);
    }
    let path = format!("/apis/{}", encode_path_segment(group));
    let api_group: Option<APIGroup> = client.get_path(&path).await?;
    Ok(api_group.into_iter().flat_map(|it| it.versions).map(|it| it.version).collect())
}
