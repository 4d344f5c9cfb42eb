//! The Tenant entries of the webhook configurations.

use plimsoll_policy::tenant::TenantRegistry;
use plimsoll_policy::tenant::webhook_rules::{TenantWebhookSpec, build_tenant_webhooks};

use super::admission::ROUTE;
use super::cache::state::Tenants;
use crate::webhook_configuration::{DesiredWebhooks, Webhook, WebhookBuilder, WebhookType};

pub(super) fn build_webhooks(
    tenants: &Tenants,
    builder: &WebhookBuilder<'_>,
) -> Option<DesiredWebhooks> {
    if let Some(snapshot) = tenants.current_snapshot() {
        let desired = convert_specs(builder, &snapshot.webhooks);
        return Some(DesiredWebhooks { revision: snapshot.revision, ..desired });
    }
    // Until the Tenants are listed, the stored entries are kept.
    let stored = builder.keep_stored(ROUTE);
    Some(if stored.is_empty() {
        convert_specs(builder, &build_tenant_webhooks(&TenantRegistry::default(), false, false))
    } else {
        stored.into_iter().collect()
    })
}

fn convert_specs(builder: &WebhookBuilder<'_>, specs: &[TenantWebhookSpec]) -> DesiredWebhooks {
    let is_mutating = builder.webhook_type == WebhookType::Mutating;
    let specs = specs.iter().filter(|spec| spec.route.is_mutating() == is_mutating);
    let webhooks = specs.map(|TenantWebhookSpec { route, spec, object_selector }| Webhook {
        object_selector: Some(object_selector.clone()),
        reinvocation_policy: is_mutating.then(|| "IfNeeded".into()),
        ..builder.build_at(ROUTE, &format!("/{}{}", route.name(), ROUTE.path), spec.clone())
    });
    webhooks.collect()
}
