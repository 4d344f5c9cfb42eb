//! The defaults and overheads that PriorityClasses, RuntimeClasses and StorageClasses add to
//! objects.

use std::collections::BTreeMap;

use compact_str::CompactString;
use jiff::Timestamp;
use plimsoll_api::ClassDefaults;
use plimsoll_quantity::ResourceList;
use serde::Deserialize;

use crate::objects::cost::{Nullable, deserialize_or_default};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClassDefaultKind {
    Priority,
    Runtime,
    Storage,
}

impl ClassDefaultKind {
    pub const ALL: [Self; 3] = [Self::Priority, Self::Runtime, Self::Storage];

    /// The group, the kind and the plural.
    pub fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Priority => ("scheduling.k8s.io", "PriorityClass", "priorityclasses"),
            Self::Runtime => ("node.k8s.io", "RuntimeClass", "runtimeclasses"),
            Self::Storage => ("storage.k8s.io", "StorageClass", "storageclasses"),
        }
    }
}

/// An object of any [`ClassDefaultKind`].
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassObject {
    pub metadata: Metadata,
    global_default: Nullable<bool>,
    value: Nullable<i64>,
    overhead: Nullable<Overhead>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[serde(deserialize_with = "deserialize_or_default")]
    pub name: CompactString,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub resource_version: CompactString,
    creation_timestamp: Option<Timestamp>,
    annotations: Nullable<BTreeMap<CompactString, Nullable<CompactString>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Overhead {
    pod_fixed: Nullable<ResourceList>,
}

#[derive(Debug, PartialEq)]
pub struct ClassDefault {
    name: CompactString,
    /// Set for a default class. Of several default classes, the one with the lowest rank applies.
    rank: Option<i64>,
    overhead: ResourceList,
}

impl From<ClassObject> for ClassDefault {
    fn from(ClassObject { metadata, global_default, value, overhead }: ClassObject) -> Self {
        let is_annotated_default =
            ["storageclass.kubernetes.io", "storageclass.beta.kubernetes.io"]
                .map(|domain| metadata.annotations.get(&*format!("{domain}/is-default-class")))
                .iter()
                .any(|annotation| annotation.is_some_and(|annotation| **annotation == "true"));
        // The newest StorageClass wins, and one that is not stored yet will be the newest.
        let age_rank = metadata.creation_timestamp.map_or(i64::MIN, |time| -time.as_second());
        let rank = global_default.then_some(*value).or(is_annotated_default.then_some(age_rank));
        Self { name: metadata.name, rank, overhead: (*overhead.pod_fixed).clone() }
    }
}

impl ClassDefault {
    pub fn is_default(&self) -> bool {
        self.rank.is_some()
    }
}

impl ClassDefaultKind {
    /// Writes the default or the overheads of `classes`, which are of this kind, to `defaults`.
    pub fn apply_defaults<'a>(
        self,
        classes: impl Iterator<Item = &'a ClassDefault>,
        defaults: &mut ClassDefaults,
    ) {
        let default = match self {
            Self::Priority => &mut defaults.priority_class,
            Self::Storage => &mut defaults.storage_class,
            Self::Runtime => {
                let classes_with_overhead = classes.filter(|class| !class.overhead.is_empty());
                let overheads =
                    classes_with_overhead.map(|it| (it.name.to_string(), it.overhead.clone()));
                return defaults.overheads.extend(overheads);
            }
        };
        let first = classes.filter_map(|class| Some((class.rank?, &class.name))).min();
        *default = first.map(|(_, name)| name.to_string()).unwrap_or_default();
    }
}
