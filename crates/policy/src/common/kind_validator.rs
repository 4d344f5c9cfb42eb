//! How a feature registers the validation of one of its kinds.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::FieldError;

/// Validates new objects of one kind, without the cluster's state. Several features may register one
/// for the same kind.
pub(crate) struct KindValidator {
    pub kind: &'static str,
    /// Whether the name becomes a label value, so that the CRD restricts it to a DNS label.
    pub has_label_name: bool,
    pub validate: fn(&Value) -> Vec<FieldError>,
}

impl KindValidator {
    pub(crate) const fn new(kind: &'static str, validate: fn(&Value) -> Vec<FieldError>) -> Self {
        Self { kind, has_label_name: false, validate }
    }

    pub(crate) const fn with_label_name(self) -> Self {
        Self { has_label_name: true, ..self }
    }
}

/// Decodes `value` and passes it to `validate`. A decoding error has an empty path.
pub(crate) fn validate_decoded<T: DeserializeOwned>(
    value: &Value,
    validate: impl FnOnce(T) -> Vec<FieldError>,
) -> Vec<FieldError> {
    T::deserialize(value)
        .map_or_else(|error| vec![FieldError::new("", error.to_string())], validate)
}
