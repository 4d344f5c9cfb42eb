//! The view of a cached namespace that Tenant admission reads.

use std::sync::Arc;

use plimsoll_api::{CORDONED_LABEL, TENANT_LABEL};
use plimsoll_policy::tenant::{
    LabelsAndAnnotations, PROVISIONED_LABEL, RETAINED_SPEC_ANNOTATION, has_had_tenant,
};
use plimsoll_runtime::Name;

use crate::cache::namespaces::CachedNamespace;

/// The Tenant and state of a namespace that has `TENANT_LABEL`.
pub(crate) struct NamespaceMembership {
    pub tenant: Name,
    pub is_provisioned: bool,
    pub is_cordoned: bool,
    pub is_terminating: bool,
    namespace: Arc<CachedNamespace>,
}

impl NamespaceMembership {
    pub(crate) fn from_namespace(namespace: &Arc<CachedNamespace>) -> Option<Self> {
        let labels = &namespace.labels;
        let tenant = labels.get(TENANT_LABEL)?;
        Some(Self {
            tenant: tenant.into(),
            is_provisioned: labels.get(PROVISIONED_LABEL) == Some(tenant),
            is_cordoned: labels.get(CORDONED_LABEL) == Some("true"),
            is_terminating: namespace.is_terminating,
            namespace: namespace.clone(),
        })
    }

    pub(crate) fn uid(&self) -> &str {
        &self.namespace.uid
    }

    /// Whether the Tenant that the label names has existed.
    pub(super) fn has_had_tenant(&self) -> bool {
        let CachedNamespace { labels, annotations, .. } = &*self.namespace;
        has_had_tenant(&LabelsAndAnnotations {
            labels: labels.clone(),
            annotations: annotations.clone(),
        })
    }

    pub(super) fn get_retained_spec(&self) -> Option<&str> {
        self.namespace.annotations.get(RETAINED_SPEC_ANNOTATION)
    }
}
