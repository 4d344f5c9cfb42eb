//! The CEL expressions that classify the caller of a request.

use plimsoll_api::{GROUP, TENANT_LABEL};

use crate::common::administrator::{build_service_account_check, build_update_check};
use crate::tenant::{CREATOR_VERB, Settings};

pub(super) const USERNAME: &str = "request.userInfo.username";
/// The namespace controller's user name, with and without `--use-service-account-credentials`.
pub(super) const NAMESPACE_CONTROLLER: [&str; 2] =
    ["system:serviceaccount:kube-system:namespace-controller", "system:kube-controller-manager"];

/// Returns CEL that is true for the Kubernetes components that delete other users' objects.
pub(super) fn build_control_plane_check() -> String {
    format!(
        "{USERNAME} in {NAMESPACE_CONTROLLER:?} + ['system:apiserver', \
         'system:serviceaccount:kube-system:generic-garbage-collector']"
    )
}

/// Builds the expressions that depend on the tenancy settings.
pub(super) struct CallerChecks<'a>(pub &'a Settings);

impl CallerChecks<'_> {
    /// True for Plimsoll and the control plane. `neverAdministrators` does not apply to them.
    pub(super) fn build_system_caller_check(&self) -> String {
        format!(
            "({} || {})",
            build_service_account_check(&self.0.cluster.own_namespace),
            build_control_plane_check()
        )
    }

    pub(super) fn build_ignored_caller_check(&self) -> String {
        format!(
            "({} || {})",
            build_service_account_check("kube-system"),
            self.0.ignored_groups.to_cel()
        )
    }

    pub(super) fn build_administrator_check(&self, tenant: &str) -> String {
        self.0.administrators.build_cel_check(&build_update_check("tenants", tenant))
    }

    /// True for an administrator of both the namespace's current Tenant and its new one.
    pub(super) fn build_namespace_administrator_check(&self) -> String {
        let (old, new) =
            (build_tenant_expression("oldObject", "''"), build_tenant_expression("object", "''"));
        let [first, second] = [format!("({old} == '' ? {new} : {old})"), new.clone()]
            .map(|it| build_update_check("tenants", &it));
        self.0.administrators.build_cel_check(&format!(
            "({first} && ({old} == '' || {new} in ['', {old}] || {second}))"
        ))
    }

    pub(super) fn build_tenant_user_check(&self) -> String {
        format!("authorizer.group('{GROUP}').resource('tenants').check('{CREATOR_VERB}').allowed()")
    }
}

/// Returns CEL for the Tenant label of `object`, which is `"object"` or `"oldObject"`, or else
/// `fallback`.
fn build_tenant_expression(object: &str, fallback: &str) -> String {
    format!(
        "({object} == null ? {fallback} : {object}.metadata.?labels[?'{TENANT_LABEL}'].orValue({fallback}))"
    )
}
