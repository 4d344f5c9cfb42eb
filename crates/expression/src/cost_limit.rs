//! The limit on the work of a path or an expression, and the errors of evaluation.

use std::fmt;

/// The cost limit for one quota on one object. A step is one field, item or operator, or 32 bytes.
pub const MAX_STEPS: usize = 200_000;

/// The remaining steps. The limit counts work, not time, so every replica gets the same result.
#[derive(Debug)]
pub struct CostLimit(usize);

impl CostLimit {
    pub fn new(max_steps: usize) -> Self {
        Self(max_steps)
    }

    pub fn charge(&mut self, steps: usize) -> Result<(), EvaluationError> {
        let remaining = self.0.checked_sub(steps);
        self.0 = remaining.unwrap_or(0);
        remaining.map(drop).ok_or(EvaluationError::TooCostly)
    }

    pub(crate) fn charge_bytes(&mut self, byte_count: usize) -> Result<(), EvaluationError> {
        self.charge(1 + byte_count / 32)
    }
}

/// Why an evaluation failed. It never contains a part of the object, which may be a Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvaluationError {
    Missing,
    NotAQuantity,
    Negative,
    NotAList,
    WrongType,
    Arithmetic,
    InvalidArgument,
    TooCostly,
    TooDeep,
}

impl fmt::Display for EvaluationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("the field is missing, and whenMissing is Refuse"),
            Self::NotAQuantity => f.write_str("a value is not a quantity such as 2, 500m or 4Gi"),
            Self::Negative => f.write_str("a value is below zero"),
            Self::NotAList => {
                f.write_str("an index or a filter is applied to a field that is not a list")
            }
            Self::WrongType => {
                f.write_str("an operator or a function is applied to the wrong type")
            }
            Self::Arithmetic => f.write_str("a number overflows, is divided by zero or is NaN"),
            Self::InvalidArgument => {
                f.write_str("a function's argument is malformed or out of range")
            }
            Self::TooCostly => write!(f, "evaluating the object takes more than {MAX_STEPS} steps"),
            Self::TooDeep => f.write_str("the object is nested too deeply"),
        }
    }
}
