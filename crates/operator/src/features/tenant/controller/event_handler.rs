//! Maps each change to the queue items that it affects.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use plimsoll_policy::tenant::{
    ClassKind, ManagedKind, MetadataTarget, ObservedObject, ResolvedTenant, TenantRegistry,
};
use plimsoll_runtime::informer::store::Change;

use super::state::{NamespaceState, TenantController};
use super::stores::TenantNamespace;
use super::{creator_binding, status};
use crate::features::tenant::cache::snapshot::TenantSnapshot;

pub(super) fn handle_namespace_change(
    controller: &TenantController,
    change: &Change<TenantNamespace>,
) {
    let Change { key: (_, name), old, new } = change;
    let [old_tenant, new_tenant] = [old, new].map(|it| it.as_ref()?.namespace.tenant());
    if old_tenant != new_tenant {
        let mut members = controller.members.lock();
        if let Some(tenant) = old_tenant {
            members.remove(&(tenant.into(), name.clone()));
        }
        members.extend(new_tenant.map(|tenant| (tenant.into(), name.clone())));
        controller.propagation_queues.iter().for_each(|queue| queue.add(name));
    }
    if old_tenant.is_none() && new_tenant.is_some() && controller.has_synced.load(Relaxed) {
        // The owner's next request probably needs this namespace.
        controller.namespace_queue.add_urgent(name);
    } else if change.differs(|old, new| old.namespace.has_same_metadata(&new.namespace)) {
        controller.namespace_queue.add(name);
    }

    let snapshot = controller.cache.current_snapshot();
    let resolved = snapshot.as_ref().and_then(|it| it.registry.tenants.get(new_tenant?));
    let is_uncovered = |stored: &TenantNamespace| {
        resolved.is_some_and(|it| it.tenant.is_uncovered(&stored.namespace.meta.labels))
    };
    let has_same_status = |old: &TenantNamespace, new: &TenantNamespace| {
        old.deletion_blocker == new.deletion_blocker && is_uncovered(old) == is_uncovered(new)
    };
    if old_tenant != new_tenant || change.differs(has_same_status) {
        old_tenant.into_iter().chain(new_tenant).for_each(|it| controller.status_queue.add(it));
    }

    for target in MetadataTarget::ALL {
        let is_recorded = |it: &TenantNamespace| target.is_recorded_in(&it.namespace.meta);
        if old.as_deref().is_some_and(is_recorded) && !new.as_deref().is_some_and(is_recorded) {
            controller.required_watches_changed.notify_one();
        }
    }
}

pub(super) fn handle_managed_object_change(
    controller: &TenantController,
    kind: ManagedKind,
    change: &Change<ObservedObject>,
) {
    let Change { key: (namespace, name), old, new } = change;
    let Some(snapshot) = controller.get_active_snapshot() else { return };
    // A reconciler checks the response to its own write, so that is not drift.
    let is_own_write = controller.stores.read(kind).is_from_response();
    let has_drifted = !is_own_write && change.differs(ObservedObject::has_same_content);
    if kind != ManagedKind::GlobalResourceQuota {
        if has_drifted {
            controller.namespace_queue.add(namespace);
        }
        if kind == ManagedKind::RoleBinding && snapshot.registry.tenants.is_empty() {
            controller.creator_binding_queue.add("");
        }
        return;
    }
    // A budget that was just created has no status, so nothing that waits for it can proceed.
    if is_own_write && old.is_none() {
        return;
    }
    // A GlobalResourceQuota can conflict with a budget of any Tenant whose name is a prefix of its
    // name.
    let prefixes = name.match_indices('-').map(|(end, _)| &name[..end]);
    let tenants = prefixes.filter(|prefix| snapshot.registry.tenants.contains_key(*prefix));
    let owners = old.iter().chain(new).filter_map(|quota| quota.get_owning_tenant());
    for tenant in BTreeSet::from_iter(tenants.chain(owners)) {
        if has_drifted {
            controller.budget_queue.add(tenant);
        }
        if change.differs(|old, new| old.is_counted == new.is_counted && old.owner == new.owner) {
            controller.enqueue_members(tenant, &controller.namespace_queue);
        }
        if change.differs(|old, new| old.not_ready_message == new.not_ready_message) {
            controller.status_queue.add(tenant);
        }
    }
}

pub(super) fn enqueue_all(controller: &TenantController, snapshot: &TenantSnapshot) {
    let mut names = Vec::new();
    for kind in ManagedKind::ALL {
        let objects = controller.stores.read(kind);
        names.extend(objects.iter().filter(|it| it.1.tenant.is_some()).map(|it| it.0.0.clone()));
    }
    names.extend(controller.namespaces.read().iter().map(|((_, name), _)| name.clone()));
    for name in names.iter().filter(|name| !name.is_empty()) {
        controller.namespace_queue.add(name);
        controller.propagation_queues.iter().for_each(|queue| queue.add(name));
    }
    let budgets = controller.stores.list_in_namespace(ManagedKind::GlobalResourceQuota, "");
    let tenants = snapshot.registry.tenants.keys().map(String::as_str);
    for tenant in tenants.chain(budgets.iter().filter_map(|it| it.get_owning_tenant())) {
        controller.budget_queue.add(tenant);
        controller.status_queue.add(tenant);
    }
    controller.creator_binding_queue.add("");
}

pub(super) fn handle_class_change(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
    kind: ClassKind,
) {
    let affected = snapshot.registry.tenants.iter().filter(|(_, it)| it.tenant.restricts(kind));
    affected.for_each(|(name, _)| controller.status_queue.add(name));
}

pub(super) fn handle_registration_change(controller: &TenantController, snapshot: &TenantSnapshot) {
    for (name, outcome) in controller.outcomes.lock().iter() {
        if outcome.state == NamespaceState::AwaitsWebhooks {
            controller.namespace_queue.add(name);
        }
    }
    let cache = &controller.cache;
    let is_registration_failing = cache.is_suspended() || cache.find_registration_error().is_some();
    for ((_, name), stored) in cache.tenants.read().iter() {
        if is_registration_failing || !stored.is_ready() {
            controller.status_queue.add(name);
        }
    }
    if creator_binding::needs_reconcile(controller, snapshot) {
        controller.creator_binding_queue.add("");
    }
}

pub(super) fn enqueue_snapshot_changes(
    controller: &TenantController,
    old: &Arc<TenantSnapshot>,
    new: &Arc<TenantSnapshot>,
) {
    if Arc::ptr_eq(old, new) {
        return;
    }
    enqueue_changed_tenants(controller, &old.registry, &new.registry);
    for ((_, name), stored) in controller.cache.tenants.read().iter() {
        if !stored.has_name_label {
            controller.budget_queue.add(name);
        }
    }
    for ((_, name), stored) in controller.cache.owners.read().iter() {
        if stored.status.as_ref() != Some(&status::build_owner_status(controller, new, stored)) {
            controller.owner_status_queue.add(name);
        }
    }
    if creator_binding::needs_reconcile(controller, new) {
        controller.creator_binding_queue.add("");
    }
}

fn enqueue_changed_tenants(
    controller: &TenantController,
    old: &TenantRegistry,
    new: &TenantRegistry,
) {
    let has_new_exemptions = old.settings.exempt_namespaces() != new.settings.exempt_namespaces();
    let affects_namespaces = has_new_exemptions || !old.has_same_defaults(new);
    let affects_statuses = affects_namespaces || old.settings.errors != new.settings.errors;
    let deleted = old.tenants.keys().filter(|name| !new.tenants.contains_key(*name));
    for name in new.tenants.keys().chain(deleted) {
        let versions = old.tenants.get(name).zip(new.tenants.get(name));
        let differs = |is_same: &dyn Fn(&ResolvedTenant, &ResolvedTenant) -> bool| {
            !versions.is_some_and(|(old, new)| Arc::ptr_eq(old, new) || is_same(old, new))
        };
        if affects_statuses || differs(&|_, _| false) {
            controller.status_queue.add(name);
        }
        if affects_namespaces || differs(&ResolvedTenant::has_same_namespace_requirements) {
            controller.enqueue_members(name, &controller.namespace_queue);
        }
        for target in MetadataTarget::ALL {
            let has_same_metadata = |old: &ResolvedTenant, new: &ResolvedTenant| {
                old.tenant.get_propagated_metadata(target)
                    == new.tenant.get_propagated_metadata(target)
            };
            if has_new_exemptions || differs(&has_same_metadata) {
                controller.enqueue_members(name, &controller.propagation_queues[target as usize]);
            }
        }
        if differs(&|old, new| {
            old.tenant.uid == new.tenant.uid && old.tenant.budgets == new.tenant.budgets
        }) {
            controller.budget_queue.add(name);
        }
    }
}
