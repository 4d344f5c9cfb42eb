//! The webhooks that deny writes in a cordoned Tenant or namespace.

use plimsoll_api::{CORDONED_LABEL, GROUP, TENANT_LABEL};

use super::callers::{CallerChecks, USERNAME};
use super::spec::{TenantRoute, TenantWebhookSpec, list_tenant_names};
use crate::common::selector::ValueSet;
use crate::tenant::TenantRegistry;
use crate::webhook_rules::build_rule;

/// A cordon must apply to kinds that are installed later, so this is the only rule with a wildcard.
/// It exempts the control plane, and controllers with cluster-wide permissions.
pub(super) fn build_cordon_webhooks(
    registry: &TenantRegistry,
    has_cordoned_namespace: bool,
) -> Vec<TenantWebhookSpec> {
    let caller_checks = CallerChecks(&registry.settings);
    let non_exempt_request_cel = format!(
        "!{} && !{} && !('system:nodes' in request.userInfo.?groups.orValue([])) && {USERNAME} != 'system:kube-scheduler' \
         && request.?subResource.orValue('') != 'status' \
         && !(request.resource.group + '/' + request.resource.resource in ['/events', 'events.k8s.io/events', \
         'coordination.k8s.io/leases', 'authorization.k8s.io/localsubjectaccessreviews', '{GROUP}/usagereviews'])",
        caller_checks.build_system_caller_check(),
        caller_checks.build_ignored_caller_check()
    );
    let build_lacks_cluster_permission = |verb: &str| {
        format!(
            "{} || {} || !authorizer.group(request.resource.group).resource(request.resource.resource)\
             .subresource(request.?subResource.orValue('')).check({verb}).allowed()",
            registry.settings.administrators.build_denied_caller_cel(),
            caller_checks.build_tenant_user_check()
        )
    };
    let verb = "request.operation == 'DELETE' ? 'delete' : request.operation == 'UPDATE' ? 'update' : 'create'";
    let build_webhook = |name, terms: &[(&str, &ValueSet)]| {
        let rules =
            vec![build_rule(&["CREATE", "UPDATE", "DELETE", "CONNECT"], "*", "*", &["*/*"])];
        (TenantWebhookSpec::new(name, TenantRoute::Cordon, rules)
            .with_namespace_terms(&registry.settings, terms))
        .with_condition(
            "by-the-team",
            format!("{non_exempt_request_cel} && ({})", build_lacks_cluster_permission(verb)),
        )
        .with_condition(
            "not-a-controller-patch",
            format!(
                "request.operation != 'UPDATE' || {}",
                build_lacks_cluster_permission("'patch'")
            ),
        )
        .with_condition(
            "not-an-administrator",
            format!("!{}", caller_checks.build_administrator_check("''")),
        )
    };
    let tenants = list_tenant_names(registry, |tenant| tenant.is_cordoned);
    let (cordoned, true_value) = (ValueSet::one_of(&tenants), ValueSet::one_of(&["true".into()]));
    let namespace_cordon_terms = [
        (TENANT_LABEL, &ValueSet::EXISTS),
        (TENANT_LABEL, &cordoned.clone().complement()),
        (CORDONED_LABEL, &true_value),
    ];
    let webhooks = [
        (!tenants.is_empty()).then(|| build_webhook("cordon", &[(TENANT_LABEL, &cordoned)])),
        has_cordoned_namespace.then(|| build_webhook("namespace-cordon", &namespace_cordon_terms)),
    ];
    webhooks.into_iter().flatten().collect()
}
