//! A partially decoded object, whose metadata is read in one pass with almost no allocation.

use std::fmt;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use smallvec::SmallVec;

use super::Target;
use super::cost::{Nullable, deserialize_or_default};
use crate::common::well_known::OVERCOMMIT_ANNOTATION_KEYS;

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>")]
pub struct PartialObject<Spec, Status = IgnoredAny> {
    #[serde(deserialize_with = "deserialize_or_default")]
    pub metadata: PartialMetadata,
    pub(crate) spec: Nullable<Spec>,
    pub(crate) status: Nullable<Status>,
}

impl<Spec, Status> PartialObject<Spec, Status> {
    /// False if the object is terminating.
    pub fn is_live(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
    }
}

/// Includes the labels and owner references that the metadata type in [`crate::objects::cost`]
/// skips, because that type is decoded for every counted object and every quota admission.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PartialMetadata {
    #[serde(deserialize_with = "deserialize_or_default")]
    pub name: CompactString,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub namespace: CompactString,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub uid: CompactString,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub resource_version: CompactString,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub labels: PackedLabels,
    pub(crate) annotations: Nullable<AnnotationSummary>,
    owner_references: Nullable<SmallVec<OwnerReference, 1>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference {
    api_version: Nullable<CompactString>,
    kind: Nullable<CompactString>,
    name: Nullable<CompactString>,
    controller: Nullable<bool>,
}

impl PartialMetadata {
    pub fn controller(&self) -> Option<Target> {
        let owner = self.owner_references.iter().find(|owner| *owner.controller)?;
        Some(Target::new(&owner.api_version, &owner.kind, &owner.name))
    }
}

/// Keys and values in one buffer, each terminated by a NUL, which no valid label contains. Unlike
/// [`crate::Labels`], decoding takes one allocation and no sort, which pod admission requires.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PackedLabels(String);

impl PackedLabels {
    pub(crate) fn count_bytes(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let mut parts = self.0.split('\0');
        std::iter::from_fn(|| parts.next().zip(parts.next()))
            .find_map(|(entry_key, value)| (entry_key == key).then_some(value))
    }
}

/// The facts about an object's annotations that overcommit needs.
#[derive(Debug, Default)]
pub(crate) struct AnnotationSummary {
    /// The values of [`OVERCOMMIT_ANNOTATION_KEYS`].
    pub(crate) overcommit_values: [Option<CompactString>; 3],
    pub(crate) is_mirror: bool,
    pub(crate) count: usize,
    /// The length of all other keys and values, which Kubernetes limits.
    pub(crate) other_bytes: usize,
}

/// Passes a decoded string to a function without storing it. A null becomes an empty string.
struct StrVisitor<F>(F);

impl<'de, T, F: FnOnce(&str) -> T> DeserializeSeed<'de> for StrVisitor<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<T, F: FnOnce(&str) -> T> Visitor<'_> for StrVisitor<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        Ok((self.0)(text))
    }

    fn visit_unit<E: Error>(self) -> Result<T, E> {
        self.visit_str("")
    }
}

/// A summary of a map of strings.
trait StringMap: Default {
    /// Returns false at the end of the map.
    fn read_entry<'de, A: MapAccess<'de>>(&mut self, map: &mut A) -> Result<bool, A::Error>;
}

impl StringMap for PackedLabels {
    fn read_entry<'de, A: MapAccess<'de>>(&mut self, map: &mut A) -> Result<bool, A::Error> {
        const INITIAL_CAPACITY: usize = 128;
        let mut append = |text: &str| {
            self.0.reserve(INITIAL_CAPACITY.saturating_sub(self.0.len()));
            self.0.extend([text, "\0"]);
        };
        if map.next_key_seed(StrVisitor(&mut append))?.is_none() {
            return Ok(false);
        }
        map.next_value_seed(StrVisitor(append)).map(|()| true)
    }
}

impl StringMap for AnnotationSummary {
    fn read_entry<'de, A: MapAccess<'de>>(&mut self, map: &mut A) -> Result<bool, A::Error> {
        let classify = |key: &str| {
            self.is_mirror |= key == MIRROR_ANNOTATION;
            (
                OVERCOMMIT_ANNOTATION_KEYS.iter().position(|overcommit_key| *overcommit_key == key),
                key.len(),
            )
        };
        match map.next_key_seed(StrVisitor(classify))? {
            None => return Ok(false),
            Some((Some(index), _)) => {
                self.overcommit_values[index] =
                    Some(map.next_value_seed(StrVisitor(|text: &str| text.into()))?);
            }
            Some((None, bytes)) => {
                self.other_bytes += bytes + map.next_value_seed(StrVisitor(str::len))?
            }
        }
        self.count += 1;
        Ok(true)
    }
}

struct StringMapVisitor<T>(T);

impl<'de, T: StringMap> Visitor<'de> for StringMapVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<T, A::Error> {
        while self.0.read_entry(&mut map)? {}
        Ok(self.0)
    }
}

impl<'de> Deserialize<'de> for PackedLabels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(StringMapVisitor(Self::default()))
    }
}

impl<'de> Deserialize<'de> for AnnotationSummary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(StringMapVisitor(Self::default()))
    }
}
