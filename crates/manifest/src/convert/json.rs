//! Builds and edits the JSON of converted objects.

use plimsoll_api::{GROUP, VERSION};
use serde_json::{Value, json};

pub(super) fn build_object(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/{VERSION}"), "kind": kind, "metadata": metadata, "spec": spec})
}

/// Returns the items of the list at the JSON `pointer`, or none if there is no list.
pub(super) fn list_items_mut<'a>(
    value: &'a mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'a mut Value> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Appends `item` to `list`, and creates the list if it is absent.
pub(super) fn push_item(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}
