//! The performance targets of the quota benchmark.

use super::case::Case;
use super::subject::Subject;
use crate::harness::report::targets::{Bound, Metric, Target};
use crate::quota::subject::Subject::{Capsule, Native, Noop, Plimsoll1, Plimsoll2};

pub(crate) fn list_quota_targets() -> Vec<Target<Case, Subject>> {
    use Bound::{AtLeast, AtMost};
    use Case::{
        Base, Churn, Clients1, Clients16, Clients256, Custom, Namespaces1, Namespaces1000,
        Replay5000,
    };

    let rate: Metric = |measurements| Some(measurements.admitted_per_second);
    let calls: Metric = |measurements| measurements.api_calls_per_pod;
    let target = |description: &str, metric, subject, reference, bound| Target {
        description: description.into(),
        metric,
        subject,
        reference,
        bound,
    };
    let compare = |description: &str, metric, case, subject, reference, bound| {
        target(description, metric, (case, subject), Some((case, reference)), bound)
    };
    let compare_to_noop = |case: Case| {
        let description =
            format!("Admitted/s against the no-op webhook, clients: {}", case.client_count());
        compare(&description, rate, case, Plimsoll2, Noop, AtLeast(0.85))
    };
    vec![
        compare(
            "Admitted/s against Capsule, clients: 64",
            rate,
            Base,
            Plimsoll2,
            Capsule,
            AtLeast(10.0),
        ),
        compare(
            "p99 against Capsule, clients: 64",
            |measurements| measurements.p99_ms,
            Base,
            Plimsoll2,
            Capsule,
            AtMost(0.2),
        ),
        compare_to_noop(Clients1),
        compare_to_noop(Clients16),
        compare_to_noop(Base),
        compare_to_noop(Clients256),
        compare(
            "Admitted/s against native quota, clients: 1",
            rate,
            Clients1,
            Plimsoll2,
            Native,
            AtLeast(1.5),
        ),
        target(
            "Admitted/s, 1,000 namespaces against 1",
            rate,
            (Namespaces1000, Plimsoll2),
            Some((Namespaces1, Plimsoll2)),
            AtLeast(0.9),
        ),
        target(
            "API calls per admitted pod, ample room",
            calls,
            (Base, Plimsoll2),
            None,
            AtMost(0.02),
        ),
        target("API calls per admitted pod, churn", calls, (Churn, Plimsoll2), None, AtMost(0.02)),
        compare(
            "Reviews/s against the no-op webhook, 5,000 quotas",
            rate,
            Replay5000,
            Plimsoll1,
            Noop,
            AtLeast(0.7),
        ),
        compare(
            "Peak memory against Capsule, one replica each",
            |measurements| measurements.peak_memory_mib,
            Base,
            Plimsoll1,
            Capsule,
            AtMost(0.2),
        ),
        compare(
            "Custom quota: admitted/s against Capsule",
            rate,
            Custom,
            Plimsoll2,
            Capsule,
            AtLeast(10.0),
        ),
        compare(
            "Custom quota: admitted/s against the no-op webhook",
            rate,
            Custom,
            Plimsoll2,
            Noop,
            AtLeast(0.8),
        ),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::measurements::Measurements;
    use crate::harness::report::sample::Sample;
    use crate::harness::report::targets::evaluate_targets;

    #[test]
    fn the_default_run_measures_every_target() {
        for target in list_quota_targets() {
            for (case, subject) in target.reference.into_iter().chain([target.subject]) {
                assert!(case.list_subjects(false).contains(&subject), "{}", target.description);
                assert!(
                    case.cluster_profile() == target.subject.0.cluster_profile(),
                    "{}",
                    target.description
                );
            }
        }
    }

    #[test]
    fn ratios_pair_samples_by_iteration_and_errors_miss_target() {
        let sample = |(iteration, subject, admitted_per_second)| Sample {
            iteration,
            case: Case::Base,
            subject,
            measurements: Measurements { admitted_per_second, ..Measurements::default() },
        };
        let mut samples =
            [(1, Plimsoll2, 900.0), (1, Capsule, 100.0), (2, Capsule, 10.0), (2, Plimsoll2, 150.0)]
                .map(sample);
        let results = evaluate_targets(list_quota_targets(), &samples);
        assert_eq!(results[0].format_row()[2..], ["12.0 (9.0–15.0)", "met"]);
        assert_eq!(results[2].status, "not measured");
        samples[0].measurements.errors = 1;
        assert_eq!(
            evaluate_targets(list_quota_targets(), &samples)[0].status,
            "missed: wrong answers"
        );
    }
}
