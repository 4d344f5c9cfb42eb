//! Requests to the API server, and API discovery.

mod access_review;
mod api_client;
pub mod discovery;
mod endpoint;
mod error;

pub use api_client::{ApiClient, DryRunResponse, PatchType, Precondition};
pub use endpoint::ResourceEndpoint;
pub use error::ApiError;
pub use kube::core::params::{ListParams, Preconditions};

use crate::ResourceVersion;

/// Every resource that is stored in etcd has decimal resource versions.
pub fn parse_resource_version(text: &str) -> Option<ResourceVersion> {
    text.parse().ok()
}
