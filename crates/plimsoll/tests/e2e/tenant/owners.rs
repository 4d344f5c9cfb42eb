//! The owners and administrators of the isolation scenario.

use super::support::*;
use crate::harness::*;

pub(super) const OWNER_SERVICE_ACCOUNT: &str = "system:serviceaccount:home:robot";

/// A user with `cluster-admin` who is in `neverAdministrators`.
pub(super) async fn impersonate_excluded_admin(cluster: &Cluster) -> Result<ApiClient> {
    cluster.impersonate_user("gitops", &[]).await
}

pub(super) fn build_base_settings() -> Value {
    json!({"neverAdministrators": [build_user_subject("gitops")], "administrators": [build_user_subject("listed")], "ignoreUserWithGroups": ["visitors"]})
}

/// A user, a group member and a service account. Each owns the Tenants `red` and `blue`.
pub(super) async fn impersonate_owners(
    cluster: &Cluster,
) -> Result<[(&'static str, ApiClient); 3]> {
    Ok([
        ("red", cluster.impersonate_user("red", &[]).await?),
        ("ann", cluster.impersonate_user("ann", &["reds", "reds"]).await?),
        (OWNER_SERVICE_ACCOUNT, cluster.create_service_account_client("home", "robot").await?),
    ])
}
