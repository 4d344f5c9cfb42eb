//! The content of a quota's ledger, which the replicas share.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_quantity::ResourceList;

use crate::types::{Name, ResourceVersion};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LedgerRecord {
    /// The latest generation of the quota that a writer has observed.
    pub generation: i64,
    pub high_watermarks: BTreeMap<Name, ResourceVersion>,
    /// Keyed by replica. A replica with no holds or unused capacity has no entry.
    pub shares: BTreeMap<Name, Share>,
    /// Oldest first.
    pub capacity_requests: Vec<CapacityRequest>,
    /// Replicas whose holds were lost with an earlier ledger. No capacity is granted until this is
    /// empty.
    pub awaiting: BTreeSet<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share {
    /// The generation of the quota under which the share was written.
    pub generation: i64,
    pub amounts: ResourceList,
    /// The part of `amounts` that was held or allocated for each namespace at the last write.
    pub namespaces: BTreeMap<Name, ResourceList>,
    /// The holds older than [`crate::timing::DELAYED_HOLD_THRESHOLD`], by namespace.
    pub held: BTreeMap<Name, ResourceList>,
}

/// A replica's request that its peers release their unused capacity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CapacityRequest {
    pub replica: Name,
    /// Distinguishes a renewed request from the previous one.
    pub serial: i64,
    pub amounts: ResourceList,
}

/// A ledger record with its resource version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredLedger {
    pub version: ResourceVersion,
    pub record: LedgerRecord,
}

/// The entry in `awaiting` that marks a placeholder, whose awaited replicas are not yet known. It
/// is not a valid Lease name.
const ANY_REPLICA: &str = "*";

impl LedgerRecord {
    /// The initial content of every ledger. It grants no capacity.
    pub(crate) fn placeholder() -> Self {
        Self { awaiting: [ANY_REPLICA.into()].into(), ..Self::default() }
    }

    pub fn is_placeholder(&self) -> bool {
        self.awaiting.contains(ANY_REPLICA)
    }

    /// The replicas that have a share or are awaited.
    pub(crate) fn holders(&self) -> impl Iterator<Item = &Name> {
        self.shares.keys().chain(self.awaiting.iter().filter(|replica| *replica != ANY_REPLICA))
    }

    pub(crate) fn remove_replica(&mut self, replica: &str) {
        self.shares.remove(replica);
        self.awaiting.remove(replica);
        self.capacity_requests.retain(|request| request.replica != replica);
    }
}
