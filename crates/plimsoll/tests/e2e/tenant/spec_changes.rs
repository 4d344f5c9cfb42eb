//! Existing namespaces and owners follow changes of a Tenant and of TenantOwners.

use super::support::*;
use crate::harness::*;

async fn list_policy_paths(cluster: &Cluster) -> Result<Vec<String>> {
    anyhow::Ok(Vec::from_iter(
        list_managed_policies(cluster, "lab-1").await?.iter().map(Object::path),
    ))
}

pub(super) async fn existing_namespaces_get_the_new_metadata_and_policies(
    cluster: &mut Cluster,
) -> Result<()> {
    let build_metadata_list = |labels: Value| json!({"additionalMetadataList": [{"labels": labels}, {"labels": {"tier": "later"}}]});
    let tenant = with_policies(build_owned_tenant("lab"))
        .with("spec/namespaceOptions", build_metadata_list(json!({"tier": "gold", "old": "x"})));
    let owner = create_tenant(cluster, &tenant).await?;
    let tenant_namespace =
        create_provisioned_namespace(&owner, build_namespace("lab-1").label("own", "x")).await?;
    wait_for_field(cluster, &tenant_namespace, "metadata/labels/tier", json!("gold")).await?;
    let [open_to_all, closed] = [json!({"ingress": [{}]}), json!({"policyTypes": ["Egress"]})];
    let viewers = json!([{"clusterRoleName": "view", "subjects": [build_user_subject("reader")], "labels": {"for": "readers"}}]);
    let spec = json!({
        "namespaceOptions": build_metadata_list(json!({"new": "x"})), "limitRanges": null, "additionalRoleBindings": viewers,
        "networkPolicies": {"items": [open_to_all, closed]},
        "owners": [{"kind": "User", "name": "lab", "clusterRoles": ["view"]}, build_user_subject("heir")],
    });
    patch_tenant(cluster, &tenant, spec).await?;
    let stored = cluster.api.get(&tenant_namespace.path()).await?["metadata"]["labels"].take();
    ensure_equal(
        ["tier", "old", "new", "own"].map(|key| get_text(&stored[key])),
        ["later", "", "x", "x"],
    )?;
    let before = list_policy_paths(cluster).await?;
    ensure_equal(
        before.iter().map(|it| it.contains("networkpolicies")).collect::<Vec<_>>(),
        [true, true, false],
    )?;
    Ok(())
}

pub(super) async fn existing_namespaces_get_the_new_role_bindings(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("lab", &[]).await?;
    let tenant_namespace = build_namespace("lab-1");
    owner.wait_for_denial(&build_config_map("lab-1"), "cannot create").await?;
    owner.patch(&tenant_namespace.path(), build_labels_patch(json!({"still": "theirs"}))).await?;
    owner.try_delete(&tenant_namespace.path()).await?.ensure_denied("cannot delete")?;
    cluster
        .impersonate_user("reader", &[])
        .await?
        .list(&build_pod("lab-1").collection_path())
        .await?;
    Ok(())
}

pub(super) async fn reordered_policies_keep_their_names_and_a_replaced_owner_loses_access(
    cluster: &mut Cluster,
) -> Result<()> {
    let [open_to_all, closed] = [json!({"ingress": [{}]}), json!({"policyTypes": ["Egress"]})];
    let tenant = build_owned_tenant("lab");
    let before = list_policy_paths(cluster).await?;
    let tenant_namespace = build_namespace("lab-1");
    let owner = cluster.impersonate_user("lab", &[]).await?;
    let spec = json!({"networkPolicies": {"items": [closed, open_to_all]}, "owners": [build_user_subject("heir")], "namespaceOptions": {"managedMetadataOnly": true}});
    patch_tenant(cluster, &tenant, spec).await?;
    ensure_equal(list_policy_paths(cluster).await?, before)?;
    wait_for_field(cluster, &tenant_namespace, "metadata/labels/own", Value::Null).await?;
    owner.wait_for_denial(&build_namespace("lab-2"), "cannot create").await?;
    owner
        .try_patch(&tenant_namespace.path(), build_labels_patch(json!({})))
        .await?
        .ensure_denied("cannot patch")?;
    Ok(())
}

pub(super) async fn managed_metadata_only_denies_other_labels(cluster: &mut Cluster) -> Result<()> {
    let tenant_namespace = build_namespace("lab-1");
    let new_owner = cluster.impersonate_user("heir", &[]).await?;
    new_owner
        .try_patch(&tenant_namespace.path(), build_labels_patch(json!({"own": "x"})))
        .await?
        .ensure_denied("has managedMetadataOnly")?;
    new_owner
        .dry_run(&build_namespace("lab-2").label("own", "x"))
        .await?
        .ensure_warning("does not keep own")
}

pub(super) async fn a_tenant_owner_object_joins_tenants_by_label_and_selector(
    cluster: &mut Cluster,
) -> Result<()> {
    let selecting = build_owned_tenant("ops-a")
        .with("spec/owners", json!([{"kind": "Group", "name": "sre", "clusterRoles": ["view"]}]));
    let (selecting, named) = (
        selecting.with("spec/permissions/matchOwners", json!([{"matchLabels": {"on": "call"}}])),
        build_owned_tenant("ops-b"),
    );
    let owner = Object::new(API_VERSION, "TenantOwner")
        .named("sre")
        .label("on", "call")
        .label(TENANT_LABEL, "ops-b");
    cluster
        .api
        .create(
            &owner
                .clone()
                .with("spec", json!({"kind": "Group", "name": "sre", "clusterRoles": ["edit"]})),
        )
        .await?;
    cluster.api.create_all(&[selecting.clone(), named.clone()]).await?;
    wait_for_field(cluster, &owner, "status/tenants", json!(["ops-a", "ops-b"])).await?;
    wait_for_field(cluster, &selecting, "status/owners/0/clusterRoles", json!(["edit", "view"]))
        .await?;
    wait_for_tenant_ready(cluster, &named).await?;
    let engineer = cluster.impersonate_user("kim", &["sre"]).await?;
    create_provisioned_namespace(&engineer, build_namespace("ops-b-1")).await?;
    Ok(())
}

pub(super) async fn an_unlabelled_tenant_owner_object_loses_access(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = Object::new(API_VERSION, "TenantOwner").named("sre");
    let engineer = cluster.impersonate_user("kim", &["sre"]).await?;
    cluster.api.patch(&owner.path(), build_labels_patch(json!({TENANT_LABEL: null}))).await?;
    wait_for_field(cluster, &owner, "status/tenants", json!(["ops-a"])).await?;
    engineer.wait_for_denial(&build_config_map("ops-b-1"), "cannot create").await?;
    Ok(())
}

pub(super) async fn a_duplicate_group_matches_one_tenant(cluster: &mut Cluster) -> Result<()> {
    let duplicate_group_user = cluster.impersonate_user("kim", &["sre", "sre"]).await?;
    ensure_equal(
        get_text(
            &duplicate_group_user.dry_run(&build_namespace("any")).await?.ensure_admitted()?["metadata"]
                ["labels"][TENANT_LABEL],
        ),
        "ops-a",
    )?;
    Ok(())
}

pub(super) async fn tenant_owner_objects_follow_selector_changes_and_deletions(
    cluster: &mut Cluster,
) -> Result<()> {
    let named = build_owned_tenant("ops-b");
    let owner = Object::new(API_VERSION, "TenantOwner").named("sre");
    let selecting = build_owned_tenant("ops-a");
    let build_match_owners = |selectors: Value| json!({"permissions": {"matchOwners": selectors}});
    patch_tenant(cluster, &named, build_match_owners(json!([{"matchLabels": {"on": "call"}}])))
        .await?;
    wait_for_field(cluster, &owner, "status/tenants", json!(["ops-a", "ops-b"])).await?;
    patch_tenant(cluster, &selecting, build_match_owners(Value::Null)).await?;
    wait_for_field(cluster, &selecting, "status/owners/0/clusterRoles", json!(["view"])).await?;
    patch_tenant(cluster, &selecting, build_match_owners(json!([{}]))).await?;
    cluster.api.delete(&named.path()).await?;
    wait_for_field(cluster, &owner, "status/tenants", json!(["ops-a"])).await?;
    cluster.api.delete(&owner.path()).await?;
    wait_for_field(cluster, &selecting, "status/owners/0/clusterRoles", json!(["view"])).await
}
