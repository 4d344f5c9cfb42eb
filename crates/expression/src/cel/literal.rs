//! Parses number, string and bytes literals.

use super::value::{EvalResult, Text, Value};
use crate::cost_limit::CostLimit;
use crate::cursor::{Cursor, ParseResult};

/// Each single-letter escape, and the character that it represents.
pub(super) const LETTER_ESCAPES: [(char, char); 7] = [
    ('a', '\x07'),
    ('b', '\x08'),
    ('f', '\x0C'),
    ('n', '\n'),
    ('r', '\r'),
    ('t', '\t'),
    ('v', '\x0B'),
];

#[derive(Debug)]
pub(super) enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    Type(&'static str),
}

impl Literal {
    pub(super) fn to_value(&self, cost_limit: &mut CostLimit) -> EvalResult<'_> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(*value),
            Self::Int(number) => Value::Int(*number),
            Self::Uint(number) => Value::Uint(*number),
            Self::Double(number) => Value::Double(*number),
            Self::String(text) => Value::Text(Text::Borrowed(text)),
            Self::Bytes(bytes) => {
                cost_limit.charge_bytes(bytes.len())?;
                Value::Bytes(bytes.as_slice().into())
            }
            Self::Type(name) => Value::Type(name),
        })
    }
}

/// Consumes nothing unless a number, a string or bytes start at `cursor`.
pub(super) fn parse_literal(cursor: &mut Cursor<'_>) -> ParseResult<Option<Literal>> {
    let is_digit = |c: char| c.is_ascii_digit();
    if cursor.rest.strip_prefix('.').unwrap_or(cursor.rest).starts_with(is_digit) {
        return parse_number(cursor, 1).map(Some);
    }
    let after_prefix = cursor.rest.trim_start_matches(['b', 'B', 'r', 'R']);
    let prefix = cursor.rest[..cursor.rest.len() - after_prefix.len()].to_ascii_lowercase();
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|it| after_prefix.starts_with(it));
    let (Some(quote), "" | "b" | "r" | "br" | "rb") = (quote, prefix.as_str()) else {
        return Ok(None);
    };
    let (is_raw, is_bytes) = (prefix.contains('r'), prefix.contains('b'));
    cursor.rest = &after_prefix[quote.len()..];
    let mut bytes = Vec::new();
    while !cursor.eat(quote) {
        let character = match cursor.next() {
            None => return cursor.fail("a quote is not closed"),
            Some('\\') if !is_raw && is_bytes => {
                bytes.push(parse_escape(cursor, true)? as u8);
                continue;
            }
            Some('\\') if !is_raw => parse_escape(cursor, false)?,
            Some('\r') => {
                cursor.eat("\n");
                '\n'
            }
            Some(character) => character,
        };
        bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
    }
    Ok(Some(match is_bytes {
        true => Literal::Bytes(bytes),
        false => Literal::String(String::from_utf8_lossy(&bytes).into()),
    }))
}

/// Parses what follows a backslash. If `is_bytes`, the result is below U+0100.
fn parse_escape(cursor: &mut Cursor<'_>, is_bytes: bool) -> ParseResult<char> {
    let (prefix_length, digit_count, radix) = match cursor.rest.chars().next() {
        Some('x' | 'X') => (1, 2, 16),
        Some('u') if !is_bytes => (1, 4, 16),
        Some('U') if !is_bytes => (1, 8, 16),
        Some('0'..='3') => (0, 3, 8),
        _ => (0, 0, 10),
    };
    let end = prefix_length + digit_count;
    let digits = cursor.rest.get(prefix_length..end).filter(|it| !it.starts_with('+'));
    if let Some(character) =
        digits.and_then(|it| char::from_u32(u32::from_str_radix(it, radix).ok()?))
    {
        cursor.rest = &cursor.rest[end..];
        return Ok(character);
    }
    let letter = cursor.next();
    match (letter, LETTER_ESCAPES.iter().find(|it| Some(it.0) == letter)) {
        (_, Some((_, character))) => Ok(*character),
        (Some(character @ ('\\' | '"' | '\'' | '`' | '?')), _) => Ok(character),
        _ => cursor.fail("unknown escape; write the backslash twice, or use a raw string r'...'"),
    }
}

/// Consumes `i64::MIN` if it is next. It is the only int whose magnitude is not an int.
pub(super) fn parse_smallest_int(cursor: &mut Cursor<'_>) -> Option<Literal> {
    let mut lookahead = Cursor::new(cursor.rest.strip_prefix('-')?);
    let literal = parse_number(&mut lookahead, -1).ok();
    literal.filter(|it| matches!(it, Literal::Int(i64::MIN))).inspect(|_| {
        cursor.rest = lookahead.rest;
    })
}

/// `sign` is 1 or -1, and applies only to an int.
fn parse_number(cursor: &mut Cursor<'_>, sign: i128) -> ParseResult<Literal> {
    let (start, is_digit) = (cursor.rest, |c: char| c.is_ascii_digit());
    let is_hexadecimal = cursor.eat("0x");
    let radix = if is_hexadecimal { 16 } else { 10 };
    let digits = cursor.take_while(|c| c.is_digit(radix));
    let integer_end = cursor.rest.len();
    for separator in [".", "e+", "e-", "e", "E+", "E-", "E"].into_iter().filter(|_| !is_hexadecimal)
    {
        if let Some(rest) =
            cursor.rest.strip_prefix(separator).filter(|it| it.starts_with(is_digit))
        {
            cursor.rest = rest.trim_start_matches(is_digit);
        }
    }
    let magnitude = u64::from_str_radix(digits, radix).ok();
    let literal = if cursor.rest.len() < integer_end {
        let number = start[..start.len() - cursor.rest.len()].parse().ok();
        number.filter(|it: &f64| it.is_finite()).map(Literal::Double)
    } else if cursor.eat("u") || cursor.eat("U") {
        magnitude.map(Literal::Uint)
    } else {
        magnitude.and_then(|it| (sign * i128::from(it)).try_into().ok()).map(Literal::Int)
    };
    match literal {
        _ if cursor.rest.starts_with(char::is_alphabetic) => {
            cursor.fail("a quantity is written as in quantity('500m')")
        }
        Some(literal) => Ok(literal),
        None => cursor.fail("the number is out of range"),
    }
}
