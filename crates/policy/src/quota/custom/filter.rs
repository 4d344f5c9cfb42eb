//! An entry of a source's `selectors`: tests of an object's labels and fields, which must all pass.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::SourceSelector;
use plimsoll_expression::cel::{Program, ResultType};
use plimsoll_expression::jsonpath::FieldSelector;
use plimsoll_expression::{CostLimit, EvaluationError};

use super::parse::{
    CompileLimits, MAX_PATH_CHARS, check_length, compile_cel, compile_selector_list, record_error,
};
use super::{LazyObject, RequiredFields};
use crate::FieldError;
use crate::common::selector::Selector;

#[derive(Debug)]
pub(super) struct ObjectFilter {
    labels: Selector,
    fields: Vec<FieldSelector>,
    predicates: Vec<Program>,
}

impl ObjectFilter {
    pub(super) fn compile(
        field_path: &str,
        spec: &SourceSelector,
        compile_limits: &mut CompileLimits,
        errors: &mut Vec<FieldError>,
    ) -> Option<Self> {
        let labels = LabelSelector {
            match_labels: Some(spec.match_labels.clone()),
            match_expressions: Some(spec.match_expressions.clone()),
        };
        let labels = Selector::compile(&labels, field_path)
            .map_err(|selector_errors| errors.extend(selector_errors));
        let fields = compile_selector_list(
            &format!("{field_path}.fieldSelectors"),
            &spec.field_selectors,
            errors,
            |field_path, text, errors| {
                record_error(
                    field_path,
                    check_length(text, MAX_PATH_CHARS).and_then(FieldSelector::parse),
                    errors,
                )
            },
        );
        let predicates = compile_selector_list(
            &format!("{field_path}.celExpressions"),
            &spec.cel_expressions,
            errors,
            |field_path, text, errors| {
                record_error(
                    field_path,
                    compile_cel(text, ResultType::Bool, compile_limits),
                    errors,
                )
            },
        );
        Some(Self { labels: labels.ok()?, fields, predicates })
    }

    pub(super) fn required_fields(&self) -> RequiredFields {
        if !self.predicates.is_empty() {
            return RequiredFields::Whole;
        }
        let required = self.fields.iter().map(|field| RequiredFields::from_path(&field.path));
        required.fold(RequiredFields::Labels, Ord::max)
    }

    pub(super) fn matches(
        &self,
        object: &LazyObject<'_>,
        cost_limit: &mut CostLimit,
    ) -> Result<bool, EvaluationError> {
        if !object.matches_labels(&self.labels, cost_limit)? {
            return Ok(false);
        }
        for field in &self.fields {
            if !field.matches(object.get_body()?, cost_limit)? {
                return Ok(false);
            }
        }
        for predicate in &self.predicates {
            if !predicate.evaluate_bool(object.get_body()?, cost_limit)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Whether `predicate` is true for any of `items`. An empty list matches everything.
pub(super) fn matches_any<T>(
    items: &[T],
    mut predicate: impl FnMut(&T) -> Result<bool, EvaluationError>,
) -> Result<bool, EvaluationError> {
    let decisive_result = items.iter().map(&mut predicate).find(|result| *result != Ok(false));
    decisive_result.unwrap_or(Ok(items.is_empty()))
}
