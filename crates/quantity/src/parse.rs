//! Parses the Kubernetes quantity grammar, in time linear in the input length.

use std::str::FromStr;

use crate::quantity::{BINARY_CAP_NANOS, BINARY_SUFFIXES, DECIMAL_SUFFIXES, Format, Quantity};

/// Why a string is not a valid quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("a quantity cannot be empty; write a number such as 2, 500m or 4Gi")]
    Empty,
    #[error("the suffix is not known; did you mean {0}?")]
    MisspelledSuffix(&'static str),
    #[error(
        "a quantity is a number and at most one suffix (n, u, m, k, M, G, T, P, E, \
         Ki, Mi, Gi, Ti, Pi, Ei, or an exponent), such as 2, 500m, 4Gi or 1e3"
    )]
    Malformed,
    #[error("the largest quantity is 1e21")]
    TooLarge,
}

impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let quantity = parse_clamped(text)?;
        if quantity.nanos.abs() > Self::MAX.nanos {
            return Err(ParseError::TooLarge);
        }
        Ok(quantity)
    }
}

/// Like `from_str`, but clamps a magnitude above [`Quantity::MAX`] instead of failing.
pub(crate) fn parse_clamped(text: &str) -> Result<Quantity, ParseError> {
    let text = text.trim_matches(' ');
    if text.is_empty() {
        return Err(ParseError::Empty);
    }
    let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let scale = Scale::from_suffix(suffix).ok_or_else(|| build_suffix_error(suffix))?;
    let cap = match scale.format {
        Format::Binary => BINARY_CAP_NANOS,
        Format::Decimal | Format::Exponent => Quantity::OVERSIZE_NANOS as u128,
    };
    let magnitude = scale.compute_nanos(whole, fraction).min(cap) as i128;
    let nanos = if text.starts_with('-') { -magnitude } else { magnitude };
    Ok(Quantity { nanos, format: scale.format })
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// A suffix multiplies the number by `factor` and by ten to the `exponent`.
struct Scale {
    format: Format,
    factor: u64,
    exponent: i32,
}

impl Scale {
    fn from_suffix(suffix: &str) -> Option<Self> {
        if let Some(suffix_index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
            let exponent = 3 * suffix_index as i32 - 9;
            return Some(Self { format: Format::Decimal, factor: 1, exponent });
        }
        if let Some(suffix_index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
            return Some(Self {
                format: Format::Binary,
                factor: 1 << (10 * suffix_index),
                exponent: 0,
            });
        }
        let exponent: i64 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        // Kubernetes truncates exponents to 32 bits, so a longer one can have any value there,
        // whatever its sign. Treating it as the maximum never undercounts.
        let exponent = i32::try_from(exponent).unwrap_or(i32::MAX);
        Some(Self { format: Format::Exponent, factor: 1, exponent })
    }

    /// Returns the scaled number in billionths, rounded up and saturating.
    fn compute_nanos(&self, whole: &str, fraction: &str) -> u128 {
        let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0');
        let digit_count = (whole.len() + fraction.len()) as i64;
        // The number of digits worth at least one billionth, if the digits were padded with zeros.
        let nano_digit_count = whole.len() as i64 + i64::from(self.exponent) + 9;
        let kept_digit_count = nano_digit_count.clamp(0, digit_count) as usize;
        let padding = u32::try_from((nano_digit_count - digit_count).max(0)).unwrap_or(u32::MAX);

        let truncated = digits()
            .take(kept_digit_count)
            .fold(0_u128, |sum, digit| sum.saturating_mul(10).saturating_add(digit.into()))
            .saturating_mul(10_u128.saturating_pow(padding))
            .saturating_mul(self.factor.into());

        // Long multiplication of the digits below one billionth, since a binary factor can carry
        // them into the result.
        let (mut carry, mut is_inexact) = (0_u64, false);
        for digit in digits().rev().take(digit_count as usize - kept_digit_count) {
            let product = u64::from(digit) * self.factor + carry;
            is_inexact |= !product.is_multiple_of(10);
            carry = product / 10;
        }
        truncated.saturating_add(u128::from(carry) + u128::from(is_inexact))
    }
}

fn build_suffix_error(suffix: &str) -> ParseError {
    const SUFFIX_SUGGESTIONS: [(&str, &str, &str); 6] = [
        ("k", "k (1000) or Ki (1024)", "Ki"),
        ("m", "M (1000^2), Mi (1024^2) or m (a thousandth)", "Mi"),
        ("g", "G (1000^3) or Gi (1024^3)", "Gi"),
        ("t", "T (1000^4) or Ti (1024^4)", "Ti"),
        ("p", "P (1000^5) or Pi (1024^5)", "Pi"),
        ("eb", "E (1000^6) or Ei (1024^6)", "Ei"),
    ];
    let suffix = suffix.trim_start_matches(' ');
    if Scale::from_suffix(suffix).is_some() {
        return ParseError::MisspelledSuffix("to leave out the space before it");
    }
    let stem = suffix.strip_suffix(['b', 'B']).unwrap_or(suffix);
    for (decimal, suggestion, binary) in SUFFIX_SUGGESTIONS {
        if stem.eq_ignore_ascii_case(binary) {
            return ParseError::MisspelledSuffix(binary);
        }
        if stem.eq_ignore_ascii_case(decimal) || suffix.eq_ignore_ascii_case(decimal) {
            return ParseError::MisspelledSuffix(suggestion);
        }
    }
    ParseError::Malformed
}
