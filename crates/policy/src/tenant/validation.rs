//! Validates a create or update of a Tenant, a TenantOwner or the tenancy settings.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_api::{GlobalResourceQuota, NAMESPACE_OWNER_ROLE, Subject};
use plimsoll_quantity::ResourceList;

use super::desired_objects::rebase_error_paths;
use super::{
    CompiledTenantOwner, DesiredObject, EDITOR_ROLE, Namespace, Settings, Tenant, TenantRegistry,
    is_owned_by_tenant,
};
use crate::FieldError;
use crate::common::administrator::Caller;
use crate::common::field_error::list_added_errors;
use crate::common::status_limits::MAX_NAMES_IN_MESSAGE;
use crate::common::text::truncate_text;
use crate::pool::Pool;
use crate::quota::standard;

/// Who gets a role. Two specs grant the same thing if the role and the grantee are equal.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grantee {
    /// An owner or an administrator.
    Subject(Subject),
    /// The subject of a TenantOwner, with its labels, which select the Tenants that it owns.
    TenantOwner(Subject, Vec<(String, String)>),
    /// A subject in `additionalRoleBindings`, as JSON.
    BindingSubject(String),
    PromotedAccounts,
}

/// Pairs of a ClusterRole and its grantee.
type Grants = BTreeSet<(String, Grantee)>;

/// Returns the roles that `new` grants to a subject that did not have them in `old`.
pub fn find_newly_granted_roles(old: Option<Grants>, new: Grants) -> BTreeSet<String> {
    new.difference(&old.unwrap_or_default()).map(|(role, _)| role.clone()).collect()
}

pub fn describe_forbidden_grant(caller: Caller<'_>, role: &str) -> String {
    format!(
        "This would grant the ClusterRole {role}, which {} may not bind. It requires the verb bind on that ClusterRole, cluster-wide.",
        truncate_text(caller.username, 200)
    )
}

/// Grants `roles`, and [`EDITOR_ROLE`] if they do not allow editing the namespace.
fn list_role_grants(roles: &[String], grantee: &Grantee) -> Grants {
    let editor = (!roles.iter().any(|role| role == NAMESPACE_OWNER_ROLE)).then_some(EDITOR_ROLE);
    let roles = roles.iter().map(String::as_str).chain(editor);
    roles.map(|role| (role.into(), grantee.clone())).collect()
}

impl Tenant {
    pub fn list_added_errors(&self, old: Option<&Self>) -> Vec<FieldError> {
        list_added_errors(old.map_or(&[], |old| &old.errors), &self.errors)
    }

    pub fn list_grants(
        &self,
        settings: &Settings,
        tenant_owners: &[Arc<CompiledTenantOwner>],
    ) -> Grants {
        let owners = self.resolve_explicit_owners(tenant_owners);
        let mut grants: Grants = owners
            .list_grants()
            .map(|(role, subject)| (role.into(), Grantee::Subject(subject.clone())))
            .collect();
        for binding in self.additional_bindings.iter().map(DesiredObject::parse_fields) {
            let role = binding["roleRef"]["name"].as_str().unwrap_or_default();
            let subjects = binding["subjects"].as_array().into_iter().flatten();
            grants.extend(
                subjects.map(|subject| (role.into(), Grantee::BindingSubject(subject.to_string()))),
            );
        }
        if self.allows_promotion {
            grants.extend(list_role_grants(&settings.promotion_roles, &Grantee::PromotedAccounts));
        }
        grants
    }

    /// Returns the entries of `budgets` that `old` lacks or defines differently.
    pub fn list_changed_budgets(
        &self,
        old: Option<&Self>,
    ) -> impl Iterator<Item = &(String, DesiredObject)> {
        let old_budgets = old.map_or(&[][..], |old| &old.budgets);
        let is_changed = move |(_, desired): &&(String, DesiredObject)| {
            old_budgets.iter().all(|(_, old_desired)| old_desired != desired)
        };
        self.budgets.iter().filter(is_changed)
    }

    /// Returns the errors that writing `budget`, an entry of `budgets`, over the GlobalResourceQuota
    /// `stored` would cause. `committed` is the usage and holds of `stored`.
    pub fn validate_budget_update(
        &self,
        budget: &(String, DesiredObject),
        stored: &GlobalResourceQuota,
        committed: &ResourceList,
    ) -> Vec<FieldError> {
        if !is_owned_by_tenant(&stored.metadata, &self.name) {
            return vec![Self::build_name_conflict_error(budget)];
        }
        let (path, desired) = budget;
        let Ok(spec) = serde_json::from_value(desired.parse_fields()["spec"].take()) else {
            return Vec::new();
        };
        let errors = standard::validate_update(&desired.name, Some(&stored.spec), &spec, committed);
        rebase_error_paths(path, errors).collect()
    }

    /// Warns if `pool` has `defaults` that the Tenant can multiply by creating unlimited namespaces.
    pub fn warn_about_unbounded_pool_defaults(&self, pool: &Pool) -> Option<String> {
        let is_selected =
            || pool.selects(&Namespace::default().build_initial_metadata(self).meta.labels);
        (pool.has_defaults() && self.namespace_limit.is_none() && is_selected()).then(|| {
            format!(
                "Tenant {} has no namespaceOptions.quota, and each namespace that it creates gets the defaults of pool {} on top of the pool",
                self.name,
                pool.name()
            )
        })
    }

    pub fn build_name_conflict_error((path, desired): &(String, DesiredObject)) -> FieldError {
        let message = format!(
            "the GlobalResourceQuota {} is not this Tenant's; choose another name",
            desired.name
        );
        FieldError::new(format!("{path}.name"), message)
    }
}

impl CompiledTenantOwner {
    pub fn list_added_errors(&self, old: Option<&Self>) -> Vec<FieldError> {
        list_added_errors(old.map_or(&[], |old| &old.errors), &self.errors)
    }

    pub fn list_grants(&self) -> Grants {
        let Some((subject, roles)) = &self.owner else { return Grants::new() };
        let labels = self.labels.iter().map(|(key, value)| (key.into(), value.into()));
        list_role_grants(roles, &Grantee::TenantOwner(subject.clone(), labels.collect()))
    }
}

impl Settings {
    pub fn list_added_errors(&self, old: Option<&Self>) -> Vec<FieldError> {
        list_added_errors(old.map_or(&[], |old| &old.errors), &self.errors)
    }

    pub fn list_grants(&self) -> Grants {
        let administrator_grants = self.listed_administrators.iter().flat_map(|subject| {
            list_role_grants(&self.administration_roles, &Grantee::Subject(subject.clone()))
        });
        let promoted = self
            .allows_promotion
            .then(|| list_role_grants(&self.promotion_roles, &Grantee::PromotedAccounts));
        administrator_grants.chain(promoted.into_iter().flatten()).collect()
    }
}

impl TenantRegistry {
    /// Warns about each Tenant whose namespace prefix overlaps that of the new Tenant `name`.
    pub fn warn_about_prefix_overlap(&self, name: &str) -> Vec<String> {
        let has_prefix = |long: &str, short: &str| {
            long.strip_prefix(short).is_some_and(|it| it.starts_with('-'))
        };
        let pairs =
            self.tenants.keys().flat_map(|other| [(other.as_str(), name), (name, other.as_str())]);
        let overlapping =
            pairs.filter(|(long, short)| has_prefix(long, short)).take(MAX_NAMES_IN_MESSAGE);
        overlapping
            .map(|(long, short)| format!("the prefixes of Tenants {short} and {long} overlap, so {short} can take names that start with {long}-"))
            .collect()
    }
}
