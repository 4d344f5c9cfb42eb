//! The webhooks for writes of namespaces.

use plimsoll_api::TENANT_LABEL;

use super::callers::{CallerChecks, USERNAME};
use super::spec::{TenantRoute, TenantWebhookSpec};
use crate::webhook_rules::{
    CREATE, NAMESPACE_RESOURCES, UPDATE, WRITES_AND_DELETES, build_change_check, build_cluster_rule,
};

/// The webhook that validates a tenant user's write of a namespace.
pub const NAMESPACES_WEBHOOK_NAME: &str = "namespaces";

pub(super) fn build_namespace_webhooks(caller_checks: &CallerChecks<'_>) -> Vec<TenantWebhookSpec> {
    let build_create_rules = || vec![build_cluster_rule(CREATE, ("", "v1"), &["namespaces"])];
    let build_all_rules = || {
        let (resource, subresources) = NAMESPACE_RESOURCES.split_at(1);
        vec![
            build_cluster_rule(WRITES_AND_DELETES, ("", "v1"), resource),
            build_cluster_rule(UPDATE, ("", "v1"), subresources),
        ]
    };
    let (is_system_caller, is_administrator) = (
        caller_checks.build_system_caller_check(),
        caller_checks.build_namespace_administrator_check(),
    );
    let (is_ignored, is_tenant_user) =
        (caller_checks.build_ignored_caller_check(), caller_checks.build_tenant_user_check());
    let has_label = |object: &str| {
        format!("{object} != null && {object}.metadata.?labels[?'{TENANT_LABEL}'].hasValue()")
    };
    let is_labelled = format!("({} || {})", has_label("object"), has_label("oldObject"));
    let changes_metadata = build_change_check([
        ".metadata.?labels",
        ".metadata.?annotations",
        ".metadata.?ownerReferences",
    ]);
    // Authorization precedes admission. A caller who has lost the creator role in between must
    // still be treated as a tenant user.
    let has_lost_creator_role = "oldObject == null && !authorizer.group('').resource('namespaces').check('create').allowed()";
    // An ignored caller can also have the creator role, and must not use it to create a namespace
    // outside every Tenant.
    let is_governed = format!(
        "!{is_system_caller} && ({is_labelled} && (request.operation != 'UPDATE' || {changes_metadata}) \
         || (oldObject == null || !{is_ignored}) && ({is_tenant_user} || {has_lost_creator_role}))"
    );
    let add_governed_conditions = |webhook: TenantWebhookSpec| {
        webhook.with_condition("governed", is_governed.clone()).with_condition(
            "not-an-administrator",
            format!("!{is_system_caller} && !{is_administrator}"),
        )
    };

    let changes_tenant =
        build_change_check([format!(".metadata.?labels[?'{TENANT_LABEL}']").as_str()]);
    let applies_to_administrators = format!(
        "(oldObject == null || object != null && has(oldObject.metadata.deletionTimestamp) && {changes_tenant})"
    );
    let is_other_account = format!(
        "{USERNAME}.startsWith('system:serviceaccount:') && !{is_ignored} && !{} && !{is_tenant_user}",
        caller_checks.build_administrator_check("''")
    );
    let is_other_request = format!(
        "!{is_system_caller} && ({is_labelled} ? {applies_to_administrators} && {is_administrator} : {is_other_account})"
    );
    vec![
        add_governed_conditions(TenantWebhookSpec::new(
            "placement",
            TenantRoute::AssignTenant,
            build_create_rules(),
        )),
        add_governed_conditions(TenantWebhookSpec::new(
            NAMESPACES_WEBHOOK_NAME,
            TenantRoute::Namespaces,
            build_all_rules(),
        )),
        (TenantWebhookSpec::new(
            "open-placement",
            TenantRoute::AssignTenantFailOpen,
            build_create_rules(),
        )
        .fail_open()
        .with_object_label(TENANT_LABEL))
        .with_condition("an-administrator", format!("!{is_system_caller} && {is_administrator}")),
        TenantWebhookSpec::new(
            "open-namespaces",
            TenantRoute::NamespacesFailOpen,
            build_all_rules(),
        )
        .fail_open()
        .with_condition("the-rest", is_other_request),
    ]
}
