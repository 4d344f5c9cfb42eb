//! `format` and `strings.quote`.

use super::conversions::{convert_to_string, pad_exponent};
use crate::cel::literal::LETTER_ESCAPES;
use crate::cel::value::{EvalResult, Value};
use crate::cost_limit::{CostLimit, EvaluationError};

const DEFAULT_PRECISION: usize = 6;
const MAX_PRECISION: usize = 100;
/// Escaping handles one character at a time, and may double the length.
const BYTES_PER_ESCAPING_STEP: usize = 8;

pub(super) fn quote_string(
    text: &str,
    cost_limit: &mut CostLimit,
) -> Result<String, EvaluationError> {
    cost_limit.charge(text.len() / BYTES_PER_ESCAPING_STEP)?;
    let mut quoted = String::from('"');
    for character in text.chars() {
        match LETTER_ESCAPES.iter().find(|it| it.1 == character) {
            Some((letter, _)) => quoted.extend(['\\', *letter]),
            None if matches!(character, '"' | '\\') => quoted.extend(['\\', character]),
            None => quoted.push(character),
        }
    }
    Ok(quoted + "\"")
}

pub(super) fn format_string<'a>(args: &[Value<'a>], cost_limit: &mut CostLimit) -> EvalResult<'a> {
    let (mut rest, values) = (args[0].get_text()?, args[1].get_items(cost_limit)?);
    let (mut output, mut values) = (String::new(), values.iter().map(Value::unwrap_optional));
    while let Some((literal, clause)) = rest.split_once('%') {
        cost_limit.charge(1)?;
        output.push_str(literal);
        if let Some(after) = clause.strip_prefix('%') {
            output.push('%');
            rest = after;
            continue;
        }
        let (precision, verb);
        (precision, verb, rest) = parse_clause(clause).ok_or(EvaluationError::InvalidArgument)?;
        let value = values.next().ok_or(EvaluationError::InvalidArgument)?;
        cost_limit.charge_bytes(value.byte_len())?;
        output += &format_value(value, verb, precision, cost_limit)?;
    }
    Ok(Value::from_string(output + rest))
}

/// The precision and the verb that follow a `%`, and the text after them.
fn parse_clause(clause: &str) -> Option<(usize, char, &str)> {
    let (precision, rest) = match clause.strip_prefix('.') {
        Some(digits) => {
            let (digits, rest) = digits.split_at(digits.find(|c: char| !c.is_ascii_digit())?);
            (digits.parse().ok().filter(|precision| *precision <= MAX_PRECISION)?, rest)
        }
        None => (DEFAULT_PRECISION, clause),
    };
    let mut characters = rest.chars();
    Some((precision, characters.next()?, characters.as_str()))
}

fn format_value(
    value: &Value<'_>,
    verb: char,
    precision: usize,
    cost_limit: &mut CostLimit,
) -> Result<String, EvaluationError> {
    Ok(match (verb, value) {
        ('s', Value::Null) => "null".into(),
        ('s', _) if value.is_list() || value.is_map() => format_element(value, cost_limit)?,
        ('s', _) => convert_to_string(value)?,
        ('f' | 'e', _) => {
            let number = match value.get_text() {
                Ok(name @ ("NaN" | "Infinity" | "-Infinity")) => name.parse().unwrap_or(f64::NAN),
                _ => value.get_double()?,
            };
            charge_digits(number, precision, cost_limit)?;
            match verb {
                _ if number.is_infinite() => number.to_string().replace("inf", "∞"),
                'f' => group_thousands(&format!("{number:.precision$}")),
                _ => pad_exponent(format!("{number:.precision$e}")),
            }
        }
        ('b', Value::Bool(boolean)) => u8::from(*boolean).to_string(),
        ('x' | 'X', Value::Text(_) | Value::Bytes(_)) => {
            cost_limit.charge(value.byte_len())?;
            let digits: String = value.get_bytes()?.iter().map(|it| format!("{it:02x}")).collect();
            if verb == 'X' { digits.to_ascii_uppercase() } else { digits }
        }
        _ => {
            let integer = value.get_integer()?;
            let (sign, magnitude) = (if integer < 0 { "-" } else { "" }, integer.unsigned_abs());
            match verb {
                'd' => integer.to_string(),
                'b' => format!("{sign}{magnitude:b}"),
                'o' => format!("{sign}{magnitude:o}"),
                'x' => format!("{sign}{magnitude:x}"),
                'X' => format!("{sign}{magnitude:X}"),
                _ => return Err(EvaluationError::InvalidArgument),
            }
        }
    })
}

/// Exact decimal digits take arithmetic on big integers, so each costs a step.
fn charge_digits(
    number: f64,
    precision: usize,
    cost_limit: &mut CostLimit,
) -> Result<(), EvaluationError> {
    cost_limit.charge(precision + number.abs().log10().clamp(0.0, 309.0) as usize)
}

/// The API server formats `%f` in the locale en-US.
fn group_thousands(number: &str) -> String {
    let (mut grouped, end) = (String::new(), number.find('.').unwrap_or(number.len()));
    for (index, character) in number.char_indices() {
        let follows_digit = grouped.ends_with(|c: char| c.is_ascii_digit());
        if follows_digit && index < end && (end - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(character);
    }
    grouped
}

/// A value as it appears inside a list or a map.
fn format_element(
    value: &Value<'_>,
    cost_limit: &mut CostLimit,
) -> Result<String, EvaluationError> {
    let text = match value.unwrap_optional() {
        Value::Missing { .. } | Value::Null => "null".into(),
        Value::Text(text) => quote_string(text, cost_limit)?,
        value @ Value::Bytes(_) => {
            format!("b{}", quote_string(&convert_to_string(value)?, cost_limit)?)
        }
        Value::Double(number) if number.is_finite() => {
            charge_digits(*number, DEFAULT_PRECISION, cost_limit)?;
            format!("{number:.DEFAULT_PRECISION$}")
        }
        value @ Value::Double(_) => format!("\"{}\"", convert_to_string(value)?),
        value @ Value::Timestamp(_) => format!("timestamp(\"{}\")", convert_to_string(value)?),
        value @ Value::Duration(_) => format!("duration(\"{}\")", convert_to_string(value)?),
        list if list.is_list() => {
            let items = list.get_items(cost_limit)?;
            let items = items.iter().map(|item| format_element(item, cost_limit));
            format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(", "))
        }
        map if map.is_map() => {
            let mut entries = Vec::new();
            for (key, value) in map.get_entries(cost_limit)?.iter() {
                entries
                    .push([format_element(key, cost_limit)?, format_element(value, cost_limit)?]);
            }
            entries.sort();
            let entries: Vec<_> = entries.iter().map(|entry| entry.join(":")).collect();
            format!("{{{}}}", entries.join(", "))
        }
        other => convert_to_string(other)?,
    };
    cost_limit.charge_bytes(text.len())?;
    Ok(text)
}
