//! Equality, ordering and sorting.

use std::cmp::Ordering;

use super::value::{EvalResult, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

impl Value<'_> {
    pub(super) fn compare(&self, other: &Self) -> Result<Ordering, EvaluationError> {
        let (left, right) = (self.unwrap_optional(), other.unwrap_optional());
        Ok(match (left, right) {
            (Self::Quantity(_), _) | (_, Self::Quantity(_)) => {
                left.get_quantity()?.cmp(&right.get_quantity()?)
            }
            (Self::Text(_), _) | (_, Self::Text(_)) => left.get_text()?.cmp(right.get_text()?),
            (Self::Bytes(_), _) | (_, Self::Bytes(_)) => left.get_bytes()?.cmp(right.get_bytes()?),
            (Self::Bool(_), _) | (_, Self::Bool(_)) => left.get_bool()?.cmp(&right.get_bool()?),
            (Self::Timestamp(_), _) | (_, Self::Timestamp(_)) => {
                left.get_timestamp()?.utc.cmp(&right.get_timestamp()?.utc)
            }
            (Self::Duration(_), _) | (_, Self::Duration(_)) => {
                left.get_duration()?.cmp(&right.get_duration()?)
            }
            (Self::Double(_), _) | (_, Self::Double(_)) => left
                .get_double()?
                .partial_cmp(&right.get_double()?)
                .ok_or(EvaluationError::Arithmetic)?,
            _ => left.get_integer()?.cmp(&right.get_integer()?),
        })
    }

    /// A missing field equals every zero value, because the API server omits zero values when it
    /// serializes an object.
    pub(super) fn equals(
        &self,
        other: &Self,
        cost_limit: &mut CostLimit,
    ) -> Result<bool, EvaluationError> {
        cost_limit.charge_bytes(self.byte_len() + other.byte_len())?;
        if self.is_optional() && other.is_optional() {
            return match (self.get_optional_content(), other.get_optional_content()) {
                (Some(left), Some(right)) => left.equals(right, cost_limit),
                (left, right) => Ok(left.is_none() && right.is_none()),
            };
        }
        let (left, right) = (self.unwrap_optional(), other.unwrap_optional());
        let is_nested = |value: &Self| value.is_list() || value.is_map();
        match (left, right) {
            (Self::Null, other) | (other, Self::Null) => return Ok(other.is_missing()),
            (Self::Type(left), Self::Type(right)) => return Ok(left == right),
            _ if !is_nested(left) && !is_nested(right) => {
                return Ok(left.compare(right).is_ok_and(Ordering::is_eq));
            }
            _ if left.is_missing() || right.is_missing() => return Ok(left.len() == right.len()),
            _ if left.get_type_name() != right.get_type_name() || left.len() != right.len() => {
                return Ok(false);
            }
            _ => {}
        }
        for (key, value) in left.get_entries(cost_limit)?.iter() {
            match right.get(key, cost_limit) {
                Ok(Some(other)) if value.equals(&other, cost_limit)? => {}
                Err(EvaluationError::TooCostly) => return Err(EvaluationError::TooCostly),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

/// The index of the first of `items` that equals `target`.
pub(super) fn find_index<'a: 'i, 'i>(
    items: impl IntoIterator<Item = &'i Value<'a>>,
    target: &Value<'a>,
    cost_limit: &mut CostLimit,
) -> Result<Option<usize>, EvaluationError> {
    for (index, item) in items.into_iter().enumerate() {
        if item.equals(target, cost_limit)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// A total order, as the standard library's sort needs. Equal numbers of different types tie.
pub(super) fn compare_keys(left: &Value<'_>, right: &Value<'_>) -> Ordering {
    fn get_sort_key<'v>(value: &'v Value<'_>) -> (u8, i128, &'v [u8]) {
        match value.unwrap_optional() {
            Value::Bool(boolean) => (0, (*boolean).into(), &[]),
            Value::Int(number) => (1, (*number).into(), &[]),
            Value::Uint(number) => (1, (*number).into(), &[]),
            Value::Double(number) if number.fract() == 0.0 && number.abs() < 1e38 => {
                (1, *number as i128, &[])
            }
            Value::Double(number) => (2, number.to_bits().into(), &[]),
            Value::Text(text) => (3, 0, text.as_bytes()),
            _ => (4, 0, &[]),
        }
    }
    get_sort_key(left).cmp(&get_sort_key(right))
}

/// Charges for the comparisons of sorting `keys`, four of which make a step.
pub(super) fn charge_sort<'a: 'k, 'k>(
    keys: impl ExactSizeIterator<Item = &'k Value<'a>>,
    cost_limit: &mut CostLimit,
) -> Result<(), EvaluationError> {
    let pass_count = keys.len().max(1).ilog2() as usize;
    let pass_cost: usize = keys.map(|key| 1 + key.byte_len() / 32).sum();
    cost_limit.charge(pass_cost.saturating_mul(pass_count) / 4)
}

/// Sorts pairs of an item and its key, and returns the items. The keys must have one type.
pub(super) fn sort_by_keys<'a>(
    mut pairs: Vec<(Value<'a>, Value<'a>)>,
    cost_limit: &mut CostLimit,
) -> EvalResult<'a> {
    charge_sort(pairs.iter().map(|(_, key)| key), cost_limit)?;
    // These checks make `compare` a total order: no mixed types, no NaN and nothing unordered.
    let mut type_name = None;
    for key in pairs.iter().map(|(_, key)| key.unwrap_optional()).filter(|it| !it.is_missing()) {
        cost_limit.charge_bytes(key.byte_len())?;
        key.compare(key)?;
        if *type_name.get_or_insert(key.get_type_name()) != key.get_type_name() {
            return Err(EvaluationError::WrongType);
        }
    }
    pairs.sort_by(|(_, left), (_, right)| left.compare(right).unwrap_or(Ordering::Equal));
    Ok(Value::List(pairs.into_iter().map(|(item, _)| item).collect()))
}
