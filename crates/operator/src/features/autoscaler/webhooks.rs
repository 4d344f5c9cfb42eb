//! The autoscaler entries of the webhook configurations.

use plimsoll_policy::autoscaler::webhook_rules::build_autoscaler_webhooks;

use super::admission::ROUTE;
use super::cache::state::Autoscalers;
use crate::webhook_configuration::{DesiredWebhooks, WebhookBuilder, WebhookType};

/// Returns None until the CRDs are listed, so that a restart removes no entry. If that list fails,
/// the other features' entries matter more than these, which fail open.
pub(super) fn build_webhooks(
    autoscalers: &Autoscalers,
    builder: &WebhookBuilder<'_>,
) -> Option<DesiredWebhooks> {
    if builder.webhook_type == WebhookType::Mutating {
        return Some(DesiredWebhooks::default());
    }
    if autoscalers.context.crds.is_pending() {
        return None;
    }
    let (kinds, rules) =
        (Vec::from_iter(autoscalers.list_installed_kinds()), autoscalers.get_rules());
    let settings = autoscalers.context.configuration.get_settings();
    let specs = build_autoscaler_webhooks(&kinds, &rules, &settings.exempt_namespaces);
    Some(specs.into_iter().map(|spec| builder.build(ROUTE, spec)).collect())
}
