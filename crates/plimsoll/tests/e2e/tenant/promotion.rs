//! Service accounts that an owner promotes to owners.

use super::owners::{OWNER_SERVICE_ACCOUNT, build_base_settings, impersonate_owners};
use super::support::*;
use crate::harness::*;

pub(super) const PROMOTE_LABEL: &str = "plimsoll.dev/promote";

fn build_service_account(name: &str) -> Object {
    Object::new("v1", "ServiceAccount").in_namespace("ci-1").named(name)
}

async fn set_promote_label(api: &ApiClient, name: &str, value: Value) -> Result<ApiResponse> {
    api.try_patch(
        &build_service_account(name).path(),
        build_labels_patch(json!({PROMOTE_LABEL: value})),
    )
    .await
}

async fn set_promotion(
    cluster: &Cluster,
    cluster_setting: bool,
    tenant_setting: bool,
) -> Result<()> {
    let tenant = build_owned_tenant("ci");

    let mut spec = build_base_settings();
    spec["allowServiceAccountPromotion"] = cluster_setting.into();
    cluster.replace_configuration(spec).await?;
    patch_tenant(cluster, &tenant, json!({"permissions": {"allowOwnerPromotion": tenant_setting}}))
        .await
}

async fn ensure_demoted(service_account: &ApiClient) -> Result<()> {
    service_account.dry_run(&build_namespace("ci-3")).await?.ensure_denied("cannot create")?;
    service_account
        .try_patch(&build_namespace("ci-2").path(), build_labels_patch(json!({})))
        .await?
        .ensure_denied("cannot patch")
}

pub(super) async fn promotion_requires_both_settings(cluster: &mut Cluster) -> Result<()> {
    let subjects = json!([build_user_subject("ci"), {"kind": "Group", "name": "reds"}, {"kind": "ServiceAccount", "name": OWNER_SERVICE_ACCOUNT}]);
    let (tenant, [_, (_, group_owner), (_, account_owner)]) = (
        build_owned_tenant("ci").with("spec/owners", subjects),
        impersonate_owners(cluster).await?,
    );
    let owner = create_tenant(cluster, &tenant).await?;
    create_provisioned_namespace(&owner, build_namespace("ci-1")).await?;
    cluster.create_service_account_client("ci-1", "robot").await?;
    for (cluster_setting, tenant_setting) in [(false, true), (true, false)] {
        set_promotion(cluster, cluster_setting, tenant_setting).await?;
        for (api, value) in [
            (&owner, "true"),
            (&owner, "false"),
            (&group_owner, "true"),
            (&account_owner, ""),
            (&cluster.api, "true"),
        ] {
            set_promote_label(api, "robot", value.into())
                .await?
                .ensure_denied("has promotion off")?;
        }
    }
    Ok(())
}

pub(super) async fn only_an_owner_can_promote_an_account_of_the_tenant(
    cluster: &mut Cluster,
) -> Result<()> {
    let service_account = cluster.create_service_account_client("ci-1", "robot").await?;
    let group_owner = cluster.impersonate_user("ann", &["reds", "reds"]).await?;
    let account_owner = cluster.create_service_account_client("home", "robot").await?;
    set_promotion(cluster, true, true).await?;
    for name in ["friend", "system:serviceaccount:ci-1:robot"] {
        grant_rules(cluster, Some("ci-1"), name, build_wildcard_rules("", &["serviceaccounts"]))
            .await?;
    }
    let (non_owner, owner_only_denial) =
        (cluster.impersonate_user("friend", &[]).await?, "lets only owners who were not promoted");
    set_promote_label(&non_owner, "robot", "true".into())
        .await?
        .ensure_denied(owner_only_denial)?;
    let outside = build_service_account("any").in_namespace("plain").label(PROMOTE_LABEL, "true");
    cluster.api.try_create(&outside).await?.ensure_denied("is in no Tenant")?;
    service_account.try_create(&build_namespace("ci-2")).await?.ensure_denied("cannot create")?;
    for api in [&group_owner, &account_owner] {
        api.dry_run(&build_service_account("second").label(PROMOTE_LABEL, "true"))
            .await?
            .ensure_admitted()?;
    }
    Ok(())
}

pub(super) async fn a_promoted_account_creates_namespaces(cluster: &mut Cluster) -> Result<()> {
    let owner = cluster.impersonate_user("ci", &[]).await?;
    let service_account = cluster.create_service_account_client("ci-1", "robot").await?;
    set_promote_label(&owner, "robot", "true".into()).await?.ensure_admitted()?;
    wait_until(async || service_account.create(&build_namespace("ci-2")).await).await?;
    wait_until(async || {
        service_account
            .patch(&build_namespace("ci-2").path(), build_labels_patch(json!({"by": "robot"})))
            .await
    })
    .await?;
    ensure_equal(get_tenant_label(cluster, "ci-2").await?, "ci")?;
    Ok(())
}

pub(super) async fn a_promoted_account_cannot_extend_or_keep_its_own_access(
    cluster: &mut Cluster,
) -> Result<()> {
    let service_account = cluster.create_service_account_client("ci-1", "robot").await?;
    let owner_only_denial = "lets only owners who were not promoted";
    let non_owner = cluster.impersonate_user("friend", &[]).await?;
    let owner = cluster.impersonate_user("ci", &[]).await?;
    service_account
        .try_create(&build_service_account("second").label(PROMOTE_LABEL, "true"))
        .await?
        .ensure_denied(owner_only_denial)?;
    non_owner
        .try_patch(
            &build_service_account("robot").path(),
            build_annotations_patch(json!({"any": "edit"})),
        )
        .await?
        .ensure_denied(owner_only_denial)?;
    grant_rules(
        cluster,
        Some("ci-1"),
        "system:serviceaccount:ci-1:robot",
        build_wildcard_rules("rbac.authorization.k8s.io", &["rolebindings", "clusterroles"]),
    )
    .await?;
    let self_binding = build_owner_binding("ci-1", "any")
        .named("itself")
        .with("roleRef", json!({"kind": "ClusterRole", "name": "view"}))
        .with("subjects", json!([{"kind": "ServiceAccount", "name": "robot"}]));
    service_account
        .try_create(&self_binding)
        .await?
        .ensure_denied("gives its owners their roles itself")?;
    owner.create(&self_binding).await?;
    Ok(())
}

pub(super) async fn disabling_promotion_demotes_an_account(cluster: &mut Cluster) -> Result<()> {
    let service_account = cluster.create_service_account_client("ci-1", "robot").await?;
    set_promotion(cluster, false, true).await?;
    wait_until(async || ensure_demoted(&service_account).await).await?;
    set_promotion(cluster, true, true).await?;
    wait_until(async || service_account.dry_run(&build_namespace("ci-3")).await?.ensure_admitted())
        .await?;
    Ok(())
}

pub(super) async fn detaching_its_namespace_demotes_an_account(
    cluster: &mut Cluster,
) -> Result<()> {
    let service_account = cluster.create_service_account_client("ci-1", "robot").await?;
    // The promotion label has no effect in a namespace outside a Tenant.
    cluster
        .api
        .patch(&build_namespace("ci-1").path(), build_labels_patch(json!({TENANT_LABEL: null})))
        .await?;
    wait_until(async || ensure_demoted(&service_account).await).await?;
    cluster
        .api
        .patch(&build_namespace("ci-1").path(), build_labels_patch(json!({TENANT_LABEL: "ci"})))
        .await?;
    wait_until(async || service_account.dry_run(&build_namespace("ci-3")).await?.ensure_admitted())
        .await?;
    Ok(())
}

pub(super) async fn removing_the_label_demotes_an_account(cluster: &mut Cluster) -> Result<()> {
    let owner = cluster.impersonate_user("ci", &[]).await?;
    let service_account = cluster.create_service_account_client("ci-1", "robot").await?;
    wait_until(async || owner.get(&build_service_account("robot").path()).await).await?;
    set_promote_label(&owner, "robot", Value::Null).await?.ensure_admitted()?;
    wait_until(async || ensure_demoted(&service_account).await).await
}

pub(super) async fn a_namespace_whose_accounts_have_roles_elsewhere_is_reserved(
    cluster: &mut Cluster,
) -> Result<()> {
    let service_account =
        json!({"kind": "ServiceAccount", "name": "system:serviceaccount:vault-ci:deploy"});
    create_tenant(
        cluster,
        &build_owned_tenant("vault")
            .with("spec/owners", json!([build_user_subject("vault"), service_account])),
    )
    .await?;
    let owner = create_tenant(cluster, &build_owned_tenant("squat")).await?;
    owner
        .try_create(&build_namespace("vault-ci"))
        .await?
        .ensure_denied("have permissions elsewhere")?;
    cluster
        .impersonate_user("vault", &[])
        .await?
        .dry_run(&build_namespace("vault-ci"))
        .await?
        .ensure_admitted()?;
    grant_rules(
        cluster,
        None,
        "system:serviceaccount:removed:addon",
        build_wildcard_rules("", &["secrets"]),
    )
    .await?;
    owner
        .try_create(&build_namespace("removed"))
        .await?
        .ensure_denied("have permissions elsewhere")?;
    cluster.api.dry_run(&build_tenant_namespace("removed", "squat")).await?.ensure_admitted()?;
    Ok(())
}

pub(super) async fn an_owner_cannot_set_the_privileged_level(cluster: &mut Cluster) -> Result<()> {
    let owner = cluster.impersonate_user("squat", &[]).await?;
    let build_namespace_with_level =
        |level| build_namespace("squat-1").label("pod-security.kubernetes.io/enforce", level);
    owner
        .try_create(&build_namespace_with_level("privileged"))
        .await?
        .ensure_denied("or set it to privileged")?;
    create_provisioned_namespace(&owner, build_namespace_with_level("baseline")).await?;
    owner
        .update(&build_namespace_with_level("privileged"))
        .await?
        .ensure_denied("or set it to privileged")?;
    cluster.api.update(&build_namespace_with_level("privileged")).await?.ensure_admitted().map(drop)
}
