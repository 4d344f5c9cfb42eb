//! Reads JSON values that follow one another, as `jq` writes them.

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use super::ParseError;
use super::builder::{Builder, FileLimits, ParsedDocument};
use super::scalar::{Scalar, encode_float};
use crate::document::Content;

pub(super) fn parse(
    text: &str,
    first_line: u32,
    limits: &mut FileLimits,
) -> Result<Vec<ParsedDocument>, ParseError> {
    let create_error = |start: u32, error: serde_json::Error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        ParseError::new(
            start + error.line().saturating_sub(1) as u32,
            format!("invalid JSON: {cause}"),
        )
    };
    for value in Deserializer::from_str(text).into_iter::<IgnoredAny>() {
        value.map_err(|error| create_error(first_line, error))?;
    }

    // The text is valid, so only brackets, scalars and line breaks matter from here on.
    let (mut builder, mut documents) = (Builder::new(limits), Vec::new());
    let (mut line, mut rest) = (first_line, text);
    while let Some(byte) = rest.bytes().next() {
        let (mut length, mut node) = (1, None);
        match byte {
            b'\n' => line += 1,
            b' ' | b'\t' | b'\r' | b',' | b':' => {}
            b'{' => builder.open_map(line)?,
            b'[' => builder.open_list(line)?,
            b'}' | b']' => node = Some(builder.close_frame()),
            _ => {
                let mut values = Deserializer::from_str(rest).into_iter::<Value>();
                let Some(value) = values.next() else { break };
                let scalar = convert_scalar(value.map_err(|error| create_error(line, error))?);
                node = Some(builder.create_scalar(scalar, line));
                length = values.byte_offset();
            }
        }
        match node {
            Some(root) if builder.is_at_root() => documents.extend(builder.finish_document(root)?),
            Some(child) => builder.add_child(child)?,
            None => {}
        }
        rest = rest.get(length..).unwrap_or_default();
    }
    Ok(documents)
}

fn convert_scalar(value: Value) -> Scalar<'static> {
    Scalar::Other(match value {
        Value::String(text) => return Scalar::String(text.into()),
        Value::Bool(value) => Content::Bool(value),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => Content::Integer(integer.to_ne_bytes()),
            None => encode_float(number.as_f64().unwrap_or_default()),
        },
        _ => Content::Null,
    })
}
