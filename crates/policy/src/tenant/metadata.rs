//! Labels and annotations that Plimsoll manages on objects that it does not own.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use plimsoll_api::{GROUP, Metadata, SelectedMetadata};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::MANAGED_KINDS_ANNOTATION;
use super::keys::{validate_managed_key, validate_managed_label};
use super::validator::Validator;
use crate::Labels;
use crate::common::selector::Selector;
use crate::common::text::{hash_text, quote_text};
use crate::common::well_known::MANAGED_KEYS_ANNOTATION;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct LabelsAndAnnotations {
    pub labels: Labels,
    pub annotations: Labels,
}

/// The kinds that receive a Tenant's `podOptions` or `serviceOptions` metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MetadataTarget {
    Pods,
    /// Includes EndpointSlices.
    Services,
}

impl MetadataTarget {
    pub const ALL: [Self; 2] = [Self::Pods, Self::Services];

    pub fn name(self) -> &'static str {
        ["pods", "services"][self as usize]
    }

    /// Whether [`MANAGED_KINDS_ANNOTATION`] on `namespace` lists this target.
    pub fn is_recorded_in(self, namespace: &LabelsAndAnnotations) -> bool {
        namespace
            .annotations
            .get(MANAGED_KINDS_ANNOTATION)
            .is_some_and(|kinds| kinds.split(',').any(|it| it == self.name()))
    }
}

impl LabelsAndAnnotations {
    pub(super) const FIELD_NAMES: [&str; 2] = ["label", "annotation"];

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    pub(super) fn maps(&self) -> [&Labels; 2] {
        [&self.labels, &self.annotations]
    }

    pub(super) fn maps_mut(&mut self) -> [&mut Labels; 2] {
        [&mut self.labels, &mut self.annotations]
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    /// Returns the entries that [`MANAGED_KEYS_ANNOTATION`] lists. A listed key that is missing
    /// gets the value NUL, which equals no desired value.
    pub(super) fn get_managed_entries(&self) -> Self {
        let mut managed = Self::default();
        let lists = self
            .annotations
            .get(MANAGED_KEYS_ANNOTATION)
            .into_iter()
            .flat_map(|record| record.split(';'));
        for ((keys, entries), managed) in lists.zip(self.maps()).zip(managed.maps_mut()) {
            let entry = |key| (key, entries.get(key).unwrap_or("\0"));
            managed.extend(keys.split(',').filter(|key| is_removable_key(key)).map(entry));
        }
        managed
    }

    /// Returns a copy in which `managed` replaces the previously managed entries.
    pub fn with_managed_entries(&self, managed: &Self) -> Self {
        let (mut new, previously_managed) = (self.clone(), self.get_managed_entries());
        for ((map, previously_managed), managed) in
            new.maps_mut().into_iter().zip(previously_managed.maps()).zip(managed.maps())
        {
            map.retain(|key, _| !previously_managed.contains_key(key));
            map.extend(managed.iter());
        }
        let keys = managed.maps().map(|map| Vec::from_iter(map.keys()).join(","));
        new.annotations
            .set(MANAGED_KEYS_ANNOTATION, (!managed.is_empty()).then(|| keys.join(";")).as_deref());
        new
    }

    /// Hashes the managed entries. The result equals [`Self::compute_hash`] of the desired entries
    /// if the object is up to date.
    pub fn hash_managed_entries(&self) -> Option<u64> {
        self.get_managed_entries().compute_hash()
    }

    pub fn compute_hash(&self) -> Option<u64> {
        (!self.is_empty()).then(|| hash_text(&json!(self.maps()).to_string()))
    }

    /// Returns the keys that differ, each with its index in [`Self::FIELD_NAMES`].
    pub(super) fn list_changed_keys<'a>(
        &'a self,
        new: &'a Self,
    ) -> impl Iterator<Item = (usize, &'a str)> {
        self.maps().into_iter().zip(new.maps()).enumerate().flat_map(|(field_index, (old, new))| {
            let keys = new.keys().chain(old.keys().filter(|key| !new.contains_key(key)));
            keys.filter(|key| old.get(key) != new.get(key)).map(move |key| (field_index, key))
        })
    }

    /// Returns the `metadata` of a merge patch from `self` to `new`, which is empty if they are
    /// equal.
    pub fn build_merge_patch(&self, new: &Self) -> Map<String, Value> {
        let mut patch = Map::new();
        for (field_index, key) in self.list_changed_keys(new) {
            let field = patch.entry(["labels", "annotations"][field_index]).or_insert(Value::Null);
            field[key] = json!(new.maps()[field_index].get(key));
        }
        patch
    }

    /// Returns the JSON Patch operations from `self` to `new`.
    pub fn build_json_patch(&self, new: &Self) -> Vec<Value> {
        let maps =
            ["labels", "annotations"].into_iter().zip(self.maps().into_iter().zip(new.maps()));
        let changed = maps.filter(|(_, (old, new))| old != new);
        changed
            .map(|(field, (_, new))| build_add_operation(&format!("/metadata/{field}"), json!(new)))
            .collect()
    }
}

/// Excludes reserved keys, so that a forged managed-keys annotation cannot make Plimsoll remove the
/// Tenant or name label.
fn is_removable_key(key: &str) -> bool {
    key == plimsoll_api::CORDONED_LABEL || validate_managed_key(key).is_none()
}

pub(super) fn build_add_operation(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

/// An entry of `additionalMetadataList`, with `{{tenant.name}}` expanded.
#[derive(Debug, PartialEq)]
pub(super) struct MetadataTemplate {
    pub selector: Selector,
    pub meta: LabelsAndAnnotations,
}

pub(super) const NAMESPACE_PLACEHOLDER: &str = "{{namespace}}";

impl MetadataTemplate {
    pub(super) fn compile(
        validator: &mut Validator,
        path: &str,
        entry: &SelectedMetadata,
        tenant: &str,
    ) -> Option<Self> {
        let mut meta = LabelsAndAnnotations::default();
        let sources =
            [("labels", &entry.metadata.labels), ("annotations", &entry.metadata.annotations)];
        for (map, (field, source)) in meta.maps_mut().into_iter().zip(sources) {
            let valid_entries =
                validator.filter_valid_entries(&format!("{path}.{field}"), source, |key, value| {
                    let expand_sample = |text| {
                        expand_tenant_placeholder(text, tenant)
                            .map(|text| text.replace(NAMESPACE_PLACEHOLDER, "a"))
                    };
                    match (expand_sample(key), expand_sample(value)) {
                        (Err(message), _) | (_, Err(message)) => Some(message),
                        (Ok(key), Ok(value)) if field == "labels" => {
                            validate_managed_label(&key, &value)
                        }
                        (Ok(key), Ok(_)) => validate_managed_key(&key),
                    }
                });
            let expand = |text: &str| expand_tenant_placeholder(text, tenant).unwrap_or_default();
            map.extend(valid_entries.iter().map(|(key, value)| (expand(key), expand(value))));
        }
        let selector = entry.namespace_selector.clone().unwrap_or_default();
        Some(Self {
            selector: validator
                .compile_selector(&format!("{path}.namespaceSelector"), &selector)?,
            meta,
        })
    }

    pub(super) fn render(&self, namespace: &str) -> LabelsAndAnnotations {
        let render = |text: &str| text.replace(NAMESPACE_PLACEHOLDER, namespace);
        let [labels, annotations] = self.meta.maps().map(|map| {
            let entries = map.iter().map(|(key, value)| (render(key), render(value)));
            // Drop a key that becomes a reserved key when `{{namespace}}` is expanded.
            entries.filter(|(key, _)| validate_managed_key(key).is_none()).collect()
        });
        LabelsAndAnnotations { labels, annotations }
    }
}

/// Expands `{{tenant.name}}`, and normalizes the whitespace in `{{namespace}}`.
fn expand_tenant_placeholder(text: &str, tenant: &str) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((previously_managed, (name, after))) =
        rest.split_once("{{").and_then(|(previously_managed, inside)| {
            Some((previously_managed, inside.split_once("}}")?))
        })
    {
        expanded.push_str(previously_managed);
        expanded.push_str(match name.trim() {
            "tenant.name" => tenant,
            "namespace" => NAMESPACE_PLACEHOLDER,
            _ => {
                return Err(format!(
                    "{} is not a placeholder; use {{{{tenant.name}}}} or {NAMESPACE_PLACEHOLDER}",
                    quote_text(&format!("{{{{{name}}}}}"))
                ));
            }
        });
        rest = after;
    }
    Ok(expanded + rest)
}

impl Validator {
    /// Validates labels and annotations that Plimsoll will write.
    pub(super) fn validate_metadata(
        &mut self,
        path: &str,
        source: &Metadata,
    ) -> LabelsAndAnnotations {
        LabelsAndAnnotations {
            labels: self.filter_valid_entries(
                &format!("{path}.labels"),
                &source.labels,
                validate_managed_label,
            ),
            annotations: self.filter_valid_entries(
                &format!("{path}.annotations"),
                &source.annotations,
                |key, _| validate_managed_key(key),
            ),
        }
    }
}

pub(super) const TENANT_KIND: &str = "Tenant";

pub(super) fn is_tenant_reference(owner: &OwnerReference) -> bool {
    owner.kind == TENANT_KIND && owner.api_version.split('/').next() == Some(GROUP)
}
