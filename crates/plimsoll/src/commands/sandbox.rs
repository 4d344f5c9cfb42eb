//! `plimsoll sandbox`: a local cluster that runs Plimsoll's chart.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use include_dir::{Dir, include_dir};
use plimsoll_sandbox::{BINARY_DIRECTORY_VARIABLE, Options, Replica, Sandbox, Tool};

use super::async_runtime::wait_for_interrupt;
use crate::terminal::{eprint, print, quote_shell_word};

/// Embedded, so that an installed binary needs no checkout.
static CHART: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../charts/plimsoll");

const EXAMPLES: &str = "\
Examples:
  # A cluster with the chart installed and tenancy on
  plimsoll sandbox

  # Set a value of the chart
  plimsoll sandbox --set tenancy.enabled=false

  # A cluster with nothing installed
  plimsoll sandbox --empty";

#[derive(clap::Args)]
pub struct BinaryFlags {
    /// Directory with etcd, kubectl, kube-apiserver, kube-controller-manager, kube-scheduler and helm
    /// [default: install them once into your cache].
    #[arg(long, value_name = "DIR", env = BINARY_DIRECTORY_VARIABLE, hide_env_values = true)]
    bin_dir: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    programs: BinaryFlags,

    /// Set a value of the chart, as with helm. tenancy.enabled is true here. May be repeated.
    #[arg(long = "set", value_name = "KEY=VALUE")]
    values: Vec<String>,

    /// Install nothing, so that you can install the chart yourself. It needs no image here.
    #[arg(long, conflicts_with = "values")]
    empty: bool,
}

/// Starts a cluster, runs `work` on it, and stops it. Calls `on_replica_started` for each replica.
pub(crate) async fn with_cluster(
    BinaryFlags { bin_dir }: BinaryFlags,
    on_replica_started: &dyn Fn(&str, &Replica),
    work: impl AsyncFnOnce(&Sandbox) -> Result<()>,
) -> Result<()> {
    print("Starting etcd, the API server, controllers, a scheduler and a simulated node...\n")?;
    let options =
        Options { binary_directory: bin_dir, runs_replicas_locally: true, ..Options::default() };
    let (sandbox, binary) = (Sandbox::start(options).await?, std::env::current_exe()?);
    fs::create_dir(get_tools_directory(&sandbox))?;
    for (name, program) in [
        ("helm", &sandbox.binaries().locate_helm().await?),
        ("kubectl", &sandbox.binaries().path(Tool::Kubectl)),
        ("plimsoll", &binary),
        ("kubectl-plimsoll", &binary),
    ] {
        symlink(program, get_tools_directory(&sandbox).join(name))?;
    }
    tokio::select! {
        Err(error) = sandbox.run_replicas(&binary, on_replica_started) => Err(error),
        result = work(&sandbox) => result,
    }
}

/// The directory with links to kubectl, helm and this program.
pub(crate) fn get_tools_directory(sandbox: &Sandbox) -> PathBuf {
    sandbox.directory().join("bin")
}

/// Extracts the embedded `files` to the directory `name` in the sandbox.
pub(crate) fn extract_files(files: &Dir<'_>, sandbox: &Sandbox, name: &str) -> Result<PathBuf> {
    let directory = sandbox.directory().join(name);
    fs::create_dir_all(&directory)?;
    files.extract(&directory)?;
    Ok(directory)
}

pub(crate) async fn install_chart(sandbox: &Sandbox, values: &[String]) -> Result<()> {
    print("Installing the chart...\n")?;
    let chart = extract_files(&CHART, sandbox, "charts/plimsoll")?;
    let chart = chart.to_string_lossy();
    let mut args = vec!["install", "plimsoll", &chart, "--namespace=plimsoll-system"];
    args.extend(["--create-namespace", "--wait", "--set=tenancy.enabled=true"]);
    args.extend(values.iter().flat_map(|value| ["--set", value]));
    sandbox.run_helm(&args).await.map(drop)
}

fn format_instructions(sandbox: &Sandbox) -> String {
    let quoted = |path: &Path| quote_shell_word(&path.to_string_lossy());
    format!(
        "\nReady. For kubectl, helm and plimsoll, run this in another terminal:\n\n  \
         export KUBECONFIG={} PATH={}:\"$PATH\"\n\n\
         Ctrl-C stops the cluster and deletes its data.\n",
        quoted(sandbox.kubeconfig()),
        quoted(&get_tools_directory(sandbox)),
    )
}

pub(crate) async fn run(Arguments { programs, values, empty }: Arguments) -> Result<()> {
    let serve = async |sandbox: &Sandbox| {
        if !empty {
            install_chart(sandbox, &values).await?;
        }
        print(&format_instructions(sandbox))?;
        std::future::pending().await
    };
    let on_replica_started = |pod: &str, replica: &Replica| {
        let (metrics, log) =
            (replica.get_metrics_address(), replica.process().log_path().display());
        eprint(&format!("Pod {pod}: metrics at https://{metrics}/metrics, log in {log}\n"));
    };
    tokio::select! {
        () = wait_for_interrupt()? => Ok(()),
        error = with_cluster(programs, &on_replica_started, serve) => error,
    }
}
