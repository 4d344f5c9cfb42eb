//! The state machine of one replica. Each submodule implements the methods for one kind of input.

mod admission;
mod event_loop;
mod hold_release;
mod label_preview;
mod leases;
mod ledgers;
mod namespaces;
mod objects;
mod quotas;
mod report;
mod state;
mod totals;
mod wait_queue;

pub use report::{PendingReason, Usage};
pub use state::Replica;
pub use wait_queue::MAX_WAITING_REQUESTS;
