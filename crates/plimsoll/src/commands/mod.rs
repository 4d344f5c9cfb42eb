//! The subcommands: their flags, which follow kubectl's conventions, and the rendering of their
//! results.

pub(crate) mod async_runtime;
pub(crate) mod check;
pub(crate) mod completion;
mod connection;
#[cfg(feature = "sandbox")]
pub(crate) mod demo;
mod format;
pub(crate) mod global_flags;
pub(crate) mod import;
mod kubeconfig;
mod output;
pub(crate) mod run;
#[cfg(feature = "sandbox")]
pub(crate) mod sandbox;
pub(crate) mod serialization;
pub(crate) mod usage;
pub(crate) mod why;
