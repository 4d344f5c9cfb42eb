//! One quota trial: one subject in one case, starting and ending with a clean cluster.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use plimsoll_sandbox::{Endpoint, HttpResponse, Load, RequestResult};
use serde_json::Value;

use super::case::Case;
use super::subject::Subject;
use crate::harness::cluster::BenchmarkCluster;
use crate::harness::installed_subject::InstalledSubject;
use crate::harness::measurements::{Measurements, Observation};
use crate::harness::pod::{PodTemplate, ReviewTemplates};
use crate::harness::profile::ClusterProfile;
use crate::harness::webhook_service::WebhookType;
use crate::harness::window::{MAX_REQUEST_COUNT, WARM_UP_DIVISOR, observe_load};

/// The `filling` case ends with its last create, or after this many windows.
const MAX_FILL_WINDOWS: u32 = 4;

pub(super) async fn run_trial(
    cluster: &BenchmarkCluster,
    case: Case,
    subject: Subject,
    window: Duration,
) -> Result<Measurements> {
    let (namespace_count, quota_setup) = (case.namespace_count(subject), case.quota_setup());
    let pods = PodTemplate::new(case.pod_size(), namespace_count);
    cluster
        .send_setup_requests(quota_setup.existing_pod_count, |number| {
            pods.build_create_request(number)
        })
        .await?;
    let installed = InstalledSubject::new(cluster, subject, namespace_count, quota_setup).await?;
    let replay = if case.is_replay() {
        let webhook = installed.resolve_webhook(WebhookType::Validating, "pods").await?;
        Some((
            pods.build_reviews(cluster.sandbox.endpoint(), &webhook.path).await?,
            webhook.endpoint,
        ))
    } else {
        None
    };
    let existing_pods = RefCell::new((0..quota_setup.existing_pod_count).collect());
    let mut traffic = TrafficGenerator {
        api_server: cluster.sandbox.endpoint(),
        case,
        pods,
        replay,
        next_pod_number: quota_setup.existing_pod_count,
        existing_pods,
    };

    // A new replica needs longer to become idle with thousands of quotas.
    let idle_timeout =
        Duration::from_secs(if cluster.profile == ClusterProfile::ManyQuotas { 180 } else { 5 });
    let was_idle = cluster.wait_until_idle(idle_timeout, || installed.read_cpu_time()).await?;
    let load = Load {
        client_count: case.client_count(),
        request_count: MAX_REQUEST_COUNT,
        time_limit: window,
    };
    traffic.warm_up(Load { time_limit: window / WARM_UP_DIVISOR, ..load }).await?;

    let load = match case {
        Case::Filling => Load {
            request_count: 2 * quota_setup.limit,
            time_limit: window * MAX_FILL_WINDOWS,
            ..load
        },
        _ => load,
    };
    let observation =
        observe_load(cluster, &installed, subject.calls_api_server(), traffic.send_load(load))
            .await?;
    installed.uninstall().await?;
    let stored_pod_count = cluster.delete_all_pods().await?;
    Ok(Observation { limit: quota_setup.limit, stored_pod_count, was_idle, ..observation }
        .into_measurements())
}

/// Generates the requests of one trial. No pod number is used twice.
struct TrafficGenerator<'a> {
    api_server: &'a Endpoint,
    case: Case,
    pods: PodTemplate,
    replay: Option<(ReviewTemplates, Endpoint)>,
    next_pod_number: usize,
    /// The numbers of the existing pods in the `churn` case, oldest first.
    existing_pods: RefCell<VecDeque<usize>>,
}

impl TrafficGenerator<'_> {
    async fn warm_up(&mut self, load: Load) -> Result<Vec<RequestResult>> {
        match self.case {
            // Real creates would fill the quota before the timed window.
            Case::Filling => {
                load.run(self.api_server, |index| self.pods.build_dry_run_request(index)).await
            }
            _ => self.send_load(load).await,
        }
    }

    async fn send_load(&mut self, load: Load) -> Result<Vec<RequestResult>> {
        let first = self.next_pod_number;
        self.next_pod_number += load.request_count;
        let create = |index| self.pods.build_create_request(first + index);
        match &self.replay {
            Some((reviews, webhook)) => {
                let check_response = |result: &mut RequestResult, response: &HttpResponse| {
                    apply_admission_response(result, response);
                    None
                };
                load.run_with(webhook, |index| reviews.build_request(first + index), check_response)
                    .await
            }
            None if self.case == Case::Churn => {
                let delete_oldest = |result: &mut RequestResult, _: &HttpResponse| {
                    let mut existing_pods = self.existing_pods.borrow_mut();
                    existing_pods.push_back(first + result.index);
                    existing_pods.pop_front().map(|oldest| self.pods.build_delete_request(oldest))
                };
                load.run_with(self.api_server, create, delete_oldest).await
            }
            None => load.run(self.api_server, create).await,
        }
    }
}

/// A webhook responds with HTTP 200 even when it denies. This copies a denial's code and message
/// into `result`.
fn apply_admission_response(result: &mut RequestResult, response: &HttpResponse) {
    if memchr::memmem::find(&response.body, br#""allowed":true"#).is_some() {
        return;
    }
    let review: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    if review["response"]["allowed"] != true {
        let status = &review["response"]["status"];
        result.code =
            status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(0).max(400);
        result.message = status["message"].as_str().map_or_else(|| response.text(), str::to_owned);
    }
}
