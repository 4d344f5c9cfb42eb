//! A snapshot of all Tenants with their resolved owners.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_api::{Subject, TENANT_LABEL};

use super::pod_security_level::DefaultLevel;
use super::subjects::list_caller_subjects;
use super::{
    CompiledTenantOwner, DesiredObject, LabelsAndAnnotations, Namespace, Owners, PROVISIONED_LABEL,
    Settings, Tenant, parse_subject_namespace, role_bindings,
};
use crate::Labels;
use crate::common::administrator::Caller;

/// A Tenant with its owners from all sources.
#[derive(Debug)]
pub struct ResolvedTenant {
    pub tenant: Arc<Tenant>,
    /// The RoleBindings that each of the Tenant's namespaces must have.
    pub bindings: Vec<DesiredObject>,
    pub(super) owners: Owners,
    /// The owners from the spec and from TenantOwners. Only these may promote service accounts.
    pub(super) explicit_owners: Owners,
    /// The namespaces of the service accounts that the Tenant binds roles to by name.
    service_account_namespaces: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct TenantRegistry {
    pub settings: Arc<Settings>,
    pub tenants: BTreeMap<String, Arc<ResolvedTenant>>,
    /// The retained rules of deleted Tenants that still have namespaces.
    pub deleted_tenants: BTreeMap<String, Arc<ResolvedTenant>>,
    pub default_level: DefaultLevel,
    /// The sorted Tenant names of each owner. A subject from the configuration's `users` may have
    /// none.
    tenants_by_owner: BTreeMap<Subject, Vec<String>>,
}

impl TenantRegistry {
    /// Builds the next snapshot. `promoted` holds the promoted service accounts by Tenant. An
    /// unchanged [`ResolvedTenant`] is shared with `self`, so callers can detect changes by pointer
    /// comparison.
    pub fn rebuild(
        &self,
        settings: Arc<Settings>,
        tenants: impl IntoIterator<Item = Arc<Tenant>>,
        tenant_owners: &[Arc<CompiledTenantOwner>],
        promoted: &BTreeMap<String, Vec<Subject>>,
    ) -> Self {
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        for tenant_owner in tenant_owners {
            by_label.entry(tenant_owner.tenant_label()).or_default().push(tenant_owner.clone());
        }
        let mut tenants_by_owner: BTreeMap<_, Vec<_>> =
            settings.users.iter().map(|user| (user.clone(), Vec::new())).collect();
        let mut resolved_tenants = BTreeMap::new();
        for tenant in tenants {
            let name = tenant.name.clone();
            let labelled_owners = by_label.get(&Some(name.as_str())).map_or(&[][..], Vec::as_slice);
            let explicit_owners =
                tenant.resolve_explicit_owners(if tenant.owner_selectors.is_empty() {
                    labelled_owners
                } else {
                    tenant_owners
                });
            let mut owners = explicit_owners.clone();
            if settings.allows_promotion && tenant.allows_promotion {
                for account in promoted.get(&name).into_iter().flatten() {
                    owners.add(account, &settings.promotion_roles);
                }
            }
            // Administrators are added after this loop, so they get roles without being restricted
            // to their own Tenants.
            for subject in owners.0.keys() {
                tenants_by_owner.entry(subject.clone()).or_default().push(name.clone());
            }
            for administrator in &settings.listed_administrators {
                owners.add(administrator, &settings.administration_roles);
            }
            let unchanged = self.tenants.get(&name).filter(|unchanged| {
                unchanged.tenant.has_same_spec(&tenant)
                    && unchanged.owners == owners
                    && unchanged.explicit_owners == explicit_owners
            });
            let resolved = unchanged.cloned().unwrap_or_else(|| {
                let mut bindings = role_bindings::build_owner_bindings(&owners);
                bindings.extend(tenant.additional_bindings.iter().cloned());
                let service_account_namespaces =
                    explicit_owners.0.keys().filter_map(|it| parse_subject_namespace(&it.name));
                let service_account_namespaces = service_account_namespaces
                    .map(Into::into)
                    .chain(tenant.list_bound_account_namespaces())
                    .collect();
                Arc::new(ResolvedTenant {
                    tenant,
                    bindings,
                    owners,
                    explicit_owners,
                    service_account_namespaces,
                })
            });
            resolved_tenants.insert(name, resolved);
        }
        Self { settings, tenants: resolved_tenants, tenants_by_owner, ..Self::default() }
    }

    /// Returns the Tenant that the label in `meta` names, unless `namespace` is exempt.
    pub fn find_namespace_tenant(
        &self,
        namespace: &str,
        meta: &LabelsAndAnnotations,
    ) -> Option<&Arc<ResolvedTenant>> {
        self.find_tenant_by_label(namespace, meta.labels.get(TENANT_LABEL)?)
    }

    /// Returns the Tenant named `tenant`, unless `namespace` is exempt.
    pub fn find_tenant_by_label(
        &self,
        namespace: &str,
        tenant: &str,
    ) -> Option<&Arc<ResolvedTenant>> {
        self.tenants.get(tenant).filter(|_| !self.settings.is_exempt(namespace))
    }

    /// Copies into `labels` the labels of `new` that tenancy accounts for: the Tenant and
    /// provisioning labels, and those that the Tenant manages.
    pub fn apply_tenant_managed_labels(&self, labels: &mut Labels, new: &Namespace) {
        let resolved = self.find_namespace_tenant(&new.name, &new.meta);
        let managed = resolved
            .map(|resolved| resolved.tenant.compute_managed_metadata(new).labels)
            .unwrap_or_default();
        let applied = managed.iter().filter(|(key, value)| new.meta.labels.get(key) == Some(value));
        labels.extend(applied);
        labels
            .extend(resolved.and(new.get_default_label()).map(|(key, level)| (key, level.name())));
        for key in [TENANT_LABEL, PROVISIONED_LABEL] {
            labels.set(key, new.meta.label(key));
        }
    }

    /// Returns the subjects of the ClusterRoleBinding that allows creating namespaces.
    pub fn list_namespace_creators(&self) -> BTreeSet<&Subject> {
        let subjects = self.tenants_by_owner.keys().chain(&self.settings.listed_administrators);
        subjects.filter(|_| !self.tenants.is_empty()).collect()
    }

    /// Returns the Tenants that `caller` owns, or `None` if `caller` is not a tenant user.
    pub(super) fn list_owned_tenants(&self, caller: Caller<'_>) -> Option<BTreeSet<&str>> {
        let lists: Vec<_> =
            list_caller_subjects(caller).filter_map(|it| self.tenants_by_owner.get(&it)).collect();
        (!lists.is_empty() && !self.settings.ignores(caller))
            .then(|| lists.into_iter().flatten().map(String::as_str).collect())
    }

    /// Whether a service account in `namespace` would be an administrator, or have a role in a
    /// Tenant that `caller` does not own. The creator of a namespace can act as any service account
    /// in it.
    pub(super) fn has_external_privileges(&self, caller: Caller<'_>, namespace: &str) -> bool {
        let mut granting_tenants = self
            .tenants
            .values()
            .filter(|resolved| resolved.service_account_namespaces.contains(namespace));
        self.settings
            .listed_administrators
            .iter()
            .any(|it| parse_subject_namespace(&it.name) == Some(namespace))
            || granting_tenants.any(|resolved| !resolved.owners.includes(caller))
    }

    pub(super) fn get_tenants_of_owner(&self, subject: &Subject) -> &[String] {
        self.tenants_by_owner.get(subject).map_or(&[], Vec::as_slice)
    }
}

impl Tenant {
    /// The namespaces of the service accounts in `additionalRoleBindings`.
    fn list_bound_account_namespaces(&self) -> Vec<String> {
        let mut service_account_namespaces = Vec::new();
        for binding in self.additional_bindings.iter().map(DesiredObject::parse_fields) {
            let subjects = binding["subjects"].as_array().into_iter().flatten();
            let namespaces = subjects.filter_map(|subject| {
                subject["namespace"]
                    .as_str()
                    .or(subject["name"].as_str().and_then(parse_subject_namespace))
            });
            service_account_namespaces.extend(namespaces.map(String::from));
        }
        service_account_namespaces
    }

    pub(super) fn resolve_explicit_owners(
        &self,
        tenant_owners: &[Arc<CompiledTenantOwner>],
    ) -> Owners {
        let mut owners = self.owners.clone();
        let matching = tenant_owners
            .iter()
            .filter(|it| it.tenant_label() == Some(&self.name) || it.is_selected_by(self));
        for (subject, roles) in matching.filter_map(|it| it.owner.as_ref()) {
            owners.add(subject, roles);
        }
        owners
    }
}

impl ResolvedTenant {
    pub(super) fn without_owners(tenant: Tenant) -> Self {
        let (bindings, owners, explicit_owners, service_account_namespaces) = Default::default();
        Self {
            tenant: Arc::new(tenant),
            bindings,
            owners,
            explicit_owners,
            service_account_namespaces,
        }
    }

    pub fn owners(&self) -> impl Iterator<Item = &Subject> {
        self.owners.0.keys()
    }

    /// Whether `self` and `other` require the same objects and metadata in a namespace.
    pub fn has_same_namespace_requirements(&self, other: &Self) -> bool {
        fn get_requirements(tenant: &Tenant) -> impl PartialEq {
            (
                (
                    &tenant.uid,
                    tenant.is_terminating,
                    tenant.is_cordoned,
                    tenant.deletes_namespaces,
                    tenant.errors.is_empty(),
                ),
                (
                    &tenant.policies,
                    &tenant.node_selector,
                    &tenant.templates,
                    &tenant.retained_labels,
                    &tenant.key_rules.required,
                ),
                (
                    tenant.propagated_metadata.each_ref().map(LabelsAndAnnotations::is_empty),
                    Vec::from_iter(tenant.budgets.iter().map(|(_, it)| &it.name)),
                ),
                (tenant.mode, &tenant.budget_selectors, &tenant.retained_spec),
            )
        }
        self.bindings == other.bindings
            && get_requirements(&self.tenant) == get_requirements(&other.tenant)
    }
}

impl CompiledTenantOwner {
    fn is_selected_by(&self, tenant: &Tenant) -> bool {
        tenant.owner_selectors.iter().any(|selector| selector.matches(&self.labels))
    }
}
