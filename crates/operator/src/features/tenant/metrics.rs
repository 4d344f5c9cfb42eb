//! Tenant metrics. The gauges come from each Tenant's stored status.

use plimsoll_policy::tenant::MetadataTarget;
use plimsoll_runtime::informer::store::Store;

use super::projections::StoredTenant;
use crate::metrics::{DecisionCounters, LabelValue, LabeledCounters, MetricsWriter, build_label};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReconcileScope {
    Namespace,
    Status,
    Budgets,
    CreatorBinding,
    Propagation(MetadataTarget),
}

impl LabelValue for ReconcileScope {
    const ALL: &'static [Self] = &[
        Self::Namespace,
        Self::Status,
        Self::Budgets,
        Self::CreatorBinding,
        Self::Propagation(MetadataTarget::Pods),
        Self::Propagation(MetadataTarget::Services),
    ];

    fn as_str(self) -> &'static str {
        match self {
            Self::Namespace => "namespace",
            Self::Status => "status",
            Self::Budgets => "budgets",
            Self::CreatorBinding => "creators",
            Self::Propagation(MetadataTarget::Pods) => "pods",
            Self::Propagation(MetadataTarget::Services) => "services",
        }
    }
}

#[derive(Default)]
pub(super) struct TenantMetrics {
    pub decisions: DecisionCounters,
    pub reconciles: LabeledCounters<ReconcileScope>,
}

impl TenantMetrics {
    pub(super) fn collect(&self, store: &Store<StoredTenant>, writer: &mut MetricsWriter) {
        let stored = Vec::from_iter(store.read().iter().map(|(_, it)| it.clone()));
        let tenants = || stored.iter().map(|it| (build_label("tenant", &it.tenant.name), it));
        writer.gauge(
            ("tenant_namespaces", "The number of namespaces of a Tenant."),
            tenants().filter_map(|(labels, it)| Some((labels, it.status.as_ref()?.size.into()))),
        );
        writer.gauge(
            ("tenant_namespace_limit", "The maximum number of namespaces of a Tenant."),
            tenants().filter_map(|(labels, it)| Some((labels, it.tenant.namespace_limit?.into()))),
        );
        writer.gauge(
            ("tenant_ready", "1 if the Tenant's status is Ready for its current spec."),
            tenants().map(|(labels, it)| (labels, it.is_ready().into())),
        );
        writer.counter(
            ("tenant_decisions", "Admission decisions of the Tenant webhooks, excluding dry runs."),
            self.decisions.samples("outcome"),
        );
        writer.counter(
            ("tenant_passes", "Reconciles of the Tenant controller, by type of work."),
            self.reconciles.samples("work"),
        );
    }
}
