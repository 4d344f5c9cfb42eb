//! Runs a load for one timed window, and records its resource usage.

use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_sandbox::{Load, RequestResult};

use super::cluster::BenchmarkCluster;
use super::installed_subject::InstalledSubject;
use super::measurements::{Measurements, Observation};

/// Bounds the objects that one load creates on a machine that is fast enough to create too many in
/// the window.
pub(crate) const MAX_REQUEST_COUNT: usize = 100_000;
/// The warm-up lasts for the window divided by this value.
pub(crate) const WARM_UP_DIVISOR: u32 = 4;
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// Waits until the cluster is idle, warms up and measures one window.
pub(crate) async fn measure_window(
    cluster: &BenchmarkCluster,
    installed: &InstalledSubject<'_>,
    calls_api_server: bool,
    (client_count, window): (usize, Duration),
    send: impl AsyncFn(Load) -> Result<Vec<RequestResult>>,
) -> Result<Measurements> {
    let was_idle = cluster.wait_until_idle(IDLE_TIMEOUT, || installed.read_cpu_time()).await?;
    let load = Load { client_count, request_count: MAX_REQUEST_COUNT, time_limit: window };
    send(Load { time_limit: window / WARM_UP_DIVISOR, ..load }).await?;
    let mut observation = observe_load(cluster, installed, calls_api_server, send(load)).await?;
    observation.was_idle = was_idle;
    Ok(observation.into_measurements())
}

/// Marks `result` as an error unless `body` contains `expected_text`. A webhook that fails open
/// would otherwise appear fast.
pub(crate) fn expect_body_contains(result: &mut RequestResult, body: &[u8], expected_text: &str) {
    if memchr::memmem::find(body, expected_text.as_bytes()).is_none() {
        result.code = 500;
        result.message =
            format!("the response lacks {expected_text}: {}", String::from_utf8_lossy(body));
    }
}

/// Runs `load` and records its resource usage. The observation's `limit` is `usize::MAX`.
pub(crate) async fn observe_load(
    cluster: &BenchmarkCluster,
    installed: &InstalledSubject<'_>,
    calls_api_server: bool,
    load: impl Future<Output = Result<Vec<RequestResult>>>,
) -> Result<Observation> {
    // Read for every subject, so that all loads start after the same delay and API server work.
    let calls_before = cluster.count_subject_calls().await?;
    let (cpu_before, cluster_cpu_before) =
        (installed.read_cpu_time()?, cluster.sandbox.cpu_time()?);
    let results = load.await?;
    let cpu = installed.read_cpu_time()?.saturating_sub(cpu_before);
    let cluster_cpu = cluster.sandbox.cpu_time()?.saturating_sub(cluster_cpu_before);
    let peak_memory = installed.read_peak_memory()?;
    let api_calls = if calls_api_server {
        let calls = calls_before
            .zip(cluster.count_subject_calls().await?)
            .map(|(before, after)| after - before);
        Some(calls.context("the API server has counted no call by the contender")?)
    } else {
        None
    };
    let (cpu, limit) = (peak_memory.map(|_| cpu), usize::MAX);
    Ok(Observation {
        results,
        limit,
        stored_pod_count: 0,
        api_calls,
        cpu,
        cluster_cpu,
        peak_memory,
        was_idle: true,
    })
}
