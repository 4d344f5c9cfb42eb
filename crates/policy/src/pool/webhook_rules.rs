//! The webhooks of pools: writes of claims and of managed ResourceQuotas, and creates in a
//! namespace that does not have its ResourceQuotas yet.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::admissionregistration::v1::MatchCondition;
use plimsoll_api::{GROUP, NAME_LABEL, VERSION};

use crate::common::administrator::{Administrators, build_service_account_check};
use crate::common::selector::{Selector, ValueSet};
use crate::pool::{Pool, QUOTA_PREFIX, READY_LABEL};
use crate::quota::webhook_rules::{InterceptedOperation, build_trigger_rules};
use crate::webhook_rules::{
    CREATE, NAMESPACE_RESOURCES, WRITES, WRITES_AND_DELETES, WebhookSpec, build_cluster_rule,
    build_label_change_check, build_rule, exclude_namespaces, partition_selectors,
    select_non_exempt_namespaces,
};

/// The selectors of quotas may take 512 KiB of the same object.
const MAX_GATE_SELECTOR_BYTES: usize = 256 << 10;

/// The webhooks for a cluster that has a pool. Only an enforced pool has ResourceQuotas to guard.
///
/// Match conditions exempt authorized callers, so that an outage does not block them.
pub fn build_pool_webhooks(
    has_enforced_pool: bool,
    exempt_namespaces: &[String],
) -> Vec<WebhookSpec> {
    let build_webhook = |name: &str, fail_closed, rule, match_conditions| WebhookSpec {
        name: name.into(),
        fail_closed,
        namespace_selector: select_non_exempt_namespaces(exempt_namespaces),
        rules: vec![rule],
        match_conditions,
    };

    // The controller is correct for any change to a claim, so these webhooks fail open. The
    // namespace controller is exempt only to avoid the latency.
    let changes_spec = "object == null || object.spec != oldObject.spec";
    let not_namespace_deletion =
        "request.userInfo.username != 'system:serviceaccount:kube-system:namespace-controller'";
    let conditions = vec![
        build_condition("spec-changes", changes_spec.into()),
        build_condition("not-a-namespace-deletion", not_namespace_deletion.into()),
    ];
    let build_claim_rule =
        |operations| build_rule(operations, GROUP, VERSION, &["resourcepoolclaims"]);
    let mut webhooks = vec![
        // Every create needs the call, and a condition would cost more than that.
        build_webhook("new-pool-claims", false, build_claim_rule(CREATE), Vec::new()),
        build_webhook("pool-claims", false, build_claim_rule(&["UPDATE", "DELETE"]), conditions),
    ];

    // A `deletecollection` request has no `request.name`.
    let name = "(oldObject == null ? object : oldObject).metadata.name";
    let pool = format!(
        "authorizer.group('{GROUP}').resource('resourcepools')\
         .name({name}.substring({}).split('.')[0])",
        QUOTA_PREFIX.len()
    );
    let is_unauthorized = format!(
        "{name}.startsWith('{QUOTA_PREFIX}') \
         && !{pool}.subresource('status').check('patch').allowed() \
         && !{pool}.check('update').allowed()"
    );
    // The namespace controller's user name varies, but it may always finalize every namespace.
    let not_namespace_deletion = "request.operation != 'DELETE' || !authorizer.group('').resource('namespaces')\
                      .subresource('finalize').check('update').allowed()";
    let conditions = vec![
        build_condition("by-an-outsider", is_unauthorized),
        build_condition("not-a-namespace-deletion", not_namespace_deletion.into()),
    ];
    let quotas = build_rule(WRITES_AND_DELETES, "", "v1", &["resourcequotas"]);
    webhooks
        .extend(has_enforced_pool.then(|| build_webhook("pool-quotas", true, quotas, conditions)));
    webhooks
}

/// The validating webhooks that delay creates in namespaces without [`READY_LABEL`]. `pools` are
/// the enforced pools.
pub fn build_gate_webhooks(pools: &[&Pool], exempt_namespaces: &[String]) -> Vec<WebhookSpec> {
    let group_resources = BTreeSet::from_iter(pools.iter().flat_map(|pool| pool.get_gated_kinds()));
    let rules = build_trigger_rules(
        InterceptedOperation::Create,
        &Vec::from_iter(group_resources),
        &BTreeMap::new(),
        &BTreeSet::new(),
    );
    let selectors = Vec::from_iter(pools.iter().flat_map(|pool| pool.selectors()));
    let selectors =
        partition_selectors(&selectors, &[], MAX_GATE_SELECTOR_BYTES).enforced.into_iter();
    let selectors = selectors.filter_map(|mut selector| {
        selector.require(READY_LABEL, &ValueSet::ABSENT);
        exclude_namespaces(exempt_namespaces, selector).filter(|_| !rules.is_empty())
    });
    let webhooks = selectors.enumerate().map(|(index, namespace_selector)| WebhookSpec {
        name: format!("pool-gate-{index}"),
        fail_closed: true,
        namespace_selector,
        rules: rules.clone(),
        match_conditions: Vec::new(),
    });
    webhooks.collect()
}

/// The mutating webhooks that remove [`READY_LABEL`] from a namespace if a caller sets it, or if
/// the namespace joins another pool. `pools` are the enforced pools.
pub fn build_ready_label_webhooks(
    pools: &[&Pool],
    administrators: &Administrators,
    own_namespace: &str,
) -> Vec<WebhookSpec> {
    let has_label = |object: &str| {
        format!("({object} != null && {object}.metadata.?labels[?'{READY_LABEL}'].hasValue())")
    };
    let (has_ready_label, had_ready_label) = (has_label("object"), has_label("oldObject"));
    let is_operator = format!(
        "oldObject != null && ({} || !{} && authorizer.group('{GROUP}').resource('resourcepools')\
         .subresource('status').check('patch').allowed())",
        build_service_account_check(own_namespace),
        administrators.build_denied_caller_cel()
    );
    let terms = pools.iter().flat_map(|pool| pool.selectors()).flat_map(Selector::terms);
    let keys = BTreeSet::from_iter(terms.map(|(key, _)| key).chain([NAME_LABEL]));
    let writes = build_cluster_rule(WRITES, ("", "v1"), NAMESPACE_RESOURCES);
    let build_webhook = |name: &str, fail_closed, expression| WebhookSpec {
        name: name.into(),
        fail_closed,
        namespace_selector: Default::default(),
        rules: vec![writes.clone()],
        match_conditions: vec![build_condition("label-may-be-wrong", expression)],
    };
    let webhooks = [
        build_webhook(
            "pool-ready-label",
            true,
            format!("{has_ready_label} && !{had_ready_label} && !({is_operator})"),
        ),
        // In an outage only administrators can relabel, and the earlier pool's quota still applies.
        build_webhook(
            "pool-ready-relabel",
            false,
            format!("{had_ready_label} && {}", build_label_change_check(&keys)),
        ),
    ];
    webhooks.into_iter().filter(|_| !pools.is_empty()).collect()
}

fn build_condition(name: &str, expression: String) -> MatchCondition {
    MatchCondition { name: name.into(), expression }
}
