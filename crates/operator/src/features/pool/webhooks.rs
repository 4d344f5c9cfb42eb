//! The pool entries of the webhook configurations.

use std::sync::Arc;

use plimsoll_policy::pool::webhook_rules::{
    build_gate_webhooks, build_pool_webhooks, build_ready_label_webhooks,
};

use super::admission::{gate, validation};
use super::cache::Pools;
use crate::webhook_configuration::{DesiredWebhooks, Webhook, WebhookBuilder, WebhookType};

pub(super) fn build_webhooks(
    pools: &Pools,
    builder: &WebhookBuilder<'_>,
) -> Option<DesiredWebhooks> {
    let configuration = &pools.context.configuration;
    let (settings, all_pools) = (configuration.get_settings(), pools.list_all());
    let enforcing =
        all_pools.iter().map(Arc::as_ref).filter(|pool| pool.is_enforced(settings.mode));
    let enforcing = Vec::from_iter(enforcing);
    let mut webhooks = Vec::new();
    match builder.webhook_type {
        WebhookType::Validating if all_pools.is_empty() => {}
        WebhookType::Validating => {
            let specs = build_pool_webhooks(!enforcing.is_empty(), &settings.exempt_namespaces);
            webhooks.extend(specs.into_iter().map(|spec| builder.build(validation::ROUTE, spec)));
            let specs = build_gate_webhooks(&enforcing, &settings.exempt_namespaces);
            webhooks.extend(specs.into_iter().map(|spec| builder.build(gate::ROUTE, spec)));
        }
        WebhookType::Mutating => {
            let administrators = configuration.get_administrators();
            let specs =
                build_ready_label_webhooks(&enforcing, &administrators, &settings.own_namespace);
            webhooks.extend(specs.into_iter().map(|spec| Webhook {
                // A later webhook may add a label that a pool selects.
                reinvocation_policy: Some("IfNeeded".into()),
                ..builder.build(gate::ROUTE, spec)
            }));
        }
    }
    let digests = enforcing.iter().map(|pool| pool.get_gate_digest()).collect();
    Some(DesiredWebhooks { webhooks, digests, revision: 0 })
}
