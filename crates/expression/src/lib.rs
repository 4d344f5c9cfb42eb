//! Evaluates user-written expressions on JSON objects: CEL, JSONPath and regular expressions.
//!
//! Every evaluation is charged to a [`CostLimit`], which bounds its time and memory. This crate has
//! no I/O and no clock, so every replica gets the same result for the same object.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod cel;
mod cost_limit;
mod cursor;
pub mod jsonpath;
mod sum;
#[cfg(test)]
mod tests;
pub mod text;
mod user_regex;

pub use cost_limit::{CostLimit, EvaluationError, MAX_STEPS};
pub use cursor::ParseResult;
pub use sum::Sum;
pub use user_regex::UserRegex;
