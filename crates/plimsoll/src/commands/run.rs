//! `plimsoll run`.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, registry};

use super::async_runtime::wait_for_interrupt;

const EXAMPLES: &str = "\
Examples:
  # In a pod, behind the Service plimsoll in the namespace plimsoll-system
  plimsoll run

  # Outside the cluster, with the API server on the same machine
  plimsoll run --listen 127.0.0.1:9443 --webhook-url https://127.0.0.1:9443

  # With debug logs from the operator, as text
  plimsoll run --log-level info,plimsoll_operator=debug --log-format text";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    options: plimsoll_operator::Options,

    /// What to log: error, warn, info or debug, for all or as in `info,plimsoll_operator=debug`.
    #[arg(long, value_name = "FILTER", default_value = "info", value_parser = parse_log_filter)]
    log_level: Targets,

    /// How to log [default: text on a terminal, else json].
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Json,
    Text,
}

fn parse_log_filter(text: &str) -> Result<Targets> {
    let filter: Targets = text.parse()?;
    // A misspelled level would parse as a module name, and disable all other logs.
    anyhow::ensure!(filter.default_level().is_some(), "expected error, warn, info or debug first");
    // `kube_client` logs every failed request. The operator logs each failure once, with its
    // consequence.
    Ok(filter.with_target("kube_client", tracing_subscriber::filter::LevelFilter::OFF))
}

pub(crate) async fn run(Arguments { options, log_level, log_format }: Arguments) -> Result<()> {
    // Otherwise the pages of a list stay resident for seconds after they are freed.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    let is_terminal = std::io::stderr().is_terminal();
    let log_layer =
        fmt::layer().with_writer(std::io::stderr).with_target(false).with_ansi(is_terminal);
    let log_layer = match log_format {
        Some(LogFormat::Text) => log_layer.boxed(),
        None if is_terminal => log_layer.boxed(),
        _ => log_layer.json().flatten_event(true).boxed(),
    };
    registry().with(log_layer).with(log_level).try_init()?;

    let shutdown = wait_for_interrupt()?;
    let config = kube::Config::infer().await;
    let config = config.context("found no cluster; set KUBECONFIG, or try `plimsoll sandbox`")?;
    plimsoll_operator::run(config, options, shutdown).await
}
