//! Unpacks lists, and rejects the documents that kubectl would not accept as objects.

use std::sync::Arc;

use serde_json::Value;

use super::builder::ParsedDocument;
use super::{ParseError, Reader};
use crate::document::{Content, Document, Node};

pub(super) fn read_objects(
    source: &Arc<str>,
    (mut document, root): ParsedDocument,
    reader: &mut Reader,
) {
    let roots = match unpack_list(&mut document, root) {
        Ok(roots) => roots,
        Err(error) => return reader.report_error(source, error),
    };
    let mut valid_roots = Vec::new();
    for root in roots {
        match check_object(&mut document, root) {
            Ok(root) => valid_roots.push(root),
            Err(error) => reader.report_error(source, error),
        }
    }
    reader.add_objects(source, document, valid_roots);
}

/// The items of `root` if it is a list, and else `root` itself.
fn unpack_list(document: &mut Document, root: Node) -> Result<Vec<Node>, ParseError> {
    let kind = document.get_field(root, "kind").and_then(|kind| document.get_str(kind));
    let Some((kind, items)) = kind.zip(document.get_field(root, "items")) else {
        return Ok(vec![root]);
    };
    if !matches!(items.content, Content::List(_) | Content::Null) {
        let cause = format!("items is {}, not a list", items.content.describe_type());
        return Err(ParseError::new(items.line, cause));
    }
    // The API server omits the kind from the items of a typed list, such as a PodList.
    let item_kind = kind.strip_suffix("List").unwrap_or(kind).to_owned();
    let api_version = document.get_field(root, "apiVersion").unwrap_or_default().content;
    let inherited = [("kind", document.add_string(&item_kind)), ("apiVersion", api_version)];
    let mut items = document.get_children(items).to_vec();
    for item in items.iter_mut().filter(|item| matches!(item.content, Content::Map(_))) {
        if inherited.iter().all(|(name, _)| document.get_field(*item, name).is_none()) {
            *item = set_fields(document, *item, &inherited);
        }
    }
    Ok(items)
}

/// A copy of `map` with `fields` set. An alias may share the original.
fn set_fields(document: &mut Document, map: Node, fields: &[(&str, Content)]) -> Node {
    let mut entries = document.get_entries(map).to_vec();
    for (name, content) in fields {
        let line = document.get_field(map, name).unwrap_or(map).line;
        entries.push([document.add_string(name), *content].map(|content| Node { line, content }));
    }
    Node { content: document.add_map(&mut entries), ..map }
}

/// Returns the object with its null labels and annotations as empty strings.
fn check_object(document: &mut Document, mut root: Node) -> Result<Node, ParseError> {
    if !matches!(root.content, Content::Map(_)) {
        let found = root.content.describe_type();
        let cause = format!("expected an object with apiVersion and kind, found {found}");
        return Err(ParseError::new(root.line, cause));
    }
    for name in ["kind", "apiVersion"] {
        let field =
            document.get_field(root, name).unwrap_or(Node { content: Content::Null, ..root });
        check_string(field, || name.into())?;
        if document.get_str(field).is_none_or(str::is_empty) {
            return Err(ParseError::new(field.line, format!("the object has no {name}")));
        }
    }
    if let Some(Node { content: Content::List(_), line }) = document.get_field(root, "items") {
        return Err(ParseError::new(line, "kubectl does not read a list inside a list"));
    }
    let mut metadata = document.get_field(root, "metadata").unwrap_or_default();
    check_map(metadata, "metadata")?;
    for name in ["name", "generateName", "namespace"] {
        let field = document.get_field(metadata, name).unwrap_or_default();
        check_string(field, || format!("metadata.{name}"))?;
    }
    for (name, path) in [("labels", "metadata.labels"), ("annotations", "metadata.annotations")] {
        let map = document.get_field(metadata, name).unwrap_or_default();
        check_map(map, path)?;
        let mut null_keys = Vec::new();
        for [key, value] in document.get_entries(map) {
            let key = document.get_str(*key).unwrap_or_default();
            check_string(*value, || format!("{path}[{key}]"))?;
            null_keys.extend(matches!(value.content, Content::Null).then(|| key.to_owned()));
        }
        if !null_keys.is_empty() {
            let empty = document.add_string("");
            let fields: Vec<_> = null_keys.iter().map(|key| (key.as_str(), empty)).collect();
            let map = set_fields(document, map, &fields);
            metadata = set_fields(document, metadata, &[(name, map.content)]);
            root = set_fields(document, root, &[("metadata", metadata.content)]);
        }
    }
    Ok(root)
}

/// Accepts a map or null.
fn check_map(node: Node, path: &str) -> Result<(), ParseError> {
    match node.content {
        Content::Map(_) | Content::Null => Ok(()),
        other => Err(ParseError::new(
            node.line,
            format!("{path} is {}, not a map", other.describe_type()),
        )),
    }
}

/// Accepts a string or null.
fn check_string(node: Node, format_path: impl Fn() -> String) -> Result<(), ParseError> {
    let hint = match node.content {
        Content::String(_) | Content::MergeKey | Content::Null => return Ok(()),
        Content::List(_) | Content::Map(_) => "",
        _ => ". Put it in quotes",
    };
    let cause =
        format!("{} is {}, not a string{hint}", format_path(), node.content.describe_type());
    Err(ParseError::new(node.line, cause))
}

pub(crate) fn describe_value_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}
