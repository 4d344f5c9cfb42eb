//! Generates create requests, as a burst or as a background load.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use plimsoll_sandbox::{Load, RequestResult};
use tokio::task::JoinSet;

use super::retry::RetryLimits;
use super::*;

#[derive(Debug, Default)]
pub(crate) struct ResultCounts {
    pub admitted_count: usize,
    /// The status code and message of each failed request. The code is 0 if there was no response.
    pub failures: Vec<(u16, String)>,
    /// The same for each response after which the request was sent again.
    pub retried_failures: Vec<(u16, String)>,
}

impl ResultCounts {
    fn record_response(&mut self, code: u16, message: String) {
        match code {
            200..300 => self.admitted_count += 1,
            _ => self.failures.push((code, message)),
        }
    }

    pub(crate) fn ensure_all_admitted(&self) -> Result<()> {
        let count = self.failures.len();
        ensure!(count == 0, "{count} creates failed, first {:?}", self.failures[0]);
        Ok(())
    }

    /// Requires each failure to be a 403, or a 429 for a ledger write that timed out, with all of
    /// `substrings` in its message. A retried 403 must have them too.
    pub(crate) fn ensure_denied_with(&self, substrings: &[&str]) -> Result<()> {
        let retried_denials = self.retried_failures.iter().filter(|(code, _)| *code == 403);
        for (code, message) in self.failures.iter().chain(retried_denials) {
            let is_expected = (*code == 403
                || (*code == 429 && message.contains("did not confirm")))
                && substrings.iter().all(|substring| message.contains(substring));
            ensure!(is_expected, "expected a 403 with {substrings:?}, got {code}: {message}");
        }
        Ok(())
    }

    pub(crate) fn last_failure(&self) -> String {
        self.failures.last().map(|(_, message)| message.clone()).unwrap_or_default()
    }
}

impl From<Vec<RequestResult>> for ResultCounts {
    fn from(responses: Vec<RequestResult>) -> Self {
        let mut counts = Self::default();
        responses
            .into_iter()
            .for_each(|response| counts.record_response(response.code, response.message));
        counts
    }
}

impl Cluster {
    /// Sends the creates of `load`, round-robin over `namespaces`, and retries none.
    pub(crate) async fn send_burst(
        &self,
        load: Load,
        namespaces: &[String],
        build_object: impl Fn(&str) -> Object,
    ) -> Result<ResultCounts> {
        self.send_creates(load, namespaces, build_object, RetryLimits::NONE).await
    }

    /// As [`Cluster::send_burst`], but retries each 429, and a denial for in-flight holds once.
    pub(crate) async fn send_burst_with_retry(
        &self,
        load: Load,
        namespaces: &[String],
        build_object: impl Fn(&str) -> Object,
    ) -> Result<ResultCounts> {
        self.send_creates(load, namespaces, build_object, RetryLimits::new(1)).await
    }

    async fn send_creates(
        &self,
        load: Load,
        namespaces: &[String],
        build_object: impl Fn(&str) -> Object,
        retry_limits: RetryLimits,
    ) -> Result<ResultCounts> {
        /// The `retryAfterSeconds` of Plimsoll's 429. `Load` does not return response headers.
        const RETRY_DELAY: Duration = Duration::from_secs(1);
        let requests =
            Vec::from_iter(namespaces.iter().map(|it| build_object(it).to_create_call()));
        let requests = requests.iter().cycle().take(load.request_count);
        let mut pending = Vec::from_iter(requests.map(|request| (request, retry_limits)));
        let mut counts = ResultCounts::default();
        while !pending.is_empty() {
            let batch = Load { request_count: pending.len(), ..load };
            let results =
                batch.run(self.sandbox.endpoint(), |index| pending[index].0.clone()).await?;
            ensure!(results.len() == pending.len(), "the burst exceeded its time limit");
            let mut is_throttled = false;
            for ((request, mut limits), result) in
                std::mem::take(&mut pending).into_iter().zip(results)
            {
                if limits.take_retry(result.code, &result.message) {
                    is_throttled |= result.code == 429;
                    counts.retried_failures.push((result.code, result.message));
                    pending.push((request, limits));
                } else {
                    counts.record_response(result.code, result.message);
                }
            }
            if is_throttled {
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
        Ok(counts)
    }

    /// Starts one client for each of `objects`, which creates it about ten times a second.
    pub(crate) fn start_background_load(
        &self,
        objects: impl IntoIterator<Item = Object>,
    ) -> BackgroundLoad {
        const REQUEST_INTERVAL: Duration = Duration::from_millis(100);
        const MAX_REQUESTS_PER_CLIENT: usize = 3000;
        let mut load = BackgroundLoad::default();
        for object in objects {
            let (api, counts) = (self.api.without_retry(), load.counts.clone());
            load.clients.spawn(async move {
                for _ in 0..MAX_REQUESTS_PER_CLIENT {
                    let result = api
                        .send_json(http::Method::POST, &object.collection_path(), &object.json)
                        .await;
                    let (code, message) = match result {
                        Ok(response) => (response.code, response.message().to_owned()),
                        Err(error) => (0, format!("{error:#}")),
                    };
                    counts
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .record_response(code, message);
                    tokio::time::sleep(REQUEST_INTERVAL).await;
                }
            });
        }
        load
    }
}

/// The clients stop when this is dropped.
#[derive(Default)]
pub(crate) struct BackgroundLoad {
    clients: JoinSet<()>,
    counts: Arc<Mutex<ResultCounts>>,
}

impl BackgroundLoad {
    pub(crate) fn with_counts<T>(&self, read_counts: impl FnOnce(&mut ResultCounts) -> T) -> T {
        read_counts(&mut self.counts.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) async fn wait_for_admissions(&self, increase: usize) -> Result<()> {
        self.wait_for_increase(increase, |counts| counts.admitted_count).await
    }

    /// Waits for `increase` more failures whose message contains `expected_message`.
    pub(crate) async fn wait_for_failures(
        &self,
        increase: usize,
        expected_message: &str,
    ) -> Result<()> {
        let is_match = |(_, message): &&(u16, String)| message.contains(expected_message);
        self.wait_for_increase(increase, |counts| counts.failures.iter().filter(is_match).count())
            .await
    }

    async fn wait_for_increase(
        &self,
        increase: usize,
        get_count: impl Fn(&ResultCounts) -> usize,
    ) -> Result<()> {
        let target_count = self.with_counts(|counts| get_count(counts)) + increase;
        wait_until(async || {
            self.with_counts(|counts| {
                let (actual_count, last_failure) = (get_count(counts), counts.failures.last());
                ensure!(
                    actual_count >= target_count,
                    "{actual_count} of {target_count} responses received; last failure: {last_failure:?}"
                );
                Ok(())
            })
        })
        .await
    }

    pub(crate) async fn stop(mut self) -> ResultCounts {
        self.clients.shutdown().await;
        self.with_counts(std::mem::take)
    }
}
