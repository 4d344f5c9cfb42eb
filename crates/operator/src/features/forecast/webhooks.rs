//! The webhooks of warnings and UsageReviews.

use plimsoll_ledger::Name;
use plimsoll_policy::forecast::webhook_rules::{
    build_namespace_webhook, build_usage_review_webhook,
};

use super::admission::{USAGE_ROUTE, WARNING_ROUTE};
use super::state::Forecast;
use crate::webhook_configuration::{DesiredWebhooks, Webhook, WebhookBuilder, WebhookType};

pub(super) fn build_webhooks(
    forecast: &Forecast,
    builder: &WebhookBuilder<'_>,
) -> Option<DesiredWebhooks> {
    if builder.webhook_type == WebhookType::Mutating {
        let webhook = builder.build(USAGE_ROUTE, build_usage_review_webhook());
        return Some(
            [Webhook { reinvocation_policy: Some("Never".into()), ..webhook }]
                .into_iter()
                .collect(),
        );
    }
    let (configuration, crds) = (&forecast.context.configuration, &forecast.context.crds);
    if crds.is_pending() {
        return None;
    }
    let (settings, limited) = (configuration.get_settings(), forecast.find_limited_namespaces());
    let exempt = &settings.exempt_namespaces;
    let mut specs = limited.build_workload_webhooks(exempt);
    specs.extend(limited.build_custom_workload_webhooks(
        exempt,
        crds.list_names().iter().map(Name::as_str),
        &configuration.get_workload_kinds(),
    ));
    if forecast.has_tenants() || !forecast.quotas.list_all().is_empty() {
        specs.push(build_namespace_webhook(&settings.own_namespace, exempt));
    }
    Some(specs.into_iter().map(|spec| builder.build(WARNING_ROUTE, spec)).collect())
}
