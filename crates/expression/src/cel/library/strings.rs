//! The string functions. Indices count characters, not bytes.

use super::format::{format_string, quote_string};
use super::function::{Function, convert_index, convert_limit, convert_position};
use crate::cel::ResultType::{Amount, Bool};
use crate::cel::value::{EvalResult, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

/// `indexOf`, `lastIndexOf` and `reverse` also take lists, and are in `lists::FUNCTIONS`.
pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("contains", 2..=2, Bool, |args, _| {
        Ok(Value::Bool(args[0].get_text()?.contains(args[1].get_text()?)))
    }),
    Function::new("startsWith", 2..=2, Bool, |args, _| {
        Ok(Value::Bool(args[0].get_text()?.starts_with(args[1].get_text()?)))
    }),
    Function::new("endsWith", 2..=2, Bool, |args, _| {
        Ok(Value::Bool(args[0].get_text()?.ends_with(args[1].get_text()?)))
    }),
    Function::new("lowerAscii", 1..=1, Amount, |args, _| {
        Ok(Value::from_string(args[0].get_text()?.to_ascii_lowercase()))
    }),
    Function::new("upperAscii", 1..=1, Amount, |args, _| {
        Ok(Value::from_string(args[0].get_text()?.to_ascii_uppercase()))
    }),
    Function::new("trim", 1..=1, Amount, |args, _| {
        Ok(Value::from_string(args[0].get_text()?.trim()))
    }),
    Function::new("charAt", 2..=2, Amount, |args, _| {
        let (_, rest) = split_at_index(args[0].get_text()?, convert_index(&args[1])?)?;
        Ok(Value::from_string(rest.chars().take(1).collect::<String>()))
    }),
    Function::new("substring", 2..=3, Amount, get_substring),
    Function::new("split", 2..=3, Amount, split_string),
    Function::new("replace", 3..=4, Amount, replace_substrings),
    Function::new("join", 1..=2, Amount, join_strings),
    Function::new("format", 2..=2, Amount, format_string),
    Function::new("strings.quote", 1..=1, Amount, |args, cost_limit| {
        quote_string(args[0].get_text()?, cost_limit).map(Value::from_string)
    }),
];

fn split_at_index(text: &str, index: usize) -> Result<(&str, &str), EvaluationError> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    Ok(text.split_at(offsets.nth(index).ok_or(EvaluationError::InvalidArgument)?))
}

fn get_substring<'a>(args: &[Value<'a>], _: &mut CostLimit) -> EvalResult<'a> {
    let mut text = args[0].get_text()?;
    if let Some(end) = args.get(2) {
        (text, _) = split_at_index(text, convert_index(end)?)?;
    }
    Ok(Value::from_string(split_at_index(text, convert_index(&args[1])?)?.1))
}

/// `indexOf`, or `lastIndexOf` if `is_backward`. A third argument is the index to search from.
pub(super) fn find_substring<'a>(args: &[Value<'a>], is_backward: bool) -> EvalResult<'a> {
    let (text, needle) = (args[0].get_text()?, args[1].get_text()?);
    if let Some(start) = args.get(2).filter(|_| needle.is_empty()) {
        return start
            .get_integer()?
            .try_into()
            .map(Value::Int)
            .or(Err(EvaluationError::Arithmetic));
    }
    let start = match args.get(2).map(convert_index).transpose()? {
        None if is_backward => text.len(),
        None => 0,
        Some(index) => match text.char_indices().nth(index) {
            Some((offset, _)) => offset,
            None => return Ok(convert_position(None)),
        },
    };
    let offset = match is_backward {
        true => text[..text.floor_char_boundary(start + needle.len())].rfind(needle),
        false => text[start..].find(needle).map(|offset| start + offset),
    };
    Ok(convert_position(offset.map(|offset| text[..offset].chars().count())))
}

fn split_string<'a>(args: &[Value<'a>], cost_limit: &mut CostLimit) -> EvalResult<'a> {
    let (text, separator, limit) =
        (args[0].get_text()?, args[1].get_text()?, convert_limit(args.get(2))?);
    // An empty separator also matches at both ends, which gives empty parts that CEL leaves out.
    let is_empty = separator.is_empty();
    let parts = text.splitn(limit.saturating_add(is_empty.into()), separator);
    let parts = parts.filter(|part| !(is_empty && part.is_empty())).take(limit);
    let parts = parts.map(|part| cost_limit.charge(2).map(|()| Value::from_string(part)));
    parts.collect::<Result<_, _>>().map(Value::List)
}

fn replace_substrings<'a>(args: &[Value<'a>], cost_limit: &mut CostLimit) -> EvalResult<'a> {
    let (text, old, new) = (args[0].get_text()?, args[1].get_text()?, args[2].get_text()?);
    let limit = convert_limit(args.get(3))?;
    text.matches(old).take(limit).try_for_each(|_| cost_limit.charge_bytes(new.len()))?;
    Ok(Value::from_string(text.replacen(old, new, limit)))
}

fn join_strings<'a>(args: &[Value<'a>], cost_limit: &mut CostLimit) -> EvalResult<'a> {
    let (items, separator) =
        (args[0].get_items(cost_limit)?, args.get(1).map_or(Ok(""), Value::get_text)?);
    let parts = items
        .iter()
        .map(|it| cost_limit.charge_bytes(it.byte_len() + separator.len()).and(it.get_text()));
    Ok(Value::from_string(parts.collect::<Result<Vec<_>, _>>()?.join(separator)))
}
