//! The timeouts and intervals of the protocol.

use std::time::Duration;

/// How long a replica may spend after it sent its last successful Lease renewal.
pub const LEASE_DURATION: Duration = Duration::from_secs(30);

/// How long after admission a request may still be stored: the API server's 34 s deadline plus a
/// margin.
pub const COMMIT_DEADLINE: Duration = Duration::from_secs(38);

/// How long a request waits for capacity before it is denied.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// The upper bound of the request timeout when ledger writes are slow. The webhook's timeout must
/// be longer.
pub const MAX_REQUEST_TIMEOUT: Duration = Duration::from_secs(8);

/// The interval between calls to [`crate::Replica::tick`].
pub const TICK_INTERVAL: Duration = Duration::from_millis(100);

/// How long a share may still include released holds, if no peer requests the capacity.
pub const SHARE_SHRINK_DELAY: Duration = Duration::from_secs(10);

/// How long a capacity request has priority over newer ones. Shorter than [`REQUEST_TIMEOUT`], so
/// that an unsatisfiable one does not time out the requests behind it.
pub(crate) const CAPACITY_REQUEST_PRIORITY_PERIOD: Duration = Duration::from_secs(1);

/// How long a capacity request stops peers from preallocating. Its owner renews it after
/// [`REQUEST_TIMEOUT`].
pub(crate) const CAPACITY_REQUEST_TTL: Duration = Duration::from_secs(3);

/// How long a watch that is behind its high watermark may deliver no event before a relist.
pub(crate) const WATCH_STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// The delay after a failed API call.
pub(crate) const RETRY_DELAY: Duration = Duration::from_millis(250);

/// The delay before an inconclusive live read is repeated.
pub(crate) const LIVE_READ_INTERVAL: Duration = Duration::from_secs(3);

/// The half-life of the estimated request rate.
pub(crate) const DEMAND_HALF_LIFE: Duration = Duration::from_secs(2);

/// The age at which a hold counts as delayed. The ledger lists delayed holds by namespace.
pub const DELAYED_HOLD_THRESHOLD: Duration = Duration::from_secs(2);

/// The minimum time between a ledger write and one that only updates the delayed holds.
pub(crate) const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);

/// How long a namespace's delayed holds must exceed the hold limit to start a backoff. This plus
/// [`DELAYED_HOLD_THRESHOLD`] is shorter than [`COMMIT_DEADLINE`].
pub(crate) const BACKOFF_THRESHOLD: Duration = Duration::from_secs(30);

/// The durations of consecutive backoffs. The first is short, so that the capacity of a single
/// failed create is still available to its own namespace within 45 s.
pub const BACKOFF_DURATIONS: [Duration; 4] = [
    Duration::from_secs(4),
    Duration::from_mins(2),
    Duration::from_mins(4),
    Duration::from_mins(8),
];

/// The time after a backoff at which the sequence restarts from the first of [`BACKOFF_DURATIONS`].
pub(crate) const BACKOFF_RESET_DELAY: Duration = Duration::from_mins(2);
