//! Pure decisions: what an object costs, which requests are denied, and which are intercepted.
//!
//! This crate has no API client and no clock. A group resource is written as in a `count/` key:
//! `pods`, `deployments.apps`.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod autoscaler;
pub mod cluster_view;
pub mod common;
pub mod forecast;
pub mod namespace_labels;
pub mod objects;
pub mod overcommit;
pub mod pool;
pub mod quota;
pub mod replication;
pub mod tenant;
#[cfg(test)]
mod testing;
pub mod validation;
pub mod webhook_rules;

pub use common::field_error::FieldError;
pub use common::group_resource::{pluralize_kind, split_group_resource};
pub use common::labels::Labels;
pub use common::settings::ClusterSettings;

/// The prefix of a warning that replaces a denial in Audit mode.
pub const AUDIT_PREFIX: &str = "Audit, not refused: ";
