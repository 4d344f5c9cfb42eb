//! Runs a benchmark's trials for several iterations, and prints the report.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::measurements::Measurements;
use super::report::Report;
use super::report::sample::{Sample, SampleKey};
use super::report::targets::Target;

const MAX_WINDOW_SECONDS: f64 = 30.0;

#[derive(clap::Args)]
pub(crate) struct IterationOptions {
    /// How many times to measure each contender in each case.
    #[arg(long = "rounds", value_name = "ROUNDS", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=100))]
    iteration_count: u16,
    /// The length of each timed window, in seconds.
    #[arg(long, default_value = "1.5", value_parser = parse_window)]
    pub(crate) duration: Duration,
    /// Print the results as JSON. The tables then go to standard error.
    #[arg(long)]
    json: bool,
    /// The directory with the etcd and Kubernetes binaries.
    #[arg(long = "bin-dir", value_name = "DIR")]
    pub(crate) binary_directory: Option<PathBuf>,
}

fn parse_window(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!(
        (0.01..=MAX_WINDOW_SECONDS).contains(&seconds),
        "must be from 0.01 to {MAX_WINDOW_SECONDS}"
    );
    Ok(Duration::from_secs_f64(seconds))
}

impl IterationOptions {
    /// `plan` has the subjects to run in each case.
    pub(crate) async fn run_iterations<C: SampleKey, S: SampleKey>(
        &self,
        plan: &[(C, Vec<S>)],
        samples: &mut Vec<Sample<C, S>>,
        run_trial: impl AsyncFn(C, S) -> Result<Measurements>,
    ) -> Result<()> {
        for iteration in 1..=usize::from(self.iteration_count) {
            for &(case, ref subjects) in plan {
                // The order rotates, so that no subject always runs first or after the same
                // subject.
                for &subject in subjects.iter().cycle().skip(iteration - 1).take(subjects.len()) {
                    let (label, start) =
                        (format!("round {iteration}, {case}, {subject}"), Instant::now());
                    let measurements = run_trial(case, subject).await.context(label.clone())?;
                    eprintln!("{label}: {measurements} [{:.1} s]", start.elapsed().as_secs_f64());
                    samples.push(Sample { iteration, case, subject, measurements });
                }
            }
        }
        Ok(())
    }

    /// Runs `benchmark`, and prints the collected samples even if it fails.
    pub(crate) async fn run_and_report<C: SampleKey, S: SampleKey>(
        &self,
        targets: Vec<Target<C, S>>,
        benchmark: impl AsyncFnOnce(&mut Vec<Sample<C, S>>) -> Result<()>,
    ) -> Result<()> {
        let (mut samples, start) = (Vec::new(), Instant::now());
        let result = benchmark(&mut samples).await;
        if !samples.is_empty() {
            let report = Report::new(samples, targets, self.duration, start.elapsed());
            if self.json {
                eprintln!("\n{report}");
                println!("{}", serde_json::to_string_pretty(&report)?);
            } else {
                println!("\n{report}");
            }
        }
        result
    }
}
