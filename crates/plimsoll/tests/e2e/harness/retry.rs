//! Decides which failed requests a test client sends again.

/// client-go's limit for responses with a `Retry-After` header.
const MAX_THROTTLED_RETRIES: usize = 10;

/// The retries that remain for one request.
#[derive(Clone, Copy, Debug)]
pub(super) struct RetryLimits {
    throttled_retries: usize,
    in_flight_retries: usize,
}

impl RetryLimits {
    pub(super) const NONE: Self = Self { throttled_retries: 0, in_flight_retries: 0 };

    /// Retries a 429 as client-go does, and a denial for in-flight holds `in_flight_retries` times.
    /// Those retries must end before a leaked hold would expire, or they would hide the leak.
    pub(super) const fn new(in_flight_retries: usize) -> Self {
        Self { throttled_retries: MAX_THROTTLED_RETRIES, in_flight_retries }
    }

    /// Returns whether to retry after this response, and counts the retry.
    pub(super) fn take_retry(&mut self, code: u16, message: &str) -> bool {
        let remaining = match code {
            429 => &mut self.throttled_retries,
            // Under CPU contention, a request that fits can time out waiting for other holds.
            403 if message.contains("held by requests in flight") => &mut self.in_flight_retries,
            _ => return false,
        };
        remaining.checked_sub(1).inspect(|count| *remaining = *count).is_some()
    }
}
