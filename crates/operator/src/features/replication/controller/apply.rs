//! Applies the rendered objects that differ. Each is recorded in the stored inventory first.

use std::collections::BTreeMap;
use std::mem;

use plimsoll_api::InventoryEntry;
use plimsoll_policy::replication::{
    Id, ObjectKey, OwnershipDecision, OwnershipRequest, RenderedObject, compute_digest,
    decide_ownership, format_username, ownership_metadata,
};
use plimsoll_runtime::Name;
use serde_json::json;

use super::impersonating_client::build_entry_endpoint;

use super::reconciler::Reconciler;
use super::watches::DriftState;
use crate::features::replication::counters::WriteVerb;
use plimsoll_runtime::client::ApiError;

/// No stored object has this version, so an apply with it either creates or fails with a conflict.
const CREATE_ONLY_RESOURCE_VERSION: &str = "1";

/// A rendered object that may differ from the stored object.
struct PendingApply {
    target: Name,
    object: RenderedObject,
    content_hash: String,
    /// The object's inventory entry before this attempt.
    previous_entry: Option<InventoryEntry>,
    /// `None` if the decision needs a live read.
    decision: Option<OwnershipDecision>,
    /// Whether the object is created without a prior read, which saves a call for most new objects.
    is_optimistic_create: bool,
}

impl Reconciler {
    pub(super) async fn apply_objects(
        &mut self,
        rendered: Vec<(Name, Vec<RenderedObject>)>,
    ) -> Result<(), ApiError> {
        for (target, objects) in &rendered {
            let watch_results = objects.iter().map(|it| {
                self.watches.watch_copies(it.kind.clone(), &it.plural, &it.key.namespace)
            });
            let failure = watch_results.filter_map(Result::err).last();
            self.record_failure(target, failure);
        }
        self.watches.wait_for_lists().await;
        let mut pending_applies = Vec::new();
        for (target, objects) in rendered {
            self.collect_pending_applies(target, objects, &mut pending_applies);
        }
        // An optimistic create that conflicts is repeated once, with a live read.
        while !pending_applies.is_empty() {
            let decided = self.decide_ownership(pending_applies).await;
            let recorded: Vec<_> = decided
                .into_iter()
                .filter_map(|(pending, decision)| self.record_intent(pending, decision))
                .collect();
            self.context.save_inventory(&self.handle).await?;
            pending_applies = self.write_objects(recorded).await;
        }
        Ok(())
    }

    fn collect_pending_applies(
        &mut self,
        target: Name,
        objects: Vec<RenderedObject>,
        pending_applies: &mut Vec<PendingApply>,
    ) {
        // The account is hashed too, because the ownership annotation names it.
        let account = format_username(&self.account_client.account);
        let digests: Vec<_> = objects
            .iter()
            .map(|it| compute_digest(format!("{account} {}", it.body).as_bytes()))
            .collect();
        let desired = objects
            .iter()
            .zip(&digests)
            .map(|(it, content_hash)| (it.key.clone(), content_hash.into()));
        self.due_targets.extend(
            self.desired_objects.set_target_objects(&target, desired.collect::<BTreeMap<_, _>>()),
        );
        let failed_keys = self
            .targets
            .get_mut(&target)
            .map(|it| mem::take(&mut it.failed_keys))
            .unwrap_or_default();

        for (object, content_hash) in objects.into_iter().zip(digests) {
            if self.desired_objects.get_writer(&object.key) != Some(&target) {
                continue;
            }
            let previous_entry = self.handle.inventory.lock().get(&object.key).cloned();
            let mut pending = PendingApply {
                target: target.clone(),
                object,
                content_hash,
                previous_entry,
                decision: None,
                is_optimistic_create: false,
            };
            match &pending.previous_entry {
                None if !self.is_enforcing || failed_keys.contains(&pending.object.key) => {}
                None => {
                    (pending.decision, pending.is_optimistic_create) =
                        (Some(OwnershipDecision::Create), true)
                }
                Some(previous_entry) => {
                    let entry = self.build_entry(&pending, previous_entry.clone());
                    let is_unchanged =
                        !entry.uid.is_empty() && entry.content == pending.content_hash;
                    match self.watches.get_drift_state(&entry) {
                        DriftState::InSync | DriftState::Unknown if is_unchanged => {
                            if self.is_enforcing {
                                self.handle.inventory.lock().set_entry(&pending.object.key, entry);
                            }
                            continue;
                        }
                        DriftState::InSync | DriftState::Drifted => {
                            pending.decision = Some(OwnershipDecision::Update {
                                uid: entry.uid,
                                is_adopted: entry.adopted,
                            });
                        }
                        DriftState::Missing | DriftState::Unknown => {}
                    }
                }
            }
            pending_applies.push(pending);
        }
    }

    /// Returns `base` with the object's identity, target and source.
    fn build_entry(
        &self,
        PendingApply { target, object, .. }: &PendingApply,
        base: InventoryEntry,
    ) -> InventoryEntry {
        InventoryEntry {
            api_version: object.kind.api_version.to_string(),
            kind: object.kind.kind.to_string(),
            resource: object.plural.to_string(),
            namespace: object.key.namespace.to_string(),
            name: object.key.name.to_string(),
            tenant: self.targets.get(target).map_or("", |it| it.target.tenant_name()).into(),
            target: target.to_string(),
            source: object.source.as_ref().map(ToString::to_string),
            ..base
        }
    }

    async fn decide_ownership(
        &mut self,
        pending_applies: Vec<PendingApply>,
    ) -> Vec<(PendingApply, OwnershipDecision)> {
        let reconciler = &*self;
        let lookups = pending_applies.into_iter().map(|mut pending| async move {
            let decision = match pending.decision.take() {
                Some(decision) => Ok(decision),
                None => reconciler.look_up_ownership(&pending).await,
            };
            (pending, decision)
        });
        let lookups = lookups.collect();
        let mut decided = Vec::new();
        for (pending, decision) in self.account_client.run_concurrently(lookups).await {
            match decision {
                Ok(decision) => decided.push((pending, decision)),
                Err(message) => self.record_apply_failure(&pending, &message),
            }
        }
        decided
    }

    async fn look_up_ownership(&self, pending: &PendingApply) -> Result<OwnershipDecision, String> {
        let (key, resource) = (
            &pending.object.key,
            build_entry_endpoint(&self.build_entry(pending, InventoryEntry::default())),
        );
        let existing = self.account_client.get_existing_object(&resource, &key.name).await;
        let existing = existing.map_err(|error| self.account_client.describe_read_error(&error))?;
        let request = OwnershipRequest {
            id: &self.handle.id,
            may_adopt: self.replication.spec.settings.adopt,
            is_co_owner: &|other, uid| self.is_shared_with(other, key, uid),
        };
        let decision =
            decide_ownership(&request, pending.previous_entry.as_ref(), existing.as_ref());
        if decision.is_err() && self.is_enforcing {
            // The recorded object with this key, if there was one, no longer exists.
            self.handle.inventory.lock().remove(key);
        }
        decision
    }

    fn is_shared_with(&self, other: &Id, key: &ObjectKey, uid: &str) -> bool {
        let Some(handle) = self.context.workers.lock().get(other).cloned() else { return false };
        let inventory = handle.inventory.lock();
        inventory.owner().service_account == self.account_client.account
            && inventory.get(key).is_some_and(|entry| entry.uid == uid && !entry.adopted)
    }

    fn record_apply_failure(
        &mut self,
        PendingApply { target, object, .. }: &PendingApply,
        message: &str,
    ) {
        if let Some(target_state) = self.targets.get_mut(target) {
            target_state.diagnostics.failures.push(format!("{}: {message}", object.key));
            target_state.failed_keys.insert(object.key.clone());
        }
    }

    /// Adds the object to the inventory. Returns `None` if the object must not be written.
    fn record_intent(
        &mut self,
        pending: PendingApply,
        decision: OwnershipDecision,
    ) -> Option<(PendingApply, InventoryEntry)> {
        let (key, capacity) = (&pending.object.key, self.handle.id.max_objects());
        let (verb, uid, adopted) = match decision {
            OwnershipDecision::Create => ("create", String::new(), false),
            OwnershipDecision::Update { uid, is_adopted }
                if pending.previous_entry.is_none() && is_adopted =>
            {
                ("adopt", uid, true)
            }
            OwnershipDecision::Update { uid, is_adopted } => ("update", uid, is_adopted),
        };
        if !self.is_enforcing {
            self.targets
                .get_mut(&pending.target)?
                .diagnostics
                .pending
                .push(format!("{verb} {key}"));
            return None;
        }
        if pending.previous_entry.is_none() && self.handle.inventory.lock().len() >= capacity {
            self.record_apply_failure(
                &pending,
                &format!("a {} may manage at most {capacity} objects", self.handle.id.kind()),
            );
            return None;
        }
        // Reusing the entry of a recorded object avoids an inventory write before the object's write.
        let base_entry = pending
            .previous_entry
            .clone()
            .filter(|previous_entry| previous_entry.uid == uid)
            .unwrap_or_default();
        let entry = self.build_entry(&pending, InventoryEntry { uid, adopted, ..base_entry });
        self.handle.inventory.lock().set_entry(key, entry.clone());
        Some((pending, entry))
    }

    /// Returns the optimistic creates whose object already exists.
    async fn write_objects(
        &mut self,
        recorded: Vec<(PendingApply, InventoryEntry)>,
    ) -> Vec<PendingApply> {
        let reconciler = &*self;
        let writes = recorded.into_iter().map(|(pending, entry)| async move {
            let result = reconciler.write_object(&pending, entry).await;
            (pending, result)
        });
        let writes = writes.collect();
        let mut conflicting = Vec::new();
        for (pending, result) in self.account_client.run_concurrently(writes).await {
            if pending.is_optimistic_create
                && result.as_ref().is_err_and(|it| matches!(it.code(), Some(400..500)))
            {
                // No object was created, and the account may lack the permission to verify that later.
                self.handle.inventory.lock().remove(&pending.object.key);
            }
            match result {
                Ok(()) => {}
                Err(error) if error.is_conflict() && pending.is_optimistic_create => {
                    conflicting.push(PendingApply { is_optimistic_create: false, ..pending });
                }
                Err(error) => {
                    let hint = if error.is_field_manager_conflict() {
                        "another manager owns a field, which settings.force would take: "
                    } else {
                        ""
                    };
                    let message = self.account_client.describe_write_error(&error);
                    self.record_apply_failure(&pending, &format!("{hint}{message}"));
                }
            }
        }
        conflicting
    }

    async fn write_object(
        &self,
        pending: &PendingApply,
        mut entry: InventoryEntry,
    ) -> Result<(), ApiError> {
        let (account_client, key) = (&self.account_client, &pending.object.key);
        let mut body = ownership_metadata::add_ownership_metadata(
            pending.object.body.clone(),
            &account_client.id,
            &account_client.account,
            entry.adopted,
        );
        match entry.uid.as_str() {
            "" => body["metadata"]["resourceVersion"] = CREATE_ONLY_RESOURCE_VERSION.into(),
            uid => body["metadata"]["uid"] = json!(uid),
        }
        self.context.count_write(WriteVerb::Apply);
        let force = self.replication.spec.settings.force;
        let resource = build_entry_endpoint(&entry);
        let stored = match account_client.apply(&resource, &key.name, &body, force).await {
            // A created object is repaired with force, unless another replication owns the field.
            Err(error)
                if error.is_field_manager_conflict() && !entry.adopted && !entry.uid.is_empty() =>
            {
                let existing = account_client.get_existing_object(&resource, &key.name).await?;
                // A conflict names its field managers only in the message.
                let message = error.to_string();
                if existing.is_none_or(|existing| {
                    existing.is_conflict_with_co_owner(&account_client.id, &message)
                }) {
                    return Err(error);
                }
                self.context.count_write(WriteVerb::Apply);
                account_client.apply(&resource, &key.name, &body, true).await?
            }
            result => result?,
        };
        self.watches.record_apply_response(&mut entry, stored);
        entry.content.clone_from(&pending.content_hash);
        self.handle.inventory.lock().set_entry(key, entry);
        Ok(())
    }
}
