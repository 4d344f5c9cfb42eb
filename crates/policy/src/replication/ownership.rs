//! Decides whether a replication may update or delete an existing object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::InventoryEntry;

use super::ownership_metadata::{MetadataMap, Owner};
use super::{Id, ownership_metadata};

/// The metadata of a stored object, from the viewpoint of one replication.
#[derive(Debug, Default, PartialEq)]
pub struct ExistingObject {
    pub uid: String,
    pub resource_version: String,
    pub labels: MetadataMap,
    owners: Vec<Owner>,
    /// Whether the replication's field manager has applied any field of the object.
    has_applied: bool,
}

impl ExistingObject {
    pub fn new(metadata: ObjectMeta, id: &Id) -> Self {
        let own_manager = ownership_metadata::build_field_manager(id);
        let has_applied = ownership_metadata::hash_managed_fields(&metadata)
            .any(|(manager, _)| manager == own_manager);
        Self {
            has_applied,
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            owners: ownership_metadata::parse_owners(&metadata.annotations.unwrap_or_default())
                .collect(),
        }
    }

    /// Whether `conflict_message`, from a server-side apply, names another replication that
    /// manages the object. Forcing that field would make the two overwrite each other forever.
    pub fn is_conflict_with_co_owner(&self, id: &Id, conflict_message: &str) -> bool {
        self.owners.iter().any(|Owner { id: other, .. }| {
            other != id
                && self.labels.contains_key(&ownership_metadata::build_owner_key(other))
                && conflict_message.contains(&ownership_metadata::build_field_manager(other))
        })
    }

    fn is_annotated_as_created_by(&self, id: &Id) -> bool {
        self.has_applied && self.owners.iter().any(|it| it.id == *id && it.has_created)
    }

    /// Capsule's copy belongs wholly to the replication that replaces Capsule's. If it counted as
    /// adopted, pruning would leave an empty object, and an empty NetworkPolicy blocks all traffic.
    fn was_created_by_capsule(&self) -> bool {
        self.labels.get("projectcapsule.dev/created-by").is_some_and(|it| it == "replications")
    }

    fn is_recorded_in(&self, entry: &InventoryEntry, id: &Id) -> bool {
        entry.uid == self.uid || (entry.uid.is_empty() && self.is_annotated_as_created_by(id))
    }
}

pub struct OwnershipRequest<'a> {
    pub id: &'a Id,
    pub may_adopt: bool,
    /// Whether the given replication uses the same account, and its inventory records that it
    /// created the given UID.
    pub is_co_owner: &'a dyn Fn(&Id, &str) -> bool,
}

#[derive(Debug, PartialEq)]
pub enum OwnershipDecision {
    Create,
    Update { uid: String, is_adopted: bool },
}

/// Decides how to write an object. `entry` must predate this write attempt.
pub fn decide_ownership(
    OwnershipRequest { id, may_adopt, is_co_owner }: &OwnershipRequest<'_>,
    entry: Option<&InventoryEntry>,
    existing: Option<&ExistingObject>,
) -> Result<OwnershipDecision, String> {
    let Some(existing) = existing else { return Ok(OwnershipDecision::Create) };
    let update =
        |is_adopted| Ok(OwnershipDecision::Update { uid: existing.uid.clone(), is_adopted });
    if let Some(entry) = entry.filter(|entry| existing.is_recorded_in(entry, id)) {
        return update(entry.adopted);
    }
    let mut others = existing.owners.iter().filter(|owner| owner.id != **id);
    match (may_adopt, existing.is_annotated_as_created_by(id)) {
        _ if others.any(|owner| is_co_owner(&owner.id, &existing.uid)) => update(false),
        (true, was_created) => update(!was_created && !existing.was_created_by_capsule()),
        (false, true) => Err("the object was created by an earlier replication of this name; set \
                              settings.adopt to manage it again"
            .into()),
        (false, false) => {
            Err("the object exists, and no replication created it with this account; delete \
                               it, or set settings.adopt"
                .into())
        }
    }
}

/// How to prune an object.
#[derive(Debug, PartialEq)]
pub enum PruneAction {
    /// The object is not the recorded one: another object has reused the name.
    Skip,
    Delete,
    /// The object is adopted or has another owner, so only this replication's fields are removed.
    RemoveFields,
}

pub fn decide_prune_action(
    id: &Id,
    entry: &InventoryEntry,
    existing: &ExistingObject,
) -> PruneAction {
    if !existing.is_recorded_in(entry, id) {
        PruneAction::Skip
    } else if entry.adopted || existing.owners.iter().any(|it| it.id != *id) {
        PruneAction::RemoveFields
    } else {
        PruneAction::Delete
    }
}
