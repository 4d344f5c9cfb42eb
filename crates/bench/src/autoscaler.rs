//! `plimsoll-bench autoscalers`: measures how the latency of validating an autoscaler depends on
//! their number.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use plimsoll_sandbox::{Binaries, HttpRequest, HttpResponse, Load, RequestResult, wait_for};
use serde_json::{Value, json};

use crate::harness::cluster::BenchmarkCluster;
use crate::harness::installed_subject::InstalledSubject;
use crate::harness::iterations::IterationOptions;
use crate::harness::measurements::Measurements;
use crate::harness::namespaces::format_namespace_name;
use crate::harness::profile::ClusterProfile;
use crate::harness::report::targets::{Bound, Target};
use crate::harness::value_name::impl_value_name;
use crate::harness::webhook_service::WebhookType;
use crate::harness::window::{expect_body_contains, measure_window};

const GROUP: &str = "autoscaling.k8s.io";
const PLURAL: &str = "verticalpodautoscalers";
const KIND: &str = "VerticalPodAutoscaler";
const SMALL_AUTOSCALER_COUNT: usize = 10;
/// This many setup requests fit in the time limit of one load.
const BATCH_SIZE: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many autoscalers the larger cluster has. The smaller one has 10.
    #[arg(long = "many", value_name = "MANY", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(10..=50_000))]
    large_count: u32,
    #[command(flatten)]
    iterations: IterationOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Case {
    /// The review of a dry run is sent directly to the webhook
    Replay,
    /// An autoscaler is created, which locks its target
    Create,
}

/// The size of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum ClusterSize {
    Few,
    Many,
}

impl_value_name!(Case);
impl_value_name!(ClusterSize);

pub(crate) async fn run(Args { large_count, iterations }: Args) -> Result<()> {
    let binaries = Binaries::locate(iterations.binary_directory.as_deref()).await?;
    let build_target = |operation: &str, case| Target {
        description: format!(
            "p50 of {operation}, {large_count} autoscalers against {SMALL_AUTOSCALER_COUNT}"
        ),
        metric: |measurements| measurements.p50_ms,
        subject: (case, ClusterSize::Many),
        reference: Some((case, ClusterSize::Few)),
        bound: Bound::AtMost(1.2),
    };
    let benchmark = async |samples: &mut _| {
        let clusters = [
            build_cluster(&binaries, SMALL_AUTOSCALER_COUNT).await?,
            build_cluster(&binaries, large_count.try_into()?).await?,
        ];
        let replicas = [start_plimsoll(&clusters[0]).await?, start_plimsoll(&clusters[1]).await?];
        let next_number = Cell::new(0);
        let plan = [Case::Replay, Case::Create]
            .map(|case| (case, vec![ClusterSize::Few, ClusterSize::Many]));
        let trial = async |case, size: ClusterSize| {
            run_trial(
                &clusters[size as usize],
                &replicas[size as usize],
                case,
                iterations.duration,
                &next_number,
            )
            .await
        };
        iterations.run_iterations(&plan, samples, trial).await
    };
    iterations
        .run_and_report(
            vec![build_target("a review", Case::Replay), build_target("a create", Case::Create)],
            benchmark,
        )
        .await
}

fn format_collection_path(api: &str, plural: &str) -> String {
    format!("{api}/namespaces/{}/{plural}", format_namespace_name(0))
}

fn format_autoscaler_path() -> String {
    format_collection_path(&format!("/apis/{GROUP}/v1"), PLURAL)
}

/// Builds an autoscaler that targets the Deployment `name`.
fn build_autoscaler(name: &str) -> Value {
    let policy = json!({
        "containerName": "app",
        "minAllowed": {"cpu": "50m", "memory": "64Mi"},
        "maxAllowed": {"cpu": "2", "memory": "2Gi"},
    });
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    let spec = json!({"targetRef": target, "resourcePolicy": {"containerPolicies": [policy]}});
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": KIND, "metadata": {"name": name}, "spec": spec})
}

fn build_deployment_request(name: &str) -> HttpRequest {
    let (labels, resources) =
        (json!({"app": name}), json!({"requests": {"cpu": "100m", "memory": "128Mi"}}));
    let pod = json!({"containers": [{"name": "app", "image": "example.com/app:1", "resources": resources}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": template});
    let deployment = json!({"metadata": {"name": name}, "spec": spec});
    HttpRequest::post(
        format_collection_path("/apis/apps/v1", "deployments"),
        deployment.to_string(),
    )
}

pub(crate) async fn create_autoscaler_crd(cluster: &BenchmarkCluster) -> Result<()> {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "metadata": {"name": format!("{PLURAL}.{GROUP}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": PLURAL},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).await?;
    cluster.sandbox.wait_for_crds().await
}

/// Starts a cluster with `count` autoscalers and their targets, all in one namespace.
async fn build_cluster(binaries: &Binaries, count: usize) -> Result<BenchmarkCluster> {
    eprintln!("Starting a cluster with {count} autoscalers");
    let cluster = BenchmarkCluster::build(binaries, ClusterProfile::Standard, None).await?;
    create_autoscaler_crd(&cluster).await?;
    let range = json!({"limits": [{"type": "Container", "max": {"cpu": "8", "memory": "8Gi"}}]});
    let quota = json!({"hard": {"requests.cpu": "1M", "requests.memory": "1Pi"}});
    for (plural, spec) in [("limitranges", range), ("resourcequotas", quota)] {
        let object = json!({"metadata": {"name": "bounds"}, "spec": spec});
        cluster.create(&format_collection_path("/api/v1", plural), &object).await?;
    }
    cluster.send_setup_requests(1, |_| build_deployment_request("measured")).await?;
    for first in (0..count).step_by(BATCH_SIZE) {
        let (batch, name) =
            (BATCH_SIZE.min(count - first), |index| format!("web-{}", first + index));
        cluster.send_setup_requests(batch, |index| build_deployment_request(&name(index))).await?;
        cluster
            .send_setup_requests(batch, |index| {
                HttpRequest::post(
                    format_autoscaler_path(),
                    build_autoscaler(&name(index)).to_string(),
                )
            })
            .await?;
    }
    Ok(cluster)
}

/// Starts Plimsoll, and waits until it denies an autoscaler that conflicts with an existing one.
async fn start_plimsoll(cluster: &BenchmarkCluster) -> Result<InstalledSubject<'_>> {
    let mut installed = InstalledSubject::empty(cluster)?;
    let mut conflicting = build_autoscaler("web-0");
    conflicting["metadata"]["name"] = "rival".into();
    let is_denied = || async {
        let request =
            HttpRequest::post(format_autoscaler_path() + "?dryRun=All", conflicting.to_string());
        let message = cluster.sandbox.endpoint().send(request).await?.message();
        ensure!(
            message.contains("acts on Deployment web-0 already"),
            "the dry run returned {message:.300}"
        );
        Ok(Some(()))
    };
    let result = async {
        installed.start_plimsoll(1).await?;
        wait_for("a conflicting autoscaler is denied", Duration::from_secs(120), is_denied).await
    };
    let result = result.await;
    installed.attach_logs_to_error(result)
}

async fn run_trial(
    cluster: &BenchmarkCluster,
    installed: &InstalledSubject<'_>,
    case: Case,
    window: Duration,
    next_number: &Cell<usize>,
) -> Result<Measurements> {
    let webhook = installed.resolve_webhook(WebhookType::Validating, PLURAL).await?;
    let request = json!({
        "uid": "1",
        "resource": {"group": GROUP, "version": "v1", "resource": PLURAL},
        "namespace": format_namespace_name(0),
        "operation": "CREATE",
        "dryRun": true,
        "object": build_autoscaler("measured"),
    });
    let review = HttpRequest::post(&webhook.path, json!({"request": request}).to_string());
    let send = async |load: Load| {
        let first = next_number.replace(next_number.get() + load.request_count);
        let name = |index| format!("new-{}", first + index);
        if case == Case::Replay {
            let expect_allowed = |result: &mut RequestResult, response: &HttpResponse| {
                expect_body_contains(result, &response.body, r#""allowed":true}"#);
                None
            };
            return load.run_with(&webhook.endpoint, |_| review.clone(), expect_allowed).await;
        }
        let create = |index| {
            HttpRequest::post(format_autoscaler_path(), build_autoscaler(&name(index)).to_string())
        };
        let delete = |result: &mut RequestResult, _: &HttpResponse| {
            Some(HttpRequest::delete(format!(
                "{}/{}",
                format_autoscaler_path(),
                name(result.index)
            )))
        };
        load.run_with(cluster.sandbox.endpoint(), create, delete).await
    };
    measure_window(cluster, installed, true, (1, window), send).await
}
