//! Formats the amounts, bars and headings that `usage`, `why` and `check` show.

use plimsoll_analysis::compute_fraction;
use plimsoll_api::Mode;
use plimsoll_quantity::Quantity;

use crate::terminal::text_writer::{Cell, TextStyle, TextWriter};

const WARNING_UTILIZATION: f64 = 0.9;

/// Formats `amount` in a short form such as `1.5Gi`, with a `~` if it is rounded. The unit depends
/// only on `limit` unless that is zero, so all amounts of one key have the same unit.
pub(crate) fn format_amount(amount: Quantity, limit: Quantity) -> String {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];
    let (nanos, nanos_per_unit) = (amount.nanos(), Quantity::ONE.nanos());
    if amount.is_zero() {
        return "0".into();
    }
    let reference = if limit.is_zero() { amount } else { limit };
    let is_binary = reference.to_string().ends_with('i');
    let (base, suffixes) = if is_binary { (1024_i128, BINARY) } else { (1000, DECIMAL) };
    let fits = |power: &u32| {
        reference.nanos().saturating_abs() >= nanos_per_unit * base.pow(*power)
            && (is_binary || *power > 1)
    };
    let power = (1..7).rev().find(fits).unwrap_or_default();
    let decimals: usize = if power == 0 { 3 } else { 2 };
    let unit = nanos_per_unit * base.pow(power);
    let rounding_marker = if nanos % (unit / 10_i128.pow(decimals as u32)) == 0 { "" } else { "~" };
    let number = format!("{:.decimals$}", nanos as f64 / unit as f64);
    format!(
        "{rounding_marker}{}{}",
        number.trim_end_matches('0').trim_end_matches('.'),
        suffixes[power as usize]
    )
}

pub(crate) fn create_usage_bar(used: Quantity, additional: Quantity, hard: Quantity) -> Cell {
    let style = match compute_fraction(used, hard) {
        _ if used > hard => TextStyle::Error,
        WARNING_UTILIZATION.. => TextStyle::Warning,
        _ => TextStyle::Success,
    };
    Cell::Bar(style, compute_fraction(used, hard), compute_fraction(additional, hard))
}

/// Writes the first line of a policy's section.
pub(crate) fn write_policy_heading(
    writer: &mut TextWriter,
    (kind, name): (&str, &str),
    mode: Mode,
    scope: &str,
) {
    let audit = if mode == Mode::Audit { "(Audit)" } else { "" };
    writer.write_blank_line();
    writer.write_paragraph(
        0,
        &[
            (TextStyle::Plain, kind),
            (TextStyle::Bold, name),
            (TextStyle::Dim, scope),
            (TextStyle::Warning, audit),
        ],
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amount_is_exact_or_marked_as_rounded() {
        for (amount, limit, expected) in [
            ("0", "1Gi", "0"),
            ("1536Mi", "4Gi", "1.5Gi"),
            ("1G", "4Gi", "~0.93Gi"),
            ("2Gi", "512Mi", "2048Mi"),
            ("2Gi", "0", "2Gi"),
            ("12345m", "20", "12.345"),
            ("1k", "2k", "1000"),
            ("100", "100", "100"),
            ("2500M", "4G", "2.5G"),
            ("-250m", "1", "-0.25"),
            ("1e21", "1E", "1000E"),
        ] {
            assert_eq!(format_amount(amount.parse().unwrap(), limit.parse().unwrap()), expected);
        }
    }
}
