//! Formats user input for messages, on one line and with a bounded length.

use plimsoll_api::RawQuantity;
pub(crate) use plimsoll_expression::text::{quote_text, truncate_text};

/// Formats a quantity as the user wrote it, truncated and quoted for a message.
pub(crate) fn format_raw_quantity(value: &RawQuantity) -> String {
    value.0.as_str().map_or_else(|| quote_text(&value.0.to_string()), quote_text)
}

/// Joins the first `max_items` items, and appends the number of omitted ones.
pub(crate) fn format_list<'a>(
    items: impl IntoIterator<Item = &'a str>,
    max_items: usize,
) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(max_items).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        omitted_count => format!("{shown} and {omitted_count} more"),
    }
}

/// FNV-1a. The result is stored, so it must not depend on the standard library's hasher.
pub(crate) fn hash_text(text: &str) -> u64 {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, mix)
}
