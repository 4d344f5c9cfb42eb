//! `plimsoll check`: whether manifests are valid and fit their limits, before they are applied.

mod kind_flags;
mod kustomize;
#[cfg(test)]
mod tests;
mod text;

use std::path::PathBuf;

use anyhow::Result;
use plimsoll_analysis::check::{
    build_live_model, build_offline_model, compile_live_model, evaluate_model,
};

use super::async_runtime::block_on;
use super::connection::ConnectionFlags;
use super::output::OutputFlags;
use crate::terminal::start_spinner;
use kind_flags::KindFlags;

const EXAMPLES: &str = "\
Examples:
  # Check policies and workloads together, with no cluster
  plimsoll check -f policies/ -f app.yaml -n shop-dev

  # Check a chart against the cluster's limits and usage, and fail on warnings
  helm template shop ./chart | plimsoll check -f - --cluster -n shop-dev --strict

  # Check a kustomization
  plimsoll check -k overlays/prod --cluster

  # Count the pods of a kind that has no pod template
  plimsoll check -f db.yaml --cluster \\
    --count-kind Cluster.postgresql.cnpg.io:replicas=.spec.instances,resources=.spec.resources";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Files or directories of manifests, or - for standard input. May be repeated.
    #[arg(short, long = "filename", value_name = "PATH", required_unless_present = "kustomize", num_args = 1..)]
    files: Vec<PathBuf>,

    /// A kustomization directory, rendered with kubectl or kustomize. May be repeated, and combined
    /// with -f.
    #[arg(short, long, value_name = "DIR")]
    kustomize: Vec<PathBuf>,

    /// Read subdirectories too.
    #[arg(short = 'R', long)]
    recursive: bool,

    /// Start from the cluster's policies and usage. Nothing is written.
    #[arg(long)]
    cluster: bool,

    /// How many nodes each DaemonSet runs on [default: the matching Nodes in the
    /// input or the cluster].
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,

    /// The namespace that Plimsoll runs in, which is exempt. A cluster reports its own [default:
    /// plimsoll-system].
    #[arg(long, value_name = "NAME", conflicts_with = "cluster")]
    plimsoll_namespace: Option<String>,

    /// Fail on warnings too, such as a workload that no limit applies to or that cannot be counted.
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    kinds: KindFlags,

    #[command(flatten)]
    connection: ConnectionFlags,
}

/// Returns whether the check passes.
pub(crate) fn run(arguments: Arguments) -> Result<bool> {
    let Arguments {
        files,
        kustomize,
        kinds,
        recursive,
        cluster,
        nodes,
        plimsoll_namespace,
        strict,
        output,
        connection,
    } = arguments;
    connection.ensure_cluster_mode(cluster)?;
    // Otherwise the buffers that reading frees stay resident while the model is built.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    let spinner = start_spinner("Reading the manifests");
    let mut manifests =
        if files.is_empty() { Vec::new() } else { plimsoll_manifest::read(&files, recursive)? };
    for directory in &kustomize {
        manifests.extend(kustomize::render_directory(directory)?);
    }
    drop(spinner);
    let workload_kinds = kinds.into_rules();
    let mut model = if cluster {
        block_on(async {
            let session = connection.open_session_with_spinner().await?;
            let mut model = build_live_model(manifests, &session).await?;
            model.workload_kinds = workload_kinds;
            compile_live_model(&mut model, &session).await.map(|()| model)
        })?
    } else {
        let mut model =
            build_offline_model(manifests, connection.namespace.as_deref().unwrap_or("default"));
        (model.operator_namespace, model.workload_kinds) = (plimsoll_namespace, workload_kinds);
        model.compile_offline();
        model
    };
    model.node_count = nodes.map(Into::into);
    let report = evaluate_model(&mut model, strict)?;
    output.print_report(&report, text::write_report)?;
    // The process is about to exit, so dropping each object would only take time.
    std::mem::forget(model);
    Ok(report.passes)
}
