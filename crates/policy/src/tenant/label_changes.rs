//! Finds the policies that a Tenant's managed labels would move its namespaces into or out of.
//!
//! Plimsoll writes those labels, so the [namespace label check](crate::namespace_labels) never sees
//! them. The user who causes the change needs the permissions that this check would require.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_api::{CORDONED_LABEL, NAME_LABEL, TENANT_LABEL};

use super::metadata::NAMESPACE_PLACEHOLDER;
use super::{
    MANAGED_KEYS_ANNOTATION, Namespace, PROVISIONED_LABEL, ProvisioningState, Tenant,
    TenantRegistry,
};
use crate::Labels;
use crate::common::selector::{Selector, ValueSet};
use crate::namespace_labels::{MembershipChange, PolicyKind, PolicySelector};

/// For each label key, the entries of `additionalMetadataList` that set it, in order.
type EntriesByKey<'a> = BTreeMap<&'a str, Vec<(&'a Selector, &'a str)>>;

/// The values that a label may have in a new namespace. `None` means that the label is absent.
type PossibleValues<'a> = Vec<Option<&'a str>>;

/// The effect of a Tenant create or update on the labels of its namespaces.
pub struct ManagedLabelChange<'a> {
    old: Option<&'a Tenant>,
    new: &'a Tenant,
    /// The old and new values, by label key. Keys and values may contain `{{namespace}}`.
    changed: BTreeMap<&'a str, [PossibleValues<'a>; 2]>,
    /// The label keys that contain `{{namespace}}`.
    templated_keys: Vec<&'a str>,
}

fn index_label_entries(tenant: Option<&Tenant>) -> EntriesByKey<'_> {
    let mut entries = EntriesByKey::new();
    for template in tenant.iter().flat_map(|it| &it.templates) {
        for (key, value) in template.meta.labels.iter() {
            entries.entry(key).or_default().push((&template.selector, value));
        }
    }
    entries
}

fn list_possible_values<'a>(entries: &EntriesByKey<'a>, key: &str) -> PossibleValues<'a> {
    let mut values = Vec::new();
    for &(selector, value) in entries.get(key).into_iter().flatten() {
        values.push(Some(value));
        if *selector == Selector::default() && !key.contains(NAMESPACE_PLACEHOLDER) {
            return values;
        }
    }
    values.push(None);
    values
}

/// Whether `pattern` could expand to `text` for some namespace name.
fn can_expand_to(pattern: &str, text: &str) -> bool {
    let affixes =
        pattern.split_once(NAMESPACE_PLACEHOLDER).zip(pattern.rsplit_once(NAMESPACE_PLACEHOLDER));
    affixes.map_or(pattern == text, |((start, _), (_, end))| {
        text.starts_with(start) && text.ends_with(end)
    })
}

fn may_intersect(values: &PossibleValues<'_>, set: &ValueSet) -> bool {
    let expands_into_set =
        |pattern| set.listed().any(|it| can_expand_to(pattern, it) && set.contains(Some(it)));
    values.iter().any(|&it| set.contains(it) || it.is_some_and(expands_into_set))
}

impl<'a> ManagedLabelChange<'a> {
    /// Returns `None` if the change from `old` to `new` affects the labels of no namespace.
    pub fn new(old: Option<&'a Tenant>, new: &'a Tenant) -> Option<Self> {
        let get_retention_rules = |tenant: &'a Tenant| {
            tenant.retained_labels.as_ref().zip(Some(&tenant.key_rules.required[0]))
        };
        let list_label_templates = |tenant: &'a Tenant| {
            let label_templates = tenant.templates.iter().filter(|it| !it.meta.labels.is_empty());
            label_templates.map(|it| (&it.selector, &it.meta.labels))
        };
        if old.is_some_and(|old| {
            get_retention_rules(old) == get_retention_rules(new)
                && list_label_templates(old).eq(list_label_templates(new))
        }) {
            return None;
        }
        let (before, after) = (index_label_entries(old), index_label_entries(Some(new)));
        let keys = BTreeSet::from_iter(before.keys().chain(after.keys()).copied());
        let templated_keys =
            Vec::from_iter(keys.iter().copied().filter(|it| it.contains(NAMESPACE_PLACEHOLDER)));
        // An entry that selects on a label set by another entry may start or stop applying.
        let is_chained = |(selector, _): &(&Selector, &str)| {
            selector.terms().any(|(key, _)| keys.contains(key) || !templated_keys.is_empty())
        };
        let changed = keys
            .iter()
            .filter(|&key| before.get(key) != after.get(key) || after[key].iter().any(is_chained));
        let changed = changed.map(|&key| {
            (key, [list_possible_values(&before, key), list_possible_values(&after, key)])
        });
        Some(Self { old, new, changed: changed.collect(), templated_keys })
    }

    /// False if `policy` is one of the Tenant's own budgets, or selects on no label that a Tenant
    /// can set.
    pub fn affects(&self, policy: PolicySelector<'_>) -> bool {
        let mut budgets = self.old.into_iter().chain([self.new]).flat_map(|it| &it.budgets);
        let is_own_budget = policy.kind == PolicyKind::QUOTA
            && policy.selectors.iter().all(|it| self.is_confined_to_tenant(it))
            && budgets.any(|(_, budget)| budget.name == policy.name);
        !is_own_budget && policy.label_keys().any(|key| ![TENANT_LABEL, NAME_LABEL].contains(&key))
    }

    fn is_confined_to_tenant(&self, selector: &Selector) -> bool {
        let own_tenant = ValueSet::one_of(std::slice::from_ref(&self.new.name));
        selector.terms().any(|(key, set)| key == TENANT_LABEL && *set == own_tenant)
    }

    /// Returns how `policy` could gain or lose future namespaces, for any name and other labels.
    pub fn find_membership_change(&self, policy: PolicySelector<'_>) -> Option<MembershipChange> {
        let excludes_tenant = |(key, set): (&str, &ValueSet)| {
            key == TENANT_LABEL && !set.contains(Some(&self.new.name))
        };
        policy.selectors.iter().filter(|it| !it.terms().any(excludes_tenant)).find_map(|selector| {
            let may_join =
                policy.kind != PolicyKind::REPLICATION && self.is_confined_to_tenant(selector);
            selector.terms().find_map(|(key, selected_values)| {
                let excluded_values = selected_values.clone().complement();
                let templated_keys = self.templated_keys.iter().filter(|it| can_expand_to(it, key));
                let changes = templated_keys.chain([&key]).filter_map(|it| self.changed.get(it));
                let can_change = |from, to| {
                    changes
                        .clone()
                        .any(|[old, new]| may_intersect(old, from) && may_intersect(new, to))
                };
                let joins = !may_join && can_change(&excluded_values, selected_values);
                (joins || can_change(selected_values, &excluded_values))
                    .then(|| policy.build_change_for_keys([key], joins))
            })
        })
    }

    /// Returns the labels that the existing `namespace` would converge to, or `None` if they are
    /// unchanged.
    pub fn predict_changed_labels(&self, namespace: &Namespace) -> Option<Labels> {
        Some(predict_converged_labels(namespace, Some(self.new)))
            .filter(|it| *it != namespace.meta.labels)
    }
}

/// Returns the labels of `namespace` after reconciliation, with the cordon and provisioning labels
/// unchanged.
fn predict_converged_labels(namespace: &Namespace, tenant: Option<&Tenant>) -> Labels {
    // Two passes are needed, because the selectors of the first pass still see the previously
    // managed labels.
    let first_pass = namespace.build_desired_metadata(tenant, ProvisioningState::default());
    let mut labels =
        first_pass.build_desired_metadata(tenant, ProvisioningState::default()).meta.labels;
    for key in [CORDONED_LABEL, PROVISIONED_LABEL] {
        labels.set(key, namespace.meta.label(key));
    }
    labels
}

impl TenantRegistry {
    /// Returns the labels of `new` after Plimsoll overwrites or removes some. Returns `None` unless
    /// the write changes the namespace's Tenant or its managed-keys annotation.
    pub fn predict_overwritten_labels(&self, old: &Namespace, new: &Namespace) -> Option<Labels> {
        let [old_state, new_state] =
            [old, new].map(|it| (it.tenant(), it.meta.annotations.get(MANAGED_KEYS_ANNOTATION)));
        if old_state == new_state {
            return None;
        }
        let resolved = self.find_namespace_tenant(&new.name, &new.meta);
        let after = predict_converged_labels(new, resolved.map(|resolved| &*resolved.tenant));
        let managed = old.meta.get_managed_entries().labels;
        // If the Tenant is unchanged, its managed labels were authorized when the Tenant was
        // stored.
        let is_already_authorized =
            |key: &str| old.tenant() == new.tenant() && managed.contains_key(key);
        let resolve_label = |(key, value)| {
            Some((key, if is_already_authorized(key) { value } else { after.get(key)? }))
        };
        Some(new.meta.labels.iter().filter_map(resolve_label).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::tenant::tests::build_tenant;
    use crate::testing::{build_term, decode};

    /// Returns how a change of Tenant `a`'s `additionalMetadataList` from `old` to `new` affects a
    /// quota with `selector`.
    fn describe_membership_change(selector: &Value, old: &Value, new: &Value) -> &'static str {
        let [old, new] = [old, new].map(|entries| {
            build_tenant("a", json!({"namespaceOptions": {"additionalMetadataList": entries}}))
        });
        let selectors = &[Selector::compile(&decode(selector), "").unwrap()];
        let quota =
            PolicySelector { kind: PolicyKind::QUOTA, name: "shop", selectors, is_enforced: true };
        let change = ManagedLabelChange::new(Some(&old), &new)
            .and_then(|it| it.find_membership_change(quota));
        change.map_or("", |it| if it.is_joining() { "joins" } else { "leaves" })
    }

    fn build_label_entry(key: &str, value: &str) -> Value {
        json!([{"labels": {key: value}}])
    }

    #[test]
    fn only_a_label_that_can_affect_a_selector_changes_membership() {
        let (shop, none) = (json!({"matchLabels": {"team": "shop"}}), json!([]));
        let not_free = json!({"matchExpressions": [build_term("free", "DoesNotExist", &[])]});
        let any = json!({"matchExpressions": [build_term("team", "Exists", &[])]});
        let for_tenant = |tenant| json!({"matchLabels": {"team": "shop", TENANT_LABEL: tenant}});
        let with_extra_label = json!([{"labels": {"team": "shop", "note": "x"}}]);
        for (selector, old, new, expected) in [
            (&shop, &none, &build_label_entry("team", "shop"), "joins"),
            (&shop, &build_label_entry("team", "shop"), &none, "leaves"),
            (&shop, &build_label_entry("team", "shop"), &with_extra_label, ""),
            (&shop, &none, &build_label_entry("team", "{{tenant.name}}"), ""),
            (&shop, &none, &build_label_entry("team", "{{namespace}}"), "joins"),
            (&shop, &none, &build_label_entry("team", "a-{{namespace}}"), ""),
            (&shop, &none, &build_label_entry("t{{namespace}}", "shop"), "joins"),
            (&not_free, &none, &build_label_entry("free", ""), "leaves"),
            (
                &any,
                &build_label_entry("team", "x"),
                &build_label_entry("team", "{{namespace}}"),
                "",
            ),
            (&for_tenant("b"), &none, &build_label_entry("team", "shop"), ""),
            (&for_tenant("a"), &none, &build_label_entry("team", "shop"), ""),
            (&for_tenant("a"), &build_label_entry("team", "shop"), &none, "leaves"),
        ] {
            assert_eq!(
                describe_membership_change(selector, old, new),
                expected,
                "{selector}: {old} to {new}"
            );
        }
    }

    #[test]
    fn enabling_or_disabling_an_entry_through_another_entry_is_detected() {
        let shop = json!({"matchLabels": {"team": "shop"}});
        let build_conditional_entry = |key: &str| json!({"namespaceSelector": {"matchLabels": {key: "x"}}, "labels": {"team": "shop"}});
        let enabling_entry = json!({"labels": {"on": "x"}});
        assert_eq!(
            describe_membership_change(
                &shop,
                &build_label_entry("team", "shop"),
                &json!([build_conditional_entry("on")])
            ),
            "leaves"
        );
        assert_ne!(
            describe_membership_change(
                &shop,
                &json!([build_conditional_entry("on")]),
                &json!([enabling_entry, build_conditional_entry("on")])
            ),
            ""
        );
        assert_ne!(
            describe_membership_change(
                &shop,
                &json!([build_conditional_entry("on"), enabling_entry]),
                &json!([enabling_entry, build_conditional_entry("on")])
            ),
            ""
        );
        assert_eq!(
            describe_membership_change(
                &shop,
                &json!([build_conditional_entry("env")]),
                &json!([enabling_entry, build_conditional_entry("env")])
            ),
            ""
        );
    }
}
