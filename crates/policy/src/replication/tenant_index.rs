//! An index of Tenants and their namespaces.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::CompactString;
use plimsoll_api::TENANT_LABEL;

use crate::Labels;

#[derive(Debug, Default, PartialEq)]
pub struct Tenant {
    pub uid: CompactString,
    pub labels: Labels,
    pub annotations: Labels,
    /// JSON text, which takes a twentieth of the memory of a parsed value.
    pub spec: Box<str>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Namespace {
    pub labels: Labels,
    pub annotations: Labels,
    pub is_terminating: bool,
}

impl Namespace {
    pub fn tenant(&self) -> Option<&str> {
        self.labels.get(TENANT_LABEL)
    }
}

/// The unit that items are rendered for: a namespace, a Tenant or the whole cluster.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub tenant: Option<(CompactString, Arc<Tenant>)>,
    pub namespace: Option<(CompactString, Arc<Namespace>)>,
    /// One bit for each entry of `spec.resources` that selects this target.
    pub(super) group_mask: u128,
}

impl Target {
    pub fn tenant_name(&self) -> &str {
        self.tenant.as_ref().map_or("", |(name, _)| name)
    }

    pub(crate) fn namespace_name(&self) -> &str {
        self.namespace.as_ref().map_or("", |(name, _)| name)
    }

    /// Returns the prefix that identifies this target in a message.
    pub fn format_message_prefix(&self) -> String {
        match (self.namespace_name(), self.tenant_name()) {
            ("", "") => String::new(),
            ("", tenant) => format!("Tenant {tenant}: "),
            (namespace, _) => format!("namespace {namespace}: "),
        }
    }
}

/// Tenants and their namespaces. Terminating Tenants are omitted.
#[derive(Default)]
pub struct TenantIndex {
    pub(super) tenants: BTreeMap<CompactString, Arc<Tenant>>,
    namespaces: BTreeMap<CompactString, Arc<Namespace>>,
    /// Pairs of Tenant name and namespace name.
    members: BTreeSet<(CompactString, CompactString)>,
}

impl TenantIndex {
    pub fn set_tenant(&mut self, name: &str, tenant: Option<Arc<Tenant>>) {
        match tenant {
            Some(tenant) => self.tenants.insert(name.into(), tenant),
            None => self.tenants.remove(name),
        };
    }

    pub fn set_namespace(&mut self, name: &str, namespace: Option<Arc<Namespace>>) {
        if let Some(tenant) = self.namespaces.remove(name).as_deref().and_then(Namespace::tenant) {
            self.members.remove(&(tenant.into(), name.into()));
        }
        if let Some(namespace) = namespace {
            self.members.extend(namespace.tenant().map(|tenant| (tenant.into(), name.into())));
            self.namespaces.insert(name.into(), namespace);
        }
    }

    pub(super) fn has_tenant(&self, name: &str) -> bool {
        self.tenants.contains_key(name)
    }

    /// Whether `namespace` exists and is not terminating.
    pub fn is_active(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|it| !it.is_terminating)
    }

    /// Returns the Tenant label of `namespace`, whether or not that Tenant exists.
    pub fn get_tenant_label(&self, namespace: &str) -> Option<&str> {
        self.namespaces.get(namespace)?.tenant()
    }

    pub(super) fn list_members(
        &self,
        tenant: &str,
    ) -> impl Iterator<Item = (&CompactString, &Arc<Namespace>)> {
        let candidates =
            self.members.range((CompactString::from(tenant), CompactString::default())..);
        candidates
            .take_while(move |(owner, _)| owner == tenant)
            .filter_map(|(_, name)| self.namespaces.get_key_value(name))
    }
}
