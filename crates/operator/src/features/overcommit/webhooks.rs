//! The overcommit entries of the webhook configurations.

use plimsoll_policy::overcommit::webhook_rules::{build_class_webhooks, build_overcommit_webhooks};

use super::admission::{pods, validation};
use super::cache::Overcommit;
use crate::webhook_configuration::{DesiredWebhooks, Webhook, WebhookBuilder, WebhookType};

/// Returns None until the first list of classes has finished, so that a restart removes no entry.
pub(super) fn build_webhooks(
    overcommit: &Overcommit,
    builder: &WebhookBuilder<'_>,
) -> Option<DesiredWebhooks> {
    let classes = overcommit.get_classes();
    if !classes.has_synced && !overcommit.has_list_failed() {
        return None;
    }
    Some(match builder.webhook_type {
        WebhookType::Validating => {
            let specs = build_class_webhooks(&classes.class_set).into_iter();
            specs.map(|spec| builder.build(validation::ROUTE, spec)).collect()
        }
        // No replica is ready until the configuration trusts it, so a failed list must not block
        // the write.
        WebhookType::Mutating if !classes.has_synced => {
            builder.keep_stored(pods::ROUTE).into_iter().collect()
        }
        WebhookType::Mutating => {
            let settings = overcommit.context.configuration.get_settings();
            let specs = build_overcommit_webhooks(&classes.class_set, &settings.exempt_namespaces);
            let webhooks = specs.into_iter().map(|(spec, pod_selector)| Webhook {
                object_selector: Some(pod_selector),
                // A later webhook may inject a sidecar.
                reinvocation_policy: Some("IfNeeded".into()),
                ..builder.build(pods::ROUTE, spec)
            });
            DesiredWebhooks { revision: classes.revision, ..webhooks.collect() }
        }
    })
}
