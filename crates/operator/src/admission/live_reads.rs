//! Bounds the concurrency and the duration of the API calls that reviews make.

use std::time::Duration;

use plimsoll_runtime::client::ApiError;
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub(crate) struct LiveReads {
    permits: Semaphore,
    /// Includes the wait for a permit.
    timeout: Duration,
}

impl LiveReads {
    pub(crate) fn new(concurrency: usize, timeout: Duration) -> Self {
        Self { permits: Semaphore::new(concurrency), timeout }
    }

    pub(crate) async fn run<T>(
        &self,
        read: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let read_with_permit = async {
            let _permit = self.permits.acquire().await;
            read.await
        };
        timeout(self.timeout, read_with_permit).await.map_err(|_| ApiError::Timeout)?
    }
}
