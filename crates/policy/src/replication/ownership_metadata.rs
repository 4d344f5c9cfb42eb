//! The ownership labels and annotations of replicated objects, and the checks of the webhook that
//! protects those objects.
//!
//! Each owning replication has its own label and annotation key, so owners never conflict. Deleting
//! a replication removes its labels and keeps its annotations.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::AccountReference;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::merge::merge_json;
use super::{Id, compute_digest, format_username};

pub(crate) const OWNER_PREFIX: &str = "replication.plimsoll.dev/";
const MANAGER_PREFIX: &str = "plimsoll-replication-";
/// Labels the objects that the replication webhook protects.
pub const REPLICATED_LABEL: &str = "plimsoll.dev/replicated";
/// The values of an owner's label.
pub(super) const CREATED: &str = "created";
const ADOPTED: &str = "adopted";
/// Separates the replication from its service account in an ownership annotation.
pub(crate) const ACCOUNT_SEPARATOR: &str = " as ";

pub type MetadataMap = BTreeMap<String, String>;

pub(super) fn is_ownership_key(key: &str) -> bool {
    key == REPLICATED_LABEL || key.starts_with(OWNER_PREFIX)
}

pub fn build_owner_key(id: &Id) -> String {
    format!("{OWNER_PREFIX}{}", id.compute_hash())
}

pub fn build_field_manager(id: &Id) -> String {
    format!("{MANAGER_PREFIX}{}", id.compute_hash())
}

/// Returns the field manager of each replication that has applied the object, with a digest of the
/// fields that it owns. Changing or removing a field removes it from that set, so drift is visible
/// in metadata alone.
pub fn hash_managed_fields(metadata: &ObjectMeta) -> impl Iterator<Item = (String, String)> {
    metadata.managed_fields.iter().flatten().filter_map(|entry| {
        let manager = entry.manager.clone().filter(|it| it.starts_with(MANAGER_PREFIX))?;
        let owned_fields = json!([entry.time, entry.fields_v1]).to_string();
        (entry.operation.as_deref() == Some("Apply"))
            .then(|| (manager, compute_digest(owned_fields.as_bytes())))
    })
}

/// Adds the ownership label and annotation of the replication `id` to `body`.
pub fn add_ownership_metadata(
    mut body: Value,
    id: &Id,
    account: &AccountReference,
    is_adopted: bool,
) -> Value {
    let (key, role) = (build_owner_key(id), if is_adopted { ADOPTED } else { CREATED });
    let mut labels = json!({&key: role});
    if !is_adopted {
        labels[REPLICATED_LABEL] = "true".into();
    }
    let annotation = format!("{role} by {id}{ACCOUNT_SEPARATOR}{}", format_username(account));
    merge_json(
        &mut body,
        json!({"metadata": {"labels": labels, "annotations": {key: annotation}}}),
    );
    body
}

/// A replication that an object's annotations name. The annotation may be forged or stale.
#[derive(Debug, PartialEq)]
pub struct Owner {
    pub id: Id,
    pub has_created: bool,
}

pub fn parse_owners(annotations: &MetadataMap) -> impl Iterator<Item = Owner> {
    let owner_annotations = annotations.iter().filter(|(key, _)| key.starts_with(OWNER_PREFIX));
    owner_annotations.filter_map(|(key, annotation)| {
        let mut words = annotation.split(' ');
        let (role, name) = (words.next()?, words.nth(2)?);
        let (namespace, name) = name.split_once('/').unwrap_or(("", name));
        let id = Id::new(namespace, name);
        (build_owner_key(&id) == *key).then_some(Owner { id, has_created: role == CREATED })
    })
}

/// Returns the merge patch that removes the ownership label of the replication `id`.
pub fn build_release_patch(id: &Id, labels: &MetadataMap, resource_version: &str) -> Value {
    let own_key = build_owner_key(id);
    let mut patch =
        json!({"metadata": {"resourceVersion": resource_version, "labels": {&own_key: null}}});
    if !labels.keys().any(|key| key.starts_with(OWNER_PREFIX) && *key != own_key) {
        patch["metadata"]["labels"][REPLICATED_LABEL] = Value::Null;
    }
    patch
}

/// Whether the update from `old` to `new` changes only finalizers, which the webhook allows because
/// controllers need to. It compares JSON text, which the API server encodes identically for equal
/// values.
pub fn changes_only_finalizers(old: &str, new: &str) -> bool {
    list_guarded_fields(old).is_some_and(|old| Some(old) == list_guarded_fields(new))
}

type Fields<'a> = BTreeMap<String, &'a str>;

/// The top-level fields, and those of the metadata.
fn list_guarded_fields(object: &str) -> Option<[Fields<'_>; 2]> {
    let mut fields = split_fields(object)?;
    let mut metadata = split_fields(fields.remove("metadata")?)?;
    metadata.retain(|field, _| !matches!(field.as_str(), "finalizers" | "managedFields"));
    Some([fields, metadata])
}

fn split_fields(object: &str) -> Option<Fields<'_>> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    Some(fields.into_iter().map(|(name, value)| (name, value.get())).collect())
}

pub fn describe_replicated_object_denial(owner: &Id) -> String {
    format!(
        "this object is managed by {owner}; change that replication or its source, or ask someone who \
         may update it"
    )
}
