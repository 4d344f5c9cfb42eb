//! Evaluates whether the samples of a run meet a performance target.

use serde::Serialize;

use super::sample::{Sample, SampleKey};
use crate::harness::measurements::Measurements;
use crate::stats::{Spread, format_cell};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

pub(crate) type Metric = fn(&Measurements) -> Option<f64>;

/// A bound on a metric of `subject`, divided by the metric of `reference` in the same iteration if
/// there is one.
pub(crate) struct Target<C, S> {
    pub(crate) description: String,
    pub(crate) metric: Metric,
    /// A case, and the subject that runs in it.
    pub(crate) subject: (C, S),
    pub(crate) reference: Option<(C, S)>,
    pub(crate) bound: Bound,
}

#[derive(Serialize)]
pub(crate) struct TargetResult {
    #[serde(rename = "measure")]
    description: String,
    target: Bound,
    measured: Option<Spread>,
    #[serde(rename = "verdict")]
    pub(crate) status: &'static str,
}

pub(crate) fn evaluate_targets<C: SampleKey, S: SampleKey>(
    targets: Vec<Target<C, S>>,
    samples: &[Sample<C, S>],
) -> Vec<TargetResult> {
    targets.into_iter().map(|target| target.evaluate(samples)).collect()
}

impl<C: SampleKey, S: SampleKey> Target<C, S> {
    fn evaluate(self, samples: &[Sample<C, S>]) -> TargetResult {
        let samples_of = |trial: (C, S)| {
            samples.iter().filter(move |sample| (sample.case, sample.subject) == trial)
        };
        let measured = Spread::from_samples(samples_of(self.subject).filter_map(|sample| {
            let divisor = match self.reference {
                Some(trial) => (self.metric)(
                    &samples_of(trial)
                        .find(|other| other.iteration == sample.iteration)?
                        .measurements,
                )?,
                None => 1.0,
            };
            Some((self.metric)(&sample.measurements)? / divisor).filter(|ratio| ratio.is_finite())
        }));
        // A target is missed if any response was an error, a false denial or an overshoot.
        let count_errors = |Sample { measurements, .. }: &Sample<C, S>| {
            measurements.errors + measurements.false_denials + measurements.overshoot
        };
        let status = match (measured, self.bound) {
            (None, _) => "not measured",
            _ if samples_of(self.subject).any(|sample| count_errors(sample) > 0) => {
                "missed: wrong answers"
            }
            (Some(spread), Bound::AtLeast(bound)) if spread.median >= bound => "met",
            (Some(spread), Bound::AtMost(bound)) if spread.median <= bound => "met",
            _ => "missed",
        };
        TargetResult { description: self.description, target: self.bound, measured, status }
    }
}

impl TargetResult {
    pub(crate) fn format_row(&self) -> [String; 4] {
        let target = match self.target {
            Bound::AtLeast(bound) => format!("at least {bound}"),
            Bound::AtMost(bound) => format!("at most {bound}"),
        };
        [self.description.clone(), target, format_cell(self.measured), self.status.into()]
    }
}
