//! Evaluates the sources of one custom quota on the objects of one kind.

use std::hash::{Hash, Hasher};

use plimsoll_api::CustomSource;
use plimsoll_expression::{CostLimit, EvaluationError, MAX_STEPS};
use serde_json::json;

use super::filter::matches_any;
use super::source::Source;
use super::{Evaluation, LazyObject, RequiredFields, SOURCES_PATH, SourceError};
use crate::common::selector::Selector;

/// The sources of one kind. Evaluators with equal hashes give equal results, whichever quotas they
/// belong to.
#[derive(Debug)]
pub struct UsageEvaluator {
    scopes: Vec<Selector>,
    /// Never empty.
    sources: Vec<Source>,
    /// The index and the spec of each source, for hashing.
    sources_json: String,
}

impl Hash for UsageEvaluator {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.scopes, &self.sources_json).hash(state);
    }
}

impl UsageEvaluator {
    pub(super) fn new(scopes: Vec<Selector>, first: Source, source_spec: &CustomSource) -> Self {
        let mut evaluator = Self { sources_json: String::new(), scopes, sources: Vec::new() };
        evaluator.push(first, source_spec);
        evaluator
    }

    pub(super) fn push(&mut self, source: Source, source_spec: &CustomSource) {
        self.sources_json += &json!([source.index, source_spec]).to_string();
        self.sources.push(source);
    }

    pub fn group(&self) -> &str {
        self.sources.first().map_or("", |source| &source.group)
    }

    pub fn kind(&self) -> &str {
        self.sources.first().map_or("", |source| &source.kind)
    }

    /// The field path of the first source in the spec.
    pub fn path(&self) -> String {
        format!("{SOURCES_PATH}[{}]", self.sources.first().map_or(0, |source| source.index))
    }

    pub fn required_fields(&self) -> RequiredFields {
        let required_by_scopes =
            if self.scopes.is_empty() { RequiredFields::Nothing } else { RequiredFields::Labels };
        self.sources.iter().map(Source::required_fields).fold(required_by_scopes, Ord::max)
    }

    /// Returns an error message if objects are watched in `version` and a source reads fields of
    /// another version. Only metadata is the same in all versions.
    pub fn check_version(&self, version: &str) -> Option<String> {
        let differs = |source: &&Source| {
            source.version != version && source.required_fields() == RequiredFields::Whole
        };
        let Source { kind, version: source_version, .. } = self.sources.iter().find(differs)?;
        Some(format!(
            "{kind} is read in {version}, the version that the cluster prefers, whose fields may \
             differ from those of {source_version}; write the source for {version}"
        ))
    }

    pub fn evaluate(&self, object: &LazyObject<'_>) -> Evaluation {
        self.evaluate_with_limit(object, &mut CostLimit::new(MAX_STEPS))
    }

    /// If `cost_limit` is below [`MAX_STEPS`], a result that exceeds it is inconclusive.
    pub fn evaluate_with_limit(
        &self,
        object: &LazyObject<'_>,
        cost_limit: &mut CostLimit,
    ) -> Evaluation {
        let mut evaluation = Evaluation::default();
        let in_scope = matches_any(&self.scopes, |scope| object.matches_labels(scope, cost_limit));
        for source in &self.sources {
            let result = in_scope.and_then(|is_in_scope| {
                if is_in_scope { source.evaluate(object, cost_limit) } else { Ok(None) }
            });
            let cause = match result {
                Ok(None) => continue,
                Ok(Some(sum)) => {
                    evaluation.amount += if source.subtracts { -sum.amount } else { sum.amount };
                    (evaluation.is_matched, evaluation.has_value) =
                        (true, evaluation.has_value || sum.has_term);
                    let lacks_required_field =
                        source.denies_missing_fields && (sum.has_missing_field || !sum.has_term);
                    sum.error.or(lacks_required_field.then_some(EvaluationError::Missing))
                }
                Err(cause) => Some(cause),
            };
            let error = cause.map(|cause| SourceError { source_index: source.index, cause });
            if cause == Some(EvaluationError::TooCostly) {
                return Evaluation { error, ..evaluation };
            }
            evaluation.error = evaluation.error.or(error);
        }
        evaluation
    }
}
