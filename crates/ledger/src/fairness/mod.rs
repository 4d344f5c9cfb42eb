//! The per-namespace state that [`crate::hold_limit`] checks and updates.

mod amounts;
mod backoff;

use std::collections::BTreeMap;

use crate::amounts::Amounts;
use crate::types::{Name, Time};

pub(crate) use amounts::NamespaceAmounts;
pub use amounts::OTHER_NAMESPACES;

/// One replica's per-namespace state for one quota.
#[derive(Default)]
pub(crate) struct FairnessState {
    /// The quota's `reserved` capacity, by namespace.
    pub reserved: NamespaceAmounts,
    /// The capacity that this replica's stored share attributes to waiting requests. `next_granted`
    /// is the same for the in-flight write.
    pub granted: NamespaceAmounts,
    pub next_granted: NamespaceAmounts,
    /// This replica's holds older than [`crate::timing::DELAYED_HOLD_THRESHOLD`], as of the last
    /// expiry check.
    pub delayed: NamespaceAmounts,
    /// Whether this replica's stored share lists delayed holds. `must_publish` is set when that
    /// list is stale.
    pub has_published_delayed: bool,
    pub must_publish: bool,

    /// The part of the peers' shares that the ledger attributes to each namespace.
    pub peer_attributed: NamespaceAmounts,
    pub peer_attributed_total: Amounts,
    pub peer_delayed: NamespaceAmounts,

    pub backoffs: backoff::Backoffs,
    /// For each namespace that is blocked at its hold limit, when its usage last increased. `None`
    /// marks an increase that has not been timestamped yet.
    pub progress: BTreeMap<Name, Option<Time>>,
}

impl FairnessState {
    pub(crate) fn start_tracking_progress(&mut self, since: Time, namespace: &Name) {
        if !self.progress.contains_key(namespace) {
            self.progress.insert(namespace.clone(), Some(since));
        }
    }

    pub(crate) fn record_progress(&mut self, namespace: &str) {
        if let Some(increased_at) = self.progress.get_mut(namespace) {
            *increased_at = None;
        }
    }

    pub(crate) fn get_last_progress(&mut self, now: Time, namespace: &str) -> Option<Time> {
        Some(*self.progress.get_mut(namespace)?.get_or_insert(now))
    }
}
