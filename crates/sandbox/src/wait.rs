//! Polls conditions with a timeout.

use std::time::Duration;

use anyhow::{Result, anyhow};

const INITIAL_POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Polls until `condition` is true. `description` completes the sentence "timed out waiting until".
pub async fn wait_until<F>(
    description: &str,
    timeout: Duration,
    mut condition: impl FnMut() -> F,
) -> Result<()>
where
    F: Future<Output = bool>,
{
    wait_for(description, timeout, || {
        let is_true = condition();
        async { Ok(is_true.await.then_some(())) }
    })
    .await
}

/// Polls until `probe` returns a value. An error is retried, and the last one is reported on
/// timeout.
pub async fn wait_for<T, F>(
    description: &str,
    timeout: Duration,
    mut probe: impl FnMut() -> F,
) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    let mut last_error = None;
    let polling = async {
        let mut interval = INITIAL_POLL_INTERVAL;
        loop {
            last_error = match probe().await {
                Ok(Some(value)) => return value,
                Ok(None) => None,
                Err(error) => Some(error),
            };
            tokio::time::sleep(interval).await;
            interval = MAX_POLL_INTERVAL.min(interval * 2);
        }
    };
    let result = tokio::time::timeout(timeout, polling).await;
    result.map_err(|_| {
        let cause = last_error.map(|error| format!(": {error:#}")).unwrap_or_default();
        anyhow!("timed out after {timeout:?} waiting until {description}{cause}")
    })
}
