//! Applies a write of the `scale` subresource to its parent object.

use serde_json::Value;

/// The recursion limit of `serde_json`.
const MAX_NESTING: usize = 128;

/// Sets the field at `path` that a `scale` subresource maps to, such as `.spec.replicas`.
pub fn set_replicas(mut object: Value, path: &str, replicas: i64) -> Option<Value> {
    // Serializing and dropping a value are both recursive.
    if path.split('.').count() > MAX_NESTING {
        return None;
    }
    let field = path.split('.').skip(1).try_fold(&mut object, |parent, name| {
        (parent.is_object() || parent.is_null()).then(|| &mut parent[name])
    });
    *field? = replicas.into();
    Some(object)
}
