//! Creates pods concurrently under one quota, and reads the resulting usage from the cluster.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::{Api, ResourceExt};
use plimsoll_api::GlobalResourceQuota;
use plimsoll_quantity::Quantity;
use plimsoll_sandbox::{HttpRequest, Load, RequestResult, Sandbox, wait_for};
use serde_json::json;

use super::support::{WAIT_TIMEOUT, print_paragraph};
use crate::terminal::text_writer::TextStyle;

const QUOTA: &str = "shop";
const KEY: &str = "requests.cpu";
const POD_CPU: &str = "250m";
const CREATE_COUNT: usize = 300;
const CLIENT_COUNT: usize = 32;

pub(super) async fn run(sandbox: &Sandbox) -> Result<()> {
    let quota = Api::<GlobalResourceQuota>::all(sandbox.client()).get(QUOTA).await?;
    let status = quota.status.unwrap_or_default();
    let hard = *status.total.hard.get(KEY).context("the example has no CPU limit")?;
    let namespaces = status.namespaces;
    let announcement = format!(
        "{CLIENT_COUNT} clients now race to create {CREATE_COUNT} pods of {POD_CPU} CPU, through two replicas."
    );
    print_paragraph(TextStyle::Plain, &announcement)?;
    let (responses, elapsed) = create_pods_concurrently(sandbox, &namespaces).await?;
    let denials: Vec<_> = responses.iter().filter(|response| !response.is_success()).collect();
    let admitted_count = responses.len() - denials.len();
    if let Some(unexpected) = denials.iter().find(|denial| !matches!(denial.code, 403 | 429)) {
        bail!("a create failed with {}: {}", unexpected.code, unexpected.message);
    }
    let pods = Api::<Pod>::all(sandbox.client()).list(&Default::default()).await?;
    let quota_pods =
        pods.iter().filter(|pod| pod.namespace().is_some_and(|it| namespaces.contains(&it)));
    let requested = quota_pods.map(sum_cpu_requests).sum::<Result<Quantity>>()?;
    ensure!(requested <= hard, "the pods request {requested} CPUs, past the limit of {hard}");
    let summary = format!(
        "{admitted_count} admitted and {} refused in {elapsed:.1?}. The pods request {requested} of {hard} \
         CPUs: the limit held.",
        denials.len()
    );
    print_paragraph(TextStyle::Plain, &summary)?;
    denials.last().map_or(Ok(()), |denial| print_paragraph(TextStyle::Warning, &denial.message))
}

async fn create_pods_concurrently(
    sandbox: &Sandbox,
    namespaces: &[String],
) -> Result<(Vec<RequestResult>, Duration)> {
    ensure!(!namespaces.is_empty(), "the quota selects no namespace");
    for namespace in namespaces {
        let accounts = Api::<ServiceAccount>::namespaced(sandbox.client(), namespace);
        let exists = || async { Ok(accounts.get_opt("default").await?) };
        wait_for("the namespaces can take pods", WAIT_TIMEOUT, exists).await?;
    }
    let pod = json!({
        "metadata": {"generateName": "web-"},
        "spec": {"containers": [{
            "name": "web",
            "image": "example.invalid/web",
            "resources": {"requests": {"cpu": POD_CPU, "memory": "256Mi"}},
        }]},
    });
    let build_request = |index: usize| {
        let namespace = &namespaces[index % namespaces.len()];
        HttpRequest::create_pod(namespace, &pod)
    };
    let started_at = Instant::now();
    let responses =
        Load::new(CLIENT_COUNT, CREATE_COUNT).run(sandbox.endpoint(), build_request).await?;
    Ok((responses, started_at.elapsed()))
}

fn sum_cpu_requests(pod: &Pod) -> Result<Quantity> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let requests = containers.filter_map(|it| it.resources.as_ref()?.requests.as_ref()?.get("cpu"));
    requests.map(|cpu| Ok(cpu.0.parse::<Quantity>()?)).sum()
}
