//! The webhooks that validate replications and guard the objects that they created.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_policy::replication::webhook_rules::{
    GUARD_WEBHOOK_NAME, GuardedResources, build_author_webhook, build_guard_webhook,
    build_scale_guard_webhook, list_guarded_resources,
};

use super::admission::{GUARD_ROUTE, REPLICATION_ROUTE};
use super::state::Replications;
use crate::context::Context;
use crate::webhook_configuration::{DesiredWebhooks, Webhook, WebhookBuilder, WebhookType};

pub(super) fn build_webhooks(
    replications: &Replications,
    builder: &WebhookBuilder<'_>,
) -> Option<DesiredWebhooks> {
    if builder.webhook_type != WebhookType::Validating {
        return Some(DesiredWebhooks::default());
    }
    let context = &replications.context;
    let leader_state = replications.leader_state.lock().upgrade();
    let resources = leader_state.and_then(|state| state.guarded_resources.lock().clone());
    // A new leader keeps the stored guard until it has listed the inventories.
    let resources = resources.unwrap_or_else(|| list_registered_resources(context));

    let administrators = context.configuration.get_administrators();
    let (namespace, settings) = (&context.options.namespace, context.configuration.get_settings());
    let guard =
        build_guard_webhook(&resources, &administrators, namespace, &settings.exempt_namespaces);
    let pages = replications.scalable_objects.read();
    let scalable_objects = pages.iter().flat_map(|(_, page)| &page.objects);
    let scale_guard = build_scale_guard_webhook(
        scalable_objects,
        &administrators,
        namespace,
        &settings.exempt_namespaces,
    );

    let build = |route, spec, object_selector| Webhook {
        object_selector: Some(object_selector),
        ..builder.build(route, spec)
    };
    let mut webhooks =
        vec![build(REPLICATION_ROUTE, build_author_webhook(), LabelSelector::default())];
    webhooks.extend(guard.map(|(spec, selector)| build(GUARD_ROUTE, spec, selector)));
    webhooks.extend(scale_guard.map(|spec| build(GUARD_ROUTE, spec, LabelSelector::default())));
    // The digests make the registration state change whenever the guarded resources do.
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let digests = resources.iter().map(|resource| hasher.hash_one(resource)).collect();
    Some(DesiredWebhooks { webhooks, digests, ..DesiredWebhooks::default() })
}

/// Returns the resources that the stored webhook configuration guards.
pub(super) fn list_registered_resources(context: &Context) -> GuardedResources {
    let stored = context.webhook_configurations[WebhookType::Validating].borrow();
    let mut webhooks = stored.as_present().into_iter().flat_map(|it| it.webhooks());
    let guard = webhooks.find(|webhook| webhook.name.starts_with(GUARD_WEBHOOK_NAME));
    list_guarded_resources(guard.and_then(|guard| guard.rules.as_deref()).unwrap_or_default())
}
