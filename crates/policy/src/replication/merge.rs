//! Merges JSON values.

use serde_json::Value;

/// Merges maps recursively. Any other value in `overlay` replaces the one in `object`.
pub(super) fn merge_json(object: &mut Value, overlay: Value) {
    match (object, overlay) {
        (Value::Object(fields), Value::Object(overlay)) => {
            overlay
                .into_iter()
                .for_each(|(key, it)| merge_json(fields.entry(key).or_insert(Value::Null), it));
        }
        (object, overlay) => *object = overlay,
    }
}

/// Whether `one` and `other` give some field different values, so that the merge order would
/// matter.
pub(super) fn has_conflict(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            one.iter().any(|(key, value)| other.get(key).is_some_and(|it| has_conflict(value, it)))
        }
        _ => one != other,
    }
}
