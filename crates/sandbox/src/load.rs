//! A load generator, bounded by request count and duration.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use tokio::time::timeout;

use crate::connection::{Connection, Endpoint, HttpRequest, HttpResponse};

/// Longer than the API server's own deadline for a write.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);

/// Concurrent clients, each with its own connection and one request in flight.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub client_count: usize,
    /// The total number of requests over all clients.
    pub request_count: usize,
    /// No request starts after this duration. Requests in flight are still awaited.
    pub time_limit: Duration,
}

#[derive(Clone, Debug)]
pub struct RequestResult {
    /// The index of the request.
    pub index: usize,
    /// The HTTP status code, or 0 if no response arrived.
    pub code: u16,
    /// The error message. Empty on success.
    pub message: String,
    /// Relative to the start of the load.
    pub sent_at: Duration,
    pub latency: Duration,
}

impl RequestResult {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }
}

impl Load {
    /// Creates a load with a `time_limit` of two minutes.
    pub fn new(client_count: usize, request_count: usize) -> Self {
        Self { client_count, request_count, time_limit: Duration::from_secs(120) }
    }

    /// Connects all clients, then sends `build_request(0)`, `build_request(1)` and so on. Returns
    /// the results in index order.
    pub async fn run(
        self,
        endpoint: &Endpoint,
        build_request: impl Fn(usize) -> HttpRequest,
    ) -> Result<Vec<RequestResult>> {
        self.run_with(endpoint, build_request, |_, _| None).await
    }

    /// Like [`Load::run`], but calls `on_success` with each successful response. It may modify the
    /// result, and may return an untimed request that the same client sends next and that must
    /// succeed.
    pub async fn run_with(
        self,
        endpoint: &Endpoint,
        build_request: impl Fn(usize) -> HttpRequest,
        on_success: impl Fn(&mut RequestResult, &HttpResponse) -> Option<HttpRequest>,
    ) -> Result<Vec<RequestResult>> {
        ensure!(self.client_count > 0, "client_count must be at least 1");
        let connecting = try_join_all(
            (0..self.client_count.min(self.request_count)).map(|_| endpoint.connect()),
        );
        let connections = timeout(REQUEST_TIMEOUT, connecting).await.with_context(|| {
            format!("connecting the clients timed out after {REQUEST_TIMEOUT:?}")
        })??;
        let (next_index, start) = (&AtomicUsize::new(0), Instant::now());
        let (build_request, on_success) = (&build_request, &on_success);
        let client = |mut connection: Connection| async move {
            let mut results = Vec::new();
            while start.elapsed() < self.time_limit {
                let index = next_index.fetch_add(1, Ordering::Relaxed);
                if index >= self.request_count {
                    break;
                }
                let (request, sent_at) = (build_request(index), start.elapsed());
                let send_result = send_with_timeout(&mut connection, request).await;
                let latency = start.elapsed() - sent_at;
                let (code, message) = match &send_result {
                    Ok(response) if response.is_success() => (response.code, String::new()),
                    Ok(response) => (response.code, response.message()),
                    Err(error) => (0, format!("{error:#}")),
                };
                let mut result = RequestResult { index, code, message, sent_at, latency };
                let success = send_result.ok().filter(HttpResponse::is_success);
                if let Some(follow_up) =
                    success.and_then(|response| on_success(&mut result, &response))
                {
                    send_with_timeout(&mut connection, follow_up).await?.error_for_status()?;
                }
                results.push(result);
            }
            anyhow::Ok(results)
        };
        let clients = try_join_all(connections.into_iter().map(client));
        let mut results: Vec<_> = clients.await?.into_iter().flatten().collect();
        results.sort_unstable_by_key(|result| result.index);
        Ok(results)
    }
}

async fn send_with_timeout(
    connection: &mut Connection,
    request: HttpRequest,
) -> Result<HttpResponse> {
    timeout(REQUEST_TIMEOUT, connection.send(request))
        .await
        .with_context(|| format!("the request timed out after {REQUEST_TIMEOUT:?}"))?
}
