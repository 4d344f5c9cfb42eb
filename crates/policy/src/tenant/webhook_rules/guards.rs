//! The webhooks that guard a Tenant's managed objects and promoted service accounts.

use plimsoll_api::{GROUP, PROMOTE_LABEL, TENANT_LABEL, VERSION};

use super::callers::{CallerChecks, NAMESPACE_CONTROLLER, USERNAME};
use super::spec::{TenantRoute, TenantWebhookSpec};
use crate::common::selector::ValueSet;
use crate::tenant::{ManagedKind, NAME_PREFIX};
use crate::webhook_rules::{
    WRITES, WRITES_AND_DELETES, build_change_check, build_cluster_rule, build_rule,
};

pub(super) fn build_guard_webhooks(caller_checks: &CallerChecks<'_>) -> Vec<TenantWebhookSpec> {
    let (settings, is_system_caller) = (caller_checks.0, caller_checks.build_system_caller_check());
    let tenant_namespace_terms = [(TENANT_LABEL, &ValueSet::EXISTS)];
    let rules = |operations, kinds: &[ManagedKind]| {
        let apis = kinds.iter().map(|kind| kind.group_version_plural());
        Vec::from_iter(
            apis.map(|(group, version, plural)| build_rule(operations, group, version, &[plural])),
        )
    };
    // A `deletecollection` request has no `request.name`.
    let is_managed = format!(
        "(oldObject == null ? object : oldObject).metadata.name.startsWith('{NAME_PREFIX}')"
    );
    // Exempts bindings of the namespace's other service accounts, and callers who may create
    // RoleBindings cluster-wide.
    let may_bind_an_owner = format!(
        "object != null && has(object.subjects) && (oldObject == null || {}) \
         && object.subjects.exists(s, s.kind != 'ServiceAccount' || !(s.?namespace.orValue('') in ['', request.namespace]) \
         || {USERNAME} == 'system:serviceaccount:' + request.namespace + ':' + s.name) \
         && ({} || !authorizer.group('rbac.authorization.k8s.io').resource('rolebindings').check('create').allowed())",
        build_change_check([".?subjects"]),
        settings.administrators.build_denied_caller_cel()
    );
    // The labels of an object in a namespace are untrusted, so the condition tests its name and the
    // webhook checks the rest.
    let is_guarded_write = format!(
        "!{is_system_caller} && ({is_managed} || {may_bind_an_owner}) && !{}",
        caller_checks.build_administrator_check("''")
    );
    let kinds = [
        ManagedKind::RoleBinding,
        ManagedKind::LimitRange,
        ManagedKind::NetworkPolicy,
        ManagedKind::ResourceQuota,
    ];
    let budgets =
        vec![build_cluster_rule(WRITES_AND_DELETES, (GROUP, VERSION), &["globalresourcequotas"])];
    let accounts = vec![build_rule(WRITES, "", "v1", &["serviceaccounts"])];
    vec![
        TenantWebhookSpec::new("objects", TenantRoute::Guard, rules(WRITES_AND_DELETES, &kinds))
            .with_namespace_terms(settings, &tenant_namespace_terms)
            .with_condition("guarded", is_guarded_write),
        (TenantWebhookSpec::new("budgets", TenantRoute::Guard, budgets)
            .with_object_label(TENANT_LABEL))
        .with_condition(
            "not-an-administrator",
            format!(
                "!{is_system_caller} && !{}",
                caller_checks.build_namespace_administrator_check()
            ),
        ),
        (TenantWebhookSpec::new("promotion", TenantRoute::Guard, accounts)
            .with_namespace_terms(settings, &[])
            .with_object_label(PROMOTE_LABEL))
        .with_condition("not-machinery", format!("!{is_system_caller}")),
        // Unlike a finalizer, a fail-open webhook cannot block deletion after Plimsoll is removed.
        (TenantWebhookSpec::new(
            "last-bindings",
            TenantRoute::LastBindings,
            rules(&["DELETE"], &[ManagedKind::RoleBinding]),
        )
        .fail_open())
        .with_namespace_terms(settings, &tenant_namespace_terms)
        .with_condition(
            "a-namespace-deletion",
            format!("{USERNAME} in {NAMESPACE_CONTROLLER:?} && {is_managed}"),
        ),
    ]
}
