//! Decodes JSON with errors that name the invalid field.

use serde::Deserialize;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::type_error::describe_type_error;
use crate::FieldError;

/// Decodes `value`, which is at `path` in its object. An error has the path of the invalid field.
pub fn decode_at_path<'a, T: Deserialize<'a>>(
    value: &'a Value,
    path: &str,
) -> Result<T, FieldError> {
    // Tracking the path is slow, so it is done only in a second attempt after an error.
    T::deserialize(value).or_else(|_| serde_path_to_error::deserialize(value)).map_err(|error| {
        let mut path = path.to_owned();
        for segment in error.path() {
            match segment {
                Segment::Seq { index } => path += &format!("[{index}]"),
                Segment::Map { key } => path = join_field_path(&path, key),
                Segment::Enum { .. } | Segment::Unknown => {}
            }
        }
        FieldError::new(path, describe_type_error(error.inner()))
    })
}

/// The path of the field `key` of the object at the path `parent`.
pub fn join_field_path(parent: &str, key: &str) -> String {
    match parent {
        _ if key.contains(['.', '/']) => format!("{parent}[{key}]"),
        "" => key.to_owned(),
        _ => format!("{parent}.{key}"),
    }
}
