//! Identifies, copies and sanitizes single objects.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use compact_str::CompactString;
use plimsoll_api::{InventoryEntry, TENANT_LABEL};
use serde_json::{Map, Value, json};

use super::merge::merge_json;
use super::ownership_metadata;
use super::tracking::remove_tracking_metadata;
use crate::common::names::is_subdomain;

/// A field path and an error message. The message never quotes the object.
pub(super) type InvalidField = (&'static str, &'static str);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupVersionKind {
    pub api_version: CompactString,
    pub kind: CompactString,
}

impl GroupVersionKind {
    pub(super) fn new(api_version: &str, kind: &str) -> Result<Self, InvalidField> {
        if !api_version.splitn(2, '/').all(is_subdomain) {
            return Err(("apiVersion", "give a version and its group, such as v1 or apps/v1"));
        }
        if !kind.starts_with(|c: char| c.is_ascii_alphabetic())
            || kind.len() > 63
            || !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        {
            return Err(("kind", "give a kind, such as ConfigMap"));
        }
        Ok(Self { api_version: api_version.into(), kind: kind.into() })
    }

    pub fn group(&self) -> &str {
        parse_group(&self.api_version)
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.group().is_empty() && self.kind == "Secret"
    }
}

fn parse_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The discovery result for a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct DiscoveredKind {
    pub plural: CompactString,
    pub is_namespaced: bool,
}

/// The identity of an object. The namespace is empty for a cluster-scoped object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectKey {
    pub group: CompactString,
    pub kind: CompactString,
    pub namespace: CompactString,
    pub name: CompactString,
}

impl ObjectKey {
    pub fn new(kind: &GroupVersionKind, namespace: &str, name: &str) -> Self {
        let (group, namespace, name) = (kind.group().into(), namespace.into(), name.into());
        Self { group, kind: kind.kind.clone(), namespace, name }
    }
}

impl From<&InventoryEntry> for GroupVersionKind {
    fn from(entry: &InventoryEntry) -> Self {
        Self { api_version: entry.api_version.as_str().into(), kind: entry.kind.as_str().into() }
    }
}

impl From<&InventoryEntry> for ObjectKey {
    fn from(entry: &InventoryEntry) -> Self {
        Self::new(&entry.into(), &entry.namespace, &entry.name)
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// A desired object of a target, without ownership metadata.
#[derive(Debug)]
pub struct RenderedObject {
    pub key: ObjectKey,
    pub kind: GroupVersionKind,
    pub plural: CompactString,
    pub body: Value,
    /// For a copy, the namespace of its source.
    pub source: Option<CompactString>,
}

/// Applies the name rule of the most lenient kinds, which keeps the name a single URL path segment.
pub(super) fn is_object_name(name: &str) -> bool {
    let is_forbidden = |c: char| c.is_control() || c.is_whitespace() || "/%{},=\\".contains(c);
    !matches!(name, "" | "." | "..") && name.len() <= 253 && !name.contains(is_forbidden)
}

/// Returns the kind, namespace and name. After this succeeds, indexing into the object's metadata
/// cannot panic.
pub(super) fn parse_identity(
    object: &Value,
) -> Result<(GroupVersionKind, &str, &str), InvalidField> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let kind = GroupVersionKind::new(text("/apiVersion"), text("/kind"))?;
    let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
    if !is_object_name(name) {
        return Err(("metadata.name", "give a name, as text with no space, slash or brace"));
    }
    for (field, path) in [("labels", "metadata.labels"), ("annotations", "metadata.annotations")] {
        match &object["metadata"][field] {
            Value::Null => {}
            Value::Object(entries) if entries.values().all(Value::is_string) => {}
            _ => return Err((path, "give a map of text; put numbers and booleans in quotes")),
        }
    }
    Ok((kind, namespace, name))
}

fn remove_fields(object: &mut Value, parent: &str, is_dropped: impl Fn(&str) -> bool) {
    if let Some(fields) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
        fields.retain(|key, _| !is_dropped(key));
    }
}

/// Copies `source` without its instance-specific fields, and without the labels in
/// `selecting_keys`, which would make the copy a source.
pub(super) fn build_copy(
    source: &Value,
    kind: &GroupVersionKind,
    selecting_keys: &[String],
) -> Value {
    let mut copy = source.clone();
    merge_json(&mut copy, json!({"apiVersion": kind.api_version, "kind": kind.kind}));
    remove_fields(&mut copy, "/metadata", |field| {
        !matches!(field, "name" | "labels" | "annotations")
    });
    remove_fields(&mut copy, "/metadata/labels", |key| {
        key == TENANT_LABEL || selecting_keys.iter().any(|it| it == key)
    });
    remove_fields(&mut copy, "/metadata/annotations", |key| {
        key == "deployment.kubernetes.io/revision" || key.starts_with("pv.kubernetes.io/")
    });
    remove_tracking_metadata(&mut copy);
    let is_headless = copy["spec"]["clusterIP"] == "None";
    remove_fields(&mut copy, "/spec", |field| match (kind.group(), kind.kind.as_str()) {
        ("", "Service") => !is_headless && matches!(field, "clusterIP" | "clusterIPs"),
        ("", "PersistentVolumeClaim") => field == "volumeName",
        _ => false,
    });
    copy
}

/// Removes the fields that only the API server or Plimsoll may set, such as those in an exported
/// manifest.
pub(super) fn sanitize_object(
    object: &mut Value,
    kind: &GroupVersionKind,
) -> Result<(), InvalidField> {
    const RETAINED_METADATA_FIELDS: [&str; 5] =
        ["name", "labels", "annotations", "finalizers", "ownerReferences"];
    remove_fields(object, "", |field| field == "status");
    remove_fields(object, "/metadata", |field| !RETAINED_METADATA_FIELDS.contains(&field));
    remove_fields(object, "/metadata/labels", ownership_metadata::is_ownership_key);
    remove_fields(object, "/metadata/annotations", |key| {
        ownership_metadata::is_ownership_key(key)
            || key == "kubectl.kubernetes.io/last-applied-configuration"
    });
    // The API server omits an empty map when storing, so one must not count as a change.
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|_, it| !it.is_null() && it.as_object().is_none_or(|it| !it.is_empty()));
    }
    // The API server does not store `stringData`, so server-side apply could neither prune its keys
    // nor detect their drift.
    let string_data =
        object.as_object_mut().filter(|_| kind.is_secret()).and_then(|it| it.remove("stringData"));
    if let Some(string_data) = string_data.filter(|string_data| !string_data.is_null()) {
        let invalid_field =
            ("stringData", "give a map of text; put numbers and booleans in quotes");
        let encoded = string_data.as_object().ok_or(invalid_field)?.iter().map(|(key, text)| {
            Ok((key.clone(), BASE64_STANDARD.encode(text.as_str().ok_or(invalid_field)?).into()))
        });
        merge_json(object, json!({"data": encoded.collect::<Result<Map<_, _>, InvalidField>>()?}));
    }
    Ok(())
}
