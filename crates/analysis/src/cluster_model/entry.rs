//! One object of the model, with its origin and its stored version.

use std::borrow::Cow;
use std::fmt;

use plimsoll_manifest::{Manifest, SourceLocation};
use plimsoll_policy::objects::Target;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::kinds::Kind;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Input,
    Derived,
    /// Written by a tool that may be used to apply the input, such as Helm.
    Assumed,
    Stored,
}

pub(crate) struct Entry {
    pub manifest: Manifest,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    /// As in a `count/` key, such as `deployments.apps`.
    pub group_resource: String,
    pub(super) origin: Origin,
    replaced: Option<Box<Value>>,
    /// For a stored workload that the input changes: the location of the input object that changes
    /// it.
    pub(super) changed_by: Option<Box<SourceLocation>>,
}

impl Entry {
    pub(super) fn new(
        manifest: Manifest,
        origin: Origin,
        namespace: String,
        group_resource: String,
    ) -> Self {
        Self { manifest, namespace, group_resource, origin, replaced: None, changed_by: None }
    }

    pub(crate) fn is_input(&self) -> bool {
        self.origin == Origin::Input
    }

    pub(crate) fn is_assumed(&self) -> bool {
        self.origin == Origin::Assumed
    }

    pub(super) fn is_affected(&self) -> bool {
        self.changed_by.is_some()
    }

    /// The whole object. Unlike a dereference of `manifest.object`, this caches nothing.
    pub(crate) fn decode(&self) -> Cow<'_, Value> {
        self.manifest.object.decode(&[])
    }

    /// The location of the object in the input, or else of the input object that changes it.
    pub(super) fn get_location(&self) -> Option<SourceLocation> {
        if self.is_input() {
            Some(self.manifest.location())
        } else {
            self.changed_by.as_deref().cloned()
        }
    }

    pub(crate) fn to_target(&self) -> Target {
        Target::new(self.manifest.api_version(), self.manifest.kind(), self.manifest.name())
    }

    pub(crate) fn to_reference(&self) -> ObjectReference {
        let manifest = &self.manifest;
        let [api_version, kind, name] =
            [manifest.api_version(), manifest.kind(), manifest.name()].map(Into::into);
        ObjectReference { api_version, kind, name }
    }

    pub(super) fn is_kind(&self, kind: Kind) -> bool {
        self.manifest.kind() == kind.name && self.manifest.group() == kind.group()
    }

    pub(crate) fn stored(&self) -> Option<&Value> {
        if self.origin == Origin::Stored {
            Some(&self.manifest.object)
        } else {
            self.replaced.as_deref()
        }
    }

    pub(super) fn stored_as<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(self.stored()?).ok()
    }

    /// Copies the fields that the API server and controllers write, which an apply leaves
    /// unchanged.
    pub(super) fn merge_stored(&mut self, stored: Value) {
        for field in ["uid", "creationTimestamp", "generation"] {
            if let Some(metadata) = self.manifest.object["metadata"].as_object_mut() {
                metadata.insert(field.into(), stored["metadata"][field].clone());
            }
        }
        if let Some(status) = stored.get("status") {
            self.manifest.object["status"] = status.clone();
        }
        self.replaced = Some(stored.into());
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let generate_name = self.manifest.object.get_str(&["metadata", "generateName"]);
        let name = Some(self.manifest.name()).filter(|name| !name.is_empty()).or(generate_name);
        write!(f, "{} {}", self.manifest.kind(), name.unwrap_or_default())
    }
}
