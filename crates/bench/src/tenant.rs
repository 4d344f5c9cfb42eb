//! `plimsoll-bench tenants`: measures the convergence time and memory of Tenants, and the writes
//! caused by drift and by a restart.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, GroupVersionKind};
use plimsoll_api::TENANT_LABEL;
use plimsoll_sandbox::{Binaries, HttpRequest};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::comparison::observe::{has_label, is_write_series, scrape_sum, wait_for_objects};
use crate::comparison::{Comparison, Controller, TrialResults, get_group_version, prepare_tenancy};
use crate::harness::capsule::Capsule;
use crate::harness::cluster::BenchmarkCluster;
use crate::harness::namespaces::format_namespace_name;
use crate::harness::policies::is_ready;
use crate::table;

const NAMESPACES_PER_TENANT: usize = 5;
const CLIENT_COUNT: usize = 16;
const PLIMSOLL_FLAGS: &[&str] = &["--tenancy"];
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// Longer than either subject takes to become leader and start its controllers.
const STARTUP_DELAY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The numbers of Tenants to run with. Each gets five namespaces.
    #[arg(long, value_delimiter = ',', default_value = "200", value_parser = clap::value_parser!(u16).range(1..=1000))]
    tenants: Vec<u16>,
    /// The timeout for the Tenants to converge, in seconds.
    #[arg(long = "cut-off", value_name = "CUT_OFF", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout_seconds: u64,
    #[command(flatten)]
    comparison: Comparison,
}

/// `repair` and `restart_writes` are `None` unless the cluster became idle.
#[derive(Default)]
struct Measurements {
    creation_time: Duration,
    /// `None` if convergence exceeded `--cut-off`.
    convergence_time: Option<Duration>,
    writes: f64,
    peak_bytes: u64,
    repair: Option<(Duration, f64)>,
    restart_writes: Option<f64>,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let (mut trials, max_duration) =
        (TrialResults::new(), Duration::from_secs(args.timeout_seconds));
    let run_trial = async |binaries: &Binaries, capsule: Option<Capsule>, namespace_count| {
        let cluster = BenchmarkCluster::with_namespaces(binaries, 0, capsule).await?;
        prepare_tenancy(&cluster).await?;
        let controller = Controller::start(&cluster, PLIMSOLL_FLAGS).await?;
        let mut trial = Trial { cluster: &cluster, controller, namespace_count };
        trial
            .run_measurements(max_duration)
            .await
            .map_err(|error| trial.controller.process().build_error_with_log(error))
    };
    let sizes =
        Vec::from_iter(args.tenants.iter().map(|count| count * NAMESPACES_PER_TENANT as u16));
    let result = args.comparison.run_trials((&sizes, u16::MAX), &mut trials, run_trial).await;
    println!("\n{}", format_report(&trials, max_duration));
    result
}

fn format_report(trials: &TrialResults<Measurements>, max_duration: Duration) -> String {
    let header = [
        "Tenants",
        "Contender",
        "Created, s",
        "Converged, s",
        "Times Plimsoll's",
        "Writes",
        "Peak memory, MiB",
        "Times Plimsoll's",
        "Drift repaired, ms",
        "Writes for it",
        "Writes of a restart",
    ];
    let (mut rows, mut baseline) = (vec![header.map(String::from)], None);
    for (name, namespace_count, measurements) in trials {
        if *name == "plimsoll" {
            baseline = Some(measurements);
        }
        let (prefix, convergence_time) =
            measurements.convergence_time.map_or(("more than ", max_duration), |time| ("", time));
        let time_ratio = baseline
            .and_then(|baseline| baseline.convergence_time)
            .map(|baseline| convergence_time.div_duration_f64(baseline));
        let memory_ratio =
            baseline.map(|baseline| measurements.peak_bytes as f64 / baseline.peak_bytes as f64);
        let format_if_idle = |metric: Option<String>| metric.unwrap_or("not idle".into());
        rows.push([
            (namespace_count / NAMESPACES_PER_TENANT).to_string(),
            name.to_string(),
            format!("{:.1}", measurements.creation_time.as_secs_f64()),
            format!("{prefix}{:.1}", convergence_time.as_secs_f64()),
            time_ratio.map(|ratio| format!("{prefix}{ratio:.1}")).unwrap_or_default(),
            measurements.writes.to_string(),
            format!("{:.1}", measurements.peak_bytes as f64 / f64::from(1 << 20)),
            memory_ratio.map(|ratio| format!("{ratio:.1}")).unwrap_or_default(),
            format_if_idle(measurements.repair.map(|(time, _)| time.as_millis().to_string())),
            format_if_idle(measurements.repair.map(|(_, writes)| writes.to_string())),
            format_if_idle(measurements.restart_writes.map(|writes| writes.to_string())),
        ]);
    }
    table::render_table(&rows)
}

struct Trial<'a> {
    cluster: &'a BenchmarkCluster,
    controller: Controller,
    namespace_count: usize,
}

impl Trial<'_> {
    async fn run_measurements(&mut self, max_duration: Duration) -> Result<Measurements> {
        sleep(STARTUP_DELAY / 2).await;
        self.wait_until_idle().await?;
        let (before, start) = (self.count_writes().await?, Instant::now());
        let creating = async { self.create_tenants().await.map(|()| start.elapsed()) };
        let converging = async {
            let convergence_time =
                timeout(max_duration, self.wait_for_convergence()).await.ok().transpose()?;
            Ok(convergence_time.map(|()| start.elapsed()))
        };
        let (creation_time, convergence_time) = tokio::try_join!(creating, converging)?;
        let is_idle = convergence_time.is_some() && self.wait_until_idle().await?;
        let own_writes = self.namespace_count + self.namespace_count / NAMESPACES_PER_TENANT;
        let mut measurements = Measurements {
            creation_time,
            convergence_time,
            writes: self.count_writes().await? - before - own_writes as f64,
            peak_bytes: self.controller.process().read_memory_usage()?.peak,
            ..Measurements::default()
        };
        if is_idle {
            measurements.repair = self.measure_drift_repair().await?;
            measurements.restart_writes = self.measure_restart_writes().await?;
        }
        Ok(measurements)
    }

    /// Creates each Tenant and then its namespaces, in the order that a GitOps tool would.
    async fn create_tenants(&self) -> Result<()> {
        let (group, version) = get_group_version(self.cluster);
        let (api, is_capsule) = (&format!("{group}/{version}"), self.cluster.capsule.is_some());
        let create = async |index: usize| {
            let (name, hard) =
                (format!("tenant-{index:04}"), json!({"pods": "100", "requests.cpu": "10"}));
            let mut spec = json!({
                "owners": [{"kind": "User", "name": format!("owner-{index}")}],
                "limitRanges": {"items": [{"limits": [{"type": "Container", "max": {"cpu": "2"}}]}]},
                "networkPolicies": {"items": [{"podSelector": {}, "policyTypes": ["Ingress"]}]},
                "resourceQuotas": {"items": [{"hard": hard}]},
            });
            if is_capsule {
                spec["resourceQuotas"]["scope"] = "Namespace".into();
            }
            let tenant = json!({"apiVersion": api, "kind": "Tenant", "metadata": {"name": name}, "spec": spec});
            let uid = self.cluster.create(&format!("/apis/{api}/tenants"), &tenant).await?["metadata"]["uid"].take();
            // Capsule may run without its webhooks, so set the metadata that they would add.
            let owner = json!({"apiVersion": api, "kind": "Tenant", "name": name, "uid": uid});
            let mut metadata = match is_capsule {
                true => {
                    json!({"labels": {"capsule.clastix.io/tenant": name}, "ownerReferences": [owner]})
                }
                false => json!({"labels": {TENANT_LABEL: name}}),
            };
            for offset in 0..NAMESPACES_PER_TENANT {
                metadata["name"] =
                    format_namespace_name(index * NAMESPACES_PER_TENANT + offset).into();
                self.cluster.create("/api/v1/namespaces", &json!({"metadata": metadata})).await?;
            }
            Ok(())
        };
        let tenants = stream::iter(0..self.namespace_count / NAMESPACES_PER_TENANT);
        tenants.map(create).buffer_unordered(CLIENT_COUNT).try_collect().await
    }

    /// Waits until every namespace has its bindings and policies, and every Tenant is Ready.
    async fn wait_for_convergence(&self) -> Result<()> {
        type Predicate = fn(&Value) -> bool;
        let (total_namespaces, core) = (self.namespace_count, ("", "v1"));
        let is_owner_binding: Predicate =
            |it| it["subjects"][0]["name"].as_str().is_some_and(|name| name.starts_with("owner-"));
        let is_converged: Predicate =
            |it| is_ready(&it["status"]) && it["status"]["size"] == NAMESPACES_PER_TENANT;
        let conditions: [(_, _, _, Predicate); 5] = [
            (
                ("rbac.authorization.k8s.io", "v1"),
                "RoleBinding",
                2 * total_namespaces,
                is_owner_binding,
            ),
            (("networking.k8s.io", "v1"), "NetworkPolicy", total_namespaces, |_| true),
            (core, "LimitRange", total_namespaces, |_| true),
            (core, "ResourceQuota", total_namespaces, |it| it["status"]["hard"]["pods"] == "100"),
            (
                get_group_version(self.cluster),
                "Tenant",
                total_namespaces / NAMESPACES_PER_TENANT,
                is_converged,
            ),
        ];
        let waits = conditions.map(async |((group, version), kind, count, is_done)| {
            let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
            wait_for_objects(self.cluster.sandbox.client(), &kind, count, is_done).await
        });
        try_join_all(waits).await.map(drop)
    }

    /// Edits a NetworkPolicy to allow all ingress. Returns the revert's latency and write count.
    async fn measure_drift_repair(&self) -> Result<Option<(Duration, f64)>> {
        let policies = format!(
            "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies",
            format_namespace_name(0)
        );
        let mut policy = self.cluster.get(&policies).await?["items"][0].take();
        let path = format!(
            "{policies}/{}",
            policy["metadata"]["name"]
                .as_str()
                .context("the first namespace has no NetworkPolicy")?
        );
        policy["spec"]["ingress"] = json!([{}]);
        let (before, start) = (self.count_writes().await?, Instant::now());
        let drift =
            HttpRequest { method: "PUT".parse()?, ..HttpRequest::post(&path, policy.to_string()) };
        self.cluster.sandbox.endpoint().send(drift).await?.error_for_status()?;
        while !self.cluster.get(&path).await?["spec"]["ingress"].is_null() {
            ensure!(
                start.elapsed() < IDLE_TIMEOUT,
                "the drift was not repaired within {IDLE_TIMEOUT:?}"
            );
            sleep(POLL_INTERVAL).await;
        }
        let (elapsed, is_idle) = (start.elapsed(), self.wait_until_idle().await?);
        // Excludes the benchmark's own write of the drift.
        Ok(is_idle.then_some((elapsed, self.count_writes().await? - before - 1.0)))
    }

    async fn measure_restart_writes(&mut self) -> Result<Option<f64>> {
        self.controller.process().terminate(IDLE_TIMEOUT).await?;
        let before = self.count_writes().await?;
        self.controller = Controller::start(self.cluster, PLIMSOLL_FLAGS).await?;
        sleep(STARTUP_DELAY).await;
        let is_idle = self.wait_until_idle().await?;
        Ok(is_idle.then_some(self.count_writes().await? - before))
    }

    /// Counts all writes so far, except Leases and those of Kubernetes' own controllers.
    async fn count_writes(&self) -> Result<f64> {
        let is_counted = |series: &str| {
            let is_of = |resource| has_label(series, "resource", resource);
            is_write_series(series)
                && !["leases", "serviceaccounts", "tokenreviews"].into_iter().any(is_of)
                && !(is_of("resourcequotas") && has_label(series, "subresource", "status"))
        };
        scrape_sum(self.cluster.sandbox.endpoint(), is_counted).await
    }

    async fn wait_until_idle(&self) -> Result<bool> {
        self.controller.wait_until_idle(self.cluster, IDLE_TIMEOUT).await
    }
}
