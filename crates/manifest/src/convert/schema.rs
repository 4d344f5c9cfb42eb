//! Copies only the fields that Plimsoll's CRDs define, so that the API server prunes nothing.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use plimsoll_api::RawQuantity;
use serde_json::{Map, Value, json};

use super::field::Field;

/// The schema of each kind, with the CRD's `scope` added.
static SCHEMAS: LazyLock<BTreeMap<String, Value>> = LazyLock::new(|| {
    let schemas = plimsoll_api::crds().into_iter().map(|crd| {
        let mut schema = json!(crd.spec.versions.first().map(|version| &version.schema));
        let mut schema = schema["openAPIV3Schema"].take();
        schema["scope"] = crd.spec.scope.into();
        (crd.spec.names.kind, schema)
    });
    schemas.collect()
});

/// The schema of one field of a Plimsoll kind.
#[derive(Clone, Copy)]
pub(super) struct Schema(&'static Value);

impl Schema {
    pub(super) fn for_kind(kind: &str) -> Self {
        Self(SCHEMAS.get(kind).unwrap_or(&Value::Null))
    }

    pub(super) fn is_namespaced(self) -> bool {
        self.0["scope"] == "Namespaced"
    }

    pub(super) fn exists(self) -> bool {
        !self.0.is_null()
    }

    pub(super) fn get(self, key: &str) -> Self {
        Self(self.0.get("additionalProperties").unwrap_or(&self.0["properties"][key]))
    }

    pub(super) fn item_schema(self) -> Self {
        Self(&self.0["items"])
    }

    /// Copies the unused parts of `field` that match the schema, and marks them as used. Convert
    /// special fields first.
    pub(super) fn copy_field(self, field: &Field) -> Option<Value> {
        if !self.exists() || !field.is_unused() {
            return None;
        }
        let value = field.peek();
        let preserves_unknown_fields = self.0["x-kubernetes-preserve-unknown-fields"] == true;
        let (has_expected_type, expected) = match self.0["type"].as_str() {
            Some(_) if preserves_unknown_fields => (value.is_object(), "a map"),
            None if preserves_unknown_fields => {
                (RawQuantity(value.clone()).parse().is_ok(), "a quantity")
            }
            Some("object") => return Some(self.copy_fields(field)),
            Some("array") => {
                return Some(
                    field
                        .items()
                        .iter()
                        .filter_map(|it| self.item_schema().copy_field(it))
                        .collect(),
                );
            }
            Some("string") => (value.is_string(), "a string"),
            Some("boolean") => (value.is_boolean(), "a boolean"),
            Some("integer") => (value.is_i64(), "a whole number"),
            _ => (value.is_string() || value.is_number(), "a string or a number"),
        };
        if !has_expected_type {
            field.report_type_mismatch(expected);
        } else if let Some(allowed) = self.0["enum"].as_array().filter(|it| !it.contains(value)) {
            let allowed: Vec<_> = allowed.iter().filter_map(Value::as_str).collect();
            field.report_invalid(&format!("is not one of {}", allowed.join(", ")));
        }
        Some(field.copy_value())
    }

    /// Like [`Self::copy_field`], but always returns a map.
    pub(super) fn copy_fields(self, field: &Field) -> Value {
        let required = self.0["required"].as_array().into_iter().flatten();
        for child in required.filter_map(Value::as_str).map(|key| field.get(key)) {
            if !child.exists() {
                child.report_invalid("is required");
            }
        }
        if self.0.get("additionalProperties").is_some() {
            // The API server drops a key with a null value, although its author intended a limit or
            // a label.
            let empty = field.entries().filter(|(_, child)| !child.exists());
            empty.for_each(|(_, child)| child.report_loss("has no value"));
        }
        let copy_entry =
            |(key, child): (&str, Field)| Some((key.into(), self.get(key).copy_field(&child)?));
        Value::Object(field.entries().filter_map(copy_entry).collect::<Map<_, _>>())
    }
}
