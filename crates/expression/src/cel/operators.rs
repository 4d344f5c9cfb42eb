//! The binary operators.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use plimsoll_quantity::Quantity;

use super::ResultType;
use super::comparison::find_index;
use super::value::{EvalResult, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Equals(bool),
    Compare(&'static [Ordering]),
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// The operators of each level, from the lowest precedence to the highest.
pub(super) const PRECEDENCE_LEVELS: [&[(&str, Operator)]; 3] = [
    &[
        ("==", Operator::Equals(true)),
        ("!=", Operator::Equals(false)),
        ("<=", Operator::Compare(&[Less, Equal])),
        (">=", Operator::Compare(&[Greater, Equal])),
        ("<", Operator::Compare(&[Less])),
        (">", Operator::Compare(&[Greater])),
        ("in", Operator::In),
    ],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)],
];

impl Operator {
    pub(super) fn result_type(self) -> ResultType {
        match self {
            Self::Equals(_) | Self::Compare(_) | Self::In => ResultType::Bool,
            _ => ResultType::Amount,
        }
    }

    pub(super) fn apply<'a>(
        self,
        left: &Value<'a>,
        right: &Value<'a>,
        cost_limit: &mut CostLimit,
    ) -> EvalResult<'a> {
        cost_limit.charge_bytes(left.byte_len() + right.byte_len())?;
        if let Self::Equals(expected) = self {
            return Ok(Value::Bool(left.equals(right, cost_limit)? == expected));
        }
        let (item, left, right) = (left, left.unwrap_optional(), right.unwrap_optional());
        let is_either = |predicate: fn(&Value<'a>) -> bool| predicate(left) || predicate(right);
        Ok(match self {
            Self::Compare(allowed) => Value::Bool(allowed.contains(&left.compare(right)?)),
            Self::In if right.is_map() => match right.get(left, cost_limit) {
                Err(EvaluationError::WrongType) => Value::Bool(false),
                lookup => Value::Bool(lookup?.is_some()),
            },
            Self::In => Value::Bool(
                find_index(right.get_items(cost_limit)?.iter(), item, cost_limit)?.is_some(),
            ),
            _ if is_either(|it| matches!(it, Value::Quantity(_))) => {
                Value::Quantity(self.compute_quantity(left.get_quantity()?, right.get_quantity()?)?)
            }
            _ if is_either(|it| matches!(it, Value::Timestamp(_) | Value::Duration(_))) => {
                self.apply_to_times(left, right)?
            }
            Self::Add if is_either(|it| matches!(it, Value::Text(_))) => {
                Value::from_string([left.get_text()?, right.get_text()?].concat())
            }
            Self::Add if is_either(|it| matches!(it, Value::Bytes(_))) => {
                Value::Bytes([left.get_bytes()?, right.get_bytes()?].concat().into())
            }
            Self::Add if is_either(Value::is_list) && !is_either(Value::is_map) => Value::List(
                [left.get_items(cost_limit)?, right.get_items(cost_limit)?].concat().into(),
            ),
            _ if is_either(|it| matches!(it, Value::Double(_))) => {
                Value::Double(self.compute_double(left.get_double()?, right.get_double()?)?)
            }
            _ => self.apply_to_integers(left, right)?,
        })
    }

    /// The result is a uint if one operand is and neither is an int.
    fn apply_to_integers<'a>(self, left: &Value<'a>, right: &Value<'a>) -> EvalResult<'a> {
        let exact = self.compute_integer(left.get_integer()?, right.get_integer()?)?;
        let result = match (left, right) {
            (Value::Int(i64::MIN), Value::Int(-1)) if self == Self::Remainder => None,
            (Value::Int(_), _) | (_, Value::Int(_)) => exact.try_into().ok().map(Value::Int),
            (Value::Uint(_), _) | (_, Value::Uint(_)) => exact.try_into().ok().map(Value::Uint),
            _ => Some(Value::Int(0)),
        };
        result.ok_or(EvaluationError::Arithmetic)
    }

    fn apply_to_times<'a>(self, left: &Value<'a>, right: &Value<'a>) -> EvalResult<'a> {
        let to_duration = |nanos: i128| {
            nanos.try_into().map(Value::Duration).or(Err(EvaluationError::Arithmetic))
        };
        match (self, left, right) {
            (Self::Subtract, _, Value::Timestamp(start)) => {
                to_duration(left.get_timestamp()?.utc.duration_since(start.utc).as_nanos())
            }
            (Self::Add, Value::Timestamp(start), duration)
            | (Self::Add, duration, Value::Timestamp(start)) => {
                start.add_nanos(duration.get_duration()?.into()).map(Value::Timestamp)
            }
            (Self::Subtract, Value::Timestamp(end), duration) => {
                end.add_nanos(-i128::from(duration.get_duration()?)).map(Value::Timestamp)
            }
            (Self::Add | Self::Subtract, ..) => to_duration(
                self.compute_integer(left.get_duration()?.into(), right.get_duration()?.into())?,
            ),
            _ => Err(EvaluationError::WrongType),
        }
    }

    fn compute_integer(self, left: i128, right: i128) -> Result<i128, EvaluationError> {
        let result = match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right),
            _ => left.checked_rem(right),
        };
        result.ok_or(EvaluationError::Arithmetic)
    }

    fn compute_double(self, left: f64, right: f64) -> Result<f64, EvaluationError> {
        match self {
            Self::Add => Ok(left + right),
            Self::Subtract => Ok(left - right),
            Self::Multiply => Ok(left * right),
            Self::Divide => Ok(left / right),
            _ => Err(EvaluationError::WrongType),
        }
    }

    fn compute_quantity(
        self,
        left: Quantity,
        right: Quantity,
    ) -> Result<Quantity, EvaluationError> {
        let (unit, [left_nanos, right_nanos]) =
            (Quantity::ONE.nanos(), [left, right].map(Quantity::nanos));
        let nanos = match self {
            Self::Multiply => Self::Multiply.compute_integer(left_nanos, right_nanos)? / unit,
            Self::Divide => Self::Divide
                .compute_integer(Self::Multiply.compute_integer(left_nanos, unit)?, right_nanos)?,
            _ => self.compute_integer(left_nanos, right_nanos)?,
        };
        Ok(Quantity::from_nanos(nanos).clamped().formatted_like(left + right))
    }
}
