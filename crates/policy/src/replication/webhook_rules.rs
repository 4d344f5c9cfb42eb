//! The webhooks of replication: writes of its kinds, and of the objects that it manages.

use std::collections::BTreeSet;

use compact_str::CompactString;
use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use plimsoll_api::{GROUP, NAME_LABEL, VERSION};

use super::ownership_metadata::{ACCOUNT_SEPARATOR, OWNER_PREFIX, REPLICATED_LABEL};
use crate::common::administrator::{Administrators, build_update_check, quote_cel_string};
use crate::common::selector::{Selector, ValueSet};
use crate::webhook_rules::{
    UPDATE, WRITES, WebhookSpec, build_cluster_rule, build_rule, build_spec_change_condition,
    select_non_exempt_namespaces,
};

/// The name of the webhook that guards replicated objects.
pub const GUARD_WEBHOOK_NAME: &str = "replicated-objects";

/// Above these limits, the guard of `scale` matches all namespaces or all names.
const MAX_LISTED_NAMESPACES: usize = 1000;
const MAX_NAME_LIST_BYTES: usize = 32 << 10;

/// A group, a plural, and whether the resource is namespaced.
type GuardedResource = (String, String, bool);
pub type GuardedResources = BTreeSet<GuardedResource>;

/// The rule matches all versions. A rule for one version would silently stop matching once that
/// version is no longer served.
fn build_guard_rule((group, plural, is_namespaced): &GuardedResource) -> RuleWithOperations {
    let scope = Some(if *is_namespaced { "Namespaced" } else { "Cluster" }.into());
    // These subresources take the whole object, so the object selector applies to them.
    let subresources: &[&str] = match (group.as_str(), plural.as_str()) {
        ("", "pods") => &["status", "resize", "ephemeralcontainers"],
        ("", "namespaces") => &["status", "finalize"],
        _ => &["status"],
    };
    let subresources = subresources.iter().map(|subresource| format!("{plural}/{subresource}"));
    let resources = Some([plural.clone()].into_iter().chain(subresources).collect());
    RuleWithOperations { scope, resources, ..build_rule(&["UPDATE", "DELETE"], group, "*", &[]) }
}

/// False for the built-in kinds that have no `scale` subresource. Any custom kind may have one.
pub fn may_have_scale(group: &str, plural: &str) -> bool {
    match group {
        "" => plural == "replicationcontrollers",
        "apps" => matches!(plural, "deployments" | "replicasets" | "statefulsets"),
        _ => group.contains('.') && !group.ends_with(".k8s.io"),
    }
}

/// An object that a replication created, and that may have a `scale` subresource.
#[derive(Debug, PartialEq)]
pub struct ScalableObject {
    pub group: CompactString,
    pub plural: CompactString,
    pub namespace: CompactString,
    pub name: CompactString,
    pub uid: CompactString,
}

/// The webhook is registered even while replication is disabled, so that every author is checked.
pub fn build_author_webhook() -> WebhookSpec {
    let global = build_cluster_rule(WRITES, (GROUP, VERSION), &["globaltenantresources"]);
    WebhookSpec {
        name: "replications".into(),
        fail_closed: true,
        namespace_selector: LabelSelector::default(),
        rules: vec![global, build_rule(WRITES, GROUP, VERSION, &["tenantresources"])],
        match_conditions: vec![build_spec_change_condition()],
    }
}

/// Nodes and Leases are never intercepted.
pub fn can_guard((group, plural, _): &GuardedResource) -> bool {
    !matches!((group.as_str(), plural.as_str()), ("", "nodes") | ("coordination.k8s.io", "leases"))
}

/// The guard webhook and its object selector. It does not intercept creates. Its match condition
/// exempts the managing account, the control plane and administrators, so an outage blocks none of
/// them.
pub fn build_guard_webhook(
    guarded_resources: &GuardedResources,
    administrators: &Administrators,
    own_namespace: &str,
    exempt_namespaces: &[String],
) -> Option<(WebhookSpec, LabelSelector)> {
    // A status update can also write the metadata of built-in kinds. It skips the webhook unless it
    // changes the labels and annotations that the guard depends on.
    let changes_ownership = ["labels", "annotations"].map(|field| {
        let [new, old] = ["object", "oldObject"]
            .map(|object| format!("{object}.metadata.?{field}.orValue({{}})"));
        format!(
            "[{new}, {old}].exists(entries, entries.exists(key, (key == '{REPLICATED_LABEL}' || \
             key.startsWith('{OWNER_PREFIX}')) && {new}[?key] != {old}[?key]))"
        )
    });
    let expression = format!(
        "request.?subResource.orValue('') != 'status' || {}",
        changes_ownership.join(" || ")
    );
    let webhook = WebhookSpec {
        name: GUARD_WEBHOOK_NAME.into(),
        fail_closed: true,
        namespace_selector: select_non_exempt_namespaces(exempt_namespaces),
        rules: guarded_resources.iter().map(build_guard_rule).collect(),
        match_conditions: vec![
            build_unauthorized_caller_condition(administrators, own_namespace),
            MatchCondition { name: "not-only-status".into(), expression },
        ],
    };
    let match_labels = Some([(REPLICATED_LABEL.into(), "true".into())].into());
    (!guarded_resources.is_empty())
        .then_some((webhook, LabelSelector { match_labels, match_expressions: None }))
}

/// A Scale has no labels for an object selector, so this webhook matches by namespace and name.
pub fn build_scale_guard_webhook<'a>(
    objects: impl Iterator<Item = &'a ScalableObject>,
    administrators: &Administrators,
    own_namespace: &str,
    exempt_namespaces: &[String],
) -> Option<WebhookSpec> {
    let (mut guarded_resources, mut namespaces, mut names) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for object in
        objects.filter(|object| !exempt_namespaces.iter().any(|it| *it == object.namespace))
    {
        guarded_resources.insert((&object.group, &object.plural));
        namespaces.extend(Some(object.namespace.as_str()).filter(|name| !name.is_empty()));
        names.insert(object.name.as_str());
    }
    let mut namespace_selector = Selector::default();
    if (1..=MAX_LISTED_NAMESPACES).contains(&namespaces.len()) {
        let namespaces = Vec::from_iter(namespaces.into_iter().map(String::from));
        namespace_selector.require(NAME_LABEL, &ValueSet::one_of(&namespaces));
    } else {
        namespace_selector.require(NAME_LABEL, &ValueSet::one_of(exempt_namespaces).complement());
    }
    let mut match_conditions =
        vec![build_unauthorized_caller_condition(administrators, own_namespace)];
    let name_list = Vec::from_iter(names.into_iter().map(quote_cel_string)).join(", ");
    if name_list.len() <= MAX_NAME_LIST_BYTES {
        let expression = format!("request.name in [{name_list}]");
        match_conditions.push(MatchCondition { name: "replicated-name".into(), expression });
    }
    let rules = guarded_resources.iter().map(|(group, plural)| RuleWithOperations {
        scope: Some("*".into()),
        ..build_rule(UPDATE, group, "*", &[&format!("{plural}/scale")])
    });
    (!guarded_resources.is_empty()).then(|| WebhookSpec {
        name: "replicated-scale".into(),
        fail_closed: true,
        namespace_selector: namespace_selector.to_label_selector(),
        rules: rules.collect(),
        match_conditions,
    })
}

fn build_unauthorized_caller_condition(
    administrators: &Administrators,
    own_namespace: &str,
) -> MatchCondition {
    let is_managing_account = format!(
        "oldObject.metadata.?annotations.orValue({{}}).exists(key, key.startsWith('{OWNER_PREFIX}') \
         && oldObject.metadata.annotations[key].endsWith('{ACCOUNT_SEPARATOR}' + request.userInfo.username))"
    );
    let is_system_caller = format!(
        "request.userInfo.username in ['system:kube-controller-manager', 'system:kube-scheduler'] \
         || request.userInfo.?groups.orValue([]).exists(group, group in \
         ['system:nodes', 'system:serviceaccounts:kube-system', {}])",
        quote_cel_string(&format!("system:serviceaccounts:{own_namespace}"))
    );
    // The API server evaluates every condition, so a single one is used, which short-circuits.
    let expression = format!(
        "!(has(oldObject.metadata.deletionTimestamp) || {is_managing_account} || {is_system_caller} || {})",
        administrators.build_cel_check(&build_update_check("globaltenantresources", "''"))
    );
    MatchCondition { name: "by-an-outsider".into(), expression }
}

/// The resources that the `rules` of a stored guard webhook cover.
pub fn list_guarded_resources(rules: &[RuleWithOperations]) -> GuardedResources {
    let get_first = |list: &Option<Vec<String>>| list.as_ref()?.first().cloned();
    let to_resource = |rule: &RuleWithOperations| {
        let is_namespaced = rule.scope.as_deref() == Some("Namespaced");
        Some((get_first(&rule.api_groups)?, get_first(&rule.resources)?, is_namespaced))
    };
    rules.iter().filter_map(to_resource).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guard_has_the_scope_of_each_kind() {
        let guarded_resources: GuardedResources = [("namespaces", false), ("secrets", true)]
            .map(|(plural, is_namespaced)| (String::new(), plural.into(), is_namespaced))
            .into();
        let (guard, _) =
            build_guard_webhook(&guarded_resources, &Administrators::default(), "own", &[])
                .unwrap();
        let scopes: Vec<_> = guard.rules.iter().map(|rule| rule.scope.as_deref()).collect();
        assert_eq!(scopes, [Some("Cluster"), Some("Namespaced")]);
        assert_eq!(list_guarded_resources(&guard.rules), guarded_resources);
    }

    #[test]
    fn the_scale_guard_lists_namespaces_and_names_up_to_a_limit() {
        let build_guard = |count: usize, exempt_namespaces: &[String]| {
            let objects = Vec::from_iter((0..count).map(|index| ScalableObject {
                group: "apps".into(),
                plural: "deployments".into(),
                namespace: format!("team-{index}").into(),
                name: format!("it's-{index}").into(),
                uid: CompactString::default(),
            }));
            build_scale_guard_webhook(
                objects.iter(),
                &Administrators::default(),
                "own",
                exempt_namespaces,
            )
        };
        let get_operator = |guard: &WebhookSpec| {
            guard.namespace_selector.match_expressions.as_ref().unwrap()[0].operator.clone()
        };
        let exempt_namespaces = ["team-0".to_owned()];
        assert!(build_guard(1, &exempt_namespaces).is_none());
        let narrow = build_guard(3, &exempt_namespaces).unwrap();
        let expected = r"request.name in ['it\U00000027s-1', 'it\U00000027s-2']";
        assert_eq!(narrow.match_conditions[1].expression, expected);
        assert_eq!(get_operator(&narrow), "In");
        let wide = build_guard(5000, &exempt_namespaces).unwrap();
        assert_eq!((get_operator(&wide).as_str(), wide.match_conditions.len()), ("NotIn", 1));
    }
}
