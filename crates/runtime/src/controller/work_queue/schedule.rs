//! Decides which key of a work queue runs next. The caller passes the time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::Name;
use crate::backoff::{Backoff, BackoffPolicy};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Requeue {
    Never,
    After(Duration),
    WithBackoff,
}

/// Whether and when a key is reconciled again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReconcileResult {
    requeue: Requeue,
    cooldown: Duration,
}

impl ReconcileResult {
    pub const fn done() -> Self {
        Self { requeue: Requeue::Never, cooldown: Duration::ZERO }
    }

    /// The key runs again after its next backoff delay, and no earlier even if it is added.
    pub const fn retry() -> Self {
        Self { requeue: Requeue::WithBackoff, cooldown: Duration::ZERO }
    }

    /// The key runs again after `delay`, or earlier if it is added.
    pub const fn requeue_after(delay: Duration) -> Self {
        Self { requeue: Requeue::After(delay), cooldown: Duration::ZERO }
    }

    /// The key does not run for at least `cooldown`, even if it is added.
    pub fn with_cooldown(self, cooldown: Duration) -> Self {
        Self { cooldown: self.cooldown.max(cooldown), ..self }
    }
}

impl From<bool> for ReconcileResult {
    fn from(has_succeeded: bool) -> Self {
        if has_succeeded { Self::done() } else { Self::retry() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Urgent,
    Normal,
}

/// The priority and the sequence number of an add. The lowest runs first, so that a frequently
/// added key starves no other.
type Position = (Priority, u64);

#[derive(Default)]
struct KeyState {
    /// Set if the key has been added since its last reconcile started.
    position: Option<Position>,
    is_running: bool,
    /// When a pending `add_after` takes effect.
    add_at: Option<Instant>,
    /// The end of the minimum interval, cooldown, backoff delay or debounce period.
    blocked_until: Option<Instant>,
    debounce_started_at: Option<Instant>,
    /// Set while reconciles fail.
    backoff: Option<Backoff>,
}

impl KeyState {
    fn enqueue(&mut self, position: Position) {
        self.position = Some(self.position.map_or(position, |current| current.min(position)));
    }

    fn enqueue_at(&mut self, time: Instant) {
        self.add_at = Some(self.add_at.map_or(time, |current| current.min(time)));
    }

    fn block_until(&mut self, time: Instant) {
        self.blocked_until = self.blocked_until.max(Some(time));
    }

    fn ready_position(&self) -> Option<Position> {
        self.position.filter(|_| !self.is_running && self.blocked_until.is_none())
    }

    fn next_timer(&self) -> Option<Instant> {
        self.add_at.into_iter().chain(self.blocked_until).min()
    }
}

pub(super) struct Schedule {
    min_interval: Duration,
    backoff_policy: BackoffPolicy,
    /// A key is removed once it is neither queued nor running and has no timer.
    keys: BTreeMap<Name, KeyState>,
    /// `ready` and `timers` are indexes of `keys`.
    ready: BTreeMap<Position, Name>,
    timers: BTreeSet<(Instant, Name)>,
    sequence: u64,
}

impl Schedule {
    pub(super) fn new(min_interval: Duration, backoff_policy: BackoffPolicy) -> Self {
        let (keys, ready, timers, sequence) = Default::default();
        Self { min_interval, backoff_policy, keys, ready, timers, sequence }
    }

    pub(super) fn add(&mut self, key: &str, priority: Priority, now: Instant) {
        self.update_key(key, now, |state, sequence| state.enqueue((priority, sequence)));
    }

    pub(super) fn add_after(&mut self, key: &str, delay: Duration, now: Instant) {
        self.update_key(key, now, |state, _| state.enqueue_at(now + delay));
    }

    pub(super) fn add_debounced(
        &mut self,
        key: &str,
        quiet_period: Duration,
        max_delay: Duration,
        now: Instant,
    ) {
        self.update_key(key, now, |state, sequence| {
            let started_at = *state.debounce_started_at.get_or_insert(now);
            state.block_until((now + quiet_period).min(started_at + max_delay));
            state.enqueue((Priority::Normal, sequence));
        });
    }

    pub(super) fn start_next(&mut self, now: Instant) -> Option<Name> {
        while let Some((_, key)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            self.update_key(&key, now, |_, _| ());
        }
        let key = self.ready.first_key_value()?.1.clone();
        self.update_key(&key, now, |state, _| {
            (state.is_running, state.position, state.debounce_started_at) = (true, None, None);
        });
        Some(key)
    }

    pub(super) fn finish(&mut self, key: &str, result: ReconcileResult, now: Instant) {
        let (cooldown, policy) = (result.cooldown.max(self.min_interval), self.backoff_policy);
        self.update_key(key, now, |state, sequence| {
            state.is_running = false;
            state.block_until(now + cooldown);
            let previous_backoff = state.backoff.take();
            match result.requeue {
                Requeue::Never => {}
                Requeue::After(delay) => state.enqueue_at(now + delay),
                Requeue::WithBackoff => {
                    let mut backoff = previous_backoff.unwrap_or(policy.start());
                    state.block_until(now + backoff.next_delay());
                    state.enqueue((Priority::Normal, sequence));
                    state.backoff = Some(backoff);
                }
            }
        });
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub(super) fn clear(&mut self) {
        self.keys.retain(|_, state| state.is_running);
        self.timers.retain(|(_, key)| self.keys.contains_key(key));
        self.ready.clear();
    }

    #[cfg(test)]
    pub(super) fn count_keys(&self) -> usize {
        self.keys.len()
    }

    /// Applies `update` and the expired timers to the state of `key`, and updates the indexes.
    fn update_key(&mut self, key: &str, now: Instant, update: impl FnOnce(&mut KeyState, u64)) {
        let (key, mut state) =
            self.keys.remove_entry(key).unwrap_or_else(|| (key.into(), KeyState::default()));
        if let Some(position) = state.ready_position() {
            self.ready.remove(&position);
        }
        if let Some(time) = state.next_timer() {
            self.timers.remove(&(time, key.clone()));
        }

        self.sequence += 1;
        update(&mut state, self.sequence);
        state.blocked_until.take_if(|time| *time <= now);
        if state.add_at.take_if(|time| *time <= now).is_some() {
            state.enqueue((Priority::Normal, self.sequence));
        }

        self.ready.extend(state.ready_position().map(|position| (position, key.clone())));
        self.timers.extend(state.next_timer().map(|time| (time, key.clone())));
        if state.is_running || state.position.is_some() || state.next_timer().is_some() {
            self.keys.insert(key, state);
        }
    }
}
