//! The result of evaluating a quota's sources on one object.

use std::fmt;

use plimsoll_expression::EvaluationError;
use plimsoll_quantity::Quantity;

use super::SOURCES_PATH;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Evaluation {
    /// The signed sum of all sources that could be evaluated.
    pub amount: Quantity,
    /// Whether any source matches the object.
    pub is_matched: bool,
    /// Whether any matching source found a value in the object.
    pub has_value: bool,
    pub error: Option<SourceError>,
}

impl Evaluation {
    pub fn exceeds_cost_limit(&self) -> bool {
        self.error.is_some_and(|error| error.cause == EvaluationError::TooCostly)
    }

    /// Returns the error for which a write of this object is denied. An update may keep the error
    /// of `old`, so that an object can be fixed incrementally and its finalizers removed. It may
    /// not add an earlier error, which would hide more of the object's cost.
    pub fn find_new_error(&self, old: Option<&Self>) -> Option<SourceError> {
        let old_error = old.and_then(|old| old.error);
        self.error.filter(|error| {
            old_error.is_none_or(|old_error| error.progress() < old_error.progress())
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SourceError {
    pub(super) source_index: u8,
    pub cause: EvaluationError,
}

impl SourceError {
    /// The source and the stage at which evaluation failed. An evaluation keeps only its first
    /// error, so a later error may have existed before an update, and an earlier one is new.
    fn progress(self) -> Option<(u8, u8)> {
        let within_source = match self.cause {
            EvaluationError::TooCostly | EvaluationError::TooDeep => return None,
            EvaluationError::NotAList
            | EvaluationError::WrongType
            | EvaluationError::Arithmetic
            | EvaluationError::InvalidArgument => 0,
            EvaluationError::NotAQuantity | EvaluationError::Negative => 1,
            EvaluationError::Missing => 2,
        };
        Some((self.source_index, within_source))
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SOURCES_PATH}[{}]: {}", self.source_index, self.cause)
    }
}
