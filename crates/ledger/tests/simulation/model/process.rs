//! The state of one operator process and its watches.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_ledger::{Name, QuotaId, Replica, RequestId, ResourceVersion, Time};

use super::call::ClientCall;
use super::server::{StoredQuota, WATCHES};
use crate::common::TestQuota;

pub(crate) type Pid = usize;

/// A replica's watch versions for the two object resources and for namespaces.
pub(crate) type WatchVersions = [ResourceVersion; 3];

#[derive(Default)]
pub(crate) struct Watch {
    pub watch_version: ResourceVersion,
    pub stalled_until: Time,
    pub is_required: bool,
    /// The index of the next entry in the server's log. `None` while a list is in flight.
    pub cursor: Option<usize>,
    /// Incremented for each list, so that responses to superseded lists are ignored.
    pub list_sequence: u64,
}

#[derive(Default)]
pub(crate) struct Process {
    pub replica: Replica<TestQuota>,
    pub watches: [Watch; WATCHES.len()],
    pub quotas: BTreeMap<QuotaId, StoredQuota>,
    pub waiting: BTreeMap<RequestId, ClientCall>,
    /// Every identity that the process has joined under. The last is the current one.
    pub identities: Vec<Name>,
    /// The identity to join under once the quotas are listed, and the send time of its Lease
    /// create.
    pub pending_identity: Option<(Name, Time)>,
    /// The Leases that the process has observed.
    pub known_leases: BTreeSet<Name>,
    /// For each quota and key, the watch versions at the last allocation.
    pub allocation_versions: BTreeMap<QuotaId, [WatchVersions; 3]>,

    pub is_serving: bool,
    pub is_dead: bool,
    pub frozen_until: Time,
    pub partitioned_until: Time,
    pub is_leader: bool,
    /// Whether the Lease of the current identity has been observed as expired.
    pub is_lease_expired: bool,
    pub is_creating_lease: bool,
    pub clock_offset: Time,
}

impl Process {
    pub(crate) fn get_watch_versions(&self) -> WatchVersions {
        std::array::from_fn(|watch| self.watches[watch].watch_version)
    }
}
