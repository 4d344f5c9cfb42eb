//! Tenants: ownership, the desired contents of their namespaces, and admission rules.
//!
//! A namespace belongs to the Tenant that its label names, if any. An invalid spec may already be
//! stored, so compilation never fails: an invalid field grants nothing and allows nothing.

mod authorization;
mod binding_authorization;
mod budgets;
mod class_rule;
mod classes;
mod compile;
#[cfg(test)]
mod constraint_tests;
pub(crate) mod constraints;
mod desired_objects;
mod embedded;
mod key_rules;
mod keys;
pub(crate) mod kinds;
mod label_changes;
mod managed_object;
mod manifest;
mod metadata;
mod metadata_authorization;
mod namespace;
mod namespace_limit;
mod orphans;
mod owners;
pub mod pod_security;
mod pod_security_level;
mod registry;
mod role_bindings;
mod roles;
mod settings;
mod status;
mod subjects;
#[cfg(test)]
mod tests;
mod validation;
mod validator;
pub mod webhook_rules;
mod workload;
mod workload_validation;

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use plimsoll_api::{GROUP, Mode, VERSION};

use crate::common::selector::Selector;
pub use crate::common::well_known::MANAGED_KEYS_ANNOTATION;
use crate::{FieldError, Labels};
pub use authorization::Denial;
pub use budgets::JoinedLimit;
use class_rule::ClassRule;
pub use class_rule::{Class, ClassKind};
use key_rules::KeyRules;
pub(crate) use keys::OPERATOR_KEYS;
pub use keys::{MANAGED_KINDS_ANNOTATION, PROVISIONED_LABEL, RETAINED_SPEC_ANNOTATION};
pub use label_changes::ManagedLabelChange;
pub use managed_object::{
    DesiredObject, ManagedKind, NAME_PREFIX, ObservedObject, is_owned_by_tenant,
};
pub use metadata::{LabelsAndAnnotations, MetadataTarget};
use metadata::{MetadataTemplate, TENANT_KIND};
pub use namespace::{
    Namespace, ProvisioningState, describe_remaining_content, has_only_role_bindings_left,
};
pub use namespace_limit::NamespaceLimit;
pub use orphans::{ORPHAN_ANNOTATIONS, has_had_tenant};
pub use owners::{CompiledTenantOwner, Owners};
pub use registry::{ResolvedTenant, TenantRegistry};
pub use roles::{ADMINISTRATOR_ROLE, ADMINISTRATOR_VERB, CREATOR_ROLE, CREATOR_VERB, EDITOR_ROLE};
pub use settings::Settings;
pub use status::{StatusInput, build_owner_status, build_status};
pub use subjects::{
    from_rbac_subject, parse_account_namespace, parse_subject_namespace, to_rbac_subject,
};
pub use validation::{describe_forbidden_grant, find_newly_granted_roles};
pub use workload::{Workload, WorkloadKind};
pub(crate) use workload_validation::WorkloadDenial;

#[derive(Debug)]
pub struct Tenant {
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub is_terminating: bool,
    /// Whether the Tenant was deleted, and this value was rebuilt from the annotations of its
    /// remaining namespaces.
    pub is_deleted: bool,
    pub mode: Mode,
    pub is_cordoned: bool,
    pub prevents_deletion: bool,
    pub deletes_namespaces: bool,
    pub namespace_limit: Option<u32>,
    pub errors: Vec<FieldError>,
    /// The GlobalResourceQuotas from `spec.rules`, each with the field path of its entry.
    pub budgets: Vec<(String, DesiredObject)>,
    /// The LimitRanges, NetworkPolicies and ResourceQuotas of each namespace.
    pub policies: Vec<DesiredObject>,
    /// The namespace selectors of the rules that have a budget.
    budget_selectors: Vec<Selector>,
    /// The value of [`RETAINED_SPEC_ANNOTATION`].
    retained_spec: String,
    additional_bindings: Vec<DesiredObject>,
    owners: Owners,
    owner_selectors: Vec<Selector>,
    allows_promotion: bool,
    forces_prefix: Option<bool>,
    node_selector: Labels,
    templates: Vec<MetadataTemplate>,
    key_rules: KeyRules,
    /// Set for `managedMetadataOnly`: the unmanaged labels that a namespace may keep, in addition
    /// to the required ones.
    retained_labels: Option<BTreeSet<String>>,
    propagated_metadata: [LabelsAndAnnotations; MetadataTarget::ALL.len()],
    classes: [Option<Box<ClassRule>>; ClassKind::ALL.len()],
}

impl Tenant {
    /// Whether `other` has the same UID, generation and termination state.
    pub fn has_same_spec(&self, other: &Self) -> bool {
        (&self.uid, self.generation, self.is_terminating)
            == (&other.uid, other.generation, other.is_terminating)
    }

    pub fn get_propagated_metadata(&self, target: MetadataTarget) -> &LabelsAndAnnotations {
        &self.propagated_metadata[target as usize]
    }

    pub fn restricts(&self, kind: ClassKind) -> bool {
        self.classes[kind as usize].is_some()
    }

    pub fn allows_promotion(&self) -> bool {
        self.allows_promotion
    }

    /// Whether a new namespace must be provisioned before it admits workloads.
    fn has_prerequisites(&self) -> bool {
        !(self.policies.is_empty() && self.budgets.is_empty() && self.errors.is_empty())
    }

    fn build_owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: format!("{GROUP}/{VERSION}"),
            kind: TENANT_KIND.into(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            ..OwnerReference::default()
        }
    }
}
