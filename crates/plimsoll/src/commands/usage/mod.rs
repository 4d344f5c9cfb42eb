//! `plimsoll usage`: the utilization of quotas, pools and Tenants, and their largest consumers.

#[cfg(test)]
mod tests;
mod text;

use std::cmp::Ordering;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use plimsoll_analysis::session::{Session, is_forbidden};
use plimsoll_analysis::usage::{Policy, Query, Report};

use super::connection::ConnectionFlags;
use super::output::{Format, OutputFlags};
use crate::terminal::text_writer::TextWriter;
use crate::terminal::{eprint, start_spinner};
use text::Layout;

const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const EXAMPLES: &str = "\
Examples:
  # One row for each policy in the cluster, the fullest first
  plimsoll usage

  # Every limit of one namespace, and the workloads that use the most
  plimsoll usage -n shop-dev

  # A Tenant and its budgets
  plimsoll usage tenant shop

  # The policies with a label, with more columns
  plimsoll usage -l department=retail -o wide --sort-by name";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Show only the policies with this name, or of this kind. KIND/NAME gives both.
    #[arg(value_name = "KIND_OR_NAME")]
    target: Option<String>,

    /// The name, if the first argument is a kind.
    name: Option<String>,

    /// Show the whole cluster [default: yes without -n, if you may list the policies].
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Show only the policies in the cluster whose labels match, and the budgets of such Tenants.
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,

    /// The order of the policies [default: utilization, and kind for json and yaml].
    #[arg(long, value_name = "KEY")]
    sort_by: Option<SortKey>,

    /// Print the usage again whenever it changes.
    #[arg(short, long)]
    watch: bool,

    /// Print more columns, or a machine-readable format [default: text].
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<OutputFormat>,

    #[command(flatten)]
    connection: ConnectionFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Wide,
    Json,
    Yaml,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum SortKey {
    #[default]
    Utilization,
    Name,
    Kind,
    Namespaces,
}

impl SortKey {
    /// Ties keep their order, which is by kind and then by name.
    fn compare(self, left: &Policy, right: &Policy) -> Ordering {
        match self {
            Self::Utilization => right.get_utilization().total_cmp(&left.get_utilization()),
            Self::Name => (&left.namespace, &left.name).cmp(&(&right.namespace, &right.name)),
            Self::Kind => left.kind.cmp(&right.kind),
            Self::Namespaces => right.namespace_count.cmp(&left.namespace_count),
        }
    }
}

impl Arguments {
    fn to_query(&self) -> Result<Query<'_>> {
        let target = self.target.as_deref();
        let (kind, name) = match (target.and_then(|it| it.split_once('/')), self.name.as_deref()) {
            (Some((kind, name)), None) => (Some(kind), Some(name)),
            (_, None) => (None, target),
            (_, name) => (target, name),
        };
        let is_cluster_wide = self.all_namespaces || self.connection.namespace.is_none();
        let selector = self.selector.as_deref();
        ensure!(
            is_cluster_wide || selector.is_none(),
            "-l selects in the whole cluster, so it takes no -n"
        );
        Ok(Query { is_cluster_wide, kind, name, selector })
    }

    /// Returns `None` for text.
    fn get_format(&self) -> Option<Format> {
        match self.output? {
            OutputFormat::Json => Some(Format::Json),
            OutputFormat::Yaml => Some(Format::Yaml),
            OutputFormat::Wide => None,
        }
    }

    async fn read_sorted_report(&self, query: &mut Query<'_>, session: &Session) -> Result<Report> {
        let (mut report, is_text) =
            (query.read_report(session).await?, self.get_format().is_none());
        if let Some(key) = self.sort_by.or(is_text.then(SortKey::default)) {
            report.policies.sort_by(|left, right| key.compare(left, right));
        }
        if self.sort_by.is_none() && is_text && !is_summary(query) {
            report.policies.sort_by_key(|policy| !policy.limits_workloads());
        }
        Ok(report)
    }
}

fn is_summary(query: &Query<'_>) -> bool {
    query.is_cluster_wide && query.name.is_none()
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let mut query = arguments.to_query()?;
    let session = arguments.connection.open_session().await?;
    let spinner = start_spinner("Reading the policies");
    let may_fall_back =
        query.is_cluster_wide && !arguments.all_namespaces && query.selector.is_none();
    let mut report = match arguments.read_sorted_report(&mut query, &session).await {
        Err(error) if may_fall_back && is_forbidden(&error) => {
            query.is_cluster_wide = false;
            arguments.read_sorted_report(&mut query, &session).await.map_err(|error| {
                match is_forbidden(&error) {
                    true => error.context("name one of your namespaces with -n"),
                    false => error,
                }
            })?
        }
        other => other?,
    };
    drop(spinner);
    let layout = Layout {
        is_summary: is_summary(&query),
        is_wide: arguments.output == Some(OutputFormat::Wide),
    };
    let write_text =
        |report: &Report, writer: &mut TextWriter| text::write_report(report, layout, writer);
    let output = OutputFlags { format: arguments.get_format() };
    if !arguments.watch {
        let is_empty = report.policies.is_empty() && report.orphaned_namespaces.is_empty();
        if let Some(name) = query.name.filter(|_| is_empty) {
            let scope = report.namespace.map_or_default(|it| format!(" for namespace {it}"));
            let prefix = query.kind.map_or_default(|kind| format!("{kind}/"));
            bail!("no quota, pool or tenant{scope} is named {prefix}{name}");
        }
        return output.print_report(&report, write_text);
    }
    let mut last_error = None;
    while output.reprint_report(&report, write_text)? {
        report = loop {
            tokio::time::sleep(REFRESH_INTERVAL).await;
            match arguments
                .read_sorted_report(&mut query, &session)
                .await
                .map_err(|error| format!("{error:#}"))
            {
                Ok(next) if last_error.take().is_some() || next != report => break next,
                Err(message) if last_error.as_ref() != Some(&message) => {
                    eprint(&format!("error: {message}; the usage is stale, retrying\n"));
                    last_error = Some(message);
                }
                _ => {}
            }
        };
    }
    Ok(())
}
