//! A cordon on a Tenant or on one of its namespaces.

use super::support::*;
use crate::harness::*;

const CORDONED_LABEL: &str = "plimsoll.dev/cordoned";

async fn check_writes_are_denied(cluster: &Cluster, expected_message: &str) -> Result<()> {
    let owner = cluster.impersonate_user("ice", &[]).await?;
    let non_owner = cluster.impersonate_user("friend", &[]).await?;
    let app = build_deployment(&build_pod("ice-1"), 1);
    let standalone_pod = build_pod("ice-1").named("lone");
    let tenant_namespace = build_namespace("ice-1");

    owner.wait_for_denial(&build_config_map("ice-1"), expected_message).await?;
    non_owner.try_create(&build_config_map("ice-1")).await?.ensure_denied(expected_message)?;
    owner
        .try_patch(&app.subresource_path("scale"), json!({"spec": {"replicas": 9}}))
        .await?
        .ensure_denied(expected_message)?;
    owner.try_delete(&standalone_pod.path()).await?.ensure_denied(expected_message)?;
    owner.try_delete(&standalone_pod.collection_path()).await?.ensure_denied(expected_message)?;
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "lone"}});
    owner
        .send_json(http::Method::POST, &standalone_pod.subresource_path("eviction"), &eviction)
        .await?
        .ensure_denied(expected_message)?;
    owner
        .send_json(
            http::Method::POST,
            &standalone_pod.subresource_path("exec?command=true&stdout=true"),
            &Value::Null,
        )
        .await?
        .ensure_denied(expected_message)?;
    owner
        .try_patch(&tenant_namespace.path(), build_labels_patch(json!({"any": "edit"})))
        .await?
        .ensure_denied(expected_message)?;
    owner.try_delete(&tenant_namespace.path()).await?.ensure_denied(expected_message)?;
    let usage_review = build_usage_review("ice-1").named("usage");
    owner.dry_run(&usage_review).await?.ensure_admitted()?;
    owner.list(&standalone_pod.collection_path()).await.map(drop)
}

pub(super) async fn a_cordoned_tenant_denies_every_write_of_its_team(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("ice");
    let owner = create_tenant(cluster, &tenant).await?;
    let tenant_namespace = create_provisioned_namespace(&owner, build_namespace("ice-1")).await?;
    create_provisioned_namespace(&owner, build_namespace("ice-2")).await?;
    let (app, standalone_pod) = (
        build_deployment(&build_pod("ice-1").label("app", "ice"), 1),
        build_pod("ice-1").named("lone"),
    );
    owner.create_all(&[app.clone(), standalone_pod.clone()]).await?;
    grant_rules(cluster, Some("ice-1"), "friend", build_wildcard_rules("", &["configmaps"]))
        .await?;
    patch_tenant(cluster, &tenant, json!({"cordoned": true})).await?;
    wait_for_field(cluster, &tenant, "status/state", json!("Cordoned")).await?;
    check_writes_are_denied(cluster, "Tenant ice is cordoned").await?;
    owner.try_create(&build_namespace("ice-3")).await?.ensure_denied("is cordoned")?;
    owner
        .try_patch(&tenant_namespace.path(), build_labels_patch(json!({CORDONED_LABEL: null})))
        .await?
        .ensure_denied("is cordoned")?;
    Ok(())
}

pub(super) async fn a_cordon_does_not_block_administrators_or_controllers(
    cluster: &mut Cluster,
) -> Result<()> {
    let app = build_deployment(&build_pod("ice-1"), 1);
    cluster.api.patch(&app.subresource_path("scale"), json!({"spec": {"replicas": 2}})).await?;
    wait_for_field(cluster, &app, "status/readyReplicas", json!(2)).await?;
    Ok(())
}

pub(super) async fn an_uncordoned_tenant_admits_writes_again(cluster: &mut Cluster) -> Result<()> {
    let tenant = build_owned_tenant("ice");
    let owner = cluster.impersonate_user("ice", &[]).await?;
    patch_tenant(cluster, &tenant, json!({"cordoned": false})).await?;
    wait_until(async || owner.create(&build_config_map("ice-1")).await).await?;
    Ok(())
}

pub(super) async fn an_owner_can_cordon_one_namespace(cluster: &mut Cluster) -> Result<()> {
    let owner = cluster.impersonate_user("ice", &[]).await?;
    let tenant_namespace = build_namespace("ice-1");
    let other = build_namespace("ice-2");
    owner
        .patch(&tenant_namespace.path(), build_labels_patch(json!({CORDONED_LABEL: "true"})))
        .await?;
    check_writes_are_denied(cluster, "has its namespace ice-1 cordoned").await?;
    owner.create(&build_config_map(other.name())).await?;
    owner
        .patch(&tenant_namespace.path(), build_labels_patch(json!({CORDONED_LABEL: null})))
        .await?;
    wait_until(async || owner.create(&build_config_map("ice-1")).await).await.map(drop)
}
