//! `plimsoll why`: why a workload has fewer pods than desired, or why a claim is pending.

mod text;

use anyhow::{Result, bail, ensure};
use plimsoll_analysis::explain::explain_object;

use super::connection::ConnectionFlags;
use super::output::OutputFlags;

const EXAMPLES: &str = "\
Examples:
  # A workload that lacks pods, or a Job that failed
  plimsoll why deploy/web -n shop-dev
  plimsoll why job migrate

  # A pod or an autoscaler, together with its workload
  plimsoll why pod/web-6d4cf56db6-x2l9q
  plimsoll why hpa/web

  # A custom kind, through the objects that it owns
  plimsoll why clusters.postgresql.cnpg.io/db

  # The policies and keys that are short, for a script
  plimsoll why deploy/web -o json | jq '.causes[] | {policy, shortfalls}'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A workload of any kind, a pod, a HorizontalPodAutoscaler or a ResourcePoolClaim, such as
    /// deploy/web or claim/burst.
    #[arg(value_name = "KIND/NAME")]
    object: String,

    /// The name, if the first word is only a kind.
    name: Option<String>,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    connection: ConnectionFlags,
}

pub(crate) async fn run(Arguments { object, name, output, connection }: Arguments) -> Result<()> {
    let (kind_name, name) = match (object.split_once('/'), &name) {
        (Some(both), None) => both,
        (None, Some(name)) => (object.as_str(), name.as_str()),
        _ => bail!("name one object as KIND/NAME, such as deploy/web"),
    };
    let report =
        explain_object(&connection.open_session_with_spinner().await?, kind_name, name).await?;
    output.print_report(&report, text::write_report)?;
    ensure!(!report.lacks_limits, "the limits were not evaluated, as Plimsoll is not responding");
    Ok(())
}
