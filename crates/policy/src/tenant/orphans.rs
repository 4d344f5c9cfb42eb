//! Namespaces that outlive their Tenant. They lose the owners' access and keep all constraints.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::{TENANT_LABEL, TenantSpec};
use serde_json::json;

use super::keys::{
    CREATED_BY_ANNOTATION, DENIED_PRIORITY_CLASSES_ANNOTATION, RETAINED_SPEC_ANNOTATION,
};
use super::{
    LabelsAndAnnotations, Namespace, PROVISIONED_LABEL, ResolvedTenant, Tenant, TenantRegistry,
};
use crate::common::status_limits::MAX_NAMES_IN_MESSAGE;
use crate::common::text::format_list;

/// The API server limits a namespace's annotations to 256 KiB in total.
const MAX_RETAINED_SPEC_BYTES: usize = 32 << 10;

/// The fallback for rules that cannot be encoded or decoded. A cordon is at least as strict as any
/// rule.
fn build_cordoned_spec() -> TenantSpec {
    TenantSpec { cordoned: true, ..TenantSpec::default() }
}

/// Encodes the workload rules of `spec` as JSON. Returns an empty string if there are none.
pub(super) fn encode_retained_spec(spec: &TenantSpec) -> String {
    let rules = TenantSpec {
        node_selector: spec.node_selector.clone(),
        pod_options: spec.pod_options.clone(),
        service_options: spec.service_options.clone(),
        storage_classes: spec.storage_classes.clone(),
        priority_classes: spec.priority_classes.clone(),
        runtime_classes: spec.runtime_classes.clone(),
        gateway_options: spec.gateway_options.clone(),
        device_classes: spec.device_classes.clone(),
        ..TenantSpec::default()
    };
    if rules == TenantSpec::default() {
        return String::new();
    }
    let encoded = json!(TenantSpec { mode: spec.mode, ..rules }).to_string();
    if encoded.len() > MAX_RETAINED_SPEC_BYTES {
        return json!(build_cordoned_spec()).to_string();
    }
    encoded
}

/// Whether the Tenant that the label in `meta` names has existed, as opposed to not being created
/// yet.
pub fn has_had_tenant(meta: &LabelsAndAnnotations) -> bool {
    let annotations = [CREATED_BY_ANNOTATION, DENIED_PRIORITY_CLASSES_ANNOTATION];
    meta.label(TENANT_LABEL).is_some()
        && (meta.label(PROVISIONED_LABEL) == meta.label(TENANT_LABEL)
            || annotations.iter().any(|key| meta.annotations.contains_key(key)))
}

/// The annotations of a namespace from which a deleted Tenant is restored.
pub const ORPHAN_ANNOTATIONS: [&str; 3] =
    [CREATED_BY_ANNOTATION, DENIED_PRIORITY_CLASSES_ANNOTATION, RETAINED_SPEC_ANNOTATION];

impl TenantRegistry {
    /// Adds a [`ResolvedTenant`] with no owners for each deleted Tenant in `retained_specs`.
    pub fn with_deleted_tenants(mut self, retained_specs: BTreeMap<&str, Option<&str>>) -> Self {
        for (name, encoded) in retained_specs {
            let spec = encoded.map_or(Ok(TenantSpec::default()), serde_json::from_str);
            let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
            let tenant =
                Tenant::compile(&metadata, &spec.unwrap_or_else(|_| build_cordoned_spec()));
            let resolved = ResolvedTenant::without_owners(Tenant { is_deleted: true, ..tenant });
            self.deleted_tenants.insert(name.into(), Arc::new(resolved));
        }
        self
    }

    /// Returns the first of `members` that lacks a constraint which must outlive `tenant`.
    pub fn find_unconstrained_namespace<'a>(
        &self,
        tenant: &Tenant,
        members: &'a [Namespace],
    ) -> Option<&'a Namespace> {
        members.iter().filter(|namespace| !namespace.is_terminating()).find(|&namespace| {
            (tenant.is_cordoned && !namespace.is_cordoned())
                || self.add_constraints(tenant, namespace.clone()) != *namespace
        })
    }
}

fn list_names(namespaces: &[Namespace]) -> String {
    format_list(namespaces.iter().map(|it| it.name.as_str()), MAX_NAMES_IN_MESSAGE)
}

impl Tenant {
    /// Returns the warnings for deleting this Tenant, whose namespaces are `members`.
    pub fn warn_about_deletion(&self, members: &[Namespace]) -> Vec<String> {
        let (name, namespaces) = (&self.name, list_names(members));
        if members.is_empty() {
            return Vec::new();
        }
        if self.deletes_namespaces {
            return vec![format!(
                "Tenant {name} has deleteNamespaces, so this deletes {namespaces}"
            )];
        }
        let budgets = self.budgets.iter().map(|(_, budget)| budget.name.as_str());
        let budgets = format_list(budgets, MAX_NAMES_IN_MESSAGE);
        let constraints = [
            (!budgets.is_empty()).then(|| format!("its budgets ({budgets})")),
            self.is_cordoned.then(|| "its cordon".into()),
            Some("its rules for workloads".into()),
        ];
        let constraints = Vec::from_iter(constraints.into_iter().flatten()).join(", ");
        vec![
            format!(
                "Tenant {name} leaves {namespaces} behind, with the workloads, Secrets and RoleBindings that the team created"
            ),
            format!(
                "these stay in force until those namespaces are deleted or lose the label {TENANT_LABEL}: {constraints}"
            ),
        ]
    }

    /// Returns the warnings for creating this Tenant when the namespaces in `members` already have
    /// its label.
    pub fn warn_about_adoption(&self, members: &[Namespace]) -> Vec<String> {
        let (name, namespaces) = (&self.name, list_names(members));
        let adoption = (!members.is_empty()).then(|| {
            format!(
                "Tenant {name} adopts {namespaces}, so its owners get the workloads and Secrets there; existing RoleBindings stay"
            )
        });
        let replacement = members.iter().any(|it| has_had_tenant(&it.meta)).then(|| {
            format!("this spec replaces the budgets, cordon and rules that remain of a deleted Tenant {name}")
        });
        adoption.into_iter().chain(replacement).collect()
    }
}
