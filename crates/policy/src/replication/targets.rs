//! Selects a plan's targets from the [`TenantIndex`], and detects the changes that affect them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::CompactString;
use plimsoll_api::ReplicationScope;

use super::{Namespace, Plan, Target, Tenant, TenantIndex};

impl Plan {
    fn selects_tenant(&self, tenant_index: &TenantIndex, name: &str, tenant: &Tenant) -> bool {
        match self.id.is_global() {
            true => {
                self.scope != ReplicationScope::None && self.tenant_selector.matches(&tenant.labels)
            }
            false => tenant_index
                .get_tenant_label(&self.id.namespace)
                .is_some_and(|own_tenant| own_tenant == name),
        }
    }

    /// Returns the selected Tenants, sorted by name.
    pub fn list_tenants<'a>(
        &self,
        tenant_index: &'a TenantIndex,
    ) -> Vec<(&'a CompactString, &'a Arc<Tenant>)> {
        let tenants = tenant_index.tenants.iter();
        tenants.filter(|(name, tenant)| self.selects_tenant(tenant_index, name, tenant)).collect()
    }

    /// Returns the namespaces that a TenantResource may read from, or `None` for a
    /// GlobalTenantResource, which is unrestricted.
    pub fn list_allowed_namespaces(
        &self,
        tenant_index: &TenantIndex,
    ) -> Option<BTreeSet<CompactString>> {
        let own_tenant = tenant_index.get_tenant_label(&self.id.namespace).into_iter();
        let members = own_tenant.flat_map(|tenant| tenant_index.list_members(tenant));
        (!self.id.is_global()).then(|| members.map(|(name, _)| name.clone()).collect())
    }

    /// Returns the targets by namespace or Tenant name. The single target of scope `None` has the
    /// empty name.
    pub fn list_targets(&self, tenant_index: &TenantIndex) -> BTreeMap<CompactString, Target> {
        let all_groups = Target { group_mask: u128::MAX, ..Target::default() };
        let mut targets = BTreeMap::new();
        if self.scope == ReplicationScope::None {
            targets.insert(CompactString::default(), all_groups.clone());
        }
        for (name, tenant) in self.list_tenants(tenant_index) {
            let target =
                Target { tenant: Some((name.clone(), tenant.clone())), ..all_groups.clone() };
            if self.scope == ReplicationScope::Tenant {
                targets.insert(name.clone(), target);
                continue;
            }
            for (name, namespace) in tenant_index.list_members(name) {
                let group_mask = self.compute_group_mask(namespace);
                if group_mask != 0 {
                    let namespace = Some((name.clone(), namespace.clone()));
                    targets
                        .insert(name.clone(), Target { namespace, group_mask, ..target.clone() });
                }
            }
        }
        targets
    }

    fn compute_group_mask(&self, namespace: &Namespace) -> u128 {
        let groups = self.groups.iter().enumerate().filter(|_| !namespace.is_terminating);
        let selecting =
            groups.filter(|(_, group)| group.namespace_selector.matches(&namespace.labels));
        selecting.fold(0, |mask, (index, _)| mask | 1 << index)
    }

    /// Whether the states `old` and `new` of a target render the same objects.
    pub fn renders_identically(&self, old: &Target, new: &Target) -> bool {
        (old.group_mask, old.tenant_name()) == (new.group_mask, new.tenant_name())
            && (!self.reads_tenant || old.tenant == new.tenant)
            && (!self.reads_namespace || old.namespace == new.namespace)
    }

    /// Whether this change of the Tenant `name` requires a reconcile.
    pub fn is_affected_by_tenant(
        &self,
        tenant_index: &TenantIndex,
        name: &str,
        states: [Option<&Tenant>; 2],
    ) -> bool {
        let [old, new] =
            states.map(|it| it.filter(|tenant| self.selects_tenant(tenant_index, name, tenant)));
        match old.zip(new) {
            Some((old, new)) => self.reads_tenant && old != new,
            None => old.or(new).is_some(),
        }
    }

    /// Whether this change of the namespace `name` requires a reconcile.
    pub fn is_affected_by_namespace(
        &self,
        tenant_index: &TenantIndex,
        name: &str,
        [old, new]: [Option<&Namespace>; 2],
    ) -> bool {
        let is_selected = |namespace: &Namespace| {
            let tenant = namespace
                .tenant()
                .and_then(|namespace| tenant_index.tenants.get_key_value(namespace));
            tenant.is_some_and(|(name, tenant)| self.selects_tenant(tenant_index, name, tenant))
        };
        let get_selection_state = |namespace: &Namespace| {
            (
                namespace.tenant().map(CompactString::from),
                namespace.is_terminating,
                self.compute_group_mask(namespace),
            )
        };
        let is_relevant = name == self.id.namespace || old.into_iter().chain(new).any(is_selected);
        self.scope == ReplicationScope::Namespace
            && is_relevant
            && (old.map(get_selection_state) != new.map(get_selection_state)
                || self.reads_namespace)
    }
}
