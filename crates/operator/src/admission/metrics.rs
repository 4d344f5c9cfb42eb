//! The metrics of the webhook server.

use prometheus_client::metrics::histogram::Histogram;

use super::route::Route;
use crate::metrics::{LabelValue, LabeledCounters, MetricsWriter, build_label};

/// Why a call got no admission response.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rejection {
    Caller,
    Malformed,
    TooLarge,
    Unready,
    TooManyConnections,
}

impl LabelValue for Rejection {
    const ALL: &'static [Self] =
        &[Self::Caller, Self::Malformed, Self::TooLarge, Self::Unready, Self::TooManyConnections];

    fn as_str(self) -> &'static str {
        match self {
            Self::Caller => "caller",
            Self::Malformed => "malformed",
            Self::TooLarge => "too_large",
            Self::Unready => "unready",
            Self::TooManyConnections => "too_many_connections",
        }
    }
}

#[derive(Default)]
pub(crate) struct AdmissionMetrics {
    pub(super) rejections: LabeledCounters<Rejection>,
    pub(super) durations: parking_lot::Mutex<Vec<(Route, Histogram)>>,
}

impl AdmissionMetrics {
    pub(crate) fn collect(&self, writer: &mut MetricsWriter) {
        writer.counter(
            ("rejected_calls", "Calls that got no admission response."),
            self.rejections.samples("reason"),
        );
        writer.histogram(
            ("review_duration_seconds", "Time from a whole review to its answer."),
            self.durations.lock().iter().map(|(route, histogram)| {
                (build_label("webhook", route.path.trim_start_matches('/')), histogram.clone())
            }),
        );
    }
}
