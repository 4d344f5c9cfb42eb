//! An object as JSON text, and the parts of it that an evaluation requires.

use std::sync::OnceLock;

use plimsoll_expression::jsonpath::JsonPath;
use plimsoll_expression::{CostLimit, EvaluationError};
use serde::Deserialize;
use serde_json::Value;

use crate::Labels;
use crate::common::selector::Selector;
use crate::objects::cost::Nullable;

/// The part of an object that affects its cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RequiredFields {
    Nothing,
    Labels,
    Metadata,
    Whole,
}

impl RequiredFields {
    pub(super) fn from_path(path: &JsonPath) -> Self {
        if path.reads_only_metadata() { Self::Metadata } else { Self::Whole }
    }
}

/// One object, parsed only as far as the evaluators require.
#[derive(Debug, Default)]
pub struct LazyObject<'a> {
    json: &'a str,
    /// The API server omits `apiVersion` and `kind` from the items of some lists.
    type_meta: [&'a str; 2],
    labels: OnceLock<Labels>,
    body: OnceLock<Option<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LabelledObject {
    metadata: Nullable<Metadata>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: Nullable<Labels>,
}

impl From<Value> for LazyObject<'_> {
    fn from(body: Value) -> Self {
        Self { body: Some(body).into(), ..Self::default() }
    }
}

impl<'a> LazyObject<'a> {
    pub fn new(json: &'a str, api_version: &'a str, kind: &'a str) -> Self {
        Self { json, type_meta: [api_version, kind], ..Self::default() }
    }

    pub(super) fn get_body(&self) -> Result<&Value, EvaluationError> {
        let parse = || {
            let mut fields: serde_json::Map<_, _> = serde_json::from_str(self.json).ok()?;
            for (name, value) in ["apiVersion", "kind"].into_iter().zip(self.type_meta) {
                fields.entry(name).or_insert_with(|| value.into());
            }
            Some(fields.into())
        };
        self.body.get_or_init(parse).as_ref().ok_or(EvaluationError::TooDeep)
    }

    pub(super) fn matches_labels(
        &self,
        selector: &Selector,
        cost_limit: &mut CostLimit,
    ) -> Result<bool, EvaluationError> {
        let term_count = selector.terms().count();
        cost_limit.charge(1 + term_count)?;
        let parse = || {
            let decoded = match self.body.get() {
                Some(Some(body)) => LabelledObject::deserialize(body),
                _ => serde_json::from_str(self.json),
            };
            Labels::clone(&decoded.unwrap_or_default().metadata.labels)
        };
        Ok(term_count == 0 || selector.matches(self.labels.get_or_init(parse)))
    }
}
