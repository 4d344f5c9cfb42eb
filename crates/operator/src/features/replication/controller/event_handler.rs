//! Notifies the workers that a change of a replication, Tenant, namespace or webhook affects.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use plimsoll_api::TENANT_LABEL;
use plimsoll_policy::common::count_limit::TENANT_RESOURCES;
use plimsoll_policy::replication::{Id, Namespace, Plan, Replication, Tenant, TenantIndex};
use plimsoll_runtime::informer::store::Change;

use super::context::ReplicationContext;
use crate::cache::namespaces::CachedNamespace;
use crate::features::replication::webhooks::list_registered_resources;

pub(super) fn handle_replication_changes(
    context: &ReplicationContext,
    changes: &[Change<Replication>],
) {
    let mut created_or_deleted_counts = BTreeMap::<&str, usize>::new();
    for change in changes {
        let id = Id::new(&change.key.0, &change.key.1);
        if change.differs(Replication::has_same_spec) {
            // After a gap in the watch, the cached state may not be the object's final state.
            let is_from_relist = context.get_store(&id).read().is_from_relist();
            let deleted = change.get_deleted_object(|it| &it.uid).filter(|_| !is_from_relist);
            let worker = context.get_or_create_worker(&id);
            worker.record_change(|pending| pending.deleted_replications.extend(deleted.cloned()));
        }
        if change.differs(Replication::has_same_readiness) {
            notify_siblings(context, &id, |sibling| sibling.depends_on(&id));
        }
        if change.differs(|old, new| old.uid == new.uid) && !id.is_global() {
            *created_or_deleted_counts.entry(&change.key.0).or_default() += 1;
        }
    }
    // In a namespace near its limit, a create or delete can change which TenantResources are active.
    for (namespace, change_count) in created_or_deleted_counts {
        let count = context.tenant_resources.read().iter_namespace(namespace).count();
        if count + change_count > TENANT_RESOURCES.max_count {
            notify_siblings(context, &Id::new(namespace, ""), |_| true);
        }
    }
    context.supervisor_notified.notify_one();
}

/// Notifies the matching replications that have the kind and namespace of `id`.
fn notify_siblings(context: &ReplicationContext, id: &Id, is_match: impl Fn(&Replication) -> bool) {
    let store = context.get_store(id).read();
    let siblings = store.iter_namespace(&id.namespace).filter(|(_, it)| is_match(it));
    let ids = Vec::from_iter(siblings.map(|(_, sibling)| sibling.id.clone()));
    // `remove_worker` reads the store under the lock of `workers`.
    drop(store);
    ids.iter().for_each(|id| context.get_or_create_worker(id).notify());
}

pub(super) fn handle_tenant_changes(context: &ReplicationContext, changes: &[Change<Tenant>]) {
    update_tenant_index(context, changes, TenantIndex::set_tenant, Plan::is_affected_by_tenant);
    context.index_sync_state.send_if_modified(|it| !mem::replace(&mut it.has_tenants, true));
}

pub(super) fn handle_namespace_changes(
    context: &ReplicationContext,
    changes: &[Change<CachedNamespace>],
) {
    // For a namespace without a Tenant, only `is_terminating` matters.
    let without_tenant = [false, true]
        .map(|is_terminating| Arc::new(Namespace { is_terminating, ..Namespace::default() }));
    let project = |namespace: &Arc<CachedNamespace>| match namespace.labels.get(TENANT_LABEL) {
        None => without_tenant[usize::from(namespace.is_terminating)].clone(),
        Some(_) => Arc::new(Namespace {
            labels: namespace.labels.clone(),
            annotations: namespace.annotations.clone(),
            is_terminating: namespace.is_terminating,
        }),
    };
    let changes = changes.iter().filter_map(|Change { key, old, new }| {
        let [old, new] = [old, new].map(|namespace| namespace.as_ref().map(project));
        (old != new).then(|| Change { key: key.clone(), old, new })
    });
    let changes = Vec::from_iter(changes);
    update_tenant_index(
        context,
        &changes,
        TenantIndex::set_namespace,
        Plan::is_affected_by_namespace,
    );
    context.index_sync_state.send_if_modified(|it| !mem::replace(&mut it.has_namespaces, true));
}

fn update_tenant_index<V>(
    context: &ReplicationContext,
    changes: &[Change<V>],
    set_entry: fn(&mut TenantIndex, &str, Option<Arc<V>>),
    is_affected: fn(&Plan, &TenantIndex, &str, [Option<&V>; 2]) -> bool,
) {
    if changes.is_empty() {
        return;
    }
    let mut tenant_index = context.tenant_index.write();
    for change in changes {
        set_entry(&mut tenant_index, &change.key.1, change.new.clone());
    }
    for worker in context.workers.lock().values() {
        let Some(plan) = worker.plan.lock().clone() else { continue };
        let affects_plan = |Change { key, old, new }: &Change<V>| {
            is_affected(&plan, &tenant_index, &key.1, [old.as_deref(), new.as_deref()])
        };
        if changes.iter().any(affects_plan) {
            worker.record_change(|pending| pending.has_tenant_index_changed = true);
        }
    }
}

pub(super) fn handle_registration_change(context: &ReplicationContext) {
    let new = list_registered_resources(&context.replications.context);
    let old = mem::replace(&mut *context.registered_resources.lock(), new.clone());
    let changed_resources = &old ^ &new;
    for worker in context.workers.lock().values() {
        if !worker.guarded_resources.lock().is_disjoint(&changed_resources) {
            worker.notify();
        }
    }
}
