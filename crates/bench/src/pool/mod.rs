//! `plimsoll-bench pools`: measures the convergence time of claims, and the cost of a small change
//! afterwards.

mod trial;

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use plimsoll_sandbox::Binaries;

use crate::comparison::{Comparison, TrialResults};
use crate::table;
use trial::{CLAIMS_PER_NAMESPACE, Measurements};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The numbers of namespaces to run with. Each has five claims.
    #[arg(long, value_delimiter = ',', default_value = "20,200,600", value_parser = clap::value_parser!(u16).range(2..800))]
    namespaces: Vec<u16>,
    /// Skip Capsule in trials with more than this many namespaces.
    #[arg(long, default_value_t = 200, value_name = "N")]
    capsule_up_to: u16,
    /// The timeout for the claims to converge, in seconds.
    #[arg(long = "cut-off", value_name = "CUT_OFF", default_value_t = 90, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout_seconds: u64,
    #[command(flatten)]
    comparison: Comparison,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let (mut report, max_duration) = (Report::default(), Duration::from_secs(args.timeout_seconds));
    let run_trial = async |binaries: &Binaries, capsule, namespaces| {
        trial::run_trial(binaries, capsule, namespaces, max_duration).await
    };
    let result = args
        .comparison
        .run_trials((&args.namespaces, args.capsule_up_to), &mut report.0, run_trial)
        .await;
    println!("\n{report}");
    result
}

#[derive(Default)]
struct Report(TrialResults<Measurements>);

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = [
            "Claims",
            "Namespaces",
            "Contender",
            "Created, s",
            "Settled, s",
            "Times Plimsoll's",
            "Writes for a claim",
            "Reconciles for a pod",
            "Calls for a pod",
        ];
        let mut rows = vec![header.map(String::from)];
        let mut baseline = None;
        for (name, namespaces, measurements) in &self.0 {
            let Measurements {
                creation_time,
                convergence_time,
                is_timed_out,
                claim_writes,
                pod_reconciles,
                pod_calls,
            } = measurements;
            if *name == "plimsoll" {
                baseline = (!is_timed_out).then_some(*convergence_time);
            }
            let prefix = if *is_timed_out { "more than " } else { "" };
            let format_count =
                |metric: &Option<f64>| metric.map_or("not idle".into(), |it| it.to_string());
            rows.push([
                (namespaces * CLAIMS_PER_NAMESPACE).to_string(),
                namespaces.to_string(),
                name.to_string(),
                format!("{:.1}", creation_time.as_secs_f64()),
                format!("{prefix}{:.1}", convergence_time.as_secs_f64()),
                baseline
                    .map(|baseline| {
                        format!("{prefix}{:.1}", convergence_time.div_duration_f64(baseline))
                    })
                    .unwrap_or_default(),
                format_count(claim_writes),
                format_count(pod_reconciles),
                format_count(pod_calls),
            ]);
        }
        formatter.write_str(&table::render_table(&rows))
    }
}
