//! The webhooks of quotas.
//!
//! They match only the namespaces that quotas select, so an outage blocks only what a quota
//! governs. No two match the same request, so each request makes one call.

mod condition;
#[cfg(test)]
mod tests;
mod trigger;

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::{GROUP, NAME_LABEL, VERSION};

use super::standard::Quota;
use crate::common::selector::{Selector, ValueSet};
use crate::webhook_rules::{
    MAX_SELECTOR_BYTES, SelectorPartition, WRITES, WebhookSpec, build_cluster_rule, build_rule,
    build_spec_change_condition, estimate_bytes, partition_selectors,
};
pub use trigger::CountedResource;
pub(crate) use trigger::{InterceptedOperation, build_trigger_rules};
use trigger::{Trigger, list_standard_triggers};

/// The webhook for writes of quotas and pools themselves.
pub fn build_policy_webhook() -> WebhookSpec {
    let global_plurals = ["globalcustomquotas", "globalresourcequotas", "resourcepools"];
    WebhookSpec {
        name: "policies".into(),
        fail_closed: true,
        namespace_selector: LabelSelector::default(),
        rules: vec![
            build_cluster_rule(WRITES, (GROUP, VERSION), &global_plurals),
            build_rule(WRITES, GROUP, VERSION, &["customquotas"]),
        ],
        match_conditions: vec![build_spec_change_condition()],
    }
}

/// The webhooks for `quotas`, each of which is paired with whether it is enforced. The result does
/// not depend on their order.
///
/// `versions` has a served version for each group resource where one is known. If exact selectors
/// would exceed the limits on count or size, the webhooks match more namespaces than the quotas do.
pub fn build_quota_webhooks(
    quotas: &[(&Quota, bool)],
    custom_resources: &[CountedResource<'_>],
    exempt_namespaces: &[String],
    versions: &BTreeMap<String, String>,
) -> Vec<WebhookSpec> {
    let not_exempt = ValueSet::one_of(exempt_namespaces).complement();
    let cluster_scoped: BTreeSet<_> = custom_resources
        .iter()
        .filter(|it| it.is_cluster_scoped)
        .map(|it| it.group_resource)
        .collect();
    // Resources with equal selectors share a webhook.
    let mut groups = BTreeMap::<(InterceptedOperation, bool), BTreeMap<Selector, Vec<&str>>>::new();
    for ((operation, group_resource), partition) in build_partitions(quotas, custom_resources) {
        for (fail_closed, selectors) in [(true, partition.enforced), (false, partition.audited)] {
            let group = groups.entry((operation, fail_closed)).or_default();
            for mut selector in selectors {
                selector.require(NAME_LABEL, &not_exempt);
                if selector.can_match() {
                    group.entry(selector).or_default().push(group_resource);
                }
            }
        }
    }

    let mut webhooks = Vec::new();
    for ((operation, fail_closed), group) in groups {
        let mode = if fail_closed { "" } else { "audit-" };
        webhooks.extend(group.into_iter().enumerate().map(
            |(index, (selector, group_resources))| WebhookSpec {
                name: format!("{mode}{}-{index}", operation.name()),
                fail_closed,
                namespace_selector: selector.to_label_selector(),
                rules: build_trigger_rules(operation, &group_resources, versions, &cluster_scoped),
                match_conditions:
                    condition::build_cost_increase_condition(operation).into_iter().collect(),
            },
        ));
    }
    webhooks
}

fn build_partitions<'a>(
    quotas: &[(&'a Quota, bool)],
    custom_resources: &[CountedResource<'a>],
) -> Vec<(Trigger<'a>, SelectorPartition)> {
    let all_namespaces = Selector::default();
    let standard_triggers = quotas.iter().map(|&(quota, is_enforced)| {
        (list_standard_triggers(quota), quota.selectors(), is_enforced)
    });
    let custom_triggers = custom_resources.iter().map(|resource| {
        let selectors = resource.selectors().unwrap_or(slice::from_ref(&all_namespaces));
        (resource.list_triggers(), selectors, resource.is_enforced)
    });
    let mut selectors_by_trigger = BTreeMap::<Trigger<'a>, (Vec<&Selector>, Vec<&Selector>)>::new();
    for (triggers, selectors, is_enforced) in standard_triggers.chain(custom_triggers) {
        for trigger in triggers {
            let (enforced, audited) = selectors_by_trigger.entry(trigger).or_default();
            if is_enforced { enforced } else { audited }.extend(selectors);
        }
    }
    let mut max_bytes = MAX_SELECTOR_BYTES;
    loop {
        let partitions: Vec<_> = (selectors_by_trigger.iter())
            .map(|(&trigger, (enforced, audited))| {
                (trigger, partition_selectors(enforced, audited, max_bytes))
            })
            .collect();
        if max_bytes == 0 || estimate_stored_bytes(&partitions) <= MAX_SELECTOR_BYTES {
            return partitions;
        }
        max_bytes /= 2;
    }
}

/// A selector that several resources share counts once.
fn estimate_stored_bytes(partitions: &[(Trigger<'_>, SelectorPartition)]) -> usize {
    let mut stored = BTreeMap::new();
    for ((operation, _), partition) in partitions {
        for (fail_closed, selectors) in [(true, &partition.enforced), (false, &partition.audited)] {
            stored.extend(
                selectors
                    .iter()
                    .map(|selector| ((operation, fail_closed, selector), estimate_bytes(selector))),
            );
        }
    }
    stored.values().sum()
}
