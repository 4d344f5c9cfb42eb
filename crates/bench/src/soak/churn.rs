//! Creates, resizes and deletes pods, in cycles that reach the quotas' limits.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use futures::future::join_all;
use kube::api::Patch;
use tokio::time::{sleep, timeout};

use super::event_counts::EventCounts;
use super::fixture::{
    Fixture, NAMESPACE_COUNT, REJECTING_NAMESPACE, build_pod_spec, format_namespace_name,
};
use super::history::PodHistory;

const CLIENT_COUNT: u64 = 16;
/// The maximum delay between one client's requests. All clients together send about 80 requests a
/// second.
const MAX_DELAY_MILLIS: u64 = 400;
/// Each cycle ends with a phase of mostly deletes, so that replicas also preallocate far from the
/// limit.
const CYCLE_SECONDS: u64 = 40;
const DRAIN_SECONDS: u64 = 5;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(40);

pub(super) async fn run_churn(
    fixture: &Fixture,
    history: &PodHistory,
    seed: u64,
    end_time: Instant,
) -> Result<EventCounts> {
    let (results, start) = (EventCounts::default(), Instant::now());
    let client = async |number: u64| {
        let mut rng = Rng::with_seed(seed ^ (number + 1) << 32);
        while Instant::now() < end_time {
            let is_draining =
                start.elapsed().as_secs() % CYCLE_SECONDS >= CYCLE_SECONDS - DRAIN_SECONDS;
            let result = timeout(
                REQUEST_TIMEOUT,
                send_random_request(fixture, history, &mut rng, is_draining),
            )
            .await;
            results.increment(
                result.map_or("failed", |result| result.unwrap_or_else(|it| classify_error(&it))),
            );
            sleep(Duration::from_millis(rng.u64(..MAX_DELAY_MILLIS))).await;
        }
    };
    join_all((0..CLIENT_COUNT).map(client)).await;
    Ok(results)
}

async fn send_random_request(
    fixture: &Fixture,
    history: &PodHistory,
    rng: &mut Rng,
    is_draining: bool,
) -> kube::Result<&'static str> {
    let millicores = 100 * rng.i64(1..=4);
    let delete_permille = if is_draining { 700 } else { 250 };
    match (rng.u32(..1000), history.pick_random_pod(rng)) {
        (sample, Some((namespace, name))) if sample < delete_permille => fixture
            .build_pod_api(&namespace)
            .delete(&name, &Default::default())
            .await
            .map(|_| "deleted"),
        (900.., Some((namespace, name))) => {
            let (pods, patch) =
                (fixture.build_pod_api(&namespace), Patch::Strategic(build_pod_spec(millicores)));
            let resized =
                pods.patch_subresource("resize", &name, &Default::default(), &patch).await;
            resized.map(|_| "resized")
        }
        (sample, _) => {
            let namespace = if sample == 899 {
                REJECTING_NAMESPACE.into()
            } else {
                format_namespace_name(rng.usize(..NAMESPACE_COUNT))
            };
            // The name range is small enough that some creates conflict.
            let name = format!("pod-{}", rng.u32(..500));
            fixture.create_pod(&namespace, &name, millicores).await.map(|_| "created")
        }
    }
}

fn classify_error(error: &kube::Error) -> &'static str {
    let kube::Error::Api(status) = error else { return "failed" };
    match status.code {
        403 if status.message.contains("held by requests in flight") => "denied as held",
        403 if status.message.contains("exceeded quota") => "denied as over limit",
        403 | 429 => "denied as undecided",
        404 | 409 => "conflict",
        _ => "failed",
    }
}
