//! One scale trial: one subject on one populated cluster.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kube::api::{ApiResource, GroupVersionKind};
use plimsoll_sandbox::{Binaries, Endpoint, HttpRequest, Load, Replica};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::dataset::Dataset;
use super::operations::Timings;
use super::seed_pods::PODS_PER_NAMESPACE;
use crate::comparison::observe::{has_label, is_write_series, scrape_sum, wait_for_objects};
use crate::comparison::{Controller, get_group_version, prepare_tenancy, wait_until_idle};
use crate::harness::capsule::Capsule;
use crate::harness::cluster::BenchmarkCluster;
use crate::harness::policies::{PLIMSOLL_API_PATH, is_ready};
use crate::harness::webhook_service::WebhookType;
use crate::harness::window::expect_body_contains;
use crate::stats::{compute_percentile, sort_samples};

const PLIMSOLL_FLAGS: &[&str] = &["--tenancy", "--replication"];
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const IDLE_WINDOW: Duration = Duration::from_secs(15);
/// Longer than a replica takes to become leader, or to detect that its watches are disconnected.
const STARTUP_DELAY: Duration = Duration::from_secs(10);
const PAGE_SIZE: usize = 500;
const REVIEW_COUNT: usize = 4000;

pub(super) struct Measurements {
    /// From the subject's start until every policy is Ready.
    pub convergence_time: Duration,
    pub is_timed_out: bool,
    pub peak_bytes: u64,
    /// Only for Plimsoll.
    pub plimsoll: Option<PlimsollMeasurements>,
}

pub(super) struct PlimsollMeasurements {
    /// `idle_writes` and `restart_writes` exclude Leases.
    pub idle_writes: f64,
    pub restart_writes: f64,
    pub start_to_ready: Duration,
    pub baseline_list_time: Duration,
    pub relist_peak_bytes: u64,
    /// The median latency of a quota review and of an overcommit review.
    pub review_micros: [f64; 2],
    pub operations: Timings,
}

pub(super) async fn run_trial(
    binaries: &Binaries,
    capsule: Option<Capsule>,
    namespace_count: usize,
    max_duration: Duration,
) -> Result<Measurements> {
    let cluster = &BenchmarkCluster::with_namespaces(binaries, 0, capsule).await?;
    prepare_tenancy(cluster).await?;
    let dataset = Dataset { cluster, api: get_group_version(cluster), namespace_count };
    let setup_start = Instant::now();
    dataset.create().await?;
    wait_until_idle(cluster, 3 * IDLE_TIMEOUT, || Ok(Duration::ZERO)).await?;
    eprintln!("Created the dataset in {:.0?}", setup_start.elapsed());

    let start = Instant::now();
    let controller = Controller::start(cluster, PLIMSOLL_FLAGS).await?;
    let converging = timeout(max_duration, wait_for_convergence(&dataset)).await;
    let is_timed_out = converging.ok().transpose()?.is_none();
    let convergence_time = start.elapsed();
    if !is_timed_out {
        controller.wait_until_idle(cluster, IDLE_TIMEOUT).await?;
    }
    let peak_bytes = controller.process().read_memory_usage()?.peak;
    eprintln!("Converged in {convergence_time:.0?}, with a peak of {} MiB", peak_bytes >> 20);
    let plimsoll = match &controller {
        Controller::Plimsoll(_) if !is_timed_out => {
            Some(measure_plimsoll(&dataset, controller).await?)
        }
        _ => None,
    };
    Ok(Measurements { convergence_time, is_timed_out, peak_bytes, plimsoll })
}

async fn wait_for_convergence(dataset: &Dataset<'_>) -> Result<()> {
    let (group, version) = dataset.api;
    for (kind, count) in dataset.list_policy_counts() {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let is_done = |policy: &Value| is_ready(&policy["status"]);
        wait_for_objects(dataset.cluster.sandbox.client(), &kind, count, is_done).await?;
    }
    Ok(())
}

async fn measure_plimsoll(
    dataset: &Dataset<'_>,
    first: Controller,
) -> Result<PlimsollMeasurements> {
    let (cluster, api_server) = (dataset.cluster, dataset.cluster.sandbox.endpoint());
    let before = count_writes(api_server).await?;
    sleep(IDLE_WINDOW).await;
    let idle_writes = count_writes(api_server).await? - before;

    first.process().terminate(IDLE_TIMEOUT).await?;
    let baseline_list_time = list_and_discard(api_server).await?;
    let (before, start) = (count_writes(api_server).await?, Instant::now());
    let controller = Controller::start(cluster, PLIMSOLL_FLAGS).await?;
    let start_to_ready = start.elapsed();
    sleep(STARTUP_DELAY).await;
    controller.wait_until_idle(cluster, IDLE_TIMEOUT).await?;
    let restart_writes = count_writes(api_server).await? - before;
    eprintln!(
        "Ready in {start_to_ready:.1?} against {baseline_list_time:.1?}; {restart_writes} writes"
    );

    let Controller::Plimsoll(replica) = &controller else {
        anyhow::bail!("the controller is not Plimsoll")
    };
    force_relist(dataset, &controller).await?;
    let relist_peak_bytes = replica.process().read_memory_usage()?.peak;
    let review_micros = [
        time_reviews(dataset, replica, "/quotas").await?,
        time_reviews(dataset, replica, "/overcommit").await?,
    ];
    eprintln!("A peak of {} MiB; reviews take {review_micros:.0?} µs", relist_peak_bytes >> 20);
    Ok(PlimsollMeasurements {
        idle_writes,
        restart_writes,
        start_to_ready,
        baseline_list_time,
        relist_peak_bytes,
        review_micros,
        operations: dataset.time_operations().await?,
    })
}

async fn count_writes(api_server: &Endpoint) -> Result<f64> {
    scrape_sum(api_server, |series| {
        is_write_series(series) && !has_label(series, "resource", "leases")
    })
    .await
}

/// Times a paginated list of the resources that a replica lists before it is ready.
async fn list_and_discard(api_server: &Endpoint) -> Result<Duration> {
    const CONTINUE_PREFIX: &[u8] = b"\"continue\":\"";
    let core = ["pods", "namespaces", "limitranges"].map(|plural| format!("/api/v1/{plural}"));
    let plimsoll_resources = ["tenants", "globalresourcequotas", "quantityledgers"];
    let (mut connection, start) = (api_server.connect().await?, Instant::now());
    for path in core
        .into_iter()
        .chain(plimsoll_resources.map(|plural| format!("{PLIMSOLL_API_PATH}/{plural}")))
    {
        let mut token = String::new();
        loop {
            let request = HttpRequest::get(format!("{path}?limit={PAGE_SIZE}&continue={token}"));
            let page = connection.send(request).await?.error_for_status()?.body;
            let rest = memchr::memmem::find(&page, CONTINUE_PREFIX)
                .map(|offset| &page[offset + CONTINUE_PREFIX.len()..]);
            let next = rest.and_then(|rest| rest.split(|byte| *byte == b'"').next());
            token = String::from_utf8_lossy(next.unwrap_or_default()).into();
            if token.is_empty() {
                break;
            }
        }
    }
    Ok(start.elapsed())
}

/// Restarts the API server. Its watch cache loses the watches' resource versions, so every watch
/// relists.
async fn force_relist(dataset: &Dataset<'_>, controller: &Controller) -> Result<()> {
    let cluster = dataset.cluster;
    cluster.sandbox.restart_api_server().await?;
    let pages = (dataset.namespace_count * PODS_PER_NAMESPACE / PAGE_SIZE) as f64;
    let is_page = |series: &str| {
        series.starts_with("apiserver_request_total{code=\"200\"")
            && has_label(series, "resource", "pods")
            && has_label(series, "verb", "LIST")
    };
    let deadline = Instant::now() + 3 * IDLE_TIMEOUT;
    while scrape_sum(cluster.sandbox.endpoint(), is_page).await? < pages {
        ensure!(Instant::now() < deadline, "timed out waiting for the pod relist");
        sleep(STARTUP_DELAY / 5).await;
    }
    controller.wait_until_idle(cluster, IDLE_TIMEOUT).await.map(drop)
}

/// Sends reviews for namespaces across the cluster directly to the webhook, from one client. The
/// first half is the warm-up.
async fn time_reviews(dataset: &Dataset<'_>, replica: &Replica, path: &str) -> Result<f64> {
    let (cluster, first) = (dataset.cluster, dataset.namespace_count * PODS_PER_NAMESPACE);
    replica.wait_ready().await?;
    let service = &cluster.plimsoll.service;
    let webhook = service
        .resolve_webhook(cluster, replica.address(), WebhookType::Validating, "pods")
        .await?;
    let reviews =
        dataset.build_pod_template().build_reviews(cluster.sandbox.endpoint(), path).await?;
    // Cycles several times over 500 namespaces, so that each quota's first allocation happens in
    // the warm-up.
    let stride = dataset.namespace_count.div_ceil(500);
    let number = |index: usize| first + index * stride;
    let expect_allowed = |result: &mut _, response: &plimsoll_sandbox::HttpResponse| {
        expect_body_contains(result, &response.body, "\"allowed\":true");
        None
    };
    let load = Load::new(1, REVIEW_COUNT);
    let results = load
        .run_with(&webhook.endpoint, |it| reviews.build_request(number(it)), expect_allowed)
        .await?;
    if let Some(failed) = results.iter().find(|result| !result.is_success()) {
        anyhow::bail!("a review failed: {}", failed.message);
    }
    let micros = results.iter().skip(REVIEW_COUNT / 2).map(|it| it.latency.as_secs_f64() * 1e6);
    compute_percentile(&sort_samples(micros), 50)
        .context("no review after the warm-up finished within the time limit")
}
