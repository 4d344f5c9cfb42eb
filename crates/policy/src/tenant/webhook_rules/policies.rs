//! The webhooks that validate Tenants, TenantOwners and the tenancy settings.

use plimsoll_api::{GROUP, VERSION};

use super::callers::CallerChecks;
use super::spec::{TenantRoute, TenantWebhookSpec};
use crate::common::administrator::build_update_check;
use crate::namespace_labels::PolicyKind;
use crate::webhook_rules::{WRITES, WRITES_AND_DELETES, build_change_check, build_cluster_rule};

/// CEL for a Tenant whose deletion deletes no namespace, and whose namespaces already have its
/// constraints.
const IS_SAFE_TO_DELETE: &str = "!oldObject.?spec.?preventDeletion.orValue(false) \
     && !oldObject.?spec.?deleteNamespaces.orValue(false) \
     && oldObject.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True' \
     && c.observedGeneration == oldObject.metadata.generation)";
const TENANCY_SETTING_FIELDS: [&str; 7] = [
    "administrators",
    "neverAdministrators",
    "users",
    "ignoreUserWithGroups",
    "allowServiceAccountPromotion",
    "protectedNamespaceRegex",
    "rbac",
];

/// These webhooks are registered even while tenancy is inactive, since stored objects take effect
/// later.
pub(super) fn build_policy_webhooks(caller_checks: &CallerChecks<'_>) -> Vec<TenantWebhookSpec> {
    let build_webhook = |name, operations, plurals| {
        TenantWebhookSpec::new(
            name,
            TenantRoute::Policies,
            vec![build_cluster_rule(operations, (GROUP, VERSION), plurals)],
        )
    };
    // Replications select Tenants by their labels.
    let is_relevant = format!(
        "oldObject == null || (object == null ? !({IS_SAFE_TO_DELETE}) : {} || {} && \
         (request.resource.resource == 'tenantowners' || !{} && !{}))",
        build_change_check([".?spec"]),
        build_change_check([".metadata.?labels"]),
        caller_checks.build_system_caller_check(),
        caller_checks
            .0
            .administrators
            .build_cel_check(&build_update_check(PolicyKind::REPLICATION.plural(), "''"))
    );
    let settings = TENANCY_SETTING_FIELDS.map(|field| format!(".?spec.?{field}"));
    let is_set = settings.each_ref().map(|field| format!("object{field}.hasValue()")).join(" || ");
    let mut tenants = build_webhook("policies", WRITES_AND_DELETES, &["tenants"])
        .with_condition("matters", is_relevant);
    tenants.spec.rules.push(build_cluster_rule(WRITES, (GROUP, VERSION), &["tenantowners"]));
    let changed = build_change_check(settings.iter().map(String::as_str));
    let settings = build_webhook("settings", WRITES, &["plimsollconfigurations"]);
    vec![
        tenants,
        settings
            .with_condition("about-tenancy", format!("oldObject == null ? {is_set} : {changed}")),
    ]
}

/// Warns about what the deletion of a Tenant leaves behind, and fails open.
pub(super) fn build_deletion_webhook() -> TenantWebhookSpec {
    let deletes = vec![build_cluster_rule(&["DELETE"], (GROUP, VERSION), &["tenants"])];
    TenantWebhookSpec::new("deletion", TenantRoute::Policies, deletes)
        .fail_open()
        .with_condition("is-safe-to-delete", IS_SAFE_TO_DELETE.into())
}
