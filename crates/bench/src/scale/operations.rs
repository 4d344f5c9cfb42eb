//! User operations on the populated cluster, timed at the client.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::Api;
use kube::api::PostParams;
use plimsoll_sandbox::HttpRequest;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::dataset::{Dataset, NAMESPACES_PER_TENANT, POOLED_NAMESPACE_INTERVAL};
use super::seed_pods::PODS_PER_NAMESPACE;
use crate::harness::binary::{PLIMSOLL_ARG0, get_plimsoll_binary};
use crate::harness::namespaces::format_namespace_name;
use crate::harness::pod::build_typical_pod;
use crate::harness::policies::is_ready;
use crate::stats::{compute_percentile, sort_samples};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const OPERATION_TIMEOUT: Duration = Duration::from_secs(120);
const REQUEST_COUNT: usize = 41;
const RUN_COUNT: usize = 3;

/// The name and median duration in milliseconds of each operation.
pub(super) type Timings = Vec<(&'static str, f64)>;

async fn measure_median(
    (name, run_count): (&'static str, usize),
    operation: impl AsyncFn(usize) -> Result<()>,
) -> Result<(&'static str, f64)> {
    let mut times = Vec::new();
    for run in 0..run_count {
        let start = Instant::now();
        timeout(OPERATION_TIMEOUT, operation(run)).await.context(name)?.context(name)?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let time =
        compute_percentile(&sort_samples(times), 50).context("run_count must be at least 1")?;
    eprintln!("{name}: {time:.1} ms");
    Ok((name, time))
}

fn build_deployment(name: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": build_typical_pod()["spec"]});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

impl Dataset<'_> {
    pub(super) async fn time_operations(&self) -> Result<Timings> {
        let mut timings = self.time_requests().await?;
        timings.extend(self.time_policies().await?);
        timings.extend(self.time_commands().await?);
        Ok(timings)
    }

    async fn time_requests(&self) -> Result<Timings> {
        let (cluster, pods) = (self.cluster, self.build_pod_template());
        let create_pod =
            async |run| {
                cluster
                    .send(pods.build_create_request(
                        (2 * PODS_PER_NAMESPACE + run) * self.namespace_count,
                    ))
                    .await
                    .map(drop)
            };
        let create_deployment = async |run| {
            let deployments =
                format!("/apis/apps/v1/namespaces/{}/deployments", format_namespace_name(run));
            cluster.create(&deployments, &build_deployment("web")).await.map(drop)
        };
        let owner = cluster.sandbox.build_impersonating_client("owner-0", &[]).await?;
        let create_namespace_and_pod = async |run| {
            let (name, post) = (format!("fresh-{run}"), &PostParams::default());
            let new_namespace = serde_json::from_value(json!({"metadata": {"name": name}}))?;
            Api::<Namespace>::all(owner.clone()).create(post, &new_namespace).await?;
            let pod = json!({"metadata": {"name": "first"}, "spec": build_typical_pod()["spec"]});
            let (pods, pod) =
                (Api::<Pod>::namespaced(owner.clone(), &name), serde_json::from_value(pod)?);
            // The create fails until Kubernetes has created the default service account.
            while pods.create(post, &pod).await.is_err() {
                sleep(POLL_INTERVAL).await;
            }
            Ok(())
        };
        Ok(vec![
            measure_median(("Create a pod", REQUEST_COUNT), create_pod).await?,
            measure_median(
                ("Create a Deployment", REQUEST_COUNT.min(self.namespace_count)),
                create_deployment,
            )
            .await?,
            measure_median(
                ("An owner creates a namespace and a pod in it", RUN_COUNT),
                create_namespace_and_pod,
            )
            .await?,
        ])
    }

    async fn time_policies(&self) -> Result<Timings> {
        let create_and_wait_ready = async |kind, run: usize, spec| {
            let name = format!("late-{run}");
            let request = self.build_create_request(kind, &name, spec);
            let path = format!("{}/{name}", request.path);
            self.cluster.send(request).await?;
            while !is_ready(&self.cluster.send(HttpRequest::get(&path)).await?["status"]) {
                sleep(POLL_INTERVAL).await;
            }
            Ok(())
        };
        let tenant = async |run| {
            let owners = json!([{"kind": "User", "name": format!("late-{run}")}]);
            create_and_wait_ready(("Tenant", "tenants"), run, json!({"owners": owners})).await
        };
        let quota = async |run| {
            let selectors = json!([{"matchLabels": {"budget": format!("budget-{run}")}}]);
            let spec = json!({"namespaceSelectors": selectors, "quota": {"hard": {"pods": "1M"}}});
            create_and_wait_ready(("GlobalResourceQuota", "globalresourcequotas"), run, spec).await
        };
        let claims = format!(
            "namespaces/{}/resourcepoolclaims",
            format_namespace_name(POOLED_NAMESPACE_INTERVAL % self.namespace_count)
        );
        let claim = async |run| {
            let spec = json!({"claim": {"limits.cpu": "1"}});
            create_and_wait_ready(("ResourcePoolClaim", &claims), run, spec).await
        };
        Ok(vec![
            measure_median(("A new Tenant is Ready", RUN_COUNT), tenant).await?,
            measure_median(("A new quota is Ready", RUN_COUNT), quota).await?,
            measure_median(("A new claim is Ready", RUN_COUNT), claim).await?,
        ])
    }

    async fn time_commands(&self) -> Result<Timings> {
        let (sandbox, target_namespace) = (&self.cluster.sandbox, format_namespace_name(1));
        let tenants = (0..self.namespace_count / NAMESPACES_PER_TENANT).map(|index| {
            let owners = json!([{"kind": "User", "name": format!("owner-{index}")}]);
            json!({
                "apiVersion": "capsule.clastix.io/v1beta2", "kind": "Tenant",
                "metadata": {"name": format!("tenant-{index}")},
                "spec": {"owners": owners, "namespaceOptions": {"quota": 5}},
            })
        });
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(tenants)});
        std::fs::write(sandbox.directory().join("capsule.json"), list.to_string())?;
        std::fs::write(sandbox.directory().join("web.json"), build_deployment("next").to_string())?;

        let mut timings = Vec::new();
        for (name, args, expected_text) in [
            ("`usage` of everything", &["usage"][..], "budget-0"),
            ("`usage` in one namespace", &["usage", "-n", &target_namespace], "budget-0"),
            ("`why` for a Deployment", &["why", "deployment/web", "-n", &target_namespace], "web"),
            (
                "`check --cluster` for one",
                &["check", "--cluster", "-f", "web.json", "-n", &target_namespace],
                "1 ",
            ),
            ("`import` of as many Tenants", &["import", "-f", "capsule.json"], "tenant-0"),
        ] {
            let run = async |_| {
                let mut command = sandbox.build_command(get_plimsoll_binary()?);
                command.arg0(PLIMSOLL_ARG0).args(args).current_dir(sandbox.directory());
                let output =
                    tokio::process::Command::from(command).kill_on_drop(true).output().await?;
                let [stdout, stderr] =
                    [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
                ensure!(
                    stdout.contains(expected_text),
                    "{expected_text:?} is not in the command's output: {stdout}{stderr}"
                );
                Ok(())
            };
            timings.push(measure_median((name, RUN_COUNT), run).await?);
        }
        Ok(timings)
    }
}
