//! CustomQuota and GlobalCustomQuota: what they select, and what an object costs under them.

mod compiled;
mod evaluation;
mod evaluator;
mod filter;
mod lazy_object;
mod parse;
mod scale;
mod source;
mod status;
#[cfg(test)]
mod tests;
mod validation;

pub use plimsoll_expression::{CostLimit, EvaluationError, MAX_STEPS};

pub use compiled::Quota;
pub use evaluation::{Evaluation, SourceError};
pub use evaluator::UsageEvaluator;
pub use lazy_object::{LazyObject, RequiredFields};
pub use scale::set_replicas;
pub use status::{StatusInput, UsageSummary, build_status};
pub use validation::{changes_evaluation, list_warnings, validate_update};

/// The name of a custom quota's only key, in denials, ledgers and metrics.
pub const KEY: &str = "total";

const LIMIT_PATH: &str = "spec.limit";
const SOURCES_PATH: &str = "spec.sources";
