//! The fault settings of the network.

use plimsoll_ledger::Time;

/// The network's fault settings. The default injects no faults.
#[derive(Default)]
pub(crate) struct Network {
    pub lost_request_percent: u32,
    pub lost_response_percent: u32,
    /// Watch events whose projection is too incomplete to evaluate.
    pub unevaluated_object_percent: u32,
    pub delayed_request_percent: u32,
    pub delayed_response_percent: u32,
    /// The maximum jitter added to the normal latency of an event or call.
    pub jitter_millis: u64,
    pub ledger_write_time: Time,
    pub down_until: Time,
    pub delays_next_ledger_create: bool,
    /// Whether to send creates right after a rejoin or a failed write, when a replica's share is
    /// least certain.
    pub sends_racing_creates: bool,
}
