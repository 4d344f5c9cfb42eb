//! Schedules the retry of a worker or a target.

use std::time::Duration;

use plimsoll_runtime::backoff::{Backoff, BackoffPolicy};
use tokio::time::Instant;

const POLICY: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(100), Duration::from_secs(30));
/// The maximum delay is at least this for each failure, which bounds the total rate of retries.
const DELAY_PER_FAILURE: Duration = Duration::from_millis(100);

/// The delay grows while failures recur, even with successes between them. That also bounds the
/// write rate in a conflict with another controller.
pub(super) struct RetryTimer {
    backoff: Backoff,
    /// When the last retry was scheduled, and its delay.
    last_retry: Option<(Instant, Duration)>,
    is_pending: bool,
}

impl Default for RetryTimer {
    fn default() -> Self {
        Self { backoff: POLICY.start(), last_retry: None, is_pending: false }
    }
}

impl RetryTimer {
    /// Does nothing if a retry is pending. `failure_count` is the number of concurrent failures.
    pub(super) fn schedule_retry(&mut self, failure_count: usize, now: Instant) {
        if self.is_pending {
            return;
        }
        if self.last_retry.is_some_and(|(time, delay)| now >= time + delay + POLICY.max_delay) {
            self.backoff.reset();
        }
        let failure_count = failure_count.try_into().unwrap_or(u32::MAX);
        let max_delay = POLICY.max_delay.max(DELAY_PER_FAILURE.saturating_mul(failure_count));
        self.last_retry = Some((now, self.backoff.next_delay_up_to(max_delay)));
        self.is_pending = true;
    }

    pub(super) fn due_at(&self) -> Option<Instant> {
        self.last_retry.filter(|_| self.is_pending).map(|(time, delay)| time + delay)
    }

    pub(super) fn cancel(&mut self) {
        self.is_pending = false;
    }

    /// Returns true once for each scheduled retry, from half of its delay. Targets that failed
    /// together are then retried in one reconcile despite their jitter.
    pub(super) fn take_due(&mut self, now: Instant) -> bool {
        let is_due =
            self.is_pending && self.last_retry.is_some_and(|(time, delay)| now >= time + delay / 2);
        self.is_pending &= !is_due;
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_that_fail_together_are_retried_together_and_less_often_if_they_are_many() {
        let mut timers = Vec::from_iter((0..1000).map(|_| RetryTimer::default()));
        let (mut now, mut last_delay) = (Instant::now(), Duration::ZERO);
        for _ in 0..12 {
            timers.iter_mut().for_each(|timer| timer.schedule_retry(1000, now));
            assert!(!timers.iter_mut().any(|timer| timer.take_due(now)));
            last_delay = timers.iter().filter_map(RetryTimer::due_at).min().unwrap() - now;
            now += last_delay + Duration::from_millis(1);
            assert!(timers.iter_mut().all(|timer| timer.take_due(now)));
        }
        assert!(last_delay > POLICY.max_delay, "{last_delay:?}");
    }

    #[test]
    fn the_delay_is_reset_after_a_period_without_failures() {
        let (mut timer, now) = (RetryTimer::default(), Instant::now());
        for _ in 0..12 {
            timer.schedule_retry(0, now);
            timer.cancel();
        }
        let later = now + POLICY.max_delay * 3;
        timer.schedule_retry(0, later);
        assert!(timer.due_at().unwrap() <= later + POLICY.min_delay);
    }
}
