//! The replication controller. `plimsoll_policy::replication` makes its decisions.
//!
//! Each replication has its own worker task, so that a slow replication delays no other. The event
//! handlers watch what the workers have in common, and notify those that a change affects. A worker
//! reads, watches and writes objects only as its replication's service account.

mod apply;
mod cleanup;
mod context;
mod event_handler;
mod impersonating_client;
mod inventory;
mod limits;
mod memory;
mod plan_cache;
mod prune;
mod reconciler;
mod render_batch;
pub(super) mod renderer;
mod resource_watch;
mod retry_timer;
mod served_versions;
mod source_sink;
mod status;
mod supervisor;
#[cfg(test)]
mod tests;
mod watches;
mod worker;
mod worker_handle;

pub(super) use self::supervisor::run;
