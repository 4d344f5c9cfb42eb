//! Suspends the single-request exception for a namespace whose oversized holds are not stored.

use std::collections::{BTreeMap, BTreeSet};

use crate::timing::{BACKOFF_DURATIONS, BACKOFF_RESET_DELAY, BACKOFF_THRESHOLD};
use crate::types::{Name, Time};

#[derive(Default)]
struct Backoff {
    /// When the namespace's delayed holds began to exceed the hold limit. `None` if they are within
    /// it.
    exceeded_since: Option<Time>,
    /// The number of completed periods over the hold limit that lasted at least
    /// [`BACKOFF_THRESHOLD`].
    failure_count: usize,
    ends_at: Time,
}

/// Backoff state by namespace. Each replica derives it from the delayed holds in the ledger, on its
/// own clock.
#[derive(Default)]
pub(crate) struct Backoffs(BTreeMap<Name, Backoff>);

impl Backoffs {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get_remaining(&self, now: Time, namespace: &str) -> Option<Time> {
        self.0.get(namespace)?.ends_at.checked_sub(now).filter(|remaining| !remaining.is_zero())
    }

    /// `exceeding` has the namespaces whose delayed holds exceed the hold limit at `now`.
    pub(crate) fn update(&mut self, now: Time, exceeding: &BTreeSet<&Name>) {
        for &namespace in exceeding {
            self.0.entry(namespace.clone()).or_default().exceeded_since.get_or_insert(now);
        }
        self.0.retain(|namespace, backoff| {
            let has_failed = backoff.exceeded_since.is_some_and(|it| now >= it + BACKOFF_THRESHOLD);
            if !exceeding.contains(namespace) {
                backoff.exceeded_since = None;
                backoff.failure_count += usize::from(has_failed);
                return backoff.failure_count > 0 && now < backoff.ends_at + BACKOFF_RESET_DELAY;
            }
            // The backoff starts before the hold expires, so that a retry cannot immediately
            // replace the hold.
            if has_failed {
                let index = backoff.failure_count.min(BACKOFF_DURATIONS.len() - 1);
                backoff.ends_at = now + BACKOFF_DURATIONS[index];
            }
            true
        });
    }
}
