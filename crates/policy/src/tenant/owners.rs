//! The owners of one Tenant, and compiled TenantOwners.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_api::{NAMESPACE_OWNER_ROLE, Owner, Subject, TENANT_LABEL, TenantOwner};

use super::EDITOR_ROLE;
use super::subjects::list_caller_subjects;
use super::validator::Validator;
use crate::common::administrator::Caller;
use crate::{FieldError, Labels};

const DEFAULT_ROLES: [&str; 2] = ["admin", NAMESPACE_OWNER_ROLE];

/// Each subject with its ClusterRoles. The map is copy-on-write, because every snapshot clones it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owners(pub(super) Arc<BTreeMap<Subject, BTreeSet<String>>>);

impl Owners {
    pub(super) fn from_spec(validator: &mut Validator, listed: &[Owner]) -> Self {
        let mut owners = Self::default();
        for (subject, roles) in validator.compile_each("spec.owners", listed, compile_owner) {
            owners.add(&subject, &roles);
        }
        owners
    }

    pub(super) fn add(&mut self, subject: &Subject, roles: &[String]) {
        Arc::make_mut(&mut self.0)
            .entry(subject.clone())
            .or_default()
            .extend(roles.iter().cloned());
    }

    pub fn includes(&self, caller: Caller<'_>) -> bool {
        list_caller_subjects(caller).any(|subject| self.0.contains_key(&subject))
    }

    /// Returns each role and subject to bind. An owner without [`NAMESPACE_OWNER_ROLE`] gets
    /// [`EDITOR_ROLE`], so that every owner can edit the namespace.
    pub(super) fn list_grants(&self) -> impl Iterator<Item = (&str, &Subject)> {
        self.0.iter().flat_map(|(subject, roles)| {
            let editor = (!roles.contains(NAMESPACE_OWNER_ROLE)).then_some(EDITOR_ROLE);
            roles.iter().map(String::as_str).chain(editor).map(move |role| (role, subject))
        })
    }
}

fn compile_owner(
    validator: &mut Validator,
    path: &str,
    owner: &Owner,
) -> Option<(Subject, Vec<String>)> {
    let roles = validator.validate_roles(
        &format!("{path}.clusterRoles"),
        owner.cluster_roles.as_deref(),
        &DEFAULT_ROLES,
    );
    Some((validator.validate_subject(path, &owner.subject)?, roles))
}

/// A validated TenantOwner.
#[derive(Debug, PartialEq)]
pub struct CompiledTenantOwner {
    pub uid: String,
    pub generation: i64,
    pub errors: Vec<FieldError>,
    pub(super) labels: Labels,
    /// The subject and its roles, or `None` if the subject is invalid or the TenantOwner is
    /// terminating.
    pub(super) owner: Option<(Subject, Vec<String>)>,
}

impl CompiledTenantOwner {
    pub fn compile(TenantOwner { metadata, spec, .. }: &TenantOwner) -> Self {
        let mut validator = Validator::default();
        let labels = metadata.labels.iter().flatten();
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            labels: labels.collect(),
            owner: compile_owner(&mut validator, "spec", &spec.owner)
                .filter(|_| metadata.deletion_timestamp.is_none()),
            errors: validator.errors,
        }
    }

    pub(super) fn tenant_label(&self) -> Option<&str> {
        self.labels.get(TENANT_LABEL)
    }
}
