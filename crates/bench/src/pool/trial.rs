//! One pool trial: one subject at one size, on a new cluster.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::api::{ApiResource, GroupVersionKind};
use plimsoll_sandbox::{Binaries, Endpoint, HttpRequest};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::comparison::observe::{
    has_label, is_write_series, scrape_sum, sum_samples, wait_for_objects,
};
use crate::comparison::{Controller, get_group_version};
use crate::harness::capsule::Capsule;
use crate::harness::cluster::BenchmarkCluster;
use crate::harness::namespaces::format_namespace_name;
use crate::harness::policies::is_ready;

pub(super) const CLAIMS_PER_NAMESPACE: usize = 5;
const POOL_NAME: &str = "measured";
const CPU_KEY: &str = "requests.cpu";
const SETUP_TIMEOUT: Duration = Duration::from_secs(120);
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Measurements {
    /// `creation_time` and `convergence_time` are measured from the first claim's create request.
    pub(super) creation_time: Duration,
    pub(super) convergence_time: Duration,
    pub(super) is_timed_out: bool,
    /// `None` unless the cluster was idle before and after the change.
    pub(super) claim_writes: Option<f64>,
    pub(super) pod_reconciles: Option<f64>,
    pub(super) pod_calls: Option<f64>,
}

struct Trial<'a> {
    cluster: &'a BenchmarkCluster,
    controller: Controller,
    claims: ApiResource,
    namespace_count: usize,
}

pub(super) async fn run_trial(
    binaries: &Binaries,
    capsule: Option<Capsule>,
    namespace_count: usize,
    max_duration: Duration,
) -> Result<Measurements> {
    let cluster = BenchmarkCluster::with_namespaces(binaries, namespace_count, capsule).await?;
    let trial = Trial::start(&cluster, namespace_count).await?;
    trial
        .run_measurements(max_duration)
        .await
        .map_err(|error| trial.controller.process().build_error_with_log(error))
}

impl<'a> Trial<'a> {
    async fn start(cluster: &'a BenchmarkCluster, namespace_count: usize) -> Result<Self> {
        let controller = Controller::start(cluster, &[]).await?;
        let (group, version) = get_group_version(cluster);
        let claims =
            ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, "ResourcePoolClaim"));
        Ok(Self { cluster, controller, claims, namespace_count })
    }

    async fn run_measurements(&self, max_duration: Duration) -> Result<Measurements> {
        let (cluster, count) = (self.cluster, self.namespace_count * CLAIMS_PER_NAMESPACE);
        let api = &self.claims.api_version;
        let spec = json!({
            "selectors": [{"matchLabels": {BenchmarkCluster::NAMESPACE_LABEL: "true"}}],
            "quota": {"hard": {CPU_KEY: (2 * count).to_string()}},
            "defaults": {CPU_KEY: "0"},
        });
        let pool = json!({"apiVersion": api, "kind": "ResourcePool", "metadata": {"name": POOL_NAME}, "spec": spec});
        cluster.create(&format!("/apis/{api}/resourcepools"), &pool).await?;
        timeout(SETUP_TIMEOUT, self.wait_for_quota_limits(0))
            .await
            .context("timed out waiting for the pool's ResourceQuotas")??;
        self.wait_until_idle().await?;

        let start = Instant::now();
        let creating = async {
            cluster
                .send_setup_requests(count, |index| self.build_claim_request(index))
                .await
                .map(|()| start.elapsed())
        };
        let is_claim_ready = |claim: &Value| is_ready(&claim["status"]);
        let converging = timeout(max_duration, async {
            let claims =
                wait_for_objects(cluster.sandbox.client(), &self.claims, count, is_claim_ready);
            tokio::try_join!(claims, self.wait_for_quota_limits(CLAIMS_PER_NAMESPACE))
                .map(|_| start.elapsed())
        });
        let (creation_time, convergence_time) = tokio::join!(creating, converging);
        let convergence_time = convergence_time.ok().transpose()?;
        let mut measurements = Measurements {
            creation_time: creation_time?,
            convergence_time: convergence_time.unwrap_or(max_duration),
            is_timed_out: convergence_time.is_none(),
            claim_writes: None,
            pod_reconciles: None,
            pod_calls: None,
        };
        if convergence_time.is_some() && self.wait_until_idle().await? {
            self.measure_small_changes(&mut measurements).await?;
        }
        Ok(measurements)
    }

    async fn measure_small_changes(&self, measurements: &mut Measurements) -> Result<()> {
        let cluster = self.cluster;
        let count_writes = || scrape_sum(cluster.sandbox.endpoint(), is_pool_write_series);
        let before = count_writes().await?;
        cluster
            .send_setup_requests(1, |_| {
                self.build_claim_request(self.namespace_count * CLAIMS_PER_NAMESPACE)
            })
            .await?;
        if !self.wait_until_idle().await? {
            return Ok(());
        }
        // Excludes the benchmark's own create of the claim.
        measurements.claim_writes = Some(count_writes().await? - before - 1.0);

        let count_calls = async || {
            cluster
                .count_subject_calls()
                .await?
                .context("the API server has counted no call by the contender")
        };
        let before = (self.count_reconciles().await?, count_calls().await?);
        let container = json!({"name": "app", "image": "example.invalid/app", "resources": {"requests": {"cpu": "1"}}});
        let pod = json!({"metadata": {"name": "one"}, "spec": {"containers": [container]}});
        cluster
            .send_setup_requests(1, |_| HttpRequest::create_pod(&format_namespace_name(1), &pod))
            .await?;
        if self.wait_until_idle().await? {
            measurements.pod_reconciles = Some(self.count_reconciles().await? - before.0);
            measurements.pod_calls = Some(count_calls().await? - before.1);
        }
        Ok(())
    }

    fn build_claim_request(&self, index: usize) -> HttpRequest {
        let (api, namespace) =
            (&self.claims.api_version, format_namespace_name(index % self.namespace_count));
        let claim = json!({
            "apiVersion": api,
            "kind": self.claims.kind,
            "metadata": {"name": format!("claim-{index:04}")},
            "spec": {"pool": POOL_NAME, "claim": {CPU_KEY: "1"}},
        });
        HttpRequest::post(
            format!("/apis/{api}/namespaces/{namespace}/resourcepoolclaims"),
            claim.to_string(),
        )
    }

    /// Waits until the ResourceQuota status of every namespace has a hard limit of `cpu`.
    async fn wait_for_quota_limits(&self, cpu: usize) -> Result<()> {
        let (quotas, cpu) = (ApiResource::erase::<ResourceQuota>(&()), cpu.to_string());
        let has_limit = |quota: &Value| quota["status"]["hard"][CPU_KEY] == cpu;
        wait_for_objects(self.cluster.sandbox.client(), &quotas, self.namespace_count, has_limit)
            .await
    }

    async fn count_reconciles(&self) -> Result<f64> {
        match &self.controller {
            Controller::Plimsoll(replica) => {
                let page =
                    replica.scrape_metrics(&self.cluster.sandbox.read_admin_token()?).await?;
                sum_samples(&page, |series| series.starts_with("plimsoll_pool_passes_total"))
            }
            Controller::Capsule { metrics, .. } => {
                let prefix =
                    "controller_runtime_reconcile_total{controller=\"capsule/resourcepools/";
                scrape_sum(&Endpoint::http(metrics.address())?, |it| it.starts_with(prefix)).await
            }
        }
    }

    /// Waits until the control plane and the subject are nearly idle. Returns false on timeout.
    async fn wait_until_idle(&self) -> Result<bool> {
        self.controller.wait_until_idle(self.cluster, IDLE_TIMEOUT).await
    }
}

/// Whether `series` counts writes of pools, claims or ResourceQuota specs.
fn is_pool_write_series(series: &str) -> bool {
    let has = |label, value| has_label(series, label, value);
    is_write_series(series)
        && (has("resource", "resourcepools")
            || has("resource", "resourcepoolclaims")
            || (has("resource", "resourcequotas") && has("subresource", "")))
}
