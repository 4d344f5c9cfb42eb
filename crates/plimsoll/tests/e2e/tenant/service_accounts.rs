//! A service account is identified by its namespace, which its roles elsewhere reserve.

use super::support::*;
use crate::harness::*;

/// CVE-2023-46254.
pub(super) async fn same_named_accounts_are_not_confused(cluster: &mut Cluster) -> Result<()> {
    let same_named_account = cluster.create_service_account_client("plain", "robot").await?;
    same_named_account
        .try_create(&build_tenant_namespace("red-3", "red"))
        .await?
        .ensure_denied("cannot create")?;
    same_named_account
        .try_create(&build_config_map("red-1"))
        .await?
        .ensure_denied("cannot create")?;
    grant_rules(cluster, None, "system:serviceaccount:plain:robot", build_namespace_rules())
        .await?;
    same_named_account
        .try_create(&build_tenant_namespace("red-3", "red"))
        .await?
        .ensure_denied("does not own a Tenant")
}

pub(super) async fn a_role_elsewhere_reserves_the_namespace_of_its_account(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("green", &[]).await?;
    let build_account_binding = |namespace: &str, account_namespace: &str| {
        let subjects =
            json!([{"kind": "ServiceAccount", "name": "deployer", "namespace": account_namespace}]);
        let role = json!({"kind": "ClusterRole", "name": "view"});
        build_owner_binding(namespace, "any")
            .named("deployer")
            .with("roleRef", role)
            .with("subjects", subjects)
    };
    cluster
        .api
        .create_all(&[
            build_account_binding("green-1", "green-ci"),
            build_account_binding("plain", "former-ci"),
        ])
        .await?;
    owner.wait_for_denial(&build_namespace("former-ci"), "have permissions elsewhere").await?;
    owner.dry_run(&build_namespace("green-ci")).await?.ensure_admitted().map(drop)
}
