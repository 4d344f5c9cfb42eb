//! A quantity that is validated after decoding.

use std::borrow::Cow;

use plimsoll_quantity::{ParseError, Quantity};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A quantity as the user wrote it.
///
/// It holds any JSON value. No schema type admits both `0.5` and `500m`, and a wrong value should
/// become a fault with a field path instead of making the whole object unreadable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RawQuantity(pub Value);

impl RawQuantity {
    pub fn parse(&self) -> Result<Quantity, ParseError> {
        match &self.0 {
            Value::String(text) => text.parse(),
            // Parse again from text, so that a number that is too large is rejected instead of
            // clamped.
            Value::Number(number) => Quantity::deserialize(number)
                .map_err(|_| ParseError::Malformed)
                .and_then(|quantity| quantity.to_string().parse()),
            Value::Null => Err(ParseError::Empty),
            Value::Bool(_) | Value::Array(_) | Value::Object(_) => Err(ParseError::Malformed),
        }
    }
}

impl From<&str> for RawQuantity {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<Quantity> for RawQuantity {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.to_string().into())
    }
}

impl JsonSchema for RawQuantity {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "RawQuantity".into()
    }

    /// Nullable, because the API server would otherwise silently drop a key with a null value.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-preserve-unknown-fields": true, "nullable": true })
    }
}
