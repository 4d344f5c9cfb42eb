//! The building blocks of webhook configurations. Each feature builds its own webhooks from them, in
//! its module `webhook_rules`.

mod condition;
mod partition;
mod rule;

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::NAME_LABEL;

use crate::common::selector::{Selector, ValueSet};
pub(crate) use condition::{
    build_change_check, build_label_change_check, build_spec_change_condition,
};
#[cfg(test)]
pub(crate) use partition::MAX_SELECTORS;
pub(crate) use partition::{SelectorPartition, estimate_bytes, partition_selectors};
pub(crate) use rule::{
    CREATE, NAMESPACE_RESOURCES, UPDATE, WRITES, WRITES_AND_DELETES, build_cluster_rule,
    build_rule, build_versioned_rule,
};

/// All webhooks are in one object, and etcd stores at most 1.5 MiB by default.
pub(crate) const MAX_SELECTOR_BYTES: usize = 512 * 1024;

/// One webhook of the configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct WebhookSpec {
    /// A DNS label that is unique within the configuration.
    pub name: String,
    /// True for `failurePolicy: Fail`.
    pub fail_closed: bool,
    pub namespace_selector: LabelSelector,
    pub rules: Vec<RuleWithOperations>,
    pub match_conditions: Vec<MatchCondition>,
}

/// Narrows `selector` to the namespaces that are not exempt. Returns None if it then matches none.
pub(crate) fn exclude_namespaces(
    exempt_namespaces: &[String],
    mut selector: Selector,
) -> Option<LabelSelector> {
    selector.require(NAME_LABEL, &ValueSet::one_of(exempt_namespaces).complement());
    selector.can_match().then(|| selector.to_label_selector())
}

/// A selector for all namespaces that are not exempt.
pub(crate) fn select_non_exempt_namespaces(exempt_namespaces: &[String]) -> LabelSelector {
    exclude_namespaces(exempt_namespaces, Selector::default()).unwrap_or_default()
}
