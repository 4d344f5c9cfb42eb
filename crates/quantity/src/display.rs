//! Canonical formatting: an integer with the largest suffix that represents the value exactly.

use std::fmt;

use crate::quantity::{
    BINARY_CAP_NANOS, BINARY_SUFFIXES, DECIMAL_SUFFIXES, Format, NANOS_PER_UNIT, Quantity,
};

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        if self.is_printed_in_binary() {
            let (digits, suffix_index) =
                reduce_to_largest_suffix(self.nanos / NANOS_PER_UNIT, 1024, BINARY_SUFFIXES.len());
            return write!(f, "{digits}{}", BINARY_SUFFIXES[suffix_index]);
        }
        if self.format == Format::Exponent {
            let (digits, suffix_index) = reduce_to_largest_suffix(self.nanos, 1000, usize::MAX);
            return match 3 * suffix_index as i32 - 9 {
                0 => write!(f, "{digits}"),
                exponent => write!(f, "{digits}e{exponent}"),
            };
        }
        let (digits, suffix_index) =
            reduce_to_largest_suffix(self.nanos, 1000, DECIMAL_SUFFIXES.len());
        write!(f, "{digits}{}", DECIMAL_SUFFIXES[suffix_index])
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Quantity {
    /// False above `BINARY_CAP_NANOS`, where a binary suffix would parse back as a smaller amount.
    fn is_printed_in_binary(self) -> bool {
        let range = 1024 * NANOS_PER_UNIT as u128..=BINARY_CAP_NANOS;
        self.format == Format::Binary
            && self.is_whole()
            && range.contains(&self.nanos.unsigned_abs())
    }
}

/// One suffix in which to print several quantities, so that a reader can compare them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    nanos: i128,
    suffix: &'static str,
}

impl Unit {
    /// Returns the largest unit in which `reference` and all `others` are integers. The unit is
    /// binary only if the format of `reference` is.
    pub fn find_common(reference: Quantity, others: &[Quantity]) -> Self {
        let list_units = |suffixes: &'static [&'static str], first: i128, base: i128| {
            let to_unit =
                move |(step, &suffix)| Self { nanos: first * base.pow(step as u32), suffix };
            suffixes.iter().enumerate().map(to_unit).rev()
        };
        let binary = list_units(&BINARY_SUFFIXES, NANOS_PER_UNIT, 1024)
            .filter(|_| reference.format == Format::Binary);
        let max_nanos = reference.nanos().abs().max(NANOS_PER_UNIT);
        let is_divisor = |unit: &Self| {
            unit.nanos <= max_nanos
                && others.iter().chain([&reference]).all(|it| it.nanos() % unit.nanos == 0)
        };
        let smallest = Self { nanos: 1, suffix: DECIMAL_SUFFIXES[0] };
        binary.chain(list_units(&DECIMAL_SUFFIXES, 1, 1000)).find(is_divisor).unwrap_or(smallest)
    }

    /// `quantity` must be one of those passed to [`Self::find_common`]. Zero has no suffix.
    pub fn format(self, quantity: Quantity) -> String {
        let suffix = if quantity.is_zero() { "" } else { self.suffix };
        format!("{}{suffix}", quantity.nanos() / self.nanos)
    }

    /// Formats `quantities` in their common unit. The first one that is not zero is the reference.
    pub fn format_all<const COUNT: usize>(quantities: [Quantity; COUNT]) -> [String; COUNT] {
        let reference = quantities.into_iter().find(|it| !it.is_zero()).unwrap_or_default();
        let unit = Self::find_common(reference, &quantities);
        quantities.map(|quantity| unit.format(quantity))
    }
}

/// Divides a non-zero `value` by `base` while that is exact and a larger suffix exists.
fn reduce_to_largest_suffix(mut value: i128, base: i128, suffix_count: usize) -> (i128, usize) {
    let mut suffix_index = 0;
    while suffix_index + 1 < suffix_count && value % base == 0 {
        value /= base;
        suffix_index += 1;
    }
    (value, suffix_index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_all_uses_largest_exact_unit() {
        for (inputs, expected) in [
            (["10", "250m", "0"], ["10000m", "250m", "0"]),
            (["2Gi", "1200Mi", "1073741824"], ["2048Mi", "1200Mi", "1024Mi"]),
            (["2Gi", "1Gi", "0"], ["2Gi", "1Gi", "0"]),
            (["1Gi", "1M", "1"], ["1073741824", "1000000", "1"]),
            (["2G", "500M", "1G"], ["2000M", "500M", "1000M"]),
            (["1k", "1", "999"], ["1000", "1", "999"]),
            (["0", "5Gi", "0"], ["0", "5Gi", "0"]),
            (["1Ki", "1500m", "-1"], ["1024000m", "1500m", "-1000m"]),
        ] {
            assert_eq!(Unit::format_all(inputs.map(|text| text.parse().unwrap())), expected);
        }
    }
}
