//! Scheduling reconciles, and writing their results.

pub mod managed_object;
pub mod status_writer;
pub mod work_queue;
