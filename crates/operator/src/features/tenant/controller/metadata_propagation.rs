//! Propagates a Tenant's metadata to existing pods, Services and EndpointSlices.
//!
//! These kinds are watched only while a Tenant has metadata for them or some remains to be removed.
//! The cache holds only a hash for each object.

use plimsoll_policy::tenant::{LabelsAndAnnotations, MetadataTarget, WorkloadKind};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::{ApiError, PatchType, ResourceEndpoint};
use plimsoll_runtime::informer::ListPager;
use plimsoll_runtime::informer::store::Change;
use plimsoll_runtime::throttled_log::log_failure;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::state::{Operation, TenantController};
use super::stores::{MetadataHash, run_writes};
use crate::features::tenant::cache::snapshot::TenantSnapshot;
use crate::features::tenant::metrics::ReconcileScope;
use crate::features::tenant::projections::AnnotatedObject;

const PAGE_SIZE: usize = 500;

pub(super) fn list_kinds(target: MetadataTarget) -> impl Iterator<Item = WorkloadKind> {
    WorkloadKind::ALL.into_iter().filter(move |kind| kind.metadata_target() == Some(target))
}

pub(super) fn get_endpoint(kind: WorkloadKind) -> ResourceEndpoint {
    let (group, plural) = kind.group_and_plural();
    ResourceEndpoint::new(group, "v1", plural).metadata_only()
}

pub(super) fn is_in_use(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
    target: MetadataTarget,
) -> bool {
    snapshot
        .registry
        .tenants
        .values()
        .any(|resolved| !resolved.tenant.get_propagated_metadata(target).is_empty())
        || controller
            .namespaces
            .read()
            .iter()
            .any(|(_, stored)| target.is_recorded_in(&stored.namespace.meta))
}

/// Whether any object in the namespace may have managed keys.
pub(super) fn may_have_managed_keys(
    controller: &TenantController,
    target: MetadataTarget,
    namespace: &str,
) -> bool {
    list_kinds(target).any(|kind| {
        let objects = controller.metadata_hashes[kind as usize].read();
        !objects.has_synced() || objects.iter_namespace(namespace).any(|(_, it)| it.0.is_some())
    })
}

/// Returns the namespace's Tenant, which may be empty, and the metadata that its objects must have.
/// Returns None if the objects must be left unchanged.
fn get_desired_metadata(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
    target: MetadataTarget,
    name: &str,
) -> Option<(Name, LabelsAndAnnotations)> {
    let stored = controller.namespaces.read().get("", name)?.clone();
    let (namespace, registry) = (&stored.namespace, &snapshot.registry);
    let is_recorded = target.is_recorded_in(&namespace.meta);
    match registry.find_namespace_tenant(name, &namespace.meta).map(|resolved| &resolved.tenant) {
        _ if namespace.is_terminating() => None,
        Some(tenant) if is_recorded || !tenant.get_propagated_metadata(target).is_empty() => {
            Some((tenant.name.as_str().into(), tenant.get_propagated_metadata(target).clone()))
        }
        // Metadata that a deleted Tenant propagated is kept.
        None if is_recorded
            && (namespace.tenant().is_none() || registry.settings.is_exempt(name)) =>
        {
            Some(Default::default())
        }
        _ => None,
    }
}

/// Enqueues the namespaces that record propagated metadata for `target`. Once the objects have been
/// listed, their reconciler can tell whether any of that metadata remains.
pub(super) fn enqueue_recorded_namespaces(controller: &TenantController, target: MetadataTarget) {
    for ((_, name), stored) in controller.namespaces.read().iter() {
        if target.is_recorded_in(&stored.namespace.meta) {
            controller.namespace_queue.add(name);
        }
    }
}

pub(super) fn handle_changes(
    controller: &TenantController,
    target: MetadataTarget,
    changes: &[Change<MetadataHash>],
) {
    let Some(snapshot) = controller.get_active_snapshot() else { return };
    for changes in changes.chunk_by(|left, right| left.key.0 == right.key.0) {
        let namespace = &changes[0].key.0;
        let Some((_, desired)) = get_desired_metadata(controller, &snapshot, target, namespace)
        else {
            continue;
        };
        let hash = desired.compute_hash();
        if changes.iter().flat_map(|change| &change.new).any(|new| new.0 != hash) {
            controller.propagation_queues[target as usize].add(namespace);
        } else if hash.is_none() {
            // This change may have removed the last managed keys in the namespace.
            controller.namespace_queue.add(namespace);
        }
    }
}

/// Returns false if the reconcile must be retried.
pub(super) async fn reconcile(
    controller: &TenantController,
    target: MetadataTarget,
    namespace: Name,
) -> bool {
    let Some(snapshot) = controller.get_active_snapshot() else { return true };
    let (tenant, desired) = get_desired_metadata(controller, &snapshot, target, &namespace).unzip();
    let mut result = Ok(());
    if let Some(desired) = &desired {
        controller.count_reconcile(ReconcileScope::Propagation(target));
        let hash = desired.compute_hash();
        for kind in list_kinds(target) {
            let hashes = &controller.metadata_hashes[kind as usize];
            if hashes.read().iter_namespace(&namespace).any(|(_, it)| it.0 != hash) {
                let endpoint = get_endpoint(kind).in_namespace(&namespace);
                result = result.and(patch_objects(controller, &endpoint, desired).await);
            }
        }
    }
    let error = result.as_ref().err().filter(|error| error.is_permanent());
    let failure = error.map(|error| format!("{} in namespace {namespace}: {error}", target.name()));
    failure.iter().for_each(|it| log_failure("failed to propagate a Tenant's metadata", it));

    // The namespace may have left the Tenant for which the last failure was recorded.
    let operation = Operation::PropagateMetadata(target, namespace);
    let failed_key = controller.failures.lock().keys().find(|key| key.1 == operation).cloned();
    if let Some((former_tenant, _)) = failed_key.filter(|key| Some(&key.0) != tenant.as_ref()) {
        controller.record_failure(&former_tenant, operation.clone(), None);
    }
    if let Some(tenant) = tenant.filter(|name| !name.is_empty()) {
        controller.record_failure(&tenant, operation, failure);
    }
    result.is_ok()
}

async fn patch_objects(
    controller: &TenantController,
    endpoint: &ResourceEndpoint,
    desired: &LabelsAndAnnotations,
) -> Result<(), ApiError> {
    let send_patch = async |(name, patch): (Name, Value)| match controller
        .client
        .patch(endpoint, &name, PatchType::Merge, &patch)
        .await
    {
        Err(error) if !error.is_not_found() => Err(error),
        Ok(IgnoredAny) | Err(_) => Ok(()),
    };
    let (mut pager, mut result) =
        (ListPager::new(&controller.client, endpoint.clone(), PAGE_SIZE), Ok(()));
    while pager.has_more() {
        let mut patches = Vec::new();
        let collect_patch = |AnnotatedObject { metadata: stored, .. }| {
            let mut metadata =
                stored.meta.build_merge_patch(&stored.meta.with_managed_entries(desired));
            if !metadata.is_empty() {
                metadata.insert("uid".into(), json!(stored.uid));
                patches.push((stored.name, json!({"metadata": metadata})));
            }
        };
        pager.visit_page(collect_patch).await?;
        let writes = Vec::from_iter(patches.into_iter().map(&send_patch));
        result = result.and(run_writes(writes).await);
    }
    result
}
