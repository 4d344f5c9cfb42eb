//! Clients for other users, and changes to the permissions of the operator.

use super::*;

pub(crate) const RBAC_API_VERSION: &str = "rbac.authorization.k8s.io/v1";
pub(crate) const OPERATOR_ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/plimsoll";

/// Returns the operator's `rules` without write access to webhook configurations.
pub(crate) fn remove_webhook_writes(rules: &Value) -> Value {
    let restrict_rule = |mut rule: Value| {
        if rule["apiGroups"][0] == "admissionregistration.k8s.io" {
            rule["verbs"] = json!(["get", "list", "watch"]);
        }
        rule
    };
    get_items(rules).iter().cloned().map(restrict_rule).collect()
}

impl Cluster {
    /// Returns a client with a token of the service account `name`, which is created if absent.
    pub(crate) async fn create_service_account_client(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<ApiClient> {
        let kubeconfig = self.sandbox.create_service_account_kubeconfig(namespace, name).await?;
        Ok(ApiClient::new(self.sandbox.build_client(&kubeconfig).await?))
    }

    /// Returns a client that impersonates the user `name` in `groups`.
    pub(crate) async fn impersonate_user(&self, name: &str, groups: &[&str]) -> Result<ApiClient> {
        Ok(ApiClient::new(self.sandbox.build_impersonating_client(name, groups).await?))
    }

    /// Binds the user `viewer` to the ClusterRole `view` in `namespace`.
    pub(crate) async fn grant_viewer(&self, namespace: &str) -> Result<()> {
        let create_binding =
            format!("create rolebinding viewer --clusterrole=view --user=viewer -n {namespace}");
        run_kubectl(self, &create_binding).await?;
        let can_i = ["auth", "can-i", "create", "usagereviews", "--as=viewer", "-n", namespace];
        wait_until(async || self.sandbox.run_kubectl(&can_i).await.map(drop)).await
    }
}
