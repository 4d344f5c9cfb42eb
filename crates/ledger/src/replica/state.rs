//! The state of one replica.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::wait_queue::WaitQueue;
use crate::holds::HoldTable;
use crate::membership::Membership;
use crate::messages::Action;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::record::StoredLedger;
use crate::sync_state::SyncState;
use crate::types::{CLUSTER_SCOPE, Name, QuotaId, ResourceVersion, Time};
use crate::view::{ObjectTable, WatchVersions};

pub struct Replica<Q: QuotaDefinition> {
    /// Boxed, because up to half of the table's slots are empty.
    pub(super) quota_states: HashMap<QuotaId, Box<QuotaState<Q>>>,
    /// Ledgers that were observed before their quotas.
    pub(super) unmatched_ledgers: HashMap<QuotaId, StoredLedger>,
    /// Removed quotas with a call in flight. Kept so that its result is not attributed to a later
    /// call.
    pub(super) removed_sync_states: HashMap<QuotaId, SyncState>,
    pub(super) namespaces: HashMap<Name, NamespaceEntry<Q::Labels>>,
    pub(super) objects: HashMap<Name, ObjectTable<Q::Object>>,
    pub(super) watch_versions: WatchVersions,
    pub(super) holds: HoldTable<Q::Object>,
    pub(super) membership: Membership,
    pub(super) queue: WaitQueue<Q::Object>,
    pub(super) is_leader: bool,
    pub(super) is_leaving: bool,

    /// The quotas to sync in the next poll. `next_tick_quotas` become dirty on the next tick.
    pub(super) dirty_quotas: BTreeSet<QuotaId>,
    pub(super) next_tick_quotas: BTreeSet<QuotaId>,
    pub(super) next_expiry_at: Time,
    pub(super) actions: VecDeque<Action>,
}

/// A namespace, with the quotas that select it in name order.
pub(super) struct NamespaceEntry<L> {
    pub(super) version: ResourceVersion,
    pub(super) labels: L,
    pub(super) quotas: Vec<QuotaId>,
}

impl<Q: QuotaDefinition> Default for Replica<Q> {
    fn default() -> Self {
        let cluster =
            NamespaceEntry { version: 0, labels: Q::Labels::default(), quotas: Vec::new() };
        Self {
            quota_states: HashMap::default(),
            unmatched_ledgers: HashMap::default(),
            removed_sync_states: HashMap::default(),
            namespaces: [(CLUSTER_SCOPE.into(), cluster)].into_iter().collect(),
            objects: HashMap::default(),
            watch_versions: WatchVersions::default(),
            holds: HoldTable::default(),
            membership: Membership::default(),
            queue: WaitQueue::default(),
            is_leader: false,
            is_leaving: false,
            dirty_quotas: BTreeSet::new(),
            next_tick_quotas: BTreeSet::new(),
            next_expiry_at: Time::ZERO,
            actions: VecDeque::new(),
        }
    }
}

impl<Q: QuotaDefinition> Replica<Q> {
    pub(super) fn mark_all_dirty(&mut self) {
        self.dirty_quotas.extend(self.quota_states.keys().cloned());
        self.queue.mark_dirty();
    }
}
