//! The selectors of a GlobalTenantResource, for authorizing changes of namespace and Tenant labels.

use std::collections::BTreeSet;

use compact_str::CompactString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use plimsoll_api::{Mode, ReplicationScope, TENANT_LABEL};

use super::Replication;
use crate::Labels;
use crate::common::selector::Selector;
use crate::namespace_labels::{PolicyKind, PolicySelector};

impl PolicyKind {
    pub const REPLICATION: Self =
        Self { rank: 4, plural: "globaltenantresources", display_name: "GlobalTenantResource" };
}

#[derive(Debug, PartialEq)]
pub struct ReplicationSelector {
    name: CompactString,
    tenants: Selector,
    /// The namespace selector of each entry, with an added requirement that the Tenant label
    /// exists.
    namespaces: Vec<Selector>,
    mode: Mode,
}

impl ReplicationSelector {
    /// Returns `None` if `replication` selects no Tenants.
    pub fn from_replication(replication: &Replication) -> Option<Self> {
        let Replication { id, spec, scope, tenant_selector, is_terminating, .. } = replication;
        if *is_terminating || *scope == ReplicationScope::None {
            return None;
        }
        let compile = |selector: LabelSelector| Selector::compile(&selector, "").ok();
        let entries = spec.resources.iter().filter(|_| *scope == ReplicationScope::Namespace);
        let namespaces = entries.filter_map(|entry| {
            let mut selector = entry.namespace_selector.clone().unwrap_or_default();
            let (key, operator) = (TENANT_LABEL.into(), "Exists".into());
            let has_tenant_label = LabelSelectorRequirement { key, operator, values: None };
            selector.match_expressions.get_or_insert_default().push(has_tenant_label);
            compile(selector)
        });
        Some(Self {
            name: id.name.clone(),
            tenants: compile(tenant_selector.clone().unwrap_or_default())?,
            namespaces: namespaces.collect::<BTreeSet<_>>().into_iter().collect(),
            mode: spec.mode,
        })
    }

    pub fn selects_tenant(&self, tenant_labels: &Labels) -> bool {
        self.tenants.matches(tenant_labels)
    }

    /// `cluster_mode` is the mode of the PlimsollConfiguration.
    pub fn to_namespace_selector(&self, cluster_mode: Mode) -> PolicySelector<'_> {
        let enforces = self.mode.enforces_under(cluster_mode);
        PolicySelector {
            kind: PolicyKind::REPLICATION,
            name: &self.name,
            selectors: &self.namespaces,
            is_enforced: enforces,
        }
    }

    /// Like [`Self::to_namespace_selector`], for the labels of a Tenant.
    pub fn to_tenant_selector(&self, cluster_mode: Mode) -> PolicySelector<'_> {
        PolicySelector {
            selectors: std::slice::from_ref(&self.tenants),
            ..self.to_namespace_selector(cluster_mode)
        }
    }
}
