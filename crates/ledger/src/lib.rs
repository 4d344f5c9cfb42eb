//! The share protocol, as a state machine.
//!
//! A [`Replica`] counts usage from its own watches and allocates capacity ahead of demand, so that
//! most requests are decided in memory. It does no I/O and reads no clock: call an input method,
//! call [`Replica::poll`] until it returns no more [`Action`]s, and report the result of each
//! action.
//!
//! | Term | Meaning |
//! |---|---|
//! | view | This replica's cache of objects, with a *watch version* for each resource |
//! | hold | The usage reserved for an admitted request whose object is not in the view yet |
//! | unused capacity | Capacity that this replica has allocated and not spent |
//! | share | Holds plus unused capacity. A [`LedgerRecord`] has one for each replica |
//! | high watermark | For each resource, the latest version that a ledger writer had counted |
//!
//! Safety depends on six rules. Comments cite them by number.
//!
//! 1. Every ledger write is a compare-and-swap.
//! 2. A replica allocates only after its watches reach the high watermarks. Writes raise them.
//! 3. During a write, only the minimum of the old and new unused capacity is spendable.
//! 4. If a write's result is unknown, the replica keeps that minimum.
//! 5. A hold expires only when a live read after the commit deadline shows no stored result.
//! 6. A replica stops spending when its Lease expires. Peers remove its share only after the
//!    Lease duration, the commit deadline and a relist.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod allocator;
mod amounts;
mod demand;
mod denial;
mod fairness;
mod hold_limit;
mod holds;
mod limit;
mod membership;
mod messages;
mod quota_definition;
mod quota_state;
mod record;
mod replica;
mod sync;
mod sync_state;
pub mod timing;
mod types;
mod view;

pub use amounts::Amounts;
pub use fairness::OTHER_NAMESPACES;
pub use limit::Limit;
pub use messages::{
    Action, AdmissionOutcome, Decision, Denial, DenialCause, LedgerHistory, Operation, Request,
    RequestId, WriteResult,
};
pub use quota_definition::QuotaDefinition;
pub use record::{CapacityRequest, LedgerRecord, Share, StoredLedger};
pub use replica::{MAX_WAITING_REQUESTS, PendingReason, Replica, Usage};
pub use types::{CLUSTER_SCOPE, NAMESPACE_LABELS_RESOURCE, Name, QuotaId, ResourceVersion, Time};
pub use view::{Namespace, ObjectKey, ObjectTable, ObservedObject, Uid};
