//! Ensures that, in a Tenant with budgets, at least one budget selects each namespace.

use plimsoll_api::{TENANT_LABEL, TenantSpec};
use plimsoll_quantity::{Quantity, Unit};

use super::{Denial, Namespace, ProvisioningState, Tenant, TenantRegistry};
use crate::Labels;
use crate::common::selector::Selector;
use crate::common::status_limits::MAX_NAMES_IN_MESSAGE;
use crate::common::text::{format_list, truncate_text};

const MAX_SELECTOR_CHARS: usize = 120;

/// The selectors of the rules that have a budget. An invalid selector selects nothing.
pub(super) fn compile_budget_selectors(spec: &TenantSpec) -> Vec<Selector> {
    let rules = spec.rules.iter().filter(|rule| !rule.quota.is_empty());
    let sources = rules.map(|rule| rule.namespace_selector.clone().unwrap_or_default());
    sources.filter_map(|source| Selector::compile(&source, "").ok()).collect()
}

/// Formats `selector` in the syntax of `kubectl --selector`, without the Tenant label.
fn describe_selector(selector: &Selector) -> String {
    let terms = selector.format_terms().filter(|(key, _)| *key != TENANT_LABEL);
    let terms = terms.map(|(_, term)| term);
    format!("\"{}\"", truncate_text(&Vec::from_iter(terms).join(","), MAX_SELECTOR_CHARS))
}

/// One key of a quota that a namespace is about to join.
pub struct JoinedLimit<'a> {
    pub quota: &'a str,
    pub key: &'a str,
    /// The usage of the joining namespace's objects.
    pub incoming: Quantity,
    /// The usage and holds of the quota's current namespaces.
    pub committed: Quantity,
    pub hard: Quantity,
}

impl JoinedLimit<'_> {
    /// The denial if `namespace` would take the quota past this limit.
    pub fn check_capacity(&self, namespace: &str) -> Option<String> {
        let Self { quota, key, incoming, committed, hard } = *self;
        (incoming.is_positive() && committed + incoming > hard).then(|| {
            let [hard, incoming, committed] = Unit::format_all([hard, incoming, committed]);
            format!(
                "exceeded quota: {quota}: the new labels would add namespace {namespace} with {key}={incoming}, \
                 and {committed} of {hard} is used. Remove workloads first, or ask an administrator to change the labels."
            )
        })
    }
}

impl Tenant {
    /// Whether the Tenant has budgets, and none of them selects a namespace with these labels.
    pub fn is_uncovered(&self, labels: &Labels) -> bool {
        !self.budget_selectors.is_empty()
            && !self.budget_selectors.iter().any(|selector| selector.matches(labels))
    }

    /// Returns the labels of `namespace` after the Tenant's managed labels are applied.
    pub fn predict_labels(&self, namespace: &Namespace) -> Labels {
        namespace.build_desired_metadata(Some(self), ProvisioningState::default()).meta.labels
    }

    /// Returns a warning for the Tenant's author if no budget selects some namespace in `members`.
    pub fn warn_about_uncovered_namespaces(&self, members: &[Namespace]) -> Option<String> {
        let uncovered = members.iter().filter(|it| self.is_uncovered(&self.predict_labels(it)));
        let names = format_list(uncovered.map(|it| it.name.as_str()), MAX_NAMES_IN_MESSAGE);
        (!names.is_empty()).then(|| {
            format!(
                "no budget of Tenant {} covers {names}; label those namespaces, or add a rule with no namespaceSelector",
                self.name
            )
        })
    }

    /// Whether some budget has a selector, so that a namespace may be uncovered.
    pub fn may_have_uncovered_namespaces(&self) -> bool {
        !self.budget_selectors.is_empty() && !self.budget_selectors.contains(&Selector::default())
    }
}

impl TenantRegistry {
    /// Denies a non-administrator's write that leaves `new` outside every budget, unless `old` was
    /// already uncovered.
    pub(super) fn check_budget_coverage(
        &self,
        tenant: &Tenant,
        old: Option<&Namespace>,
        new: &Namespace,
    ) -> Result<(), Denial> {
        let is_uncovered = |namespace| tenant.is_uncovered(&tenant.predict_labels(namespace));
        if !tenant.may_have_uncovered_namespaces()
            || !is_uncovered(new)
            || old.is_some_and(is_uncovered)
        {
            return Ok(());
        }
        let selectors = Vec::from_iter(tenant.budget_selectors.iter().map(describe_selector));
        let denial = tenant.deny_always(&format!(
            "has no budget that would cover namespace {}; give it labels that match one of {}",
            new.name,
            format_list(selectors.iter().map(String::as_str), MAX_NAMES_IN_MESSAGE)
        ));
        Err(Denial { is_enforced: self.enforces_budgets(tenant), ..denial })
    }
}
