//! A replica's cached copy of one ledger, and the state of its API calls for that ledger.

use std::collections::BTreeSet;
use std::mem;

use crate::record::{CapacityRequest, StoredLedger};
use crate::timing::{MAX_REQUEST_TIMEOUT, REQUEST_TIMEOUT, TICK_INTERVAL};
use crate::types::{Name, ResourceVersion, Time};

/// Scales the write latency to a request timeout. Near the limit, one request can need a capacity
/// request, a release by each peer and an allocation, for each of its quotas.
const WRITES_PER_REQUEST_TIMEOUT: u32 = 40;

/// The synchronization state of one ledger. It is kept across edits of the quota.
#[derive(Default)]
pub(crate) struct SyncState {
    pub stored: Option<StoredLedger>,
    /// The latest observed ledger version. It is kept when the ledger is deleted.
    pub latest_version: ResourceVersion,
    /// `latest_version` at the time that the in-flight call was sent. At most one call is in
    /// flight.
    pub in_flight_call: Option<ResourceVersion>,
    /// A ledger version that is, or may be, superseded. The ledger is read again unless a later one
    /// is observed.
    pub outdated_version: Option<ResourceVersion>,
    pub retry_at: Time,
    pub bootstrap_phase: BootstrapPhase,
    /// Whether this replica has ever observed a ledger that is not a placeholder.
    pub was_bootstrapped: bool,
    /// The peers that may have had holds when the Leases were listed for a rebuild.
    pub awaited_peers: BTreeSet<Name>,
    pub has_spent: bool,
    /// When to shrink a share that exceeds this replica's holds and unused capacity.
    pub shrink_at: Option<Time>,
    /// `has_spent` and `shrink_at` before the in-flight write, restored if that write fails.
    pre_write_state: (bool, Option<Time>),
    /// When the last write was sent. `write_latency` is the duration of the last completed write.
    pub written_at: Time,
    write_latency: Time,
    pub awaited_since: Option<Time>,
    pub behind_since: Option<Time>,
    /// The replica, serial and local arrival time of each capacity request. Peers' clocks are never
    /// compared.
    capacity_request_arrivals: Vec<(Name, i64, Time)>,
    pub last_serial: i64,
}

/// The phases of creating or rebuilding a ledger. Any change to the ledger resets the phase to
/// `Unknown`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum BootstrapPhase {
    #[default]
    Unknown,
    /// The quota exists and has no ledger.
    LedgerMissing,
    /// The placeholder is the quota's first ledger.
    FirstLedger,
    /// An earlier ledger was deleted with its shares. Waits for a Lease list sent after this time.
    ListingPeers(Time),
    /// The high watermarks were deleted too. Waits for object lists sent after this time.
    ListingObjects(Time),
}

impl SyncState {
    pub(crate) fn store_ledger(&mut self, now: Time, stored: StoredLedger) {
        let to_arrival = |request: &CapacityRequest| {
            (
                request.replica.clone(),
                request.serial,
                now.saturating_sub(self.get_capacity_request_age(now, request)),
            )
        };
        self.capacity_request_arrivals =
            stored.record.capacity_requests.iter().map(to_arrival).collect();
        self.latest_version = stored.version;
        self.was_bootstrapped |= !stored.record.is_placeholder();
        self.stored = Some(stored);
        self.bootstrap_phase = BootstrapPhase::Unknown;
    }

    pub(crate) fn start_write(&mut self, now: Time) {
        self.written_at = now;
        self.pre_write_state = (mem::take(&mut self.has_spent), self.shrink_at.take());
    }

    /// Restores the pending refill and shrink after a failed write.
    pub(crate) fn roll_back_write(&mut self) {
        let (has_spent, shrink_at) = mem::take(&mut self.pre_write_state);
        self.has_spent |= has_spent;
        self.shrink_at = self.shrink_at.or(shrink_at);
    }

    pub(crate) fn record_write_latency(&mut self, now: Time) {
        self.write_latency = now
            .saturating_sub(self.written_at)
            .min(MAX_REQUEST_TIMEOUT / WRITES_PER_REQUEST_TIMEOUT);
    }

    /// Delays this replica's next write if writes are slow. The winner of a compare-and-swap gets
    /// its response first and would also win every following one, which would time out its peers'
    /// requests.
    pub(crate) fn delay_next_write(&mut self, now: Time) {
        if self.write_latency >= TICK_INTERVAL / 2 {
            self.retry_at = now + self.write_latency / 2;
        }
    }

    /// Returns how long a request may wait for this ledger. A burst can slow the write that
    /// unblocks it, so the maximum applies while a call is in flight.
    pub(crate) fn compute_request_timeout(&self) -> Time {
        if self.in_flight_call.is_some() {
            return MAX_REQUEST_TIMEOUT;
        }
        REQUEST_TIMEOUT.max(self.write_latency * WRITES_PER_REQUEST_TIMEOUT)
    }

    pub(crate) fn get_capacity_request_age(&self, now: Time, request: &CapacityRequest) -> Time {
        let is_same = |arrival: &&(Name, i64, Time)| {
            arrival.0 == request.replica && arrival.1 == request.serial
        };
        self.capacity_request_arrivals
            .iter()
            .find(is_same)
            .map_or(Time::ZERO, |arrival| now.saturating_sub(arrival.2))
    }
}
