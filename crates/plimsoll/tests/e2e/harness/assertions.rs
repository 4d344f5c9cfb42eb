//! Assertions that return an error, and accessors of JSON values.

use std::fmt::Debug;

use super::*;

/// `assert_eq!` that returns an error, so that it can be polled.
pub(crate) fn ensure_equal<A: PartialEq<B> + Debug, B: Debug>(
    actual: A,
    expected: B,
) -> Result<()> {
    ensure!(actual == expected, "got {actual:?}, expected {expected:?}");
    Ok(())
}

pub(crate) fn ensure_contains(text: &str, substring: &str) -> Result<()> {
    ensure!(text.contains(substring), "{substring:?} is missing from {text:?}");
    Ok(())
}

/// Returns the elements of a JSON list, or none for another value: Kubernetes omits empty lists.
pub(crate) fn get_items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
