//! `plimsoll-bench replication`: measures the time to copy one Secret to every namespace, and the
//! writes and rotation time afterwards.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, GroupVersionKind};
use plimsoll_sandbox::{Binaries, HttpRequest};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::comparison::observe::{has_label, is_write_series, scrape_sum, wait_for_objects};
use crate::comparison::{Comparison, Controller, TrialResults, get_group_version};
use crate::harness::capsule::Capsule;
use crate::harness::cluster::BenchmarkCluster;
use crate::harness::namespaces::{PLIMSOLL_NAMESPACE, format_namespace_name};
use crate::harness::policies::is_ready;
use crate::table;

const NAMESPACES_PER_TENANT: usize = 20;
const OBJECT_NAME: &str = "measured";
const SOURCE_BYTES: usize = 1024;
const SETUP_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The numbers of namespaces to run with. Each 20 of them make a Tenant.
    #[arg(long, value_delimiter = ',', default_value = "1000", value_parser = clap::value_parser!(u16).range(1..=5000))]
    namespaces: Vec<u16>,
    /// Count writes for this many seconds after the copies are made. Capsule resyncs every 60.
    #[arg(long = "afterwards", value_name = "AFTERWARDS", default_value_t = 70, value_parser = clap::value_parser!(u64).range(1..=3600))]
    idle_seconds: u64,
    /// The timeout for the copies to match the source, in seconds.
    #[arg(long = "cut-off", value_name = "CUT_OFF", default_value_t = 180, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout_seconds: u64,
    #[command(flatten)]
    comparison: Comparison,
}

/// A duration is `None` if it exceeded `--cut-off`.
struct Measurements {
    copy_time: Option<Duration>,
    ready_time: Option<Duration>,
    writes: f64,
    idle_writes: f64,
    rotation_time: Option<Duration>,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let mut trials = TrialResults::new();
    let run_trial = async |binaries: &Binaries, capsule: Option<Capsule>, namespaces| {
        let cluster = BenchmarkCluster::with_namespaces(binaries, 0, capsule).await?;
        let controller = Controller::start(&cluster, &["--replication"]).await?;
        let trial = Trial { cluster: &cluster, controller, namespaces, args: &args };
        trial
            .run_measurements()
            .await
            .map_err(|error| trial.controller.process().build_error_with_log(error))
    };
    let result =
        args.comparison.run_trials((&args.namespaces, u16::MAX), &mut trials, run_trial).await;
    println!("\n{}", format_report(&trials, args.timeout_seconds));
    result
}

fn format_report(trials: &TrialResults<Measurements>, max_duration: u64) -> String {
    let header = [
        "Namespaces",
        "Contender",
        "Copied, s",
        "Times Plimsoll's",
        "Ready, s",
        "Writes",
        "Writes afterwards",
        "Rotated, s",
    ];
    let format_seconds = |time: Option<Duration>| {
        time.map_or(format!("more than {max_duration}"), |time| {
            format!("{:.1}", time.as_secs_f64())
        })
    };
    let (mut rows, mut baseline) = (vec![header.map(String::from)], None);
    for (name, namespaces, measurements) in trials {
        if *name == "plimsoll" {
            baseline = measurements.copy_time;
        }
        let ratio = measurements
            .copy_time
            .zip(baseline)
            .map(|(duration, baseline)| duration.div_duration_f64(baseline));
        rows.push([
            namespaces.to_string(),
            name.to_string(),
            format_seconds(measurements.copy_time),
            ratio.map(|ratio| format!("{ratio:.1}")).unwrap_or_default(),
            format_seconds(measurements.ready_time),
            measurements.writes.to_string(),
            measurements.idle_writes.to_string(),
            format_seconds(measurements.rotation_time),
        ]);
    }
    table::render_table(&rows)
}

struct Trial<'a> {
    cluster: &'a BenchmarkCluster,
    controller: Controller,
    namespaces: usize,
    args: &'a Args,
}

fn encode_content(version: u8) -> String {
    BASE64_STANDARD.encode([version; SOURCE_BYTES])
}

fn build_source_secret(version: u8) -> Value {
    json!({"metadata": {"name": OBJECT_NAME}, "data": {"key": encode_content(version)}})
}

impl Trial<'_> {
    fn build_api_resource(&self, kind: &str) -> ApiResource {
        let (group, version) = get_group_version(self.cluster);
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
    }

    async fn create_object(&self, kind: &str, name: &str, spec: Value) -> Result<Value> {
        let ApiResource { api_version, plural, .. } = self.build_api_resource(kind);
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.cluster.create(&format!("/apis/{api_version}/{plural}"), &object).await
    }

    async fn set_up(&self) -> Result<()> {
        let mut tenants = Vec::new();
        for index in 0..self.namespaces.div_ceil(NAMESPACES_PER_TENANT) {
            tenants
                .push(self.create_object("Tenant", &format!("tenant-{index}"), json!({})).await?);
        }
        let label = format!("{}/tenant", get_group_version(self.cluster).0);
        let is_capsule = matches!(self.controller, Controller::Capsule { .. });
        let create = |index: usize| {
            let tenant = &tenants[index / NAMESPACES_PER_TENANT];
            let (name, uid) = (&tenant["metadata"]["name"], &tenant["metadata"]["uid"]);
            let mut metadata =
                json!({"name": format_namespace_name(index), "labels": {&label: name}});
            if is_capsule {
                let owner = json!({"apiVersion": tenant["apiVersion"], "kind": "Tenant", "name": name, "uid": uid});
                metadata["ownerReferences"] = json!([owner]);
            }
            HttpRequest::post("/api/v1/namespaces", json!({"metadata": metadata}).to_string())
        };
        self.cluster.send_setup_requests(self.namespaces, create).await?;
        self.cluster.create("/api/v1/namespaces/default/secrets", &build_source_secret(0)).await?;
        if is_capsule {
            // Capsule reads a Tenant's namespaces from the Tenant's status.
            let is_full = |tenant: &Value| tenant["status"]["size"] == NAMESPACES_PER_TENANT;
            let (kind, full_tenant_count) =
                (self.build_api_resource("Tenant"), self.namespaces / NAMESPACES_PER_TENANT);
            let listed =
                wait_for_objects(self.cluster.sandbox.client(), &kind, full_tenant_count, is_full);
            timeout(SETUP_TIMEOUT, listed)
                .await
                .context("timed out waiting for the Tenants' status.size")??;
        }
        anyhow::ensure!(
            self.controller.wait_until_idle(self.cluster, SETUP_TIMEOUT).await?,
            "the cluster was not idle within {SETUP_TIMEOUT:?}"
        );
        Ok(())
    }

    async fn run_measurements(&self) -> Result<Measurements> {
        self.set_up().await?;
        let item = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "default", "name": OBJECT_NAME});
        let mut spec = json!({"resources": [{"namespacedItems": [item]}]});
        // Capsule runs under its own identity, without the overhead of impersonation.
        if matches!(self.controller, Controller::Plimsoll(_)) {
            spec["serviceAccount"] = json!({"namespace": PLIMSOLL_NAMESPACE, "name": "replicator"});
        }
        let (kind, before, start) = (
            self.build_api_resource("GlobalTenantResource"),
            self.count_writes().await?,
            Instant::now(),
        );
        self.create_object(&kind.kind, OBJECT_NAME, spec).await?;
        let ready =
            wait_for_objects(self.cluster.sandbox.client(), &kind, 1, |it| is_ready(&it["status"]));
        let (copy_time, ready) = tokio::try_join!(
            self.time_until(start, self.wait_for_copies(0)),
            self.time_until(start, ready)
        )?;
        let writes_after_copy = self.count_writes().await?;

        sleep(Duration::from_secs(self.args.idle_seconds)).await;
        let idle_writes = self.count_writes().await? - writes_after_copy;
        let mut replace = HttpRequest::post(
            format!("/api/v1/namespaces/default/secrets/{OBJECT_NAME}"),
            build_source_secret(1).to_string(),
        );
        replace.method = "PUT".parse()?;
        let start = Instant::now();
        self.cluster.send_setup_requests(1, |_| replace.clone()).await?;
        let rotation_time = self.time_until(start, self.wait_for_copies(1)).await?;
        Ok(Measurements {
            copy_time,
            ready_time: ready,
            writes: writes_after_copy - before,
            idle_writes,
            rotation_time,
        })
    }

    async fn time_until(
        &self,
        start: Instant,
        condition: impl Future<Output = Result<()>>,
    ) -> Result<Option<Duration>> {
        let result = timeout(Duration::from_secs(self.args.timeout_seconds), condition).await;
        Ok(result.ok().transpose()?.map(|()| start.elapsed()))
    }

    /// Waits until every copy and the source Secret have the content of `version`.
    async fn wait_for_copies(&self, version: u8) -> Result<()> {
        let (secrets, content) = (ApiResource::erase::<Secret>(&()), encode_content(version));
        let has_content = |secret: &Value| secret["data"]["key"] == content;
        wait_for_objects(self.cluster.sandbox.client(), &secrets, self.namespaces + 1, has_content)
            .await
    }

    async fn count_writes(&self) -> Result<f64> {
        let kinds = ["secrets", "globaltenantresources", "replicationinventories"];
        let is_counted = |series: &str| {
            is_write_series(series) && kinds.iter().any(|kind| has_label(series, "resource", kind))
        };
        scrape_sum(self.cluster.sandbox.endpoint(), is_counted).await
    }
}
