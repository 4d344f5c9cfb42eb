//! Counts the events of a run by name.

use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub(crate) struct EventCounts(pub BTreeMap<String, u64>);

impl EventCounts {
    pub(crate) fn increment(&mut self, event: &str) {
        match self.0.get_mut(event) {
            Some(count) => *count += 1,
            None => drop(self.0.insert(event.into(), 1)),
        }
    }

    pub(crate) fn get(&self, event: &str) -> u64 {
        self.0.get(event).copied().unwrap_or(0)
    }
}
