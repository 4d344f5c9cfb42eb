//! Counts the faults and responses of a soak test.

use std::cell::RefCell;
use std::collections::BTreeMap;

/// A counter for each event name.
#[derive(Default)]
pub(super) struct EventCounts(RefCell<BTreeMap<String, u64>>);

impl EventCounts {
    pub(super) fn increment(&self, event: impl Into<String>) {
        *self.0.borrow_mut().entry(event.into()).or_default() += 1;
    }

    pub(super) fn format_counts(&self) -> String {
        let counts = self.0.borrow();
        counts
            .iter()
            .map(|(event, count)| format!("{event} {count}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}
