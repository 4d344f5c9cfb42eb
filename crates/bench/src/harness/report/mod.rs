//! The results, as tables and as JSON.

pub(crate) mod sample;
pub(crate) mod targets;

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, fs};

use serde::Serialize;

use super::measurements::Measurements;
use crate::stats::{Spread, format_cell};
use crate::table;
use sample::{Sample, SampleKey};
use targets::{Target, TargetResult};

#[derive(Serialize)]
pub(crate) struct Report<Case, Subject> {
    machine: String,
    build: &'static str,
    #[serde(rename = "rounds")]
    iteration_count: usize,
    window_seconds: f64,
    total_seconds: u64,
    targets: Vec<TargetResult>,
    summaries: Vec<Summary<Case, Subject>>,
    samples: Vec<Sample<Case, Subject>>,
}

/// The results of one subject in one case. Counts are totals over all iterations.
#[derive(Serialize)]
struct Summary<Case, Subject> {
    case: Case,
    #[serde(rename = "contender")]
    subject: Subject,
    admitted_per_second: Option<Spread>,
    #[serde(rename = "answers_per_second")]
    responses_per_second: Option<Spread>,
    p50_ms: Option<Spread>,
    p99_ms: Option<Spread>,
    api_calls_per_pod: Option<Spread>,
    cpu_ms_per_pod: Option<Spread>,
    peak_memory_mib: Option<Spread>,
    #[serde(rename = "answers")]
    response_count: usize,
    errors: usize,
    #[serde(rename = "wrong_refusals")]
    false_denials: usize,
    overshoot: usize,
    first_error: Option<String>,
}

impl<Case: SampleKey, Subject: SampleKey> Summary<Case, Subject> {
    fn new((case, subject): (Case, Subject), iterations: &[&Measurements]) -> Self {
        let spread = |metric: fn(&Measurements) -> Option<f64>| {
            Spread::from_samples(iterations.iter().copied().filter_map(metric))
        };
        let total = |count: fn(&Measurements) -> usize| iterations.iter().copied().map(count).sum();
        Self {
            case,
            subject,
            admitted_per_second: spread(|iteration| Some(iteration.admitted_per_second)),
            responses_per_second: spread(|iteration| Some(iteration.responses_per_second)),
            p50_ms: spread(|iteration| iteration.p50_ms),
            p99_ms: spread(|iteration| iteration.p99_ms),
            api_calls_per_pod: spread(|iteration| iteration.api_calls_per_pod),
            cpu_ms_per_pod: spread(|iteration| iteration.cpu_ms_per_pod),
            peak_memory_mib: spread(|iteration| iteration.peak_memory_mib),
            response_count: total(|iteration| iteration.response_count),
            errors: total(|iteration| iteration.errors),
            false_denials: total(|iteration| iteration.false_denials),
            overshoot: total(|iteration| iteration.overshoot),
            first_error: iterations.iter().find_map(|iteration| iteration.first_error.clone()),
        }
    }

    const HEADER: [&str; 12] = [
        "Case",
        "Contender",
        "Admitted/s",
        "Answers/s",
        "p50 ms",
        "p99 ms",
        "Errors",
        "Wrong refusals",
        "Overshoot",
        "API calls/pod",
        "CPU ms/pod",
        "Peak MiB",
    ];

    /// Only the most variable measurements show their range. The JSON report has every range.
    fn format_row(&self) -> [String; 12] {
        let median = |spread: Option<Spread>| {
            format_cell(spread.and_then(|spread| Spread::from_samples([spread.median])))
        };
        [
            self.case.to_string(),
            self.subject.to_string(),
            format_cell(self.admitted_per_second),
            median(self.responses_per_second),
            median(self.p50_ms),
            format_cell(self.p99_ms),
            format!("{} of {}", self.errors, self.response_count),
            self.false_denials.to_string(),
            self.overshoot.to_string(),
            median(self.api_calls_per_pod),
            median(self.cpu_ms_per_pod),
            median(self.peak_memory_mib),
        ]
    }
}

impl<Case: SampleKey, Subject: SampleKey> Report<Case, Subject> {
    pub(crate) fn new(
        samples: Vec<Sample<Case, Subject>>,
        targets: Vec<Target<Case, Subject>>,
        window: Duration,
        total: Duration,
    ) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for sample in &samples {
            groups.entry((sample.case, sample.subject)).or_default().push(&sample.measurements);
        }
        Self {
            machine: describe_machine(),
            build: if cfg!(debug_assertions) { "debug" } else { "release" },
            iteration_count: samples.iter().map(|sample| sample.iteration).max().unwrap_or(0),
            window_seconds: window.as_secs_f64(),
            total_seconds: total.as_secs(),
            targets: targets::evaluate_targets(targets, &samples),
            summaries: groups.into_iter().map(|(key, group)| Summary::new(key, &group)).collect(),
            samples,
        }
    }
}

fn describe_machine() -> String {
    let read_field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let model =
        read_field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    let kibibytes = read_field("/proc/meminfo", "MemTotal")
        .and_then(|total| total.trim_end_matches(" kB").parse::<u64>().ok());
    let memory = kibibytes.map(|total| format!(", {} GiB", total >> 20)).unwrap_or_default();
    format!("{cores} cores of {model}{memory}")
}

impl<Case: SampleKey, Subject: SampleKey> fmt::Display for Report<Case, Subject> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { machine, build, iteration_count, window_seconds, total_seconds, .. } = self;
        writeln!(formatter, "{machine}; {build} build; {total_seconds} s in all.")?;
        writeln!(
            formatter,
            "Median (lowest–highest) over rounds. Rounds: {iteration_count}. Window: {window_seconds} s.\n"
        )?;
        let mut rows = vec![Summary::<Case, Subject>::HEADER.map(String::from)];
        rows.extend(self.summaries.iter().map(Summary::format_row));
        writeln!(formatter, "{}", table::render_table(&rows))?;
        for Summary { case, subject, first_error, .. } in &self.summaries {
            if let Some(error) = first_error {
                writeln!(formatter, "First error of {subject} in {case}: {error}\n")?;
            }
        }
        let non_idle_count =
            self.samples.iter().filter(|sample| !sample.measurements.was_idle).count();
        if non_idle_count > 0 {
            writeln!(
                formatter,
                "Trials that started before the cluster was idle: {non_idle_count}.\n"
            )?;
        }
        let mut rows = vec![["Measure", "Target", "Measured", "Verdict"].map(String::from)];
        rows.extend(self.targets.iter().map(TargetResult::format_row));
        formatter.write_str(&table::render_table(&rows))
    }
}
