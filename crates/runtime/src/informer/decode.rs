//! Decodes list items and watch lines directly into the type that a sink reads.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tracing::warn;

use super::sink::{Item, MetadataObject, Versioned, WatchEvent};
use crate::ResourceVersion;
use crate::client::{ApiError, parse_resource_version};

#[derive(Deserialize)]
struct WatchLine<T> {
    r#type: EventType,
    object: T,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

pub(super) fn decode_item<T: DeserializeOwned>(text: &str) -> Result<Item<T>, ApiError> {
    serde_json::from_str(text).map(Item::Decoded).or_else(|error| {
        let MetadataObject { metadata } = serde_json::from_str(text)?;
        // The object of a bookmark has no name, and often lacks required fields.
        if !metadata.name.is_empty() {
            let (namespace, name) = (&metadata.namespace, &metadata.name);
            warn!(%namespace, %name, %error, "failed to decode an object");
        }
        Ok(Item::Undecodable(metadata))
    })
}

/// On an error, `events` keeps the events that precede it.
pub(super) fn decode_watch_lines<T: Versioned>(
    mut text: &[u8],
    events: &mut Vec<(ResourceVersion, WatchEvent<T>)>,
) -> Result<(), ApiError> {
    while let Some(end) = memchr::memchr(b'\n', text) {
        events.push(decode_watch_line(&text[..end])?);
        text = &text[end + 1..];
    }
    Ok(())
}

fn decode_watch_line<T: Versioned>(
    line: &[u8],
) -> Result<(ResourceVersion, WatchEvent<T>), ApiError> {
    let (event_type, item) = match serde_json::from_slice::<WatchLine<T>>(line) {
        Ok(line) if line.r#type != EventType::Error => (line.r#type, Item::Decoded(line.object)),
        _ => {
            let line: WatchLine<&RawValue> = serde_json::from_slice(line)?;
            if line.r#type == EventType::Error {
                return Err(ApiError::Status(serde_json::from_str(line.object.get())?));
            }
            (line.r#type, decode_item(line.object.get())?)
        }
    };
    let raw_version = match &item {
        Item::Decoded(object) => object.raw_resource_version(),
        Item::Undecodable(metadata) => &metadata.resource_version,
    };
    let resource_version = parse_resource_version(raw_version).ok_or_else(|| {
        ApiError::Decode(format!("resource version {raw_version:?} is not an integer"))
    })?;
    let event = match event_type {
        EventType::Deleted => WatchEvent::Deleted(item),
        EventType::Bookmark => WatchEvent::Bookmark,
        _ => WatchEvent::Changed(item),
    };
    Ok((resource_version, event))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;
    use crate::informer::list_parser::ListParser;

    const VALID_OBJECT: &str = r#"{"metadata":{"name":"valid","resourceVersion":"7"}}"#;
    const INVALID_OBJECT: &str =
        r#"{"metadata":{"name":"invalid","resourceVersion":"8"},"spec":3}"#;

    #[test]
    fn an_undecodable_object_does_not_fail_its_page() {
        let (mut parser, mut items) = (ListParser::default(), Vec::new());
        parser.append_bytes(format!(r#"{{"items":[{INVALID_OBJECT},{VALID_OBJECT}]}}"#).as_bytes());
        parser.take_batch().unwrap().visit_items::<Pod>(|item| items.push(item)).unwrap();
        assert!(matches!(
            &items[..],
            [Item::Undecodable(metadata), Item::Decoded(_)] if metadata.name == "invalid"
        ));
    }

    #[test]
    fn events_before_an_error_are_kept() {
        let lines = [
            ("ADDED", VALID_OBJECT),
            ("DELETED", INVALID_OBJECT),
            ("BOOKMARK", r#"{"metadata":{"resourceVersion":"9"}}"#),
            ("ERROR", r#"{"metadata":{},"code":410,"message":"expired"}"#),
        ];
        let lines = lines.map(|(name, object)| format!(r#"{{"type":"{name}","object":{object}}}"#));
        let (text, mut events) = (lines.join("\n") + "\n", Vec::new());
        let error = decode_watch_lines::<Pod>(text.as_bytes(), &mut events).unwrap_err();
        assert_eq!(error.code(), Some(410));
        assert!(matches!(
            &events[..],
            [
                (7, WatchEvent::Changed(Item::Decoded(_))),
                (8, WatchEvent::Deleted(Item::Undecodable(_))),
                (9, WatchEvent::Bookmark)
            ]
        ));
    }
}
