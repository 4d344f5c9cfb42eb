//! Logs failures that will be retried, throttled for each operation and object.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::mem;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use tracing::warn;

use crate::Name;

const THROTTLE_WINDOW: Duration = Duration::from_secs(10);
const MAX_OBJECTS_PER_WINDOW: usize = 10;

tokio::task_local! {
    /// The name of the object that the current future reconciles. Its failures are logged with it.
    pub(crate) static RECONCILED_OBJECT: Name;
}

/// Limits the log lines of one operation.
struct Throttle {
    window_start: Instant,
    logged_objects: BTreeSet<Option<Name>>,
    suppressed_count: u64,
}

impl Throttle {
    fn new(now: Instant) -> Self {
        Self { window_start: now, logged_objects: BTreeSet::new(), suppressed_count: 0 }
    }

    /// If this failure must be logged, returns the number of failures suppressed since the last line.
    fn record_failure(&mut self, object: Option<&str>, now: Instant) -> Option<u64> {
        if now >= self.window_start + THROTTLE_WINDOW {
            self.window_start = now;
            self.logged_objects.clear();
        }
        if self.logged_objects.len() < MAX_OBJECTS_PER_WINDOW
            && self.logged_objects.insert(object.map(Name::from))
        {
            return Some(mem::take(&mut self.suppressed_count));
        }
        self.suppressed_count += 1;
        None
    }
}

/// Logs a failure of `operation`, with the key that the current work queue future reconciles.
pub fn log_failure(operation: &'static str, error: &impl Display) {
    log_object_failure(operation, RECONCILED_OBJECT.try_with(Name::clone).ok().as_deref(), error);
}

pub fn log_object_failure(operation: &'static str, object: Option<&str>, error: &impl Display) {
    static THROTTLES: Mutex<BTreeMap<&str, Throttle>> = Mutex::new(BTreeMap::new());
    let (mut throttles, now) = (THROTTLES.lock(), Instant::now());
    let throttle = throttles.entry(operation).or_insert_with(|| Throttle::new(now));
    if let Some(suppressed_count) = throttle.record_failure(object, now) {
        warn!(object, %error, suppressed_count, "{operation}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failing_object_does_not_suppress_another() {
        let now = Instant::now();
        let mut throttle = Throttle::new(now);
        let results =
            ["a", "a", "a", "b", "b"].map(|name| throttle.record_failure(Some(name), now));
        assert_eq!(results, [Some(0), None, None, Some(2), None]);
        assert_eq!(throttle.record_failure(Some("a"), now + THROTTLE_WINDOW), Some(1));
    }

    #[test]
    fn the_log_lines_of_a_window_are_bounded() {
        let now = Instant::now();
        let mut throttle = Throttle::new(now);
        let logged = (0..100).filter_map(|it| throttle.record_failure(Some(&it.to_string()), now));
        assert_eq!(logged.count(), MAX_OBJECTS_PER_WINDOW);
        assert_eq!(throttle.record_failure(None, now + THROTTLE_WINDOW), Some(90));
    }
}
