//! Finds the resource that serves a custom quota's kind.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;
use plimsoll_api::CustomTarget;
use plimsoll_policy::quota::custom::UsageEvaluator;
use plimsoll_runtime::client::discovery::{DiscoveredResource, ResourceError, find_resource};
use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use plimsoll_runtime::informer::find_by_name;
use serde_json::Value;

use crate::resource_discovery::DescribeResourceError;

/// The scale path of every built-in kind.
const DEFAULT_SCALE_PATH: &str = ".spec.replicas";

pub(crate) type DiscoveryResult = Result<CustomTarget, ResourceError>;

/// The leader's latest results, by [`build_discovery_key`].
pub(crate) type DiscoveryCache = Mutex<BTreeMap<String, DiscoveryResult>>;

/// Returns `GROUP/KIND`.
pub(crate) fn build_discovery_key(evaluator: &UsageEvaluator) -> String {
    format!("{}/{}", evaluator.group(), evaluator.kind())
}

pub(crate) async fn discover_target(
    client: &ApiClient,
    group: &str,
    kind: &str,
) -> DiscoveryResult {
    let DiscoveredResource { version, resource, has_scale } =
        find_resource(client, group, |it| it.kind == kind).await?;
    let mut target = CustomTarget {
        group: group.into(),
        version,
        kind: kind.into(),
        resource: resource.name,
        scope: if resource.namespaced { "namespace" } else { "root" }.into(),
        scale_path: String::new(),
    };
    if has_scale {
        target.scale_path = fetch_scale_path(client, &target).await?;
    }
    Ok(target)
}

async fn fetch_scale_path(client: &ApiClient, target: &CustomTarget) -> Result<String, ApiError> {
    let endpoint = ResourceEndpoint::for_type::<CustomResourceDefinition>();
    let (crd, _) = find_by_name::<Value>(client, &endpoint, &target.group_resource()).await?;
    let crd = crd.unwrap_or_default();
    let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    let version = versions.find(|version| version["name"] == *target.version);
    let path = version.and_then(|it| it["subresources"]["scale"]["specReplicasPath"].as_str());
    Ok(path.unwrap_or(DEFAULT_SCALE_PATH).into())
}

/// Explains why the kind of `evaluator` has no target.
pub(crate) fn describe_discovery_error(
    evaluator: &UsageEvaluator,
    error: &ResourceError,
) -> String {
    let kind = match evaluator.group() {
        "" => evaluator.kind().to_owned(),
        group => format!("{} in {group}", evaluator.kind()),
    };
    match error {
        ResourceError::NotFound => format!(
            "the cluster does not serve {kind}; check apiVersion and kind, or install its CRD"
        ),
        ResourceError::Forbidden => format!("Plimsoll lacks the right to look up {kind}"),
        error => error.describe(&kind),
    }
}
