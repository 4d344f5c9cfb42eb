//! The metrics that describe a replica as a whole.

use std::sync::Arc;

use plimsoll_runtime::informer::InformerFactory;

use crate::certificates::Certificates;
use crate::membership::Membership;
use crate::metrics::{MetricsWriter, build_label};
use crate::webhook_configuration::StoredConfigurations;

pub(crate) struct ReplicaMetrics {
    pub membership: Arc<Membership>,
    pub certificates: Arc<Certificates>,
    pub webhook_configurations: StoredConfigurations,
    pub informers: InformerFactory,
}

impl ReplicaMetrics {
    pub(crate) fn collect(&self, writer: &mut MetricsWriter) {
        writer.gauge(
            ("build_info", "The version of this replica."),
            [(build_label("version", env!("CARGO_PKG_VERSION")), 1.0)],
        );
        writer.flag(("leader", "1 if this replica writes status."), self.membership.is_leader());
        writer.flag(
            ("admitting", "1 while this replica holds its Lease and so can admit."),
            self.membership.holds_lease(),
        );
        writer.flag(
            ("suspended", "1 while the break-glass annotation is set."),
            self.webhook_configurations.is_any_suspended(),
        );
        let expiry = self.certificates.get_serving().map(|pair| pair.not_after.as_second() as f64);
        writer.gauge(
            ("certificate_expiry_timestamp_seconds", "When the certificate being served expires."),
            expiry.map(|seconds| (Vec::new(), seconds)),
        );
        let handles = self.informers.list_handles();
        let watches = || handles.iter().map(|(name, handle)| (build_label("watch", name), handle));
        writer.gauge(
            ("watch_staleness_seconds", "Time since a watch was last confirmed to be current."),
            watches().map(|(labels, handle)| (labels, handle.staleness().as_secs_f64())),
        );
        writer.gauge(
            ("watch_stalled", "1 while a watch keeps failing or exceeds its idle timeout."),
            watches().map(|(labels, it)| (labels, f64::from(it.get_stall_reason().is_some()))),
        );
    }
}
