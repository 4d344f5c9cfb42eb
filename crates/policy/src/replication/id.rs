//! The identity of a replication.

use std::fmt;

use compact_str::CompactString;

use super::compute_digest;

/// Identifies a replication. The namespace is empty for a GlobalTenantResource.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub namespace: CompactString,
    pub name: CompactString,
}

impl Id {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn is_global(&self) -> bool {
        self.namespace.is_empty()
    }

    pub fn kind(&self) -> &'static str {
        if self.is_global() { "GlobalTenantResource" } else { "TenantResource" }
    }

    pub fn plural(&self) -> &'static str {
        if self.is_global() { "globaltenantresources" } else { "tenantresources" }
    }

    /// Returns a short, stable hash for use in labels and names.
    pub fn compute_hash(&self) -> String {
        compute_digest(format!("{}/{}", self.namespace, self.name).as_bytes())
    }

    /// Returns the maximum number of objects that the replication may manage.
    pub fn max_objects(&self) -> usize {
        if self.is_global() { 100_000 } else { 5_000 }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.is_global() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind(), self.namespace, self.name)
    }
}
