//! Finds the items of a list response whose bytes arrive in chunks.

use std::mem;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::decode::decode_item;
use super::sink::Item;
use crate::client::ApiError;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PageMetadata {
    pub resource_version: String,
    pub r#continue: String,
}

/// Consecutive items of one response, as JSON text.
#[derive(Default)]
pub(super) struct ItemBatch {
    bytes: Vec<u8>,
    item_ranges: Vec<Range<usize>>,
}

impl ItemBatch {
    pub(super) fn count_items(&self) -> usize {
        self.item_ranges.len()
    }

    pub(super) fn skip_items(&mut self, count: usize) {
        self.item_ranges.drain(..count.min(self.item_ranges.len()));
    }

    /// Decodes one item at a time.
    pub(super) fn visit_items<T: DeserializeOwned>(
        &self,
        mut visit: impl FnMut(Item<T>),
    ) -> Result<(), ApiError> {
        for range in &self.item_ranges {
            let text = str::from_utf8(&self.bytes[range.clone()])
                .map_err(|error| ApiError::Decode(error.to_string()))?;
            visit(decode_item(text)?);
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum ParserState {
    #[default]
    BeforeList,
    InFields,
    InItems,
    AfterList,
}

/// The fields may come in any order: custom resources have `metadata` after `items`.
#[derive(Default)]
pub(super) struct ListParser {
    buffer: Vec<u8>,
    state: ParserState,
    metadata: Option<PageMetadata>,
}

impl ListParser {
    pub(super) fn append_bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub(super) fn count_buffered_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Removes the complete items from the buffer. An incomplete item stays for the next call.
    pub(super) fn take_batch(&mut self) -> Result<ItemBatch, ApiError> {
        let (bytes, mut item_ranges, mut offset) = (mem::take(&mut self.buffer), Vec::new(), 0);
        // serde_json reports a truncated number as invalid, so the input must not end in one.
        let input = &bytes[..memchr::memrchr(b'}', &bytes).map_or(0, |index| index + 1)];
        while let Some(end) = self.parse_element(input, offset, &mut item_ranges)? {
            offset = end;
        }
        if item_ranges.is_empty() {
            self.buffer = bytes;
            self.buffer.drain(..offset);
            return Ok(ItemBatch::default());
        }
        self.buffer = bytes[offset..].to_vec();
        Ok(ItemBatch { bytes, item_ranges })
    }

    /// Must be called after the last batch. Fails if the response was truncated.
    pub(super) fn take_metadata(&mut self) -> Result<PageMetadata, ApiError> {
        let metadata = self.metadata.take().filter(|_| self.state == ParserState::AfterList);
        metadata.ok_or_else(|| ApiError::Decode("the list response is incomplete".into()))
    }

    /// Returns the end of the delimiter, field or item at `offset`, or None if it is incomplete.
    fn parse_element(
        &mut self,
        input: &[u8],
        offset: usize,
        item_ranges: &mut Vec<Range<usize>>,
    ) -> Result<Option<usize>, ApiError> {
        let Some((byte, start)) = find_token(input, offset) else { return Ok(None) };
        self.state = match (self.state, byte) {
            (ParserState::BeforeList, b'{') | (ParserState::InItems, b']') => ParserState::InFields,
            (ParserState::InFields, b'}') => ParserState::AfterList,
            (ParserState::InFields | ParserState::InItems, b',') => self.state,
            (ParserState::InFields, b'"') => return self.parse_field(input, start),
            (ParserState::InItems, _) => {
                let end = parse_value(input, start)?.map(|(IgnoredAny, end)| end);
                item_ranges.extend(end.map(|end| start..end));
                return Ok(end);
            }
            _ => return Err(describe_unexpected_byte(byte)),
        };
        Ok(Some(start + 1))
    }

    fn parse_field(&mut self, input: &[u8], start: usize) -> Result<Option<usize>, ApiError> {
        let Some((name, end)) = parse_value::<String>(input, start)? else { return Ok(None) };
        let value = match find_token(input, end) {
            Some((b':', index)) => find_token(input, index + 1),
            Some((byte, _)) => return Err(describe_unexpected_byte(byte)),
            None => None,
        };
        let Some((byte, start)) = value else { return Ok(None) };
        Ok(match (name.as_str(), byte) {
            ("items", b'[') => {
                self.state = ParserState::InItems;
                Some(start + 1)
            }
            ("metadata", _) => parse_value(input, start)?.map(|(metadata, end)| {
                self.metadata = Some(metadata);
                end
            }),
            _ => parse_value(input, start)?.map(|(IgnoredAny, end)| end),
        })
    }
}

/// The first byte at or after `offset` that is not whitespace, and its index.
fn find_token(input: &[u8], offset: usize) -> Option<(u8, usize)> {
    let remainder = input.get(offset..)?.trim_ascii_start();
    Some((*remainder.first()?, input.len() - remainder.len()))
}

/// The value at `start` and its end, or None if `input` ends inside it.
fn parse_value<T: DeserializeOwned>(
    input: &[u8],
    start: usize,
) -> Result<Option<(T, usize)>, ApiError> {
    let mut values = serde_json::Deserializer::from_slice(&input[start..]).into_iter();
    match values.next().transpose() {
        Err(error) if error.is_eof() => Ok(None),
        result => Ok(result?.map(|value| (value, start + values.byte_offset()))),
    }
}

fn describe_unexpected_byte(byte: u8) -> ApiError {
    ApiError::Decode(format!("unexpected byte {byte:#04x} in the list response"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse_in_chunks(text: &str, chunk_size: usize) -> Result<(Vec<Value>, String), ApiError> {
        let (mut parser, mut items) = (ListParser::default(), Vec::new());
        for chunk in text.as_bytes().chunks(chunk_size) {
            parser.append_bytes(chunk);
            parser
                .take_batch()?
                .visit_items(|item: Item<Value>| items.extend(item.into_decoded()))?;
        }
        Ok((items, parser.take_metadata()?.r#continue))
    }

    #[test]
    fn every_chunk_size_and_field_order_yields_the_same_items() {
        let items = json!([
            {"text": "}],\"items\":[{ \\ é \u{1}", "numbers": [-1.5e30, 0, 12]},
            {},
            {"items": [{"metadata": {"continue": "inner"}}], "flag": true, "absent": null},
        ]);
        let metadata = json!({"continue": "a}b", "remainingItemCount": 10});
        for text in [
            format!(r#"{{"kind":"List","metadata":{metadata},"items":{items}}}"#),
            format!("{:#}\n", json!({"items": items, "kind": "List", "metadata": metadata})),
        ] {
            for chunk_size in 1..=text.len() {
                let (actual, token) = parse_in_chunks(&text, chunk_size).unwrap();
                assert_eq!((json!(actual), token.as_str()), (items.clone(), "a}b"));
            }
        }
    }

    #[test]
    fn a_list_may_have_no_items() {
        for text in [r#"{"metadata":{},"items":null}"#, r#"{"items":[],"metadata":{}}"#] {
            assert_eq!(parse_in_chunks(text, 3).unwrap(), (Vec::new(), String::new()));
        }
    }

    #[test]
    fn a_truncated_or_malformed_response_is_an_error() {
        let text = r#"{"metadata":{},"items":[{"a":1},{"b":2}]}"#;
        for length in 0..text.len() {
            assert!(parse_in_chunks(&text[..length], 5).is_err(), "{length} bytes");
        }
        for text in ["[{}]", r#"{"items":[{]}"#, r#"{"metadata" {}}"#, r#"{"items":[]}"#] {
            assert!(parse_in_chunks(text, 100).is_err(), "{text}");
        }
    }

    #[test]
    fn the_buffer_keeps_only_the_incomplete_item() {
        let mut parser = ListParser::default();
        parser.append_bytes(br#"{"items":[{"a":1},{"b":2},{"c""#);
        assert_eq!(parser.take_batch().unwrap().count_items(), 2);
        assert_eq!(parser.buffer, br#",{"c""#);
    }
}
