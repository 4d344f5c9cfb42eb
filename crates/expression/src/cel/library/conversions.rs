//! The core functions on any value: `size`, `type` and the conversions between types.

use super::function::Function;
use crate::cel::ResultType::{Amount, Bool, Other, Unknown};
use crate::cel::time::format_duration;
use crate::cel::value::{EvalResult, Value};
use crate::cost_limit::EvaluationError;

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("size", 1..=1, Amount, |args, _| Ok(Value::Int(args[0].len()? as i64))),
    Function::new("dyn", 1..=1, Unknown, |args, _| Ok(args[0].clone())).keep_optionals(),
    Function::new("type", 1..=1, Other, |args, _| Ok(Value::Type(args[0].get_type_name())))
        .keep_optionals(),
    Function::new("bool", 1..=1, Bool, |args, _| convert_to_bool(&args[0])),
    Function::new("int", 1..=1, Amount, |args, _| convert_to_int(&args[0])),
    Function::new("uint", 1..=1, Amount, |args, _| convert_to_uint(&args[0])),
    Function::new("double", 1..=1, Amount, |args, _| convert_to_double(&args[0])),
    Function::new("string", 1..=1, Amount, |args, _| {
        convert_to_string(&args[0]).map(Value::from_string)
    }),
    Function::new("bytes", 1..=1, Other, |args, _| Ok(Value::Bytes(args[0].get_bytes()?.into()))),
];

fn convert_to_bool<'a>(value: &Value<'a>) -> EvalResult<'a> {
    let Value::Text(text) = value else { return value.get_bool().map(Value::Bool) };
    match &**text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(Value::Bool(true)),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(Value::Bool(false)),
        _ => Err(EvaluationError::WrongType),
    }
}

fn convert_to_int<'a>(value: &Value<'a>) -> EvalResult<'a> {
    Ok(Value::Int(match value {
        Value::Text(text) => text.parse().or(Err(EvaluationError::WrongType))?,
        Value::Double(number) if number.abs() < i64::MAX as f64 => *number as i64,
        Value::Double(_) => return Err(EvaluationError::Arithmetic),
        Value::Timestamp(timestamp) => timestamp.get_unix_seconds(),
        Value::Duration(nanos) => *nanos,
        other => other.get_integer()?.try_into().or(Err(EvaluationError::Arithmetic))?,
    }))
}

fn convert_to_uint<'a>(value: &Value<'a>) -> EvalResult<'a> {
    Ok(Value::Uint(match value {
        Value::Text(text) if !text.starts_with('+') => {
            text.parse().or(Err(EvaluationError::WrongType))?
        }
        Value::Double(number) if (0.0..u64::MAX as f64).contains(number) => *number as u64,
        Value::Double(_) => return Err(EvaluationError::Arithmetic),
        other => other.get_integer()?.try_into().or(Err(EvaluationError::Arithmetic))?,
    }))
}

fn convert_to_double<'a>(value: &Value<'a>) -> EvalResult<'a> {
    let Value::Text(text) = value else { return value.get_double().map(Value::Double) };
    // `Infinity` and `NaN` are valid, but digits that overflow are not.
    let is_valid =
        |number: &f64| number.is_finite() || !text.contains(|c: char| c.is_ascii_digit());
    text.parse().ok().filter(is_valid).map(Value::Double).ok_or(EvaluationError::WrongType)
}

pub(super) fn convert_to_string(value: &Value<'_>) -> Result<String, EvaluationError> {
    Ok(match value {
        Value::Bool(boolean) => boolean.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Uint(number) => number.to_string(),
        Value::Double(number) => format_shortest(*number),
        Value::Quantity(quantity) => quantity.to_string(),
        Value::Bytes(bytes) => {
            str::from_utf8(bytes).or(Err(EvaluationError::InvalidArgument))?.into()
        }
        Value::Timestamp(timestamp) => timestamp.format_rfc3339()?,
        Value::Duration(nanos) => format_duration(*nanos),
        Value::Type(name) => (*name).into(),
        other => other.get_text()?.into(),
    })
}

/// Go's `%g`, which the API server uses.
fn format_shortest(number: f64) -> String {
    match number.abs() {
        f64::INFINITY => if number > 0.0 { "+Inf" } else { "-Inf" }.into(),
        0.0 | 1e-4..1e6 => number.to_string(),
        _ => pad_exponent(format!("{number:e}")),
    }
}

/// Gives the exponent of `scientific` a sign and at least two digits.
pub(super) fn pad_exponent(scientific: String) -> String {
    let parts = scientific
        .split_once('e')
        .map(|(mantissa, exponent_text)| (mantissa, exponent_text.parse::<i32>()));
    match parts {
        Some((mantissa, Ok(exponent))) => format!("{mantissa}e{exponent:+03}"),
        _ => scientific,
    }
}
