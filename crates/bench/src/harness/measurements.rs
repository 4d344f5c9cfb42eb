//! Computes the reported measurements from a trial's raw observations.

use std::fmt;
use std::time::Duration;

use plimsoll_sandbox::RequestResult;
use serde::Serialize;

use super::policies::is_quota_denial;
use crate::stats::{compute_percentile, sort_samples};

pub(crate) struct Observation {
    pub(crate) results: Vec<RequestResult>,
    pub(crate) limit: usize,
    /// The number of pods that existed at the end of the trial.
    pub(crate) stored_pod_count: usize,
    pub(crate) api_calls: Option<f64>,
    pub(crate) cpu: Option<Duration>,
    pub(crate) cluster_cpu: Duration,
    pub(crate) peak_memory: Option<u64>,
    pub(crate) was_idle: bool,
}

/// A field is `None` if it does not apply to the subject.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Measurements {
    #[serde(rename = "answers")]
    pub(crate) response_count: usize,
    pub(crate) admitted: usize,
    pub(crate) errors: usize,
    /// Denials for which the quota still had capacity at the end of the trial.
    #[serde(rename = "wrong_refusals")]
    pub(crate) false_denials: usize,
    pub(crate) overshoot: usize,
    pub(crate) admitted_per_second: f64,
    #[serde(rename = "answers_per_second")]
    pub(crate) responses_per_second: f64,
    pub(crate) p50_ms: Option<f64>,
    pub(crate) p99_ms: Option<f64>,
    /// Per admitted pod, or per response if no pod was admitted. The two CPU fields use the same
    /// divisor.
    pub(crate) api_calls_per_pod: Option<f64>,
    pub(crate) cpu_ms_per_pod: Option<f64>,
    pub(crate) control_plane_cpu_ms_per_pod: f64,
    pub(crate) peak_memory_mib: Option<f64>,
    pub(crate) first_error: Option<String>,
    /// Whether the cluster was idle before the trial started.
    #[serde(rename = "was_quiet")]
    pub(crate) was_idle: bool,
}

impl Observation {
    pub(crate) fn into_measurements(self) -> Measurements {
        let response_count = self.results.len();
        let (denials, errors): (Vec<_>, Vec<_>) = (self.results.iter())
            .filter(|result| !result.is_success())
            .partition(|result| is_quota_denial(result.code, &result.message));
        let admitted = response_count - denials.len() - errors.len();
        let end = self.results.iter().map(|result| result.sent_at + result.latency).max();
        let per_second = |count: usize| end.map_or(0.0, |end| count as f64 / end.as_secs_f64());
        let pods = if admitted > 0 { admitted } else { response_count.max(1) } as f64;
        let latencies =
            sort_samples(self.results.iter().map(|result| to_milliseconds(result.latency)));
        Measurements {
            response_count,
            admitted,
            errors: errors.len(),
            false_denials: denials.len().min(self.limit.saturating_sub(self.stored_pod_count)),
            overshoot: self.stored_pod_count.saturating_sub(self.limit),
            admitted_per_second: per_second(admitted),
            responses_per_second: per_second(response_count),
            p50_ms: compute_percentile(&latencies, 50),
            p99_ms: compute_percentile(&latencies, 99),
            api_calls_per_pod: self.api_calls.map(|calls| calls / pods),
            cpu_ms_per_pod: self.cpu.map(|cpu| to_milliseconds(cpu) / pods),
            control_plane_cpu_ms_per_pod: to_milliseconds(self.cluster_cpu) / pods,
            peak_memory_mib: self.peak_memory.map(|bytes| bytes as f64 / f64::from(1 << 20)),
            first_error: errors
                .first()
                .map(|error| format!("HTTP {}: {:.300}", error.code, error.message)),
            was_idle: self.was_idle,
        }
    }
}

fn to_milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

impl fmt::Display for Measurements {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { admitted_per_second, admitted, response_count, errors, .. } = self;
        write!(
            formatter,
            "{admitted_per_second:.0}/s, {admitted} of {response_count} admitted, {errors} errors"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_measurements(limit: usize, stored_pod_count: usize) -> Measurements {
        let responses = [
            (201, ""),
            (403, "exceeded quota: a"),
            (403, "exceeded quota: a"),
            (403, "forbidden"),
            (0, "reset"),
        ];
        let second = Duration::from_secs(1);
        let result = |(code, message): (u16, &str)| RequestResult {
            index: 0,
            code,
            message: message.into(),
            sent_at: second,
            latency: second,
        };
        let (results, api_calls) = (responses.map(result).into(), Some(3.0));
        Observation {
            results,
            limit,
            stored_pod_count,
            api_calls,
            cpu: None,
            cluster_cpu: second,
            peak_memory: None,
            was_idle: true,
        }
        .into_measurements()
    }

    #[test]
    fn only_quota_responses_count_as_denials() {
        let measurements = build_measurements(1, 1);
        assert_eq!(
            (measurements.admitted, measurements.errors, measurements.admitted_per_second),
            (1, 2, 0.5)
        );
        assert_eq!(
            (measurements.first_error.as_deref(), measurements.api_calls_per_pod),
            (Some("HTTP 403: forbidden"), Some(3.0))
        );
    }

    #[test]
    fn false_denials_and_overshoot_are_computed_from_stored_pods() {
        for (limit, stored_pod_count, expected) in
            [(1, 1, (0, 0)), (2, 1, (1, 0)), (9, 1, (2, 0)), (1, 3, (0, 2))]
        {
            let measurements = build_measurements(limit, stored_pod_count);
            assert_eq!(
                (measurements.false_denials, measurements.overshoot),
                expected,
                "{stored_pod_count} of {limit}"
            );
        }
    }
}
