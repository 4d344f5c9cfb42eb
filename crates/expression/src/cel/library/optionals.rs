//! The functions of optional values. `or`, `orValue`, `optMap` and `optFlatMap` are not here, as
//! they do not always evaluate their arguments.

use super::function::Function;
use crate::cel::ResultType::{Amount, Bool, Unknown};
use crate::cel::value::{EvalResult, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("optional.none", 0..=0, Unknown, |_, _| Ok(Value::NONE)),
    Function::new("optional.of", 1..=1, Unknown, |args, _| Ok(wrap_value(args[0].clone())))
        .keep_optionals(),
    Function::new("optional.ofNonZeroValue", 1..=1, Unknown, |args, cost_limit| {
        let is_zero = args[0].is_missing() || args[0].equals(&Value::MISSING, cost_limit)?;
        Ok(if is_zero && !args[0].is_optional() {
            Value::NONE
        } else {
            wrap_value(args[0].clone())
        })
    })
    .keep_optionals(),
    Function::new("hasValue", 1..=1, Bool, |args, _| Ok(Value::Bool(!args[0].is_missing())))
        .keep_optionals(),
    Function::new("value", 1..=1, Unknown, |args, _| {
        Ok(args[0].get_optional_content().unwrap_or(&args[0]).clone())
    })
    .keep_optionals(),
    Function::new("optional.unwrap", 1..=1, Amount, unwrap_items),
    Function::new("unwrapOpt", 1..=1, Amount, unwrap_items),
    Function::new("first", 1..=1, Unknown, |args, cost_limit| {
        get_optional_item(&args[0], 0, cost_limit)
    }),
    Function::new("last", 1..=1, Unknown, |args, cost_limit| {
        get_optional_item(&args[0], args[0].len()? as i64 - 1, cost_limit)
    }),
];

fn wrap_value(value: Value<'_>) -> Value<'_> {
    Value::Optional(value.into())
}

fn unwrap_items<'a>(args: &[Value<'a>], cost_limit: &mut CostLimit) -> EvalResult<'a> {
    let items = args[0].get_items(cost_limit)?;
    Ok(Value::List(items.iter().filter_map(Value::get_optional_content).cloned().collect()))
}

fn get_optional_item<'a>(
    list: &Value<'a>,
    index: i64,
    cost_limit: &mut CostLimit,
) -> EvalResult<'a> {
    if list.is_map() {
        return Err(EvaluationError::WrongType);
    }
    Ok(list.get(&Value::Int(index), cost_limit)?.map_or(Value::NONE, wrap_value))
}
