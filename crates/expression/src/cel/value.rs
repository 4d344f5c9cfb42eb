//! The values of expressions. They borrow from the object or are reference-counted, so cloning is
//! cheap.

use std::ops::Deref;
use std::rc::Rc;

use plimsoll_quantity::Quantity;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};
use serde_json::{Map, Value as Json};

use super::time::Timestamp;
use crate::cost_limit::{CostLimit, EvaluationError};
use crate::sum::Sum;

pub(super) type EvalResult<'a> = Result<Value<'a>, EvaluationError>;

/// The results of [`Value::get_type_name`], which an expression may write as identifiers.
pub(super) const TYPE_NAMES: [&str; 14] = [
    "null_type",
    "optional_type",
    "bool",
    "int",
    "uint",
    "double",
    "kubernetes.Quantity",
    "string",
    "bytes",
    "google.protobuf.Timestamp",
    "google.protobuf.Duration",
    "type",
    "list",
    "map",
];

#[derive(Clone, Debug)]
pub(super) enum Value<'a> {
    /// A field that is absent or null in the object. If it was selected with `.?` or `[?`, it is
    /// optional, which makes it CEL's `optional.none()`.
    Missing {
        is_optional: bool,
    },
    /// The literal `null`. Unlike a missing field, it equals no zero value.
    Null,
    /// An optional that has a value. Operations that do not take optionals use that value.
    Optional(Rc<Self>),
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Quantity(Quantity),
    Text(Text<'a>),
    Bytes(Rc<[u8]>),
    Timestamp(Timestamp),
    /// In nanoseconds.
    Duration(i64),
    Type(&'static str),
    Array(&'a [Json]),
    List(Rc<[Self]>),
    Object(&'a Map<String, Json>),
    /// Sorted by [`compare_keys`](super::comparison::compare_keys), without duplicates.
    Map(Rc<[(Self, Self)]>),
}

#[derive(Clone, Debug)]
pub(super) enum Text<'a> {
    Borrowed(&'a str),
    Owned(Rc<str>),
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Owned(text) => text,
        }
    }
}

impl<'a> From<&'a Json> for Value<'a> {
    fn from(json: &'a Json) -> Self {
        match json {
            Json::Null => Self::MISSING,
            Json::Bool(boolean) => Self::Bool(*boolean),
            Json::Number(number) => (number.as_i64().map(Self::Int))
                .unwrap_or(Self::Double(number.as_f64().unwrap_or_default())),
            Json::String(text) => Self::Text(Text::Borrowed(text)),
            Json::Array(items) => Self::Array(items),
            Json::Object(fields) => Self::Object(fields),
        }
    }
}

impl<'a> Value<'a> {
    pub(super) const MISSING: Self = Self::Missing { is_optional: false };
    pub(super) const NONE: Self = Self::Missing { is_optional: true };

    pub(super) fn from_string(text: impl Into<Rc<str>>) -> Self {
        Self::Text(Text::Owned(text.into()))
    }

    pub(super) fn get_type_name(&self) -> &'static str {
        match self {
            Self::Missing { is_optional: false } | Self::Null => "null_type",
            Self::Missing { is_optional: true } | Self::Optional(_) => "optional_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Text(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Type(_) => "type",
            Self::Array(_) | Self::List(_) => "list",
            Self::Object(_) | Self::Map(_) => "map",
        }
    }

    pub(super) fn is_missing(&self) -> bool {
        matches!(self, Self::Missing { .. } | Self::Null)
    }

    pub(super) fn is_optional(&self) -> bool {
        matches!(self, Self::Missing { is_optional: true } | Self::Optional(_))
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self, Self::Array(_) | Self::List(_))
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Map(_))
    }

    /// Removes one level of optional. Any other value that is not missing is its own content.
    pub(super) fn get_optional_content(&self) -> Option<&Self> {
        match self {
            Self::Optional(content) => Some(content),
            other => Some(other).filter(|it| !it.is_missing()),
        }
    }

    /// Removes every level of optional.
    pub(super) fn unwrap_optional(&self) -> &Self {
        let mut value = self;
        while let Self::Optional(content) = value {
            value = content;
        }
        value
    }

    /// The length in bytes of a string or of bytes, and 0 for any other value. It determines the
    /// cost of one pass over the value.
    pub(super) fn byte_len(&self) -> usize {
        self.get_bytes().map_or(0, <[u8]>::len)
    }

    /// The content of bytes, or the UTF-8 of a string.
    pub(super) fn get_bytes(&self) -> Result<&[u8], EvaluationError> {
        match self.unwrap_optional() {
            Self::Bytes(bytes) => Ok(bytes),
            other => other.get_text().map(str::as_bytes),
        }
    }

    pub(super) fn get_bool(&self) -> Result<bool, EvaluationError> {
        match self.unwrap_optional() {
            Self::Bool(boolean) => Ok(*boolean),
            other => other.is_missing().then_some(false).ok_or(EvaluationError::WrongType),
        }
    }

    pub(super) fn get_text(&self) -> Result<&str, EvaluationError> {
        match self.unwrap_optional() {
            Self::Text(text) => Ok(text),
            other => other.is_missing().then_some("").ok_or(EvaluationError::WrongType),
        }
    }

    /// The value of an int or a uint.
    pub(super) fn get_integer(&self) -> Result<i128, EvaluationError> {
        match self.unwrap_optional() {
            Self::Int(number) => Ok((*number).into()),
            Self::Uint(number) => Ok((*number).into()),
            other => other.is_missing().then_some(0).ok_or(EvaluationError::WrongType),
        }
    }

    pub(super) fn get_double(&self) -> Result<f64, EvaluationError> {
        match self.unwrap_optional() {
            Self::Double(number) => Ok(*number),
            other => other.get_integer().map(|integer| integer as f64),
        }
    }

    pub(super) fn get_timestamp(&self) -> Result<Timestamp, EvaluationError> {
        match self {
            Self::Timestamp(timestamp) => Ok(*timestamp),
            other => {
                other.is_missing().then_some(Timestamp::EPOCH).ok_or(EvaluationError::WrongType)
            }
        }
    }

    /// In nanoseconds.
    pub(super) fn get_duration(&self) -> Result<i64, EvaluationError> {
        match self {
            Self::Duration(nanos) => Ok(*nanos),
            other => other.is_missing().then_some(0).ok_or(EvaluationError::WrongType),
        }
    }

    pub(super) fn get_quantity(&self) -> Result<Quantity, EvaluationError> {
        let quantity = match self.unwrap_optional() {
            Self::Quantity(quantity) => Some(*quantity),
            Self::Double(number) => {
                Sum::parse_term(&Json::from(round_to_significant_digits(*number)))
            }
            Self::Text(text) => Quantity::deserialize(StrDeserializer::<Error>::new(text)).ok(),
            other => (other.get_integer().ok())
                .map(|units| Quantity::from_nanos(units * Quantity::ONE.nanos())),
        };
        quantity.ok_or(EvaluationError::NotAQuantity)
    }

    pub(super) fn add_to(
        &self,
        sum: &mut Sum,
        cost_limit: &mut CostLimit,
    ) -> Result<(), EvaluationError> {
        cost_limit.charge_bytes(self.byte_len())?;
        match self.unwrap_optional() {
            Self::Missing { .. } | Self::Null => sum.has_missing_field = true,
            list if list.is_list() => {
                list.get_items(cost_limit)?
                    .iter()
                    .try_for_each(|item| item.add_to(sum, cost_limit))?;
            }
            term => sum.add(term.get_quantity().ok()),
        }
        Ok(())
    }
}

/// Rounds to the 15 significant digits of a double. Quantities round up, so `0.1 * 3` would
/// otherwise exceed `300m`.
fn round_to_significant_digits(number: f64) -> f64 {
    if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) }
}
