//! The building blocks of a Kubernetes controller. This crate knows none of Plimsoll's kinds.

pub mod backoff;
pub mod client;
pub mod controller;
pub mod event_recorder;
pub mod informer;
pub mod leader_election;
pub mod metadata;
#[cfg(test)]
mod mock_server;
pub mod throttled_log;

/// The name of an object or a namespace. Up to 24 bytes are stored inline.
pub type Name = compact_str::CompactString;

/// A parsed `metadata.resourceVersion`.
pub type ResourceVersion = u128;
