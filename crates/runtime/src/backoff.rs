//! Named policies for exponential backoff with jitter.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};

/// For restarting a list or a watch.
pub const WATCH: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(100), Duration::from_secs(3));
/// For a work queue key whose reconcile failed.
pub const RECONCILE: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(50), Duration::from_secs(10));
/// For repeating a single API call.
pub const API_CALL: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(500), Duration::from_secs(5));
/// For the interval between the creation of a CRD and its appearance in discovery.
pub const DISCOVERY_LAG: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(100), Duration::from_millis(3200));
/// For polling a resource that is not served. An aggregated API can add one without a CRD event.
pub const MISSING_RESOURCE: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(200), Duration::from_secs(60));

/// The step doubles from `min_delay` to `max_delay`. Each delay is random between half of the step
/// and the whole step, so that replicas do not retry in lockstep.
#[derive(Clone, Copy, Debug)]
pub struct BackoffPolicy {
    pub min_delay: Duration,
    pub max_delay: Duration,
}

impl BackoffPolicy {
    pub const fn new(min_delay: Duration, max_delay: Duration) -> Self {
        Self { min_delay, max_delay }
    }

    pub const fn start(self) -> Backoff {
        Backoff { policy: self, step_index: 0 }
    }

    /// Calls `operation` until it succeeds, `is_retryable` rejects its error, or it has been
    /// repeated `max_retries` times.
    pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(
        self,
        max_retries: usize,
        operation: impl FnMut() -> F,
        is_retryable: impl FnMut(&E) -> bool,
    ) -> Result<T, E> {
        operation.retry(self.to_builder().with_max_times(max_retries)).when(is_retryable).await
    }

    /// backon's jitter adds up to 100% to a delay, so the bounds are halved.
    fn to_builder(self) -> ExponentialBuilder {
        ExponentialBuilder::new()
            .with_min_delay(self.min_delay / 2)
            .with_max_delay(self.max_delay / 2)
            .with_jitter()
            .without_max_times()
    }
}

/// The position in a policy's sequence of delays.
#[derive(Clone, Debug)]
pub struct Backoff {
    policy: BackoffPolicy,
    step_index: u8,
}

impl Backoff {
    pub fn next_delay(&mut self) -> Duration {
        self.next_delay_up_to(self.policy.max_delay)
    }

    /// Uses `max_delay` instead of the policy's maximum, for a cap that depends on the failure.
    pub fn next_delay_up_to(&mut self, max_delay: Duration) -> Duration {
        let mut delays = BackoffPolicy { max_delay, ..self.policy }.to_builder().build();
        let delay = delays.nth(self.step_index.into()).unwrap_or(max_delay);
        let factor = 2u32.saturating_pow(self.step_index.into());
        if self.policy.min_delay.saturating_mul(factor) < max_delay {
            self.step_index = self.step_index.saturating_add(1);
        }
        delay
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub fn reset(&mut self) {
        self.step_index = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[track_caller]
    fn assert_in_step(delay: Duration, step_millis: u128) {
        let expected = step_millis / 2 - 1..=step_millis;
        assert!(expected.contains(&delay.as_millis()), "{delay:?} is not in {expected:?} ms");
    }

    #[test]
    fn the_step_doubles_up_to_the_maximum_and_can_be_reset() {
        let mut backoff = WATCH.start();
        for step_millis in [100, 200, 400, 800, 1600, 3000, 3000] {
            assert_in_step(backoff.next_delay(), step_millis);
        }
        backoff.reset();
        assert_in_step(backoff.next_delay(), 100);
    }

    #[test]
    fn a_raised_maximum_is_approached_by_doubling() {
        let mut backoff = WATCH.start();
        (0..1000).for_each(|_| _ = backoff.next_delay());
        for step_millis in [3200, 6400, 10_000] {
            assert_in_step(backoff.next_delay_up_to(Duration::from_secs(10)), step_millis);
        }
        assert_in_step(backoff.next_delay(), 3000);
    }

    #[test]
    fn delays_have_jitter() {
        assert!(BTreeSet::from_iter((0..20).map(|_| WATCH.start().next_delay())).len() > 1);
    }

    #[tokio::test]
    async fn retry_stops_at_the_limit_or_at_a_permanent_error() {
        let policy = BackoffPolicy::new(Duration::ZERO, Duration::ZERO);
        for (permanent_attempt, expected_attempts) in [(2, 2), (9, 4)] {
            let mut attempt = 0;
            let operation = || {
                attempt += 1;
                std::future::ready(Err::<(), _>(attempt))
            };
            let result = policy.retry(3, operation, |error| *error != permanent_attempt).await;
            assert_eq!(result, Err(expected_attempts));
        }
    }
}
