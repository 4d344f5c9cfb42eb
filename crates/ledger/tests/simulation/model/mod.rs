//! The state that a simulation consists of. The parent module has the steps that change it.

pub(crate) mod call;
pub(crate) mod event_counts;
pub(crate) mod network;
pub(crate) mod oracle;
pub(crate) mod process;
pub(crate) mod server;
