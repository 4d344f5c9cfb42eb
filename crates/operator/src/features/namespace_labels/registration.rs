//! Registers the route, webhooks and metrics of the check of namespace labels.

use std::sync::Arc;

use plimsoll_policy::namespace_labels::webhook_rules::build_namespace_label_webhooks;

use super::admission::{ROUTE, review_namespace};
use super::state::NamespaceLabels;
use crate::metrics::MetricsWriter;
use crate::registry::Registry;
use crate::webhook_configuration::{DesiredWebhooks, WebhookBuilder, WebhookType};

pub(crate) fn register(registry: &mut Registry) -> Arc<NamespaceLabels> {
    let labels = Arc::new(NamespaceLabels::new(registry.context().clone()));
    registry.add_route(ROUTE, &labels, |labels, review| Box::pin(review_namespace(labels, review)));
    registry.add_webhooks(&labels, &Default::default(), build_webhooks);
    registry.add_metrics(&labels, collect_metrics);
    labels
}

fn build_webhooks(
    labels: &NamespaceLabels,
    builder: &WebhookBuilder<'_>,
) -> Option<DesiredWebhooks> {
    if builder.webhook_type != WebhookType::Validating {
        return Some(DesiredWebhooks::default());
    }
    let (policies, configuration) = (labels.get_policies(), &labels.context.configuration);
    let settings = configuration.get_settings();
    let replication_selectors = policies.list_replication_selectors().map(|(_, selector)| selector);
    let specs = build_namespace_label_webhooks(
        policies.list_resource_selectors().chain(replication_selectors),
        &configuration.get_administrators(),
        &settings.own_namespace,
        &settings.exempt_namespaces,
    );
    Some(specs.into_iter().map(|spec| builder.build(ROUTE, spec)).collect())
}

fn collect_metrics(labels: &NamespaceLabels, writer: &mut MetricsWriter) {
    writer.counter(
        ("relabels", "Writes that would move a namespace out of a policy or into one."),
        labels.decisions.final_samples(),
    );
}
