//! Parses paths and field selectors.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use serde_json::Value;

use super::{FieldSelector, FieldTest, JsonPath, Segment};
use crate::cursor::{Cursor, ParseResult};

const COMPARISONS: [(&str, &[Ordering]); 6] = [
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

impl JsonPath {
    pub fn parse(text: &str) -> ParseResult<Self> {
        let mut cursor = Cursor::new(text.trim());
        let path = parse_from_root(&mut cursor)?;
        if cursor.rest.is_empty() { Ok(path) } else { cursor.fail("expected . or [") }
    }
}

impl FieldSelector {
    pub fn parse(text: &str) -> ParseResult<Self> {
        let mut cursor = Cursor::new(text.trim());
        let path = parse_from_root(&mut cursor)?;
        cursor.skip_whitespace();
        let test = if cursor.eat("!=") {
            FieldTest::NotEquals(strip_quotes(cursor.rest))
        } else if cursor.eat("==") || cursor.eat("=") {
            FieldTest::Equals(strip_quotes(cursor.rest))
        } else if cursor.rest.is_empty() {
            FieldTest::IsSet
        } else {
            return cursor.fail("expected =, == or !=; other tests belong in celExpressions");
        };
        Ok(Self { path, test })
    }
}

fn strip_quotes(text: &str) -> String {
    let text = text.trim();
    let strip_pair = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    strip_pair('"').or(strip_pair('\'')).unwrap_or(text).trim().into()
}

fn parse_from_root(cursor: &mut Cursor<'_>) -> ParseResult<JsonPath> {
    if !cursor.rest.starts_with('.') {
        return cursor.fail("a path starts with a dot and has no braces, as in .spec.replicas");
    }
    parse_segments(cursor, true)
}

/// Filters cannot be nested, which bounds the recursion.
fn parse_segments(cursor: &mut Cursor<'_>, allows_filter: bool) -> ParseResult<JsonPath> {
    let mut segments = Vec::new();
    loop {
        if cursor.eat("[") {
            segments.push(parse_bracketed(cursor, allows_filter)?);
            expect_token(cursor, "]")?;
            continue;
        }
        if cursor.eat("..") {
            segments.push(Segment::Descendants);
        } else if !cursor.eat(".") {
            return Ok(JsonPath(segments));
        }
        if cursor.eat("*") {
            segments.push(Segment::Children);
        } else if !cursor.rest.starts_with('[') {
            segments.push(Segment::Fields(vec![parse_name(cursor)?]));
        }
    }
}

fn parse_name(cursor: &mut Cursor<'_>) -> ParseResult<String> {
    let mut name = String::new();
    loop {
        name += cursor.take_while(|c| !c.is_whitespace() && !r#"\.[](){},$@*=!<>'""#.contains(c));
        if !cursor.eat("\\") {
            break;
        }
        name.extend(cursor.next());
    }
    if name.is_empty() { cursor.fail("expected the name of a field") } else { Ok(name) }
}

fn expect_token(cursor: &mut Cursor<'_>, token: &str) -> ParseResult<()> {
    cursor.skip_whitespace();
    if cursor.eat(token) { Ok(()) } else { cursor.fail(format_args!("expected {token}")) }
}

fn parse_bracketed(cursor: &mut Cursor<'_>, allows_filter: bool) -> ParseResult<Segment> {
    cursor.skip_whitespace();
    if cursor.eat("*") {
        return Ok(Segment::Slice { start: None, end: None, stride: 1 });
    }
    if allows_filter && cursor.eat("?") {
        return parse_filter(cursor);
    }
    if cursor.rest.starts_with(['"', '\'']) {
        return parse_separated(cursor, ",", parse_string).map(Segment::Fields);
    }
    let bounds = cursor.rest.split(']').next().unwrap_or_default();
    if !bounds.contains(':') {
        let parse_index = |cursor: &mut Cursor<'_>| match parse_integer(cursor)? {
            Some(index) => Ok(index),
            None => {
                cursor.fail("expected *, an index, a quoted name or a filter ?(@.field==value)")
            }
        };
        return parse_separated(cursor, ",", parse_index).map(Segment::Indices);
    }
    match parse_separated(cursor, ":", parse_integer)?[..] {
        [start, end] | [start, end, None] => Ok(Segment::Slice { start, end, stride: 1 }),
        [start, end, Some(stride @ 1..)] => {
            Ok(Segment::Slice { start, end, stride: stride.try_into().unwrap_or(usize::MAX) })
        }
        _ => cursor.fail("a slice is [start:end] or [start:end:step], with a step above 0"),
    }
}

fn parse_separated<T>(
    cursor: &mut Cursor<'_>,
    separator: &str,
    parse_item: impl Fn(&mut Cursor<'_>) -> ParseResult<T>,
) -> ParseResult<Vec<T>> {
    let mut items = Vec::new();
    loop {
        cursor.skip_whitespace();
        items.push(parse_item(cursor)?);
        cursor.skip_whitespace();
        if !cursor.eat(separator) {
            return Ok(items);
        }
    }
}

fn parse_integer(cursor: &mut Cursor<'_>) -> ParseResult<Option<i64>> {
    match cursor.take_while(|c| c == '-' || c.is_ascii_digit()) {
        "" => Ok(None),
        digits => digits.parse().map(Some).or_else(|_| cursor.fail("expected a whole number")),
    }
}

fn parse_string(cursor: &mut Cursor<'_>) -> ParseResult<String> {
    let Some(quote @ ('"' | '\'')) = cursor.next() else { return cursor.fail("expected a quote") };
    let mut text = String::new();
    loop {
        match cursor.next() {
            None => return cursor.fail("a quote is not closed"),
            Some('\\') => text.extend(cursor.next()),
            Some(c) if c == quote => return Ok(text),
            Some(c) => text.push(c),
        }
    }
}

fn parse_filter(cursor: &mut Cursor<'_>) -> ParseResult<Segment> {
    expect_token(cursor, "(")?;
    expect_token(cursor, "@")?;
    let field = parse_segments(cursor, false)?;
    cursor.skip_whitespace();
    let comparison = match COMPARISONS.into_iter().find(|(token, _)| cursor.eat(token)) {
        Some((_, allowed)) => Some((allowed, parse_literal(cursor)?)),
        None if cursor.rest.starts_with('=') => return cursor.fail("a filter compares with =="),
        None => None,
    };
    expect_token(cursor, ")")?;
    Ok(Segment::Filter(field, comparison))
}

fn parse_literal(cursor: &mut Cursor<'_>) -> ParseResult<Value> {
    cursor.skip_whitespace();
    if cursor.rest.starts_with(['"', '\'']) {
        return parse_string(cursor).map(Value::String);
    }
    match serde_json::from_str(cursor.take_while(|c| c.is_alphanumeric() || "+-.".contains(c))) {
        Ok(value @ (Value::Bool(_) | Value::Number(_))) => Ok(value),
        _ => cursor.fail("expected a number, true, false or text in quotes"),
    }
}
