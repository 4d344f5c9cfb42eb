//! Which objects an informer watches.

use crate::client::discovery::{
    ResourceError, discover_crd_resource, discover_namespaced_resource, discover_resource,
};
use crate::client::{ApiClient, ListParams, ResourceEndpoint};

/// The variants without an endpoint name a group resource, such as `deployments.apps`. Its served
/// version is discovered before each list.
#[derive(Clone)]
pub enum WatchSource {
    All(ResourceEndpoint),
    /// The one object with this name.
    Named(ResourceEndpoint, &'static str),
    /// The objects that match the label and field selectors.
    Selected(ResourceEndpoint, ListParams),
    /// The metadata of the objects of a namespaced resource.
    Namespaced(String),
    /// The full objects of a namespaced resource whose CRD exists.
    CustomResource(&'static str),
    /// The objects of a namespaced or cluster-scoped resource.
    AnyScope {
        group_resource: String,
        needs_full_objects: bool,
    },
}

impl WatchSource {
    /// Sources with equal names share an informer. Logs and metrics show this name.
    pub fn name(&self) -> String {
        match self {
            Self::All(endpoint) => endpoint.display_name(),
            Self::Named(endpoint, name) => format!("{}/{name}", endpoint.display_name()),
            Self::Selected(endpoint, params) => {
                let [labels, fields] = [&params.label_selector, &params.field_selector]
                    .map(|selector| selector.as_deref().unwrap_or_default());
                format!("{}?{}&{labels}&{fields}", endpoint.display_name(), endpoint.version)
            }
            _ => self.group_resource(),
        }
    }

    pub(super) fn group_resource(&self) -> String {
        match self {
            Self::All(endpoint) | Self::Named(endpoint, _) | Self::Selected(endpoint, _) => {
                endpoint.group_resource()
            }
            Self::Namespaced(group_resource) | Self::AnyScope { group_resource, .. } => {
                group_resource.clone()
            }
            Self::CustomResource(group_resource) => (*group_resource).into(),
        }
    }

    pub(super) fn build_selectors(&self) -> ListParams {
        match self {
            Self::Named(_, name) => ListParams::default().fields(&format!("metadata.name={name}")),
            Self::Selected(_, params) => params.clone(),
            _ => ListParams::default(),
        }
    }

    pub(super) async fn resolve_endpoint(
        &self,
        client: &ApiClient,
    ) -> Result<ResourceEndpoint, ResourceError> {
        Ok(match self {
            Self::All(endpoint) | Self::Named(endpoint, _) | Self::Selected(endpoint, _) => {
                endpoint.clone()
            }
            Self::Namespaced(group_resource) => {
                discover_namespaced_resource(client, group_resource).await?
            }
            Self::CustomResource(group_resource) => {
                discover_crd_resource(client, group_resource).await?.with_full_objects()
            }
            Self::AnyScope { group_resource, needs_full_objects } => {
                let (endpoint, _) = discover_resource(client, group_resource).await?;
                if *needs_full_objects { endpoint.with_full_objects() } else { endpoint }
            }
        })
    }
}
