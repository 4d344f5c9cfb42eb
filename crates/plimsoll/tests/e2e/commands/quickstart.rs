//! The commands of the quick start: `demo`, `sandbox`, `crds` and `run`.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use plimsoll_sandbox::{
    Balancer, Options, Process, Replica, Sandbox, TempDirectory, build_local_command,
};
use rustix::process::{Pid, Signal, kill_process};

use super::console_samples::parse_samples;
use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        async_test!(the_demo_prints_the_documented_samples),
        async_test!(the_walkthrough_prints_the_documented_samples),
        async_test!(the_sandbox_runs_until_sigint_and_cleans_up),
        async_test!(run_reports_missing_prerequisites_and_starts_when_they_exist),
    ]
}

/// Runs the binary in `directory`, outside the checkout, as an installed binary runs.
fn spawn_plimsoll(directory: &TempDirectory, args: &[&str]) -> Result<Process> {
    let mut command = build_local_command(BINARY);
    command.args(args).current_dir(directory.path());
    Process::spawn("plimsoll", command, directory.path().join("output"))
}

async fn wait_for_output(process: &Process) -> Result<String> {
    let status = process.wait(WAIT_TIMEOUT * 3).await?;
    ensure!(status.success(), process.build_error_with_log(status));
    Ok(fs::read_to_string(process.log_path())?)
}

async fn the_demo_prints_the_documented_samples() -> Result<()> {
    let (directory, _cpu_permit) = (TempDirectory::new()?, acquire_exclusive_cpu().await?);
    let output = wait_for_output(&spawn_plimsoll(&directory, &["demo"])?).await?;
    for expected in [
        "requests.cpu 10/10 (100%)",
        "exceeded quota: Tenant/store, namespaces: requested=1",
        "Granted requests.nvidia.com/gpu=6",
        "Waiting: the pool is short of requests.nvidia.com/gpu: requested=4, available=2",
        "1500m   300m",
        "exceeded quota: CustomQuota/store-dev/replicas, total: requested=3, used=3",
    ] {
        ensure_contains(&output, expected)?;
    }
    for page in ["README.md", "docs/advice.md", "docs/check.md", "docs/usage.md", "docs/why.md"] {
        let page = fs::read_to_string(format!("{REPOSITORY_ROOT}/{page}"))?;
        assert!(!parse_samples(&page).is_empty());
        for sample in parse_samples(&page) {
            ensure_contains(&output, sample.command)?;
            sample.ensure_printed(&output, &output)?;
        }
    }
    Ok(())
}

/// A `plimsoll sandbox` process, and the `export` line that it prints for a second shell.
struct Terminal {
    sandbox: Process,
    export: String,
    directory: TempDirectory,
}

impl Terminal {
    async fn open(args: &[&str]) -> Result<Self> {
        let (directory, _cpu_permit) = (TempDirectory::new()?, acquire_shared_cpu().await?);
        let sandbox = spawn_plimsoll(&directory, args)?;
        let is_ready = || async { Ok(sandbox.read_log_tail().contains("Ctrl-C")) };
        sandbox.wait_ready(WAIT_TIMEOUT * 3, is_ready).await?;
        let output = sandbox.read_log_tail();
        let export = output.lines().find(|line| line.contains("export KUBECONFIG="));
        Ok(Self { export: export.context("no kubeconfig was printed")?.into(), sandbox, directory })
    }

    /// Runs `line` in a shell in the checkout, and returns stdout and stderr interleaved.
    async fn run(&self, line: &str) -> Result<String> {
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell
            .args(["-c", &format!("exec 2>&1; {}; {line}", self.export)])
            .current_dir(REPOSITORY_ROOT);
        shell.env_clear().env("HOME", self.directory.path()).env("PATH", "/usr/bin:/bin");
        shell.env("CHART", "crates/plimsoll/tests/small-chart").kill_on_drop(true);
        Ok(String::from_utf8(shell.output().await?.stdout)?)
    }
}

async fn the_walkthrough_prints_the_documented_samples() -> Result<()> {
    let terminal = Terminal::open(&["sandbox", "--empty"]).await?;
    let page = fs::read_to_string(format!("{REPOSITORY_ROOT}/docs/walkthrough.md"))?;
    let (mut transcript, samples) = (String::new(), parse_samples(&page));
    assert!(samples.len() > 20);
    for sample in samples {
        // Statuses and RoleBindings are written asynchronously, so each command is retried.
        let run_sample = async || {
            let output = terminal.run(sample.command).await?;
            log_line!("$ {}\n{output}", sample.command);
            sample.ensure_printed(&output, &transcript).map(|()| output)
        };
        let output = wait_until_with_timeout(WAIT_TIMEOUT * 2, run_sample).await?;
        transcript += &output;
    }
    Ok(())
}

fn list_child_processes(process: &Process) -> Result<Vec<String>> {
    let mut children = Vec::new();
    for thread in fs::read_dir(format!("/proc/{}/task", process.pid()))? {
        let child_ids = fs::read_to_string(thread?.path().join("children")).unwrap_or_default();
        children.extend(child_ids.split_whitespace().map(|pid| format!("/proc/{pid}")));
    }
    Ok(children)
}

async fn the_sandbox_runs_until_sigint_and_cleans_up() -> Result<()> {
    let terminal = Terminal::open(&["sandbox", "--set", "replicas=1"]).await?;
    let (sandbox, kubeconfig) = (&terminal.sandbox, terminal.run("printf %s $KUBECONFIG").await?);
    assert!(Path::new(&kubeconfig).exists());
    ensure_contains(&terminal.run("kubectl get deployment -n plimsoll-system").await?, " 1/1 ")?;
    let create =
        format!("echo '{}' | kubectl create -f -", build_quota("shop").hard("pods", -1).json);
    wait_until(async || ensure_contains(&terminal.run(&create).await?, "is negative")).await?;

    let children = list_child_processes(sandbox)?;
    assert!(children.len() >= 5, "a control plane and a replica should run: {children:?}");
    kill_process(Pid::from_raw(sandbox.pid().try_into()?).context("no pid")?, Signal::INT)?;
    wait_for_output(sandbox).await?;
    for path in children.into_iter().chain([kubeconfig]) {
        assert!(!Path::new(&path).exists(), "{path} still exists");
    }
    Ok(())
}

async fn run_reports_missing_prerequisites_and_starts_when_they_exist() -> Result<()> {
    let (directory, cpu_permit) = (TempDirectory::new()?, acquire_shared_cpu().await?);
    let options = Options { node_count: 0, essential_controllers_only: true, ..Options::default() };
    let sandbox = Sandbox::start(options).await?;
    drop(cpu_permit);
    let balancer = Balancer::bind((Ipv4Addr::LOCALHOST, 0).into()).await?;
    let url = format!("https://{}", balancer.address());
    let replica = Replica::spawn(BINARY, sandbox.kubeconfig(), &["--webhook-url", &url])?;
    balancer.set_backends([replica.address()])?;

    let expected_hint = "is missing; install it with: plimsoll crds | kubectl apply -f -";
    wait_until(async || ensure_contains(&replica.probe_readiness().await?.text(), expected_hint))
        .await?;
    assert_eq!(
        (replica.probe_readiness().await?.code, replica.probe_liveness().await?.code),
        (503, 200)
    );
    ensure_contains(&replica.process().read_log_tail(), expected_hint)?;

    let crds = wait_for_output(&spawn_plimsoll(&directory, &["crds"])?).await?;
    sandbox.run_kubectl_with_input(&["apply", "-f", "-"], &crds).await?;
    let expected_hint = "the Namespace plimsoll-system does not exist; create it";
    wait_until(async || ensure_contains(&replica.process().read_log_tail(), expected_hint)).await?;
    sandbox.create_namespace(NAMESPACE, &[]).await?;
    replica.wait_ready().await?;

    let api = ApiClient::new(sandbox.client());
    api.create(&build_quota("all").hard("pods", 0).with("spec/namespaceSelectors", json!([{}])))
        .await?;
    sandbox.run_kubectl(&["wait", "grq/all", "--for=condition=Ready", "--timeout=60s"]).await?;
    api.try_create(&build_pod("default")).await?.ensure_denied("exceeded quota: all")?;
    assert!(replica.stop().await?.success());
    Ok(())
}
