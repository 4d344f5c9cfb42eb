//! The functions of timestamps and durations.

use jiff::civil::DateTime;

use super::function::Function;
use crate::cel::ResultType::{Amount, Other};
use crate::cel::time::{NANOS_PER_SECOND, Timestamp, parse_duration};
use crate::cel::value::{EvalResult, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("timestamp", 1..=1, Other, |args, _| {
        Ok(Value::Timestamp(match &args[0] {
            Value::Text(text) => {
                Timestamp::parse_rfc3339(text).ok_or(EvaluationError::InvalidArgument)?
            }
            Value::Int(seconds) => {
                Timestamp::EPOCH.add_nanos(i128::from(*seconds) * i128::from(NANOS_PER_SECOND))?
            }
            other => other.get_timestamp()?,
        }))
    }),
    Function::new("duration", 1..=1, Other, |args, cost_limit| match &args[0] {
        Value::Text(text) => {
            cost_limit.charge(text.len() / 2)?;
            parse_duration(text).map(Value::Duration).ok_or(EvaluationError::InvalidArgument)
        }
        other => other.get_duration().map(Value::Duration),
    }),
    Function::new("getFullYear", 1..=2, Amount, |args, cost_limit| {
        get_field(args, cost_limit, DateTime::year)
    }),
    Function::new("getMonth", 1..=2, Amount, |args, cost_limit| {
        get_field(args, cost_limit, |it| it.month() - 1)
    }),
    Function::new("getDayOfYear", 1..=2, Amount, |args, cost_limit| {
        get_field(args, cost_limit, |it| it.day_of_year() - 1)
    }),
    Function::new("getDate", 1..=2, Amount, |args, cost_limit| {
        get_field(args, cost_limit, DateTime::day)
    }),
    Function::new("getDayOfMonth", 1..=2, Amount, |args, cost_limit| {
        get_field(args, cost_limit, |it| it.day() - 1)
    }),
    Function::new("getDayOfWeek", 1..=2, Amount, |args, cost_limit| {
        get_field(args, cost_limit, |it| it.weekday().to_sunday_zero_offset())
    }),
    Function::new("getHours", 1..=2, Amount, |args, cost_limit| match args {
        [Value::Duration(nanos)] => Ok(Value::Int(nanos / (3600 * NANOS_PER_SECOND))),
        _ => get_field(args, cost_limit, DateTime::hour),
    }),
    Function::new("getMinutes", 1..=2, Amount, |args, cost_limit| match args {
        [Value::Duration(nanos)] => Ok(Value::Int(nanos / (60 * NANOS_PER_SECOND))),
        _ => get_field(args, cost_limit, DateTime::minute),
    }),
    Function::new("getSeconds", 1..=2, Amount, |args, cost_limit| match args {
        [Value::Duration(nanos)] => Ok(Value::Int(nanos / NANOS_PER_SECOND)),
        _ => get_field(args, cost_limit, DateTime::second),
    }),
    Function::new("getMilliseconds", 1..=2, Amount, |args, cost_limit| match args {
        [Value::Duration(nanos)] => Ok(Value::Int(nanos / 1_000_000)),
        _ => get_field(args, cost_limit, DateTime::millisecond),
    }),
];

/// Reads a field of the timestamp in `args`, in the time zone that follows it or else in UTC.
fn get_field<'a, T: Into<i64>>(
    args: &[Value<'a>],
    cost_limit: &mut CostLimit,
    read_field: fn(DateTime) -> T,
) -> EvalResult<'a> {
    let zone = args.get(1).map_or(Ok(""), Value::get_text)?;
    Ok(Value::Int(read_field(args[0].get_timestamp()?.convert_to_zone(zone, cost_limit)?).into()))
}
