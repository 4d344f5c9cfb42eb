//! `plimsoll-bench soak`: long-running pod churn at the quota limit, under random faults.

mod churn;
mod event_counts;
mod faults;
mod fixture;
mod history;
mod recovery;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::stats::Spread;
use fixture::Fixture;
use history::PodHistory;

/// The maximum ratio of the median memory in the last quarter of the run to that in the second
/// quarter.
const MAX_MEMORY_GROWTH: f64 = 1.15;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How long to churn.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=240))]
    minutes: u64,
    /// Fixes the order of the faults [default: random].
    #[arg(long)]
    seed: Option<u64>,
    /// The directory with the etcd and Kubernetes binaries.
    #[arg(long = "bin-dir", value_name = "DIR")]
    binary_directory: Option<PathBuf>,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..));
    println!("Seed {seed}, {} minutes", args.minutes);
    let fixture = Fixture::build(args.binary_directory).await?;
    let history = PodHistory::start(&fixture).await?;
    let end_time = Instant::now() + Duration::from_secs(60 * args.minutes);
    let scenario = async {
        let (results, faults, memory) = tokio::try_join!(
            churn::run_churn(&fixture, &history, seed, end_time),
            faults::run_faults(&fixture, seed, end_time),
            sample_memory(&fixture, end_time),
        )?;
        println!("Faults: {}", faults.format_counts());
        println!("Responses: {}", results.format_counts());
        let has_reached_limits = history.has_reached_every_limit();
        recovery::check_recovery(&fixture, &history).await?;
        println!("{}", history.format_summary());
        check_memory(&memory)?;
        ensure!(
            has_reached_limits,
            "the run is inconclusive: the churn did not reach every quota's limit"
        );
        Ok(())
    };
    tokio::select! {
        result = scenario => result,
        overshoot = history.watch_pods(&fixture) => overshoot,
    }
}

/// Samples the resident memory in MiB of the replica that is never restarted.
async fn sample_memory(fixture: &Fixture, end_time: Instant) -> Result<Vec<f64>> {
    let (mut samples, mut ticks) = (Vec::new(), tokio::time::interval(Duration::from_secs(5)));
    while ticks.tick().await.into_std() < end_time {
        samples.push(
            fixture.get_long_lived_replica().process().read_memory_usage()?.current as f64
                / f64::from(1 << 20),
        );
    }
    Ok(samples)
}

fn check_memory(samples: &[f64]) -> Result<()> {
    let quarter = |index: usize| {
        let part = &samples[samples.len() * index / 4..samples.len() * (index + 1) / 4];
        Spread::from_samples(part.iter().copied()).context("memory was not sampled")
    };
    let (second, last) = (quarter(1)?, quarter(3)?);
    println!("Resident MiB: {second} in the second quarter, {last} in the last");
    ensure!(
        last.median <= second.median * MAX_MEMORY_GROWTH,
        "the median memory grew from {second} to {last} MiB, by more than a factor of {MAX_MEMORY_GROWTH}"
    );
    Ok(())
}
