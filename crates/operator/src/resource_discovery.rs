//! What Plimsoll adds to API discovery: the resources with a cost model, its own CRDs, and the
//! remedies in error messages.

use plimsoll_api::{GROUP, QuantityLedger};
use plimsoll_policy::objects::cost::CostModel;
use plimsoll_policy::split_group_resource;
use plimsoll_runtime::client::discovery::{ResourceError, discover_namespaced_resource};
use plimsoll_runtime::client::{ApiClient, ResourceEndpoint};
use plimsoll_runtime::informer::{CrdRole, InformerOptions};

/// Returns the full-object endpoint of a built-in resource whose cost depends on its spec. Its
/// version is fixed, because the cost model decodes that version.
pub(crate) fn get_cost_model_endpoint(group_resource: &str) -> Option<ResourceEndpoint> {
    let (plural, group) = split_group_resource(group_resource);
    (CostModel::from_group_resource(group_resource) != CostModel::CountOnly)
        .then(|| ResourceEndpoint::new(group, "v1", plural))
}

/// The endpoint is metadata-only unless the resource has a cost model.
pub(crate) async fn discover_counted_resource(
    client: &ApiClient,
    group_resource: &str,
) -> Result<ResourceEndpoint, ResourceError> {
    match get_cost_model_endpoint(group_resource) {
        Some(endpoint) => Ok(endpoint),
        None => discover_namespaced_resource(client, group_resource).await,
    }
}

pub(crate) trait DescribeResourceError {
    /// Names the resource and the remedy.
    fn describe(&self, group_resource: &str) -> String;

    /// Also states the effect on an enforcing quota.
    fn describe_for_quota_author(&self, group_resource: &str) -> String;
}

impl DescribeResourceError for ResourceError {
    fn describe(&self, group_resource: &str) -> String {
        match self {
            Self::NotFound => format!(
                "the cluster does not serve {group_resource}; check the plural and the group, or \
                 install its CRD"
            ),
            Self::Forbidden => format!(
                "Plimsoll lacks the right to get, list and watch {group_resource} in all \
                 namespaces; add {group_resource} to the chart value rbac.countedKinds"
            ),
            Self::Unsupported(reason) => format!("{group_resource} cannot be counted: {reason}"),
            Self::Transient(error) => format!("{group_resource} could not be listed: {error}"),
        }
    }

    fn describe_for_quota_author(&self, group_resource: &str) -> String {
        let consequence = match self {
            Self::Forbidden => "; until then an enforcing quota refuses them all",
            Self::Transient(_) => "; meanwhile an enforcing quota refuses them all",
            Self::NotFound | Self::Unsupported(_) => "",
        };
        self.describe(group_resource) + consequence
    }
}

pub(crate) fn build_informer_options() -> InformerOptions {
    InformerOptions { get_crd_role, describe_error: describe_watch_error, buffer_permits: None }
}

fn get_crd_role(group_resource: &str) -> CrdRole {
    if split_group_resource(group_resource).1 != GROUP {
        CrdRole::External
    } else if group_resource == ResourceEndpoint::for_type::<QuantityLedger>().group_resource() {
        CrdRole::Required
    } else {
        CrdRole::Optional
    }
}

pub(crate) fn describe_watch_error(group_resource: &str, error: &ResourceError) -> String {
    match error {
        ResourceError::NotFound if get_crd_role(group_resource) != CrdRole::External => format!(
            "the CRD {group_resource} is missing; install it with: plimsoll crds | kubectl apply -f -"
        ),
        ResourceError::Transient(message) => message.clone(),
        error => error.describe(group_resource),
    }
}
