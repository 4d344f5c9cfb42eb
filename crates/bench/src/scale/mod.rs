//! `plimsoll-bench scale`: runs every feature together, up to the largest cluster that Kubernetes
//! supports.

mod dataset;
mod operations;
mod seed_pods;
mod trial;

use std::time::Duration;

use anyhow::Result;
use plimsoll_sandbox::Binaries;

use crate::comparison::{Comparison, TrialResults};
use crate::harness::capsule::Capsule;
use crate::table;
use seed_pods::PODS_PER_NAMESPACE;
use trial::{Measurements, PlimsollMeasurements};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The numbers of namespaces to run with. Each ten have 150 pods, two quotas and a Tenant.
    #[arg(long, value_delimiter = ',', default_value = "1000,10000", value_parser = clap::value_parser!(u16).range(10..=10_000))]
    namespaces: Vec<u16>,
    /// Skip Capsule in trials with more than this many namespaces.
    #[arg(long, default_value_t = 1000, value_name = "N")]
    capsule_up_to: u16,
    /// The timeout for a contender to converge, in seconds.
    #[arg(long = "cut-off", value_name = "CUT_OFF", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout_seconds: u64,
    #[command(flatten)]
    comparison: Comparison,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let (mut trials, max_duration) =
        (TrialResults::new(), Duration::from_secs(args.timeout_seconds));
    let run_trial = async |binaries: &Binaries, capsule: Option<Capsule>, namespaces: usize| {
        trial::run_trial(binaries, capsule, namespaces / 10 * 10, max_duration).await
    };
    let result = args
        .comparison
        .run_trials((&args.namespaces, args.capsule_up_to), &mut trials, run_trial)
        .await;
    println!("\n{}\n{}", format_report(&trials), format_operation_report(&trials));
    result
}

fn format_report(trials: &TrialResults<Measurements>) -> String {
    let header = [
        "Pods",
        "Contender",
        "Converged, s",
        "Peak MiB",
        "Writes when idle",
        "Start to ready, s",
        "Plain list, s",
        "Writes of a restart",
        "Peak MiB after a relist",
        "Quota review, µs",
        "Overcommit review, µs",
    ];
    let format_seconds = |time: Duration| format!("{:.1}", time.as_secs_f64());
    let format_mebibytes = |bytes: u64| format!("{:.0}", bytes as f64 / f64::from(1 << 20));
    let rows = trials.iter().map(|(name, namespaces, measurements)| {
        let plimsoll_cell = |cell: &dyn Fn(&PlimsollMeasurements) -> String| {
            measurements.plimsoll.as_ref().map(cell).unwrap_or_default()
        };
        let prefix = if measurements.is_timed_out { "more than " } else { "" };
        [
            (namespaces * PODS_PER_NAMESPACE).to_string(),
            name.to_string(),
            format!("{prefix}{}", format_seconds(measurements.convergence_time)),
            format_mebibytes(measurements.peak_bytes),
            plimsoll_cell(&|it| it.idle_writes.to_string()),
            plimsoll_cell(&|it| format_seconds(it.start_to_ready)),
            plimsoll_cell(&|it| format_seconds(it.baseline_list_time)),
            plimsoll_cell(&|it| it.restart_writes.to_string()),
            plimsoll_cell(&|it| format_mebibytes(it.relist_peak_bytes)),
            plimsoll_cell(&|it| format!("{:.0}", it.review_micros[0])),
            plimsoll_cell(&|it| format!("{:.0}", it.review_micros[1])),
        ]
    });
    table::render_table(&Vec::from_iter([header.map(String::from)].into_iter().chain(rows)))
}

fn format_operation_report(trials: &TrialResults<Measurements>) -> String {
    let header = ["What is timed", "Pods", "Median, ms"].map(String::from);
    let mut rows = Vec::new();
    for (_, namespaces, measurements) in trials {
        let timings =
            measurements.plimsoll.iter().flat_map(|plimsoll| &plimsoll.operations).enumerate();
        rows.extend(timings.map(|(index, (name, time))| {
            let pods = namespaces * PODS_PER_NAMESPACE;
            (index, [name.to_string(), pods.to_string(), format!("{time:.1}")])
        }));
    }
    rows.sort_by_key(|(index, _)| *index);
    table::render_table(&Vec::from_iter(
        [header].into_iter().chain(rows.into_iter().map(|(_, row)| row)),
    ))
}
