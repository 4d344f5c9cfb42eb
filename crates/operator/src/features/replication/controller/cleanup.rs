//! Deletes or releases the objects in an inventory.
//!
//! Replications have no finalizer, which would block their deletion after an uninstall. The
//! inventory has everything that the cleanup needs, and is deleted when the cleanup is done.

use plimsoll_api::{InventoryEntry, InventoryOwner};
use plimsoll_policy::replication::ownership_metadata::build_release_patch;
use plimsoll_policy::replication::{ObjectKey, PruneAction, decide_prune_action};
use plimsoll_runtime::client::{ApiError, PatchType};
use plimsoll_runtime::controller::managed_object::{ObjectIdentity, prune_object};
use serde::de::IgnoredAny;
use serde_json::json;

use super::context::ReplicationContext;
use super::impersonating_client::{ImpersonatingClient, build_entry_endpoint};
use super::served_versions::ServedVersionCache;
use super::status::emit_event;
use super::worker_handle::WorkerHandle;
use crate::features::replication::cache::fetch_replication;
use crate::features::replication::counters::WriteVerb;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CleanupPolicy {
    Prune,
    /// The object keeps its content, and loses its ownership metadata and its guard.
    Release,
}

pub(super) enum CleanupResult {
    Done,
    /// The inventory's replication exists, although the store does not have it.
    WatchLags,
    Blocked {
        blocker: String,
        failure_count: usize,
    },
}

/// `has_successor` is true if a new replication has the name of the deleted one.
pub(super) async fn clean_up_deleted_replication(
    context: &ReplicationContext,
    handle: &WorkerHandle,
    has_successor: bool,
) -> Result<CleanupResult, ApiError> {
    // The inventory may be newer than the store.
    let live = fetch_replication(context.client(), &handle.id).await?;
    handle.record_deletions();
    live.iter().for_each(|live| handle.inventory.lock().record_deletion_policy(live, false));
    let mut owner = handle.inventory.lock().owner().clone();
    if live.is_some_and(|live| live.uid == owner.uid && !live.is_terminating) {
        return Ok(CleanupResult::WatchLags);
    }
    if owner.pruning_on_delete && !owner.has_ended {
        let message = "it was deleted while no replica watched, so its objects are kept in case \
                       pruningOnDelete was turned off first; to prune them, create it again with \
                       settings.adopt and delete it";
        emit_event(context, &handle.id, &owner.uid, (true, "PruningSkipped", message.into()));
        (owner.pruning_on_delete, owner.has_ended) = (false, true);
        handle.inventory.lock().set_owner(owner.clone());
    }

    // A successor may need the same objects, so it does not wait for a blocked prune.
    let is_pruning_abandoned = has_successor && !owner.blocker.is_empty();
    let policy = match owner.pruning_on_delete && !is_pruning_abandoned {
        true => CleanupPolicy::Prune,
        false => CleanupPolicy::Release,
    };
    let account = owner.service_account.clone();
    let account_client = ImpersonatingClient::new(context.client(), &handle.id, account);
    let entries = retain_writable_entries(context, handle);
    let failures = clean_up_objects(context, handle, &account_client, entries, policy).await;
    let (failure_count, blocker) = (failures.len(), failures.into_iter().min());
    if let Some(blocker) = blocker.clone().filter(|blocker| *blocker != owner.blocker) {
        emit_event(context, &handle.id, &owner.uid, (true, "PruningBlocked", blocker.clone()));
        handle.inventory.lock().set_owner(InventoryOwner { blocker, ..owner });
    }
    context.save_inventory(handle).await?;
    Ok(blocker
        .map_or(CleanupResult::Done, |blocker| CleanupResult::Blocked { blocker, failure_count }))
}

/// Removes the entries in deleted and terminating namespaces, and returns the others.
fn retain_writable_entries(
    context: &ReplicationContext,
    handle: &WorkerHandle,
) -> Vec<InventoryEntry> {
    let (mut inventory, tenant_index) = (handle.inventory.lock(), context.tenant_index.read());
    let entries = inventory.iter().map(|(_, entry)| entry.clone());
    let (writable, unwritable): (Vec<_>, Vec<_>) =
        entries.partition(|it| it.namespace.is_empty() || tenant_index.is_active(&it.namespace));
    unwritable.iter().for_each(|entry| inventory.remove(&entry.into()));
    writable
}

/// Removes each entry whose cleanup succeeds from the inventory. Returns a message for each other.
pub(super) async fn clean_up_objects(
    context: &ReplicationContext,
    handle: &WorkerHandle,
    account_client: &ImpersonatingClient,
    entries: Vec<InventoryEntry>,
    policy: CleanupPolicy,
) -> Vec<String> {
    let mut versions = ServedVersionCache::default();
    let (mut resolved_entries, mut failures) = (Vec::new(), Vec::new());
    for mut entry in entries {
        match versions.update_api_version(context.client(), &mut entry).await {
            Ok(()) => resolved_entries.push(entry),
            Err(message) => {
                failures.push(format!("{} cannot be pruned: {message}", ObjectKey::from(&entry)));
            }
        }
    }
    let calls = resolved_entries.into_iter().map(|entry| async move {
        let key = ObjectKey::from(&entry);
        // A forbidden release is not retried: stale ownership metadata guards nothing, and the
        // account is unlikely to regain its permissions.
        if let Err(error) = clean_up_object(context, account_client, &key, &entry, policy).await
            && !(policy == CleanupPolicy::Release && error.is_forbidden())
        {
            let message = account_client.describe_write_error(&error);
            return Some(format!("{key} cannot be pruned: {message}"));
        }
        handle.inventory.lock().remove(&key);
        None
    });
    failures.extend(account_client.run_concurrently(calls.collect()).await.into_iter().flatten());
    failures
}

/// Each write requires the resource version that was read, so that it cannot affect a new owner or
/// an unrelated object with the same name.
async fn clean_up_object(
    context: &ReplicationContext,
    account_client: &ImpersonatingClient,
    key: &ObjectKey,
    entry: &InventoryEntry,
    policy: CleanupPolicy,
) -> Result<(), ApiError> {
    let (ImpersonatingClient { id, client, .. }, name) = (account_client, key.name.as_str());
    let endpoint = build_entry_endpoint(entry);
    let Some(existing) = account_client.get_existing_object(&endpoint, name).await? else {
        return Ok(());
    };
    let (uid, resource_version) = (existing.uid.as_str(), existing.resource_version.as_str());
    match (decide_prune_action(id, entry, &existing), policy) {
        (PruneAction::Skip, _) => Ok(()),
        (_, CleanupPolicy::Release) => {
            context.count_write(WriteVerb::Release);
            let patch = build_release_patch(id, &existing.labels, resource_version);
            client.patch(&endpoint, name, PatchType::Merge, &patch).await.map(|IgnoredAny| ())
        }
        (PruneAction::Delete, _) => {
            context.count_write(WriteVerb::Delete);
            let identity = ObjectIdentity { name, uid, resource_version: Some(resource_version) };
            prune_object(client, &endpoint, identity).await
        }
        (PruneAction::RemoveFields, _) => {
            context.count_write(WriteVerb::RemoveFields);
            let metadata = json!({"name": name, "uid": uid, "resourceVersion": resource_version});
            let empty_manifest =
                json!({"apiVersion": entry.api_version, "kind": entry.kind, "metadata": metadata});
            account_client.apply(&endpoint, name, &empty_manifest, false).await.map(drop)
        }
    }
}
