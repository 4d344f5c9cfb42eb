//! The entries of a `hard` map, in quotas, pools and LimitRanges.

use plimsoll_api::RawQuantity;
use plimsoll_quantity::Quantity;

use super::text::{format_raw_quantity, truncate_text};

/// Parses a non-negative limit, rounded up to a milli-unit as Kubernetes does.
pub(crate) fn parse_limit(value: &RawQuantity, requires_integer: bool) -> Result<Quantity, String> {
    let format_value = || format_raw_quantity(value);
    let hard = value
        .parse()
        .map_err(|error| format!("{} is not a valid limit: {error}", format_value()))?;
    let hard = hard.round_up_to_milli();
    if hard.is_negative() {
        Err(format!("{} is negative; use 0 to allow none", format_value()))
    } else if requires_integer && !hard.is_whole() {
        Err(format!("{} is a fraction; this key takes a whole number", format_value()))
    } else {
        Ok(hard)
    }
}

/// The field path of the entry `name` in the map at `path`.
pub(crate) fn build_key_path(path: &str, name: &str) -> String {
    const MAX_KEY_LENGTH: usize = 253 + 1 + 63;
    format!("{path}[{}]", truncate_text(name, MAX_KEY_LENGTH))
}
