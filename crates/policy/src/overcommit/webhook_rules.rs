//! The webhooks of overcommit classes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::{GROUP, VERSION};

use crate::common::selector::{Selector, ValueSet};
use crate::objects::cost::PODS;
use crate::overcommit::ClassSet;
use crate::webhook_rules::{
    CREATE, MAX_SELECTOR_BYTES, UPDATE, WRITES, WebhookSpec, build_cluster_rule, build_rule,
    build_spec_change_condition, exclude_namespaces, partition_selectors,
};

/// The mutating webhooks, each with its pod selector. No two match the same request, and none
/// matches a pod that no class could apply to, apart from pods that a regular expression excludes.
pub fn build_overcommit_webhooks(
    classes: &ClassSet,
    exempt_namespaces: &[String],
) -> Vec<(WebhookSpec, LabelSelector)> {
    if classes.is_empty() {
        return Vec::new();
    }
    let (everything, mut labelled) = (Selector::default(), Selector::default());
    labelled.require(classes.label(), &ValueSet::EXISTS);
    let restricted = classes.settings.restrictions.iter().map(|it| &it.selector);
    let with_class: Vec<_> = match classes.default_class() {
        Some(_) => vec![&everything],
        None => restricted.chain([&labelled]).collect(),
    };
    // In all other namespaces, only the pods that name a class have one.
    let partition = partition_selectors(&with_class, &[&everything], MAX_SELECTOR_BYTES);
    let groups = [("", partition.enforced, &everything), ("-by-pod", partition.audited, &labelled)];
    let webhooks = groups.into_iter().flat_map(|(suffix, namespaces, pods)| {
        let namespaces =
            namespaces.into_iter().filter_map(|it| exclude_namespaces(exempt_namespaces, it));
        namespaces.enumerate().map(move |(index, namespace_selector)| {
            let webhook = WebhookSpec {
                name: format!("overcommit{suffix}-{index}"),
                fail_closed: classes.fails_closed(),
                namespace_selector,
                rules: vec![
                    build_rule(CREATE, "", "v1", &[PODS]),
                    build_rule(UPDATE, "", "v1", &["pods/resize"]),
                ],
                match_conditions: Vec::new(),
            };
            (webhook, pods.to_label_selector())
        })
    });
    webhooks.collect()
}

/// The webhooks that validate OvercommitClasses and the overcommit settings.
pub fn build_class_webhooks(classes: &ClassSet) -> Vec<WebhookSpec> {
    let build_webhook =
        |name: &str, fail_closed, operations, plural, match_conditions| WebhookSpec {
            name: name.into(),
            fail_closed,
            namespace_selector: LabelSelector::default(),
            rules: vec![build_cluster_rule(operations, (GROUP, VERSION), &[plural])],
            match_conditions,
        };
    // An outage must not block changing the settings or deleting a class.
    let webhooks = [
        Some(build_webhook(
            "classes",
            true,
            WRITES,
            "overcommitclasses",
            vec![build_spec_change_condition()],
        )),
        Some(build_webhook(
            "settings",
            false,
            WRITES,
            "plimsollconfigurations",
            vec![build_spec_change_condition()],
        )),
        (!classes.is_empty()).then(|| {
            build_webhook("class-deletes", false, &["DELETE"], "overcommitclasses", Vec::new())
        }),
    ];
    webhooks.into_iter().flatten().collect()
}
