//! Expands `{{tenant.name}}` and `{{namespace}}`. Other double braces, such as those of an alert
//! template, are unchanged.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*(tenant\.name|namespace)\s*\}\}").unwrap());

#[derive(Clone, Copy)]
pub(super) struct PlaceholderValues<'a> {
    pub tenant: &'a str,
    pub namespace: &'a str,
}

impl PlaceholderValues<'_> {
    /// Sample values for validating a spec before its targets are known.
    pub(super) const SAMPLE: PlaceholderValues<'static> =
        PlaceholderValues { tenant: "t", namespace: "n" };

    pub(super) fn expand<'t>(&self, text: &'t str) -> Cow<'t, str> {
        PLACEHOLDER.replace_all(text, |captures: &Captures| match &captures[1] {
            "namespace" => self.namespace,
            _ => self.tenant,
        })
    }

    pub(super) fn expand_json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.expand(text).into(),
            Value::Array(items) => items.iter().map(|item| self.expand_json(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, it)| (self.expand(key), self.expand_json(it))).collect()
            }
            other => other.clone(),
        }
    }
}

/// Returns the names of the placeholders in `text`.
pub(super) fn list_placeholders(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(text).filter_map(|captures| Some(captures.get(1)?.as_str()))
}

/// `value` with a sample name in place of each placeholder, for validation.
pub fn expand_sample_placeholders(value: &Value) -> Value {
    PlaceholderValues::SAMPLE.expand_json(value)
}
