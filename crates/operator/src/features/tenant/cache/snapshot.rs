//! An immutable view of all Tenants, and how it is derived from the previous one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_api::{Subject, SubjectKind};
use plimsoll_policy::tenant::pod_security::DefaultLevel;
use plimsoll_policy::tenant::webhook_rules::{TenantWebhookSpec, build_tenant_webhooks};
use plimsoll_policy::tenant::{CompiledTenantOwner, Settings, TenantRegistry};
use plimsoll_runtime::{Name, ResourceVersion};

use super::membership::NamespaceMembership;
use crate::features::tenant::projections::StoredTenant;

#[derive(Default)]
pub(crate) struct TenantSnapshot {
    pub registry: TenantRegistry,
    pub tenant_owners: Vec<Arc<CompiledTenantOwner>>,
    /// Whether tenancy is enabled, and there is a Tenant, a namespace of a deleted Tenant, or a
    /// subject in the creator binding.
    pub is_active: bool,
    /// Whether any namespace has had the cordon label since `is_active` became true.
    has_cordoned_namespace: bool,
    pub webhooks: Vec<TenantWebhookSpec>,
    /// Incremented when `webhooks` changes.
    pub revision: u64,
    /// The revision at which `is_active` last changed.
    pub activated_at: u64,
    /// By Tenant name.
    pub observed_revisions: BTreeMap<String, ObservedRevision>,
}

/// When the current spec of a Tenant was first observed.
#[derive(Clone, Copy)]
pub(crate) struct ObservedRevision {
    /// The revision of the first snapshot that included the spec.
    pub revision: u64,
    /// The resourceVersion of the Tenant.
    pub version: ResourceVersion,
}

pub(super) struct SnapshotInput {
    pub is_enabled: bool,
    pub settings: Arc<Settings>,
    pub default_level: DefaultLevel,
    pub tenants: Vec<Arc<StoredTenant>>,
    pub tenant_owners: Vec<Arc<CompiledTenantOwner>>,
    /// The namespace and name of each service account that has `PROMOTE_LABEL`.
    pub promoted_accounts: Vec<(Name, Name)>,
    /// Sorted by namespace name.
    pub memberships: Vec<(Name, NamespaceMembership)>,
    pub has_creators: bool,
}

impl AsRef<TenantRegistry> for TenantSnapshot {
    fn as_ref(&self) -> &TenantRegistry {
        &self.registry
    }
}

impl SnapshotInput {
    /// Returns the promoted service accounts by Tenant name.
    fn group_promoted_accounts(&self) -> BTreeMap<String, Vec<Subject>> {
        let mut accounts = BTreeMap::<String, Vec<_>>::new();
        for (namespace, name) in &self.promoted_accounts {
            if !self.settings.is_exempt(namespace)
                && let Ok(index) = self.memberships.binary_search_by(|it| it.0.cmp(namespace))
            {
                let name = format!("system:serviceaccount:{namespace}:{name}");
                let subject = Subject { kind: SubjectKind::ServiceAccount, name };
                accounts
                    .entry(self.memberships[index].1.tenant.to_string())
                    .or_default()
                    .push(subject);
            }
        }
        accounts
    }

    /// Returns the retained spec of each deleted Tenant that still has a namespace.
    fn list_deleted_tenants(&self) -> BTreeMap<&str, Option<&str>> {
        let names = BTreeSet::from_iter(self.tenants.iter().map(|it| it.tenant.name.as_str()));
        let orphans = self.memberships.iter().filter(|(namespace, membership)| {
            !names.contains(membership.tenant.as_str())
                && !self.settings.is_exempt(namespace)
                && membership.has_had_tenant()
        });
        // A terminating namespace is no longer updated, so the retained spec of an active namespace
        // takes precedence.
        let (terminating, active): (Vec<_>, Vec<_>) = orphans.partition(|it| it.1.is_terminating);
        let orphans = terminating.into_iter().chain(active);
        orphans.map(|(_, it)| (it.tenant.as_str(), it.get_retained_spec())).collect()
    }
}

impl TenantSnapshot {
    /// Also returns whether the webhooks or the spec of a Tenant differ from those of `self`.
    pub(super) fn build_next(&self, input: SnapshotInput) -> (Self, bool) {
        let deleted_tenants = input.list_deleted_tenants();
        let is_active = input.is_enabled
            && (input.has_creators || !input.tenants.is_empty() || !deleted_tenants.is_empty());
        // The flag stays set. Otherwise a namespace that is cordoned again would accept writes until
        // the webhook is registered again.
        let has_cordoned_namespace = is_active
            && (self.has_cordoned_namespace || input.memberships.iter().any(|it| it.1.is_cordoned));

        let registry = self.registry.rebuild(
            input.settings.clone(),
            input.tenants.iter().map(|stored| stored.tenant.clone()),
            &input.tenant_owners,
            &input.group_promoted_accounts(),
        );
        let mut registry = registry.with_deleted_tenants(deleted_tenants);
        registry.default_level = input.default_level;
        let webhooks = build_tenant_webhooks(&registry, is_active, has_cordoned_namespace);
        let mut has_changed = webhooks != self.webhooks;
        let revision = self.revision + u64::from(has_changed);

        let mut observed_revisions = BTreeMap::new();
        for stored in &input.tenants {
            let previous = self.find_observed_revision(stored);
            has_changed |= previous.is_none();
            let observed =
                previous.unwrap_or(ObservedRevision { revision, version: stored.version });
            observed_revisions.insert(stored.tenant.name.clone(), observed);
        }
        let next = Self {
            registry,
            tenant_owners: input.tenant_owners,
            is_active,
            has_cordoned_namespace,
            webhooks,
            revision,
            activated_at: if is_active == self.is_active { self.activated_at } else { revision },
            observed_revisions,
        };
        (next, has_changed)
    }

    /// Returns None if this snapshot does not have the spec of `stored`.
    fn find_observed_revision(&self, stored: &StoredTenant) -> Option<ObservedRevision> {
        let name = &stored.tenant.name;
        self.registry.tenants.get(name).filter(|it| it.tenant.has_same_spec(&stored.tenant))?;
        self.observed_revisions.get(name).copied()
    }
}
