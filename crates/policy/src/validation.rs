//! What the API server and the webhooks reject in a new object, apart from what depends on the
//! cluster's state.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use regex::Regex;
use serde_json::{Value, json};

use crate::common::kind_validator::{KindValidator, validate_decoded};
use crate::common::names::{is_dns_label, is_subdomain};
use crate::common::selector::{check_label_key, check_label_value};
use crate::common::text::quote_text;
use crate::{FieldError, overcommit, pool, quota, replication, tenant};

/// One line for each feature that has kinds.
const VALIDATORS: &[&[KindValidator]] = &[
    overcommit::kinds::VALIDATORS,
    pool::kinds::VALIDATORS,
    quota::kinds::VALIDATORS,
    replication::kinds::VALIDATORS,
    tenant::kinds::VALIDATORS,
];

static CRDS: LazyLock<Vec<Value>> =
    LazyLock::new(|| plimsoll_api::crds().iter().map(|crd| json!(crd.spec)).collect());

/// The errors with which a create of `object`, one of Plimsoll's policies, is rejected.
pub fn validate_new_object(object: &Value) -> Vec<FieldError> {
    let kind = object["kind"].as_str().unwrap_or_default();
    let validators = VALIDATORS.iter().copied().flatten().filter(|it| it.kind == kind);
    let has_label_name = validators.clone().any(|validator| validator.has_label_name);
    let mut errors = validate_decoded(&object["metadata"], |metadata: ObjectMeta| {
        validate_metadata(&metadata, has_label_name)
    });
    // All validators of a kind report the same error for an object that does not decode.
    let mut error_lists = Vec::from_iter(validators.map(|validator| (validator.validate)(object)));
    error_lists.dedup();
    errors.extend(error_lists.into_iter().flatten());
    if let Some(crd) = CRDS.iter().find(|crd| crd["names"]["kind"] == kind) {
        let schema = &crd["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        validate_bounds(schema, &object["spec"], "spec", &mut errors);
    }
    errors
}

fn validate_metadata(metadata: &ObjectMeta, has_label_name: bool) -> Vec<FieldError> {
    let mut errors = Vec::new();
    let is_valid_name = if has_label_name { is_dns_label } else { is_subdomain };
    let expected = match has_label_name {
        true => "at most 63 characters and no dot: lower-case letters, digits and '-'",
        false => "at most 253 lower-case letters, digits, '-' and '.'",
    };
    if let Some(name) = metadata.name.as_deref().filter(|name| !is_valid_name(name)) {
        let message =
            format!("{} is not a valid name for this kind; use {expected}", quote_text(name));
        errors.push(FieldError::new("metadata.name", message));
    }
    if let Some(name) = metadata.namespace.as_deref().filter(|it| !is_dns_label(it)) {
        errors.push(FieldError::new(
            "metadata.namespace",
            format!("{} is not a namespace name", quote_text(name)),
        ));
    }
    let labels = metadata.labels.iter().flatten();
    let label_errors =
        labels.filter_map(|(key, value)| check_label_key(key).or_else(|| check_label_value(value)));
    errors.extend(label_errors.map(|message| FieldError::new("metadata.labels", message)));
    // The API server ignores the case of an annotation's key.
    let annotations = metadata.annotations.iter().flatten();
    let annotation_errors = annotations.filter_map(|(key, _)| check_label_key(&key.to_lowercase()));
    errors
        .extend(annotation_errors.map(|message| FieldError::new("metadata.annotations", message)));
    errors
}

/// Applies the bounds and patterns of a CRD's `schema`, which decoding does not check.
fn validate_bounds(schema: &Value, value: &Value, path: &str, errors: &mut Vec<FieldError>) {
    let (size, [min_keyword, max_keyword], unit) = match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                let schema =
                    schema.get("additionalProperties").unwrap_or(&schema["properties"][key]);
                if schema.is_object() {
                    validate_bounds(schema, field, &format!("{path}.{key}"), errors);
                }
            }
            return;
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                validate_bounds(&schema["items"], item, &format!("{path}[{index}]"), errors);
            }
            (items.len() as f64, ["minItems", "maxItems"], " items")
        }
        Value::String(text) => {
            let pattern = schema["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok());
            if let Some(pattern) = pattern.filter(|pattern| !pattern.is_match(text)) {
                errors.push(FieldError::new(
                    path,
                    format!("{} does not match {pattern}", quote_text(text)),
                ));
            }
            (text.chars().count() as f64, ["minLength", "maxLength"], " characters")
        }
        Value::Number(number) => (number.as_f64().unwrap_or_default(), ["minimum", "maximum"], ""),
        Value::Null | Value::Bool(_) => return,
    };
    if let Some(min) = schema[min_keyword].as_f64().filter(|min| size < *min) {
        errors.push(FieldError::new(path, format!("must be at least {min}{unit}")));
    }
    if let Some(max) = schema[max_keyword].as_f64().filter(|max| size > *max) {
        errors.push(FieldError::new(path, format!("must be at most {max}{unit}")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_error_paths(kind: &str, name: &str, spec: Value) -> Vec<String> {
        let object = json!({"kind": kind, "metadata": {"name": name}, "spec": spec});
        validate_new_object(&object).into_iter().map(|error| error.path).collect()
    }

    #[test]
    fn every_kind_that_users_store_has_a_validator() {
        let is_registered =
            |kind: &&str| VALIDATORS.iter().copied().flatten().any(|it| it.kind == *kind);
        let kinds = CRDS.iter().filter_map(|crd| crd["names"]["kind"].as_str());
        let mut unregistered = Vec::from_iter(kinds.filter(|kind| !is_registered(kind)));
        unregistered.sort_unstable();
        assert_eq!(unregistered, ["QuantityLedger", "ReplicationInventory", "UsageReview"]);
    }

    #[test]
    fn a_decoding_error_is_reported_once_for_a_kind_with_two_validators() {
        assert_eq!(list_error_paths("PlimsollConfiguration", "default", json!({"mode": 1})), [""]);
    }

    #[test]
    fn a_dot_is_invalid_only_in_a_name_that_becomes_a_label() {
        for (kind, expected) in [("Tenant", true), ("ResourcePool", true), ("CustomQuota", false)] {
            let paths = list_error_paths(kind, "a.b", json!({}));
            assert_eq!(paths.contains(&"metadata.name".into()), expected, "{kind}");
        }
    }
}
