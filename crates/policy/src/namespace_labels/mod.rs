//! Who may change a namespace's labels so that the namespace enters or leaves a policy.
//!
//! Policies select namespaces by label. Without this check, a caller who may set labels could
//! remove a namespace from its quota, or add it to another team's quota.

pub mod webhook_rules;

use std::collections::BTreeSet;

use plimsoll_api::{NAME_LABEL, TENANT_LABEL};

use crate::Labels;
use crate::common::selector::{Selector, ValueSet};
use crate::common::text::format_list;

const MAX_KEYS_IN_MESSAGE: usize = 4;

/// A kind of policy that selects namespaces. Each feature defines the constants for its own kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PolicyKind {
    /// If a label change affects several kinds, the denial names the one with the lowest rank.
    pub(crate) rank: u8,
    pub(crate) plural: &'static str,
    pub(crate) display_name: &'static str,
}

impl PolicyKind {
    /// The resource that an administrator of this kind may update.
    pub fn plural(self) -> &'static str {
        self.plural
    }
}

/// The namespace selectors of one policy.
#[derive(Clone, Copy, Debug)]
pub struct PolicySelector<'a> {
    pub kind: PolicyKind,
    pub name: &'a str,
    /// A namespace is selected if any of these matches.
    pub selectors: &'a [Selector],
    pub is_enforced: bool,
}

/// A label change that moves a namespace into or out of a policy. Only an administrator of the
/// policy may make it.
#[derive(Debug, PartialEq)]
pub struct MembershipChange {
    pub kind: PolicyKind,
    pub name: String,
    pub is_enforced: bool,
    is_joining: bool,
    /// The changed label keys that the policy's selectors use.
    keys: BTreeSet<String>,
}

/// The labels that the API server sets on every new namespace.
pub fn build_default_labels(namespace: &str) -> Labels {
    Labels::from_iter([(NAME_LABEL, namespace)])
}

impl<'a> PolicySelector<'a> {
    pub(crate) fn label_keys(self) -> impl Iterator<Item = &'a str> {
        self.selectors.iter().flat_map(Selector::terms).map(|(key, _)| key)
    }

    /// Returns None if the namespace's membership is unchanged, or if it joins a policy that
    /// selects only its own Tenant.
    pub fn find_change(self, before: &Labels, after: &Labels) -> Option<MembershipChange> {
        let list_matching = |labels| self.selectors.iter().filter(move |it| it.matches(labels));
        let is_joining = list_matching(after).next().is_some();
        if is_joining == list_matching(before).next().is_some() {
            return None;
        }
        let tenant = before.get(TENANT_LABEL).map(|name| ValueSet::one_of(&[name.to_string()]));
        let selects_own_tenant = |selector: &Selector| {
            selector.terms().any(|(key, set)| key == TENANT_LABEL && Some(set) == tenant.as_ref())
        };
        if list_matching(after).any(selects_own_tenant) {
            return None;
        }
        Some(self.build_change([before, after], is_joining))
    }

    /// As [`Self::find_change`] for a replication, which renders separate objects for each selector
    /// and each Tenant. `states` are the labels before and after, and `is_tenant_selected` tells
    /// for each whether the replication selects the namespace's Tenant.
    pub fn find_replication_change(
        self,
        states: [&Labels; 2],
        is_tenant_selected: [bool; 2],
    ) -> Option<MembershipChange> {
        self.selectors.iter().find_map(|selector| {
            let [old, new] = [0, 1].map(|index| {
                states[index]
                    .get(TENANT_LABEL)
                    .filter(|_| is_tenant_selected[index] && selector.matches(states[index]))
            });
            (old != new).then(|| self.build_change(states, new.is_some()))
        })
    }

    fn build_change(self, [before, after]: [&Labels; 2], is_joining: bool) -> MembershipChange {
        self.build_change_for_keys(
            self.label_keys().filter(|key| before.get(key) != after.get(key)),
            is_joining,
        )
    }

    pub(crate) fn build_change_for_keys<'k>(
        self,
        keys: impl IntoIterator<Item = &'k str>,
        is_joining: bool,
    ) -> MembershipChange {
        let (Self { kind, name, is_enforced, .. }, keys) = (self, keys.into_iter().map(Into::into));
        MembershipChange { kind, name: name.into(), is_enforced, is_joining, keys: keys.collect() }
    }
}

impl MembershipChange {
    /// The change with the smallest key is the one that a denial names.
    pub fn sort_key(&self) -> impl Ord + '_ {
        (!self.is_enforced, self.kind, self.is_joining, &self.name)
    }

    pub fn is_joining(&self) -> bool {
        self.is_joining
    }

    /// `subject` names what would move, as in "namespace web". `is_never_administrator` is true for
    /// a caller in `neverAdministrators`.
    pub fn describe_denial(&self, subject: &str, is_never_administrator: bool) -> String {
        let Self { kind, name, .. } = self;
        let keys = format_list(self.keys.iter().map(String::as_str), MAX_KEYS_IN_MESSAGE);
        let labels = if self.keys.len() == 1 { "label" } else { "labels" };
        let (verb, preposition) =
            if self.is_joining { ("bring", "into") } else { ("take", "out of") };
        let advice = match is_never_administrator {
            true => "you are in neverAdministrators, so ask an administrator".into(),
            false => format!("ask someone who may update {} {name}", kind.plural()),
        };
        format!(
            "the {labels} {keys} would {verb} {subject} {preposition} {} {name}, which only \
             its administrators may do; leave the {labels} alone, or {advice}",
            kind.display_name
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{build_labels, decode};

    type LabelPairs<'a> = &'a [(&'a str, &'a str)];

    fn find_denial(
        selectors: Value,
        before: LabelPairs<'_>,
        after: LabelPairs<'_>,
    ) -> Option<String> {
        let compile = |source: &Value| Selector::compile(&decode(source), "").unwrap();
        let selectors: Vec<_> = selectors.as_array().unwrap().iter().map(compile).collect();
        let quota = PolicySelector {
            kind: PolicyKind::QUOTA,
            name: "shop",
            selectors: &selectors,
            is_enforced: true,
        };
        quota
            .find_change(&build_labels(before), &build_labels(after))
            .map(|it| it.describe_denial("namespace web", false))
    }

    #[test]
    fn a_denial_names_the_direction_and_the_labels() {
        let shop = json!([{"matchLabels": {"team": "shop"}}]);
        let leaving = find_denial(shop.clone(), &[("team", "shop")], &[("note", "new")]);
        assert_eq!(
            leaving.unwrap(),
            "the label team would take namespace web out of GlobalResourceQuota shop, which only \
             its administrators may do; leave the label alone, or ask someone who may update \
             globalresourcequotas shop"
        );
        let joining = find_denial(shop, &[("team", "blog")], &[("team", "shop")]).unwrap();
        assert!(joining.contains("would bring namespace web into"), "{joining}");

        let unless_labelled =
            json!([{"matchExpressions": [{"key": "free", "operator": "DoesNotExist"}]}]);
        assert!(find_denial(unless_labelled, &[], &[("free", "")]).unwrap().contains("out of"));
    }

    #[test]
    fn a_namespace_that_stays_selected_or_unselected_has_no_change() {
        let either = json!([{"matchLabels": {"team": "a"}}, {"matchLabels": {"team": "b"}}]);
        assert_eq!(find_denial(either.clone(), &[("team", "a")], &[("team", "b")]), None);
        assert_eq!(find_denial(either, &[("team", "c")], &[]), None);
    }

    #[test]
    fn a_tenant_may_join_only_its_own_policies_and_may_leave_none() {
        let select_tenants = |tenants: Value| {
            let term = json!({"key": TENANT_LABEL, "operator": "In", "values": tenants});
            json!([{"matchLabels": {"tier": "gold"}, "matchExpressions": [term]}])
        };
        let (plain, gold) = ([(TENANT_LABEL, "a")], [(TENANT_LABEL, "a"), ("tier", "gold")]);
        assert_eq!(find_denial(select_tenants(json!(["a"])), &plain, &gold), None);
        assert!(
            find_denial(select_tenants(json!(["a"])), &gold, &plain).unwrap().contains("out of")
        );
        assert!(
            find_denial(select_tenants(json!(["a", "b"])), &plain, &gold).unwrap().contains("into")
        );
        assert!(find_denial(select_tenants(json!(["a"])), &[], &gold).unwrap().contains("into"));
    }
}
