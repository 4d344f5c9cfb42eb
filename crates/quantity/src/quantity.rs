//! The quantity type, with its constants, accessors and comparisons.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

pub(crate) const NANOS_PER_MILLI: i128 = 1_000_000;
pub(crate) const NANOS_PER_UNIT: i128 = 1_000_000_000;

/// Each suffix is 1000 times the previous one, starting at one billionth.
pub(crate) const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Each suffix is 1024 times the previous one, starting at one.
pub(crate) const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Kubernetes clamps quantities with a binary suffix to this value.
pub(crate) const BINARY_CAP_NANOS: u128 = i64::MAX as u128 * NANOS_PER_UNIT as u128;

/// An exact amount and its display format. Comparisons ignore the format.
#[derive(Clone, Copy, Default)]
// Padding would nearly double the struct's size.
#[repr(Rust, packed)]
pub struct Quantity {
    pub(crate) nanos: i128,
    pub(crate) format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Format {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    pub const ZERO: Self = Self::from_nanos(0);
    pub const ONE: Self = Self::from_nanos(NANOS_PER_UNIT);
    /// The largest magnitude that parses: 1e21. The sum of a hundred million of these is still
    /// exact.
    pub const MAX: Self = Self::from_nanos(10_i128.pow(21) * NANOS_PER_UNIT);
    /// Larger amounts in deserialized objects are clamped to this value, which exceeds every limit.
    pub(crate) const OVERSIZE_NANOS: i128 = Self::MAX.nanos + NANOS_PER_UNIT;

    /// Creates a quantity of `nanos` billionths, in decimal format.
    pub const fn from_nanos(nanos: i128) -> Self {
        Self { nanos, format: Format::Decimal }
    }

    pub const fn nanos(self) -> i128 {
        self.nanos
    }

    /// Returns the same amount in the format of `other`.
    #[must_use]
    pub const fn formatted_like(self, other: Self) -> Self {
        Self { nanos: self.nanos, format: other.format }
    }

    pub const fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub const fn is_positive(self) -> bool {
        self.nanos > 0
    }

    pub const fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub const fn is_whole(self) -> bool {
        self.nanos % NANOS_PER_UNIT == 0
    }

    /// Clamps the magnitude to one unit above [`Self::MAX`], as deserialization does.
    #[must_use]
    pub fn clamped(self) -> Self {
        Self { nanos: self.nanos.clamp(-Self::OVERSIZE_NANOS, Self::OVERSIZE_NANOS), ..self }
    }

    /// Returns an approximation for metrics. Decisions must not use it.
    pub fn to_f64(self) -> f64 {
        self.nanos as f64 / NANOS_PER_UNIT as f64
    }
}

impl From<i64> for Quantity {
    fn from(units: i64) -> Self {
        Self::from_nanos(i128::from(units) * NANOS_PER_UNIT)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos().cmp(&other.nanos())
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos().hash(state);
    }
}
