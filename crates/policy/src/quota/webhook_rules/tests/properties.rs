//! For generated quotas, the API server makes the expected call in every namespace, and only one.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::NAME_LABEL;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::Labels;
use crate::common::selector::Selector;
use crate::quota::standard::Quota;
use crate::quota::webhook_rules::build_quota_webhooks;
use crate::testing::{build_proptest_config, build_term, compile_valid_quota, decode};
use crate::webhook_rules::{MAX_SELECTORS, WebhookSpec};

const RESOURCES: &[&str] = &["pods", "secrets"];
const EXEMPT_NAMESPACE: &str = "z";
const SELECTOR_VALUES: &[&str] = &["x", "y", EXEMPT_NAMESPACE];
const LABEL_VALUES: &[Option<&str>] =
    &[Some("x"), Some("y"), Some(EXEMPT_NAMESPACE), Some("unlisted"), None];
const FEW_KEYS: &[&str] = &["a", "b", NAME_LABEL];
const MANY_KEYS: &[&str] = &["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", NAME_LABEL];
const NAMESPACES_PER_CASE: usize = 100;

#[derive(Clone, Debug)]
struct QuotaCase {
    quota: Quota,
    selector: LabelSelector,
    is_enforced: bool,
}

fn generate_term(keys: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let operator =
        select(&["In", "In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"][..]);
    (select(keys), operator, subsequence(SELECTOR_VALUES, 1..3)).prop_map(
        |(key, operator, values)| {
            let takes_values = matches!(operator, "In" | "NotIn");
            build_term(key, operator, if takes_values { &values } else { &[] })
        },
    )
}

/// Generates a list of quotas, and the same list in another order.
fn generate_quotas(
    keys: &'static [&'static str],
    quota_count: Range<usize>,
    term_count: Range<usize>,
) -> impl Strategy<Value = (Vec<QuotaCase>, Vec<QuotaCase>)> {
    let fields = (vec(generate_term(keys), term_count), select(RESOURCES), any::<bool>());
    let quota = fields.prop_map(|(terms, resource, is_enforced)| {
        let selector = json!({"matchExpressions": terms});
        let quota = compile_valid_quota(json!([selector]), json!({"hard": {resource: 1}}));
        QuotaCase { quota, selector: decode(&selector), is_enforced }
    });
    vec(quota, quota_count).prop_flat_map(|cases| (Just(cases.clone()), Just(cases).prop_shuffle()))
}

fn generate_namespaces(keys: &'static [&'static str]) -> impl Strategy<Value = Vec<Labels>> {
    let labels = vec(select(LABEL_VALUES), keys.len()).prop_map(|values| {
        keys.iter().zip(values).filter_map(|(key, value)| Some((key, value?))).collect()
    });
    vec(labels, NAMESPACES_PER_CASE)
}

/// A reference implementation of selector matching that uses none of the code under test.
fn matches_reference(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.match_expressions.iter().flatten().all(|term| {
        let value = labels.get(term.key.as_str());
        let is_listed =
            term.values.iter().flatten().any(|listed| value.is_some_and(|it| it == listed));
        match term.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    })
}

/// The `fail_closed` of each webhook that the API server would call for a create.
fn list_calls(webhooks: &[WebhookSpec], resource: &str, labels: &Labels) -> Vec<bool> {
    let mut calls = Vec::new();
    for webhook in webhooks {
        let selected = matches_reference(&webhook.namespace_selector, labels);
        assert_eq!(webhook.selects(labels), selected);
        let mut resources = webhook.rules.iter().flat_map(|rule| rule.resources.iter().flatten());
        if selected && resources.any(|listed| listed == resource) {
            calls.push(webhook.fail_closed);
        }
    }
    calls
}

/// Builds the webhooks, and asserts the invariants that exact and widened selectors share.
fn build_checked_webhooks(cases: &[QuotaCase], shuffled: &[QuotaCase]) -> Vec<WebhookSpec> {
    let [webhooks, reordered] = [cases, shuffled].map(|cases| {
        let quotas = Vec::from_iter(cases.iter().map(|case| (&case.quota, case.is_enforced)));
        build_quota_webhooks(&quotas, &[], &[EXEMPT_NAMESPACE.into()], &BTreeMap::new())
    });
    assert_eq!(webhooks, reordered);
    let names = BTreeSet::from_iter(webhooks.iter().map(|webhook| &webhook.name));
    assert_eq!(names.len(), webhooks.len());
    for webhook in &webhooks {
        assert!(Selector::compile(&webhook.namespace_selector, "").is_ok_and(|it| it.can_match()));
    }
    webhooks
}

/// None if no call is expected, and otherwise whether the call must fail closed.
fn compute_expected_call(cases: &[QuotaCase], resource: &str, labels: &Labels) -> Option<bool> {
    let is_exempt = labels.get(NAME_LABEL) == Some(EXEMPT_NAMESPACE);
    let applies = |case: &&QuotaCase| {
        assert_eq!(case.quota.selects(labels), matches_reference(&case.selector, labels));
        !is_exempt && case.quota.keys()[0].group_resource == resource && case.quota.selects(labels)
    };
    cases.iter().filter(applies).map(|case| case.is_enforced).max()
}

proptest! {
    #![proptest_config(build_proptest_config(300))]

    #[test]
    fn webhooks_are_exact_and_disjoint(
        (cases, shuffled) in generate_quotas(FEW_KEYS, 1..12, 1..4),
        namespaces in generate_namespaces(FEW_KEYS),
    ) {
        let webhooks = build_checked_webhooks(&cases, &shuffled);
        for labels in &namespaces {
            for resource in RESOURCES {
                let expected = Vec::from_iter(compute_expected_call(&cases, resource, labels));
                prop_assert_eq!(list_calls(&webhooks, resource, labels), expected, "{:?}", labels);
            }
        }
    }
}

#[test]
fn widened_webhooks_still_cover_and_are_disjoint() {
    let extra_call_count = Cell::new(0);
    proptest!(build_proptest_config(15), |(
        (cases, shuffled) in generate_quotas(MANY_KEYS, 10..70, 4..5),
        namespaces in generate_namespaces(MANY_KEYS),
    )| {
        let webhooks = build_checked_webhooks(&cases, &shuffled);
        // Each resource has an enforced and an audited part.
        prop_assert!(webhooks.len() <= RESOURCES.len() * 2 * MAX_SELECTORS);
        for labels in &namespaces {
            let expected = compute_expected_call(&cases, "pods", labels);
            let calls = list_calls(&webhooks, "pods", labels);
            prop_assert!(calls.len() <= 1 && calls.first().copied() >= expected, "{:?}", labels);
            if expected.is_none() && !calls.is_empty() {
                extra_call_count.update(|count| count + 1);
            }
        }
    });
    assert!(extra_call_count.get() > 0, "no case was large enough to be widened");
}
