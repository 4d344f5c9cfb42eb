//! The requests that wait for capacity.

use std::collections::BTreeSet;

use crate::messages::{Request, RequestId};
use crate::types::{QuotaId, Time};

/// The capacity of the wait queue. Further requests are denied immediately. An API server runs 600
/// requests concurrently.
pub const MAX_WAITING_REQUESTS: usize = 4096;

pub(super) struct WaitQueue<O> {
    /// Oldest first, each with its arrival time.
    pub waiting: Vec<(RequestId, Time, Request<O>)>,
    /// The quotas whose `reserved` or `pending_requests` include a waiting request.
    pub quotas: BTreeSet<QuotaId>,
    pub is_dirty: bool,
    pub last_request_id: u64,
}

impl<O> Default for WaitQueue<O> {
    fn default() -> Self {
        Self { waiting: Vec::new(), quotas: BTreeSet::new(), is_dirty: false, last_request_id: 0 }
    }
}

impl<O> WaitQueue<O> {
    pub(super) fn mark_dirty(&mut self) {
        self.is_dirty = true;
    }

    pub(super) fn mark_dirty_for_quota(&mut self, quota: &QuotaId) {
        self.is_dirty |= self.quotas.contains(quota);
    }
}
