//! Exact Kubernetes quantities, such as `500m`, `2Gi` and `1e3`.
//!
//! A [`Quantity`] is an integer count of billionths, which is the precision of Kubernetes. No
//! arithmetic uses floating point.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod arithmetic;
mod display;
mod parse;
mod quantity;
mod serialization;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use compact_str::CompactString;

pub use display::Unit;
pub use parse::ParseError;
pub use quantity::Quantity;

/// Amounts by resource name.
pub type ResourceList = BTreeMap<String, Quantity>;

/// The amounts of a limit that a request exceeds. The ledger computes it, and denial messages
/// report it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shortfall {
    pub key: CompactString,
    pub requested: Quantity,
    pub used: Quantity,
    /// The usage of admitted requests that have not been observed as stored.
    pub held: Quantity,
    /// The part of `held` in the request's own namespace.
    pub held_in_namespace: Quantity,
    /// The capacity that other replicas and waiting requests have allocated, excluding `held`.
    pub reserved: Quantity,
    pub hard: Quantity,
}
