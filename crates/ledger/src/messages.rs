//! The input and output types of a [`crate::Replica`].

use std::net::IpAddr;

use plimsoll_quantity::Shortfall;

use crate::record::{LedgerRecord, StoredLedger};
use crate::types::{Name, QuotaId, ResourceVersion, Time};
use crate::view::{ObjectKey, Uid};

/// One admission request.
#[derive(Clone, Debug)]
pub struct Request<O> {
    pub key: ObjectKey,
    pub operation: Operation<O>,
    pub object: O,
    pub dry_run: bool,
    /// Set after a live read has shown that no object has the name of this create.
    pub is_name_available: bool,
    /// The address of the webhook's client, for [`crate::Replica::release_caller_holds`].
    pub caller: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation<O> {
    Create {
        uid: Uid,
    },
    /// The API server stores an update only if the object is still at `base_version`.
    Update {
        base_version: ResourceVersion,
        old_object: O,
    },
}

#[derive(Debug)]
pub enum AdmissionOutcome<O> {
    Decided(Decision),
    /// The request is queued. The decision follows in an [`Action::Respond`].
    Waiting(RequestId),
    /// The namespace is not in the view. Read it live, report it and retry the request.
    UnknownNamespace(Request<O>),
    /// The view has an object with this name. Read it live, and retry the request if it does not
    /// exist.
    NameInUse(Request<O>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RequestId(pub(crate) u64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    /// `None` if the request is admitted.
    pub denial: Option<Denial>,
    /// The denials that quotas in Audit mode would have issued.
    pub audited_denials: Vec<Denial>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// The quota's name.
    pub quota: Name,
    /// The request's namespace.
    pub namespace: Name,
    pub cause: DenialCause,
    pub shortfalls: Vec<Shortfall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DenialCause {
    OverLimit,
    /// The request fits the limit, but other requests or replicas hold the capacity.
    HeldInFlight,
    /// The request fits the limit, but its namespace would hold more than the remaining free
    /// capacity.
    HoldLimit,
    /// The request needs more than half of the free capacity, and its namespace is in backoff for
    /// this duration.
    Backoff(Time),
    /// The request would have to wait, and the queue has [`crate::MAX_WAITING_REQUESTS`] entries.
    QueueFull,
    /// The usage is unknown, because a resource has not been listed or an object has not been
    /// evaluated.
    NotCounted,
    /// The quota cannot evaluate the request's object. Parse the object again, and retry the
    /// request.
    Unevaluated,
    /// The ledger was deleted, and some replica has not written its holds to the new one.
    Rebuilding,
    /// The request fits the limit, but no allocation was stored before the timeout.
    Unconfirmed,
}

/// An operation that the caller must execute. Every read must be a live, consistent read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Respond(RequestId, Decision),
    /// Replace the ledger if it is still at `base_version`, or create it if that is `None` (rule
    /// 1). Report the result to `on_ledger_written`.
    WriteLedger {
        quota: QuotaId,
        name: Name,
        base_version: Option<ResourceVersion>,
        record: LedgerRecord,
    },
    /// Report the result to `on_ledger_read` or `on_call_failed`.
    ReadLedger(QuotaId),
    /// Report the result to `on_quota_read` or `on_call_failed`.
    ReadQuota {
        quota: QuotaId,
        name: Name,
    },
    /// Report the result to `on_object_read` or `on_object_read_failed`.
    ReadObject(ObjectKey),
    /// List the replicas' Leases, and report them to `on_leases_listed`. Emitted again after a
    /// failure.
    ReadLeases,
    /// Delete the Lease of a terminated replica. Emitted again after a failure.
    DeleteLease(Name),
    /// Relist this resource, and retry until a list can be reported. A call to `on_watch_caught_up`
    /// is equivalent.
    Relist(Name),
    /// Read the objects that this quota cannot evaluate and pass each to `amend_object`, until
    /// [`crate::Usage::unevaluated_namespaces`] is empty.
    Reevaluate(QuotaId),
}

#[derive(Clone, Debug)]
pub enum WriteResult {
    Stored(StoredLedger),
    /// The API server rejected the write because the ledger had changed or was deleted.
    Conflict,
    /// Any other failure. The write may have been stored, or may still be stored.
    Unknown,
}

/// Whether a quota has had a ledger, according to a live read of the quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LedgerHistory {
    /// The quota is deleted, and its ledger with it.
    QuotaDeleted,
    NeverReady,
    /// The quota has been Ready with a ledger, so replicas may have shares that no ledger records.
    HadLedger,
}
