//! Kubernetes' quantity library.

use std::cmp::Ordering;

use plimsoll_quantity::Quantity;

use super::function::Function;
use crate::cel::ResultType::{Amount, Bool};
use crate::cel::operators::Operator;
use crate::cel::value::Value;
use crate::cost_limit::EvaluationError;

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("quantity", 1..=1, Amount, |args, _| args[0].get_quantity().map(Value::Quantity)),
    Function::new("isQuantity", 1..=1, Bool, |args, _| {
        Ok(Value::Bool(!args[0].is_missing() && args[0].get_quantity().is_ok()))
    }),
    Function::new("add", 2..=2, Amount, |args, cost_limit| {
        Operator::Add.apply(&Value::Quantity(args[0].get_quantity()?), &args[1], cost_limit)
    }),
    Function::new("sub", 2..=2, Amount, |args, cost_limit| {
        Operator::Subtract.apply(&Value::Quantity(args[0].get_quantity()?), &args[1], cost_limit)
    }),
    Function::new("compareTo", 2..=2, Amount, |args, _| Ok(Value::Int(compare_pair(args)? as i64))),
    Function::new("isLessThan", 2..=2, Bool, |args, _| {
        Ok(Value::Bool(compare_pair(args)?.is_lt()))
    }),
    Function::new("isGreaterThan", 2..=2, Bool, |args, _| {
        Ok(Value::Bool(compare_pair(args)?.is_gt()))
    }),
    Function::new("sign", 1..=1, Amount, |args, _| {
        Ok(Value::Int(args[0].get_quantity()?.nanos().signum() as i64))
    }),
    Function::new("isInteger", 1..=1, Bool, |args, _| {
        Ok(Value::Bool(convert_to_units(args[0].get_quantity()?).is_ok()))
    }),
    Function::new("asInteger", 1..=1, Amount, |args, _| {
        convert_to_units(args[0].get_quantity()?).map(Value::Int)
    }),
    Function::new("asApproximateFloat", 1..=1, Amount, |args, _| {
        Ok(Value::Double(args[0].get_quantity()?.to_f64()))
    }),
];

fn compare_pair(args: &[Value<'_>]) -> Result<Ordering, EvaluationError> {
    Ok(args[0].get_quantity()?.cmp(&args[1].get_quantity()?))
}

fn convert_to_units(quantity: Quantity) -> Result<i64, EvaluationError> {
    if !quantity.is_whole() {
        return Err(EvaluationError::WrongType);
    }
    (quantity.nanos() / Quantity::ONE.nanos()).try_into().or(Err(EvaluationError::Arithmetic))
}
