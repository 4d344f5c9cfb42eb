//! The webhooks that intercept the resources which quotas count.

use std::collections::BTreeMap;

use plimsoll_ledger::QuotaDefinition;
use plimsoll_policy::quota::webhook_rules::{CountedResource, build_quota_webhooks};

use super::admission::{AUDIT_ROUTE, ENFORCE_ROUTE};
use super::state::Quotas;
use crate::webhook_configuration::{DesiredWebhooks, WebhookBuilder, WebhookType};

pub(super) fn build_webhooks(
    quotas: &Quotas,
    builder: &WebhookBuilder<'_>,
) -> Option<DesiredWebhooks> {
    if builder.webhook_type != WebhookType::Validating {
        return Some(DesiredWebhooks::default());
    }
    let cache = quotas.cache.lock();
    let (revision, settings) = (cache.revision, cache.settings.clone());
    let compiled = Vec::from_iter(cache.entries.values().map(|entry| entry.quota.clone()));
    drop(cache);
    let mut served_versions: BTreeMap<_, _> = quotas.read(|state| {
        let resources = state.resources.iter();
        let versions = resources.filter_map(|(name, it)| {
            Some((name.to_string(), it.endpoint.as_ref()?.version.clone()))
        });
        versions.collect()
    });

    let (mut standard_quotas, mut custom_resources) = (Vec::new(), Vec::new());
    for quota in &compiled {
        let is_enforced = quota.is_enforced();
        standard_quotas.extend(quota.as_standard().map(|standard| (standard, is_enforced)));
        let Some(custom) = quota.as_custom() else { continue };
        for evaluator in &custom.evaluators {
            let (group_resource, target) = (&evaluator.group_resource, &evaluator.target);
            served_versions
                .entry(group_resource.to_string())
                .or_insert_with(|| target.version.clone());
            custom_resources.push(CountedResource {
                quota: &custom.quota,
                is_enforced,
                group_resource,
                required_fields: evaluator.required_fields,
                is_cluster_scoped: target.is_cluster_scoped(),
                has_scale: !target.scale_path.is_empty(),
            });
        }
    }
    let exempt = &settings.exempt_namespaces;
    let specs = build_quota_webhooks(&standard_quotas, &custom_resources, exempt, &served_versions);
    let webhooks = specs.into_iter().map(|spec| {
        builder.build(if spec.fail_closed { ENFORCE_ROUTE } else { AUDIT_ROUTE }, spec)
    });
    Some(DesiredWebhooks { revision, ..webhooks.collect() })
}
