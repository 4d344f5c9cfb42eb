//! `plimsoll-bench check`: compares `plimsoll check` with kubectl's client-side dry runs, and with
//! a tenth of the input.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::{Options, Sandbox};
use tokio::process::Command;

use crate::harness::binary::{PLIMSOLL_ARG0, get_plimsoll_binary};
use crate::stats::Spread;
use crate::table;

const WORKLOADS_PER_NAMESPACE: u32 = 20;
const NAMESPACES_PER_TEAM: u32 = 5;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(900);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many workloads the large input has. The small one has a tenth.
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(10..=100_000))]
    workloads: u32,
    /// How many times to time each command.
    #[arg(long = "rounds", value_name = "ROUNDS", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=20))]
    iteration_count: u16,
    /// The directory with the etcd and Kubernetes binaries.
    #[arg(long = "bin-dir", value_name = "DIR")]
    binary_directory: Option<PathBuf>,
}

/// Renders the namespaces and policies, which only `plimsoll check` reads.
fn render_policies(workload_count: u32) -> String {
    let mut text = String::from(
        "apiVersion: plimsoll.dev/v1alpha1\nkind: OvercommitClass\nmetadata: {name: usual}\n\
         spec: {cpuOvercommit: 0.25, memoryOvercommit: 0.75, isDefault: true}\n",
    );
    for namespace in 0..workload_count.div_ceil(WORKLOADS_PER_NAMESPACE) {
        let team = namespace / NAMESPACES_PER_TEAM;
        let _ = write!(
            text,
            "---
apiVersion: v1
kind: Namespace
metadata: {{name: ns-{namespace}, labels: {{team: team-{team}}}}}
---
apiVersion: v1
kind: LimitRange
metadata: {{name: defaults, namespace: ns-{namespace}}}
spec: {{limits: [{{type: Container, default: {{cpu: 200m, memory: 128Mi}}}}]}}
"
        );
        if namespace % NAMESPACES_PER_TEAM == 0 {
            let _ = write!(
                text,
                "---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalResourceQuota
metadata: {{name: team-{team}}}
spec:
  namespaceSelectors: [{{matchLabels: {{team: team-{team}}}}}]
  quota: {{hard: {{pods: 1000, requests.cpu: 500, requests.memory: 1Ti, limits.memory: 2Ti}}}}
"
            );
        }
    }
    text
}

fn render_workload(index: u32) -> String {
    let kind = if index.is_multiple_of(5) { "StatefulSet" } else { "Deployment" };
    let (namespace, replicas) = (index / WORKLOADS_PER_NAMESPACE, 1 + index % 4);
    format!(
        "---
apiVersion: apps/v1
kind: {kind}
metadata:
  name: app-{index}
  namespace: ns-{namespace}
  labels:
    app: app-{index}
spec:
  replicas: {replicas}
  selector:
    matchLabels:
      app: app-{index}
  template:
    metadata:
      labels:
        app: app-{index}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1.{index}
          ports:
            - containerPort: 8080
          env:
            - name: MODE
              value: production
          readinessProbe:
            httpGet:
              path: /ready
              port: 8080
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
            limits:
              cpu: \"1\"
              memory: 1Gi
        - name: proxy
          image: example.invalid/proxy:2
"
    )
}

/// Returns the run time of `command` in seconds. Fails unless its output contains `expected_text`,
/// which shows that it read the whole input.
async fn time_command(mut command: Command, expected_text: &str) -> Result<f64> {
    let start = Instant::now();
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(COMMAND_TIMEOUT, output)
        .await
        .with_context(|| format!("the command timed out after {COMMAND_TIMEOUT:?}"))??;
    let (elapsed, stdout) = (start.elapsed(), String::from_utf8_lossy(&output.stdout));
    ensure!(
        output.status.success() && stdout.contains(expected_text),
        "expected success and {expected_text:?} in the output, got {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(elapsed.as_secs_f64())
}

async fn time_check(directory: &Path, workload_count: u32) -> Result<f64> {
    let mut command = Command::new(get_plimsoll_binary()?);
    let files =
        [format!("policies-{workload_count}.yaml"), format!("workloads-{workload_count}.yaml")];
    command.arg0(PLIMSOLL_ARG0).args(["check", "-f"]).args(files).current_dir(directory);
    time_command(command, &format!("with {workload_count} workload")).await
}

async fn time_kubectl(sandbox: &Sandbox, args: &[&str], workload_count: u32) -> Result<f64> {
    let mut command =
        Command::from(sandbox.build_command(sandbox.binaries().directory().join("kubectl")));
    command.args(args).args([
        "--dry-run=client",
        "-f",
        &format!("workloads-{workload_count}.yaml"),
    ]);
    command.current_dir(sandbox.directory());
    time_command(command, &format!("/app-{} created", workload_count - 1)).await
}

pub(crate) async fn run(
    Args { workloads: large_count, iteration_count, binary_directory }: Args,
) -> Result<()> {
    let options = Options {
        binary_directory,
        node_count: 0,
        essential_controllers_only: true,
        ..Options::default()
    };
    let (sandbox, small_count) = (Sandbox::start(options).await?, large_count / 10);
    let directory = sandbox.directory();
    for workload_count in [small_count, large_count] {
        std::fs::write(
            directory.join(format!("policies-{workload_count}.yaml")),
            render_policies(workload_count),
        )?;
        std::fs::write(
            directory.join(format!("workloads-{workload_count}.yaml")),
            (0..workload_count).map(render_workload).collect::<String>(),
        )?;
    }
    // Warms kubectl's discovery and schema caches.
    time_kubectl(&sandbox, &["apply"], small_count).await?;
    let mut times = Vec::new();
    for iteration in 1..=iteration_count {
        let measurements = [
            time_check(directory, small_count).await?,
            time_check(directory, large_count).await?,
            time_kubectl(&sandbox, &["apply"], large_count).await?,
            time_kubectl(&sandbox, &["create", "--validate=false"], large_count).await?,
        ];
        eprintln!("round {iteration}: {measurements:.3?} s");
        times.push(measurements);
    }

    let compute_spread = |metric: &dyn Fn(&[f64; 4]) -> f64| {
        Spread::from_samples(times.iter().map(metric)).context("no iteration was measured")
    };
    let (speedup, scaling_factor) =
        (compute_spread(&|it| it[2] / it[1])?, compute_spread(&|it| it[1] / it[0])?);
    let format_status = |is_met: bool| String::from(if is_met { "met" } else { "missed" });
    let targets = [
        ["Measure", "Target", "Measured", "Verdict"].map(String::from),
        [
            "kubectl apply against check".into(),
            "at least 5".into(),
            speedup.to_string(),
            format_status(speedup.median >= 5.0),
        ],
        [
            format!("{large_count} workloads against {small_count}"),
            "at most 12".into(),
            scaling_factor.to_string(),
            format_status(scaling_factor.median <= 12.0),
        ],
    ];
    let mut rows = vec![["Command", "Workloads", "Milliseconds"].map(String::from)];
    let commands = [
        ("plimsoll check", small_count),
        ("plimsoll check", large_count),
        ("kubectl apply --dry-run=client", large_count),
        ("kubectl create --dry-run=client --validate=false", large_count),
    ];
    for (index, (command, workload_count)) in commands.into_iter().enumerate() {
        rows.push([
            command.into(),
            workload_count.to_string(),
            compute_spread(&|it| it[index] * 1000.0)?.to_string(),
        ]);
    }
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    println!(
        "\nA {build} build, {iteration_count} rounds.\n\n{}\n{}",
        table::render_table(&targets),
        table::render_table(&rows)
    );
    Ok(())
}
