//! The list and set functions.

use std::cmp::Ordering;

use super::function::{Function, convert_index, convert_position};
use super::strings::find_substring;
use crate::cel::ResultType::{Amount, Bool, Unknown};
use crate::cel::comparison::{find_index, sort_by_keys};
use crate::cel::operators::Operator;
use crate::cel::value::{EvalResult, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("sum", 1..=1, Amount, sum_items),
    Function::new("min", 1..=1, Unknown, |args, cost_limit| {
        find_extreme(&args[0], Ordering::Less, cost_limit)
    }),
    Function::new("max", 1..=1, Unknown, |args, cost_limit| {
        find_extreme(&args[0], Ordering::Greater, cost_limit)
    }),
    Function::new("isSorted", 1..=1, Bool, check_sorted),
    Function::new("indexOf", 2..=3, Amount, |args, cost_limit| find_item(args, false, cost_limit)),
    Function::new("lastIndexOf", 2..=3, Amount, |args, cost_limit| {
        find_item(args, true, cost_limit)
    }),
    Function::new("slice", 3..=3, Amount, |args, cost_limit| {
        let (items, range) =
            (args[0].get_items(cost_limit)?, convert_index(&args[1])?..convert_index(&args[2])?);
        Ok(Value::List(items.get(range).ok_or(EvaluationError::InvalidArgument)?.into()))
    }),
    Function::new("flatten", 1..=2, Amount, |args, cost_limit| {
        let mut items = Vec::new();
        flatten_into(&mut items, &args[0], args.get(1).map_or(Ok(1), convert_index)?, cost_limit)?;
        Ok(Value::List(items.into()))
    }),
    Function::new("distinct", 1..=1, Amount, remove_duplicates),
    Function::new("reverse", 1..=1, Amount, |args, cost_limit| match &args[0] {
        Value::Text(text) => Ok(Value::from_string(text.chars().rev().collect::<String>())),
        list => Ok(Value::List(list.get_items(cost_limit)?.iter().rev().cloned().collect())),
    }),
    Function::new("sort", 1..=1, Amount, |args, cost_limit| {
        let pairs = args[0]
            .get_items(cost_limit)?
            .iter()
            .map(|item| (item.clone(), item.clone()))
            .collect();
        sort_by_keys(pairs, cost_limit)
    }),
    Function::new("lists.range", 1..=1, Amount, |args, cost_limit| {
        let length = usize::try_from(args[0].get_integer()?.max(0)).unwrap_or(usize::MAX);
        cost_limit.charge(length)?;
        Ok(Value::List((0..).map(Value::Int).take(length).collect()))
    }),
    Function::new("sets.contains", 2..=2, Bool, |args, cost_limit| {
        Ok(Value::Bool(!has_item(&args[1], &args[0], false, cost_limit)?))
    }),
    Function::new("sets.equivalent", 2..=2, Bool, |args, cost_limit| {
        let differs = has_item(&args[0], &args[1], false, cost_limit)?
            || has_item(&args[1], &args[0], false, cost_limit)?;
        Ok(Value::Bool(!differs))
    }),
    Function::new("sets.intersects", 2..=2, Bool, |args, cost_limit| {
        has_item(&args[0], &args[1], true, cost_limit).map(Value::Bool)
    }),
];

/// Strings are parsed and added as quantities.
fn sum_items<'a>(args: &[Value<'a>], cost_limit: &mut CostLimit) -> EvalResult<'a> {
    // A missing value is the zero of whatever type the items have.
    let total = args[0].get_items(cost_limit)?.iter().try_fold(Value::MISSING, |total, item| {
        cost_limit.charge_bytes(item.byte_len())?;
        match item.unwrap_optional() {
            item if item.is_missing() => Ok(total),
            Value::Text(_) => {
                Operator::Add.apply(&total, &Value::Quantity(item.get_quantity()?), cost_limit)
            }
            item => Operator::Add.apply(&total, item, cost_limit),
        }
    })?;
    Ok(if total.is_missing() { Value::Int(0) } else { total })
}

/// As in `sum`, strings are compared as quantities: `2` is more than `500m`.
fn find_extreme<'a>(
    list: &Value<'a>,
    direction: Ordering,
    cost_limit: &mut CostLimit,
) -> EvalResult<'a> {
    let (items, mut best) = (list.get_items(cost_limit)?, None::<&Value<'a>>);
    for item in items.iter().map(Value::unwrap_optional) {
        cost_limit.charge_bytes(item.byte_len() + best.map_or(0, Value::byte_len))?;
        let compare_to = |best: &Value<'a>| {
            let has_string = [item, best].iter().any(|it| matches!(it, Value::Text(_)));
            match has_string.then(|| (item.get_quantity(), best.get_quantity())) {
                Some((Ok(item), Ok(best))) => Ok(item.cmp(&best)),
                _ => item.compare(best),
            }
        };
        if best.map_or(Ok(true), |best| has_order(compare_to(best), direction))? {
            best = Some(item);
        }
    }
    Ok(best.cloned().unwrap_or(Value::MISSING))
}

/// In Kubernetes' list functions, a comparison with NaN is false and not an error.
fn has_order(
    comparison: Result<Ordering, EvaluationError>,
    expected: Ordering,
) -> Result<bool, EvaluationError> {
    if comparison == Err(EvaluationError::Arithmetic) {
        Ok(false)
    } else {
        Ok(comparison? == expected)
    }
}

fn check_sorted<'a>(args: &[Value<'a>], cost_limit: &mut CostLimit) -> EvalResult<'a> {
    for [left, right] in args[0].get_items(cost_limit)?.array_windows() {
        cost_limit.charge_bytes(left.byte_len() + right.byte_len())?;
        if has_order(left.compare(right), Ordering::Greater)? {
            return Ok(Value::Bool(false));
        }
    }
    Ok(Value::Bool(true))
}

/// `indexOf`, or `lastIndexOf` if `is_backward`, on a list or a string.
fn find_item<'a>(
    args: &[Value<'a>],
    is_backward: bool,
    cost_limit: &mut CostLimit,
) -> EvalResult<'a> {
    if matches!(args[0], Value::Text(_)) || args.len() == 3 {
        return find_substring(args, is_backward);
    }
    let items = args[0].get_items(cost_limit)?;
    Ok(convert_position(match is_backward {
        true => {
            find_index(items.iter().rev(), &args[1], cost_limit)?.map(|it| items.len() - 1 - it)
        }
        false => find_index(items.iter(), &args[1], cost_limit)?,
    }))
}

fn flatten_into<'a>(
    output: &mut Vec<Value<'a>>,
    list: &Value<'a>,
    depth: usize,
    cost_limit: &mut CostLimit,
) -> Result<(), EvaluationError> {
    for item in list.get_items(cost_limit)?.iter() {
        match item.unwrap_optional() {
            inner if inner.is_list() && depth > 0 => {
                flatten_into(output, inner, depth - 1, cost_limit)?
            }
            _ => output.push(item.clone()),
        }
    }
    Ok(())
}

fn remove_duplicates<'a>(args: &[Value<'a>], cost_limit: &mut CostLimit) -> EvalResult<'a> {
    let mut distinct = Vec::new();
    for item in args[0].get_items(cost_limit)?.iter() {
        if find_index(&distinct, item, cost_limit)?.is_none() {
            distinct.push(item.clone());
        }
    }
    Ok(Value::List(distinct.into()))
}

/// Whether `list` has an item that is in `set`, or one that is not if `is_member` is false.
fn has_item<'a>(
    list: &Value<'a>,
    set: &Value<'a>,
    is_member: bool,
    cost_limit: &mut CostLimit,
) -> Result<bool, EvaluationError> {
    let members = set.get_items(cost_limit)?;
    for item in list.get_items(cost_limit)?.iter() {
        if find_index(members.iter(), item, cost_limit)?.is_some() == is_member {
            return Ok(true);
        }
    }
    Ok(false)
}
