//! The analyses behind the `check`, `why` and `usage` commands.
//!
//! Each returns a serializable report, and writes nothing to the cluster or the terminal.

pub mod check;
pub mod cluster_model;
mod consumer;
pub mod explain;

pub mod session;
mod text;
pub mod usage;
mod usage_review;

pub use consumer::{Consumer, compute_fraction};
pub use text::format_count;
