//! One source of a quota: which objects it matches, and what each of them costs.

use plimsoll_api::{CustomSource, SourceOp, WhenMissing};
use plimsoll_expression::cel::{Program, ResultType};
use plimsoll_expression::jsonpath::JsonPath;
use plimsoll_expression::{CostLimit, EvaluationError, ParseResult, Sum};
use plimsoll_quantity::Quantity;

use super::filter::{ObjectFilter, matches_any};
use super::parse::{
    CompileLimits, MAX_PATH_CHARS, check_length, compile_cel, compile_selector_list, record_error,
};
use super::{LazyObject, RequiredFields, SOURCES_PATH};
use crate::FieldError;
use crate::common::names::is_subdomain;
use crate::common::text::quote_text;

#[derive(Debug)]
pub(super) struct Source {
    /// The index in `spec.sources`.
    pub index: u8,
    pub group: String,
    pub version: String,
    pub kind: String,
    pub subtracts: bool,
    pub denies_missing_fields: bool,
    amount: AmountSource,
    filters: Vec<ObjectFilter>,
}

#[derive(Debug)]
enum AmountSource {
    One,
    Path(JsonPath),
    Cel(Program),
}

impl Source {
    pub(super) fn compile(
        index: usize,
        spec: &CustomSource,
        compile_limits: &mut CompileLimits,
        errors: &mut Vec<FieldError>,
    ) -> Option<Self> {
        let (field_path, initial_error_count) = (format!("{SOURCES_PATH}[{index}]"), errors.len());
        let (kind, api_version) = (spec.kind.trim(), spec.api_version.trim());
        let api = record_error(
            &format!("{field_path}.apiVersion"),
            split_api_version(api_version),
            errors,
        );
        record_error(
            &format!("{field_path}.kind"),
            check_kind(api.map(|(group, _)| group), kind),
            errors,
        );
        let (field, amount) = compile_amount(spec, compile_limits);
        let amount = record_error(&format!("{field_path}.{field}"), amount, errors);
        let filters = compile_selector_list(
            &format!("{field_path}.selectors"),
            &spec.selectors,
            errors,
            |field_path, selector, errors| {
                ObjectFilter::compile(field_path, selector, compile_limits, errors)
            },
        );
        let (group, version) = api.filter(|_| errors.len() == initial_error_count)?;
        Some(Self {
            index: index.try_into().ok()?,
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            subtracts: spec.op == SourceOp::Sub,
            denies_missing_fields: spec.when_missing == WhenMissing::Refuse,
            amount: amount?,
            filters,
        })
    }

    pub(super) fn required_fields(&self) -> RequiredFields {
        let required_by_amount = match &self.amount {
            AmountSource::One => RequiredFields::Nothing,
            AmountSource::Path(path) => RequiredFields::from_path(path),
            AmountSource::Cel(_) => RequiredFields::Whole,
        };
        self.filters.iter().map(ObjectFilter::required_fields).fold(required_by_amount, Ord::max)
    }

    /// Returns None if the source does not match `object`.
    pub(super) fn evaluate(
        &self,
        object: &LazyObject<'_>,
        cost_limit: &mut CostLimit,
    ) -> Result<Option<Sum>, EvaluationError> {
        if !matches_any(&self.filters, |filter| filter.matches(object, cost_limit))? {
            return Ok(None);
        }
        let sum = match &self.amount {
            AmountSource::One => Sum { amount: Quantity::ONE, has_term: true, ..Sum::default() },
            AmountSource::Path(path) => path.evaluate_sum(object.get_body()?, cost_limit)?,
            AmountSource::Cel(program) => program.evaluate_sum(object.get_body()?, cost_limit)?,
        };
        Ok(Some(sum))
    }
}

/// Also returns the name of the field that an error belongs to.
fn compile_amount(
    spec: &CustomSource,
    compile_limits: &mut CompileLimits,
) -> (&'static str, ParseResult<AmountSource>) {
    match (spec.op, spec.path.trim(), spec.cel.trim()) {
        (SourceOp::Count, "", "") if spec.when_missing == WhenMissing::Refuse => {
            ("whenMissing", Err("count reads no field that could be missing; remove it".into()))
        }
        (SourceOp::Count, "", "") => ("op", Ok(AmountSource::One)),
        (SourceOp::Count, ..) => {
            ("op", Err("count takes neither path nor cel; use add to sum a field".into()))
        }
        (_, "", "") => {
            ("op", Err("add and sub need a path or cel; use count to count objects".into()))
        }
        (_, path, "") => (
            "path",
            check_length(path, MAX_PATH_CHARS).and_then(JsonPath::parse).map(AmountSource::Path),
        ),
        (_, "", cel) => {
            ("cel", compile_cel(cel, ResultType::Amount, compile_limits).map(AmountSource::Cel))
        }
        _ => ("cel", Err("a source has either path or cel; remove one".into())),
    }
}

fn split_api_version(text: &str) -> ParseResult<(&str, &str)> {
    match text.split_once('/') {
        None if text.is_empty() || text == "v1" => Ok(("", "v1")),
        Some((group, version)) if is_subdomain(group) && is_subdomain(version) => {
            Ok((group, version))
        }
        _ => Err(format!(
            "{} is not v1, or a group and a version as in apps/v1; there are no wildcards",
            quote_text(text)
        )),
    }
}

fn check_kind(group: Option<&str>, kind: &str) -> ParseResult<()> {
    let is_name = kind.len() <= 63 && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !is_name || !kind.starts_with(|c: char| c.is_ascii_uppercase()) {
        return Err(format!(
            "{} is not the kind of an object, such as Deployment; there are no wildcards",
            quote_text(kind)
        ));
    }
    let reason = match (group, kind) {
        (Some(""), "Node") | (Some("coordination.k8s.io"), "Lease") => {
            "are never intercepted, so that an outage cannot take the cluster down"
        }
        (Some("" | "events.k8s.io"), "Event") => "are never counted",
        (Some("admissionregistration.k8s.io"), _) => "are never sent to a webhook",
        (Some(plimsoll_api::GROUP), "QuantityLedger") => "are internal to Plimsoll",
        _ => return Ok(()),
    };
    Err(format!("objects of the kind {kind} {reason}; remove the source"))
}
