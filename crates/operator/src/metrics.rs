//! Counters and the scrape-time writer that features export metrics with.
//!
//! Gauges are read at scrape time, so a series disappears with the policy that it describes.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

pub(crate) type Labels = Vec<(&'static str, String)>;
/// A metric's name without the `plimsoll_` prefix, and its help text.
type Description = (&'static str, &'static str);

pub(crate) fn build_label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.into())]
}

/// An enum whose variants are the values of one metric label.
pub(crate) trait LabelValue: Copy + PartialEq + 'static {
    const ALL: &'static [Self];

    fn as_str(self) -> &'static str;
}

/// One counter for each value of `L`. Incrementing takes no lock.
pub(crate) struct LabeledCounters<L>(Vec<(L, Counter)>);

impl<L: LabelValue> Default for LabeledCounters<L> {
    fn default() -> Self {
        Self(L::ALL.iter().map(|value| (*value, Counter::default())).collect())
    }
}

impl<L: LabelValue> LabeledCounters<L> {
    pub(crate) fn increment(&self, value: L) {
        if let Some((_, counter)) = self.0.iter().find(|(other, _)| *other == value) {
            counter.inc();
        }
    }

    pub(crate) fn samples(
        &self,
        label_name: &'static str,
    ) -> impl Iterator<Item = (Labels, &Counter)> {
        self.0
            .iter()
            .map(move |(value, counter)| (build_label(label_name, value.as_str()), counter))
    }
}

/// How a policy decided a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Admitted,
    Denied,
    /// Denied because requests in flight hold the free capacity.
    Held,
    Undecided,
    Audited,
}

impl LabelValue for Outcome {
    const ALL: &'static [Self] =
        &[Self::Admitted, Self::Denied, Self::Held, Self::Undecided, Self::Audited];

    fn as_str(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Denied => "refused",
            Self::Held => "held",
            Self::Undecided => "undecided",
            Self::Audited => "audited",
        }
    }
}

pub(crate) type DecisionCounters = LabeledCounters<Outcome>;

impl DecisionCounters {
    /// The samples of a webhook that takes no holds and always decides.
    pub(crate) fn final_samples(&self) -> impl Iterator<Item = (Labels, &Counter)> {
        let is_final = |outcome| !matches!(outcome, Outcome::Held | Outcome::Undecided);
        let counters = self.0.iter().filter(move |(outcome, _)| is_final(*outcome));
        counters.map(|(outcome, counter)| (build_label("outcome", outcome.as_str()), counter))
    }
}

#[derive(Debug)]
enum Samples {
    Gauge(Vec<(Labels, f64)>),
    Counter(Vec<(Labels, f64)>),
    Histogram(Vec<(Labels, Histogram)>),
}

/// Collects the samples of one scrape.
#[derive(Debug, Default)]
pub(crate) struct MetricsWriter(Vec<(Description, Samples)>);

impl MetricsWriter {
    pub(crate) fn gauge(
        &mut self,
        description: Description,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.0.push((description, Samples::Gauge(samples.into_iter().collect())));
    }

    /// Adds a gauge with no labels, whose value is 1 or 0.
    pub(crate) fn flag(&mut self, description: Description, is_set: bool) {
        self.gauge(description, [(Vec::new(), f64::from(is_set))]);
    }

    pub(crate) fn counter<'a>(
        &mut self,
        description: Description,
        samples: impl IntoIterator<Item = (Labels, &'a Counter)>,
    ) {
        let samples = samples.into_iter().map(|(labels, counter)| (labels, counter.get() as f64));
        self.0.push((description, Samples::Counter(samples.collect())));
    }

    pub(crate) fn histogram(
        &mut self,
        description: Description,
        samples: impl IntoIterator<Item = (Labels, Histogram)>,
    ) {
        self.0.push((description, Samples::Histogram(samples.into_iter().collect())));
    }

    /// Encodes the samples in the OpenMetrics text format.
    pub(crate) fn into_text(self) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("plimsoll");
        registry.register_collector(Box::new(self));
        let mut output = String::new();
        text::encode(&mut output, &registry).map(|()| output)
    }
}

impl Collector for MetricsWriter {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        self.0.iter().try_for_each(|((name, help), samples)| {
            let metric_type = match samples {
                Samples::Gauge(_) => MetricType::Gauge,
                Samples::Counter(_) => MetricType::Counter,
                Samples::Histogram(_) => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(name, help, None, metric_type)?;
            match samples {
                Samples::Gauge(samples) => samples.iter().try_for_each(|(labels, value)| {
                    family.encode_family(labels)?.encode_gauge(value)
                }),
                Samples::Counter(samples) => samples.iter().try_for_each(|(labels, value)| {
                    family.encode_family(labels)?.encode_counter::<NoLabelSet, _, f64>(value, None)
                }),
                Samples::Histogram(samples) => samples
                    .iter()
                    .try_for_each(|(labels, value)| value.encode(family.encode_family(labels)?)),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_outcome_is_exported_under_its_own_label_value() {
        let counters = DecisionCounters::default();
        counters.increment(Outcome::Denied);
        counters.increment(Outcome::Denied);
        counters.increment(Outcome::Audited);
        let mut writer = MetricsWriter::default();
        writer.counter(("decisions", "Help."), counters.final_samples());
        let text = writer.into_text().unwrap();
        let samples = Vec::from_iter(text.lines().filter(|line| !line.starts_with('#')));
        let expected = [
            r#"plimsoll_decisions_total{outcome="admitted"} 0.0"#,
            r#"plimsoll_decisions_total{outcome="refused"} 2.0"#,
            r#"plimsoll_decisions_total{outcome="audited"} 1.0"#,
        ];
        assert_eq!(samples, expected);
    }
}
