//! What the informers of one factory need to know about the application.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::client::discovery::ResourceError;

/// How an informer interprets a 404 for a resource.
#[derive(Clone, Copy, PartialEq)]
pub enum CrdRole {
    /// The application does not define the resource. A 404 is reported as it is.
    External,
    /// A 404 is checked against the CRD. If the CRD is absent, the resource has no objects.
    Optional,
    /// A 404 is checked against the CRD. If the CRD is absent, the installation is broken.
    Required,
}

/// The functions take a group resource, such as `deployments.apps`.
#[derive(Clone)]
pub struct InformerOptions {
    pub get_crd_role: fn(&str) -> CrdRole,
    /// Formats a failure for logs and status, with a remedy if the application knows one.
    pub describe_error: fn(&str, &ResourceError) -> String,
    /// If set, an informer holds a permit while it lists or buffers a large event. This bounds the
    /// memory of many watches that all receive the same object.
    pub buffer_permits: Option<Arc<Semaphore>>,
}

impl Default for InformerOptions {
    fn default() -> Self {
        Self {
            get_crd_role: |_| CrdRole::External,
            describe_error: |group_resource, error| format!("{group_resource}: {error}"),
            buffer_permits: None,
        }
    }
}
