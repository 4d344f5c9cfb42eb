//! A deduplicating priority queue of keys to reconcile, with delays, rate limits and retries.
//!
//! A key is never reconciled twice at once. A key that is added during its reconcile runs again.

mod schedule;
#[cfg(test)]
mod tests;

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub use self::schedule::ReconcileResult;
use self::schedule::{Priority, Schedule};
use crate::Name;
use crate::backoff::{self, BackoffPolicy};
use crate::throttled_log::RECONCILED_OBJECT;

/// Coalesces a burst of events, and bounds the write rate in a conflict with another controller.
const DEFAULT_MIN_INTERVAL: Duration = Duration::from_millis(50);

pub struct WorkQueue {
    schedule: Mutex<Schedule>,
    changed: Notify,
}

impl Default for WorkQueue {
    fn default() -> Self {
        Self::new(DEFAULT_MIN_INTERVAL, backoff::RECONCILE)
    }
}

impl WorkQueue {
    /// `min_interval` is the time from the end of a key's reconcile to the start of its next.
    pub fn new(min_interval: Duration, backoff_policy: BackoffPolicy) -> Self {
        let schedule = Mutex::new(Schedule::new(min_interval, backoff_policy));
        Self { schedule, changed: Notify::new() }
    }

    pub fn add(&self, key: &str) {
        self.update_schedule(|schedule, now| schedule.add(key, Priority::Normal, now));
    }

    /// Adds `key` ahead of all keys of normal priority.
    pub fn add_urgent(&self, key: &str) {
        self.update_schedule(|schedule, now| schedule.add(key, Priority::Urgent, now));
    }

    /// Adds `key` after `delay`. Of several pending delays for one key, only the earliest is kept.
    pub fn add_after(&self, key: &str, delay: Duration) {
        self.update_schedule(|schedule, now| schedule.add_after(key, delay, now));
    }

    /// Adds `key`, and holds it back until these calls have paused for `quiet_period`, or until
    /// `max_delay` after the first of them.
    pub fn add_debounced(&self, key: &str, quiet_period: Duration, max_delay: Duration) {
        self.update_schedule(|schedule, now| {
            schedule.add_debounced(key, quiet_period, max_delay, now);
        });
    }

    /// Removes every key that is not being reconciled.
    pub fn clear(&self) {
        self.schedule.lock().clear();
    }

    /// Waits for the next key that may run. Cancel safe.
    pub async fn next(&self) -> WorkItem<'_> {
        loop {
            let changed = self.changed.notified();
            let next_timer = {
                let mut schedule = self.schedule.lock();
                if let Some(key) = schedule.start_next(Instant::now()) {
                    return WorkItem { queue: self, key, result: None };
                }
                schedule.next_timer()
            };
            match next_timer {
                Some(deadline) => drop(timeout_at(deadline, changed).await),
                None => changed.await,
            }
        }
    }

    /// Reconciles up to `concurrency` keys at once, on the calling task. Never returns.
    pub async fn run<F>(&self, concurrency: usize, reconcile: impl Fn(Name) -> F)
    where
        F: Future<Output: Into<ReconcileResult>>,
    {
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                item = self.next(), if running.len() < concurrency => {
                    let future = RECONCILED_OBJECT.scope(item.key.clone(), reconcile(item.key.clone()));
                    running.push(async move { item.finish(future.await) });
                }
                Some(()) = running.next() => {}
            }
        }
    }

    fn update_schedule(&self, update: impl FnOnce(&mut Schedule, Instant)) {
        update(&mut self.schedule.lock(), Instant::now());
        self.changed.notify_waiters();
    }
}

/// A key that is being reconciled. If it is dropped unfinished, the key is added again.
pub struct WorkItem<'a> {
    queue: &'a WorkQueue,
    key: Name,
    result: Option<ReconcileResult>,
}

impl WorkItem<'_> {
    pub fn key(&self) -> &Name {
        &self.key
    }

    pub fn finish(mut self, result: impl Into<ReconcileResult>) {
        self.result = Some(result.into());
    }
}

impl Drop for WorkItem<'_> {
    fn drop(&mut self) {
        let result = self.result.unwrap_or(ReconcileResult::requeue_after(Duration::ZERO));
        self.queue.update_schedule(|schedule, now| schedule.finish(&self.key, result, now));
    }
}
