//! Serializes a quantity as a string, and deserializes it from a string or number without
//! allocating.

use std::fmt;
use std::io::{Cursor, Write};

use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::parse::parse_clamped;
use crate::quantity::{NANOS_PER_UNIT, Quantity};

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Unlike `from_str`, this accepts any magnitude: see [`Quantity::clamped`]. An object that
/// Kubernetes has stored must be counted, however large its quantities are.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuantityVisitor)
    }
}

struct QuantityVisitor;

impl Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 2, 500m or 4Gi")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Quantity, E> {
        parse_clamped(text).map_err(E::custom)
    }

    fn visit_i64<E: Error>(self, units: i64) -> Result<Quantity, E> {
        Ok(units.into())
    }

    fn visit_u64<E: Error>(self, units: u64) -> Result<Quantity, E> {
        Ok(Quantity::from_nanos(i128::from(units) * NANOS_PER_UNIT))
    }

    /// Parses the shortest decimal that round-trips to `number`, so `0.1` is exactly `100m`.
    fn visit_f64<E: Error>(self, number: f64) -> Result<Quantity, E> {
        let mut buffer = Cursor::new([0_u8; 32]);
        write!(buffer, "{number:e}").map_err(E::custom)?;
        str::from_utf8(&buffer.get_ref()[..buffer.position() as usize])
            .ok()
            .and_then(|text| parse_clamped(text).ok())
            .map(|quantity| Quantity::from_nanos(quantity.nanos))
            .ok_or_else(|| E::invalid_value(Unexpected::Float(number), &self))
    }
}
