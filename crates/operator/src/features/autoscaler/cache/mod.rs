//! The caches that autoscaler validation and overcommit read. Each kind is watched only while one
//! of them requires it.

pub(super) mod projections;
pub(super) mod recheck_queue;
pub(super) mod state;
pub(super) mod supervisor;
mod target_index;
pub(super) mod view;
