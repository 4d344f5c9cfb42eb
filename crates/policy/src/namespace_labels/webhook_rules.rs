//! The webhooks for namespace writes that could move a namespace into or out of a policy.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::admissionregistration::v1::MatchCondition;
use plimsoll_api::{NAME_LABEL, TENANT_LABEL};

use super::{PolicyKind, PolicySelector};
use crate::common::administrator::{
    Administrators, build_service_account_check, build_update_check,
};
use crate::common::well_known::MANAGED_KEYS_ANNOTATION;
use crate::webhook_rules::{
    NAMESPACE_RESOURCES, WRITES, WebhookSpec, build_change_check, build_cluster_rule,
    build_label_change_check, select_non_exempt_namespaces,
};

/// One webhook for each kind of policy, since an administrator of one kind need not administer
/// another.
///
/// The match condition exempts administrators, the service accounts of `own_namespace`, and writes
/// that change no selected label, so an outage blocks none of those.
pub fn build_namespace_label_webhooks<'a>(
    policies: impl IntoIterator<Item = PolicySelector<'a>>,
    administrators: &Administrators,
    own_namespace: &str,
    exempt_namespaces: &[String],
) -> Vec<WebhookSpec> {
    let mut keys = BTreeMap::<(PolicyKind, bool), BTreeSet<&str>>::new();
    for policy in policies {
        // The API server sets this label, and nobody can change it.
        for key in policy.label_keys().filter(|key| *key != NAME_LABEL) {
            keys.entry((policy.kind, policy.is_enforced)).or_default().insert(key);
        }
    }
    // Plimsoll propagates labels in response to a change of these keys.
    let triggers_propagation = format!(
        "oldObject != null && {}",
        build_change_check([
            format!(".metadata.?labels[?'{TENANT_LABEL}']").as_str(),
            &format!(".metadata.?annotations[?'{MANAGED_KEYS_ANNOTATION}']"),
        ])
    );
    let build_webhook = |((kind, is_enforced), keys): ((PolicyKind, bool), BTreeSet<&str>)| {
        // A single condition short-circuits, so the authorizer is called only when a label has
        // changed.
        let expression = format!(
            "!{} && ({} || {triggers_propagation}) && !{}",
            build_service_account_check(own_namespace),
            build_label_change_check(&keys),
            administrators.build_cel_check(&build_update_check(kind.plural(), "''"))
        );
        let rule = build_cluster_rule(WRITES, ("", "v1"), NAMESPACE_RESOURCES);
        WebhookSpec {
            name: format!("{}labels-of-{}", if is_enforced { "" } else { "audit-" }, kind.plural()),
            fail_closed: is_enforced,
            namespace_selector: select_non_exempt_namespaces(exempt_namespaces),
            rules: vec![rule],
            match_conditions: vec![MatchCondition { name: "crosses".into(), expression }],
        }
    };
    keys.into_iter().map(build_webhook).collect()
}
