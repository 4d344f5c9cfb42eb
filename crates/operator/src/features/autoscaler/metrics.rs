//! The metrics of autoscaler validation.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use plimsoll_policy::autoscaler::{Kind, Outcome, Rule};

use crate::metrics::{LabelValue, LabeledCounters, MetricsWriter, build_label};

pub(super) const HORIZONTAL_KIND: &str = "HorizontalPodAutoscaler";

impl LabelValue for Outcome {
    const ALL: &'static [Self] = &[Self::Passed, Self::Warned, Self::Audited, Self::Denied];

    fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Warned => "warned",
            Self::Audited => "audited",
            Self::Denied => "refused",
        }
    }
}

pub(super) struct AutoscalerMetrics {
    /// By the name of the kind, for each rule that applies to that kind.
    checks: BTreeMap<(&'static str, Rule), LabeledCounters<Outcome>>,
    /// The number of stored autoscalers that violate each rule. Empty unless this replica is the
    /// leader.
    pub flagged_counts: Mutex<BTreeMap<Rule, u32>>,
}

impl Default for AutoscalerMetrics {
    fn default() -> Self {
        let vertical = Kind::ALL.into_iter().flat_map(|kind| Rule::ALL.map(|it| (kind.name(), it)));
        let keys = vertical.chain([(HORIZONTAL_KIND, Rule::Horizontal)]);
        let checks = keys.map(|key| (key, LabeledCounters::default())).collect();
        Self { checks, flagged_counts: Mutex::default() }
    }
}

impl AutoscalerMetrics {
    /// Ignores the rules that do not apply to `kind`.
    pub(super) fn count_checks(&self, kind: &'static str, outcomes: &[(Rule, Outcome)]) {
        for &(rule, outcome) in outcomes {
            self.checks.get(&(kind, rule)).inspect(|counters| counters.increment(outcome));
        }
    }

    pub(super) fn collect(
        &self,
        vertical_kinds: impl Iterator<Item = Kind>,
        includes_horizontal: bool,
        writer: &mut MetricsWriter,
    ) {
        let mut kinds = Vec::from_iter(vertical_kinds.map(Kind::name));
        kinds.extend(includes_horizontal.then_some(HORIZONTAL_KIND));
        let checks = self.checks.iter().filter(|((kind, _), _)| kinds.contains(kind));
        let samples = checks.flat_map(|((kind, rule), counters)| {
            counters.samples("outcome").map(|(outcome, counter)| {
                let labels = [build_label("kind", kind), build_label("rule", rule.name()), outcome];
                (labels.concat(), counter)
            })
        });
        let help = "The outcome of each rule for each write of an autoscaler, excluding dry runs.";
        writer.counter(("autoscaler_checks", help), samples);

        let counts = self.flagged_counts.lock().clone();
        writer.gauge(
            ("autoscalers_flagged", "Stored autoscalers that violate a rule. Leader only."),
            counts
                .into_iter()
                .map(|(rule, count)| (build_label("rule", rule.name()), count.into())),
        );
    }
}
