//! Polls a condition until it holds.

use std::time::Duration;

use super::*;

/// The timeout of every wait for a condition. It allows for CPU contention between scenarios.
pub(crate) const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until `check` passes. On timeout, the error includes the last error of `check`.
pub(crate) async fn wait_until<T>(check: impl AsyncFn() -> Result<T>) -> Result<T> {
    wait_until_with_timeout(WAIT_TIMEOUT, check).await
}

pub(crate) async fn wait_until_with_timeout<T>(
    timeout: Duration,
    check: impl AsyncFn() -> Result<T>,
) -> Result<T> {
    plimsoll_sandbox::wait_for("a check passes", timeout, || async { check().await.map(Some) })
        .await
}
