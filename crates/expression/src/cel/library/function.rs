//! The signature of a library function, and conversions of its arguments.

use std::fmt;
use std::ops::RangeInclusive;

use crate::cel::ResultType;
use crate::cel::value::{EvalResult, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

/// Receives a number of arguments that is within the `arity` of its function.
type Body = for<'a> fn(&[Value<'a>], &mut CostLimit) -> EvalResult<'a>;

pub(in crate::cel) struct Function {
    pub name: &'static str,
    /// A receiver counts as an argument.
    pub arity: RangeInclusive<usize>,
    pub result_type: ResultType,
    /// If false, an argument that is an optional is replaced with its value.
    pub takes_optionals: bool,
    pub body: Body,
}

impl Function {
    pub(super) const fn new(
        name: &'static str,
        arity: RangeInclusive<usize>,
        result_type: ResultType,
        body: Body,
    ) -> Self {
        Self { name, arity, result_type, takes_optionals: false, body }
    }

    pub(super) const fn keep_optionals(self) -> Self {
        Self { takes_optionals: true, ..self }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// An index or a depth, which may not be negative.
pub(super) fn convert_index(argument: &Value<'_>) -> Result<usize, EvaluationError> {
    argument.get_integer()?.try_into().or(Err(EvaluationError::InvalidArgument))
}

/// An optional count of results. A negative one means no limit.
pub(super) fn convert_limit(argument: Option<&Value<'_>>) -> Result<usize, EvaluationError> {
    Ok(argument.map_or(Ok(-1), Value::get_integer)?.try_into().unwrap_or(usize::MAX))
}

/// An index as `indexOf` returns it.
pub(super) fn convert_position<'a>(index: Option<usize>) -> Value<'a> {
    Value::Int(index.map_or(-1, |index| index as i64))
}
