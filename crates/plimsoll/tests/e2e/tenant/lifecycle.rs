//! Namespaces and access after the deletion of a namespace, a Tenant or the Tenant CRD.

use super::support::*;
use crate::harness::*;

pub(super) async fn owners_keep_access_to_a_terminating_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("end");
    let owner = create_tenant(cluster, &tenant).await?;
    let tenant_namespace = create_provisioned_namespace(&owner, build_namespace("end-1")).await?;
    let finalized = [build_pod("end-1"), build_config_map("end-1")]
        .map(|it| it.named("held").with("metadata/finalizers", json!(["example.com/keep"])));
    owner.create_all(&finalized).await?;
    owner.delete(&tenant_namespace.path()).await?;
    for (object, plural) in finalized.iter().zip(["pods", "configmaps"]) {
        wait_until(async || {
            let stored = cluster.api.get(&object.path()).await?;
            ensure!(
                stored["metadata"]["deletionTimestamp"].is_string(),
                "the object has no deletionTimestamp"
            );
            let status = cluster.api.get(&tenant.path()).await?["status"].take();
            // The namespace controller sets no condition until the namespace's pods are deleted.
            if plural == "pods" {
                Ok(())
            } else {
                ensure_contains(
                    get_text(&status["troubledNamespaces"][0]["message"]),
                    "example.com/keep",
                )
            }
        })
        .await?;
        ensure_equal(owner.list(&object.collection_path()).await?.len(), 1)?;
        owner.patch(&object.path(), json!({"metadata": {"finalizers": null}})).await?;
    }
    wait_for_deletion(cluster, &tenant_namespace).await?;
    wait_for_field(cluster, &tenant, "status/size", json!(0)).await?;
    Ok(())
}

pub(super) async fn a_terminating_tenant_gets_no_new_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("end");
    let owner = cluster.impersonate_user("end", &[]).await?;
    cluster
        .api
        .patch(&tenant.path(), json!({"metadata": {"finalizers": ["example.com/keep"]}}))
        .await?;
    cluster.api.delete(&tenant.path()).await?;
    wait_for_field(cluster, &tenant, "status/state", json!("Terminating")).await?;
    for api in [&owner, &cluster.api] {
        api.try_create(&build_tenant_namespace("end-2", "end"))
            .await?
            .ensure_denied("is being deleted")?;
    }
    cluster.api.patch(&tenant.path(), json!({"metadata": {"finalizers": null}})).await.map(drop)
}

pub(super) async fn prevent_deletion_protects_a_tenant_and_its_namespaces(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("temp")
        .with("spec/deleteNamespaces", true)
        .with("spec/preventDeletion", true);
    let owner = create_tenant(cluster, &tenant).await?;
    let attached = create_provisioned_namespace(&owner, build_namespace("temp-1")).await?;
    create_provisioned_namespace(&owner, build_namespace("temp-2")).await?;
    cluster.api.try_delete(&tenant.path()).await?.ensure_denied("has preventDeletion")?;
    wait_for_field(cluster, &attached, "metadata/ownerReferences", Value::Null).await?;
    Ok(())
}

pub(super) async fn owner_references_are_guarded_and_repaired(cluster: &mut Cluster) -> Result<()> {
    let tenant = build_owned_tenant("temp");
    let detached = build_namespace("temp-2");
    let owner = cluster.impersonate_user("temp", &[]).await?;
    patch_tenant(cluster, &tenant, json!({"preventDeletion": false})).await?;
    wait_for_field(cluster, &detached, "metadata/ownerReferences/0/name", json!("temp")).await?;
    owner
        .try_patch(&detached.path(), json!({"metadata": {"ownerReferences": null}}))
        .await?
        .ensure_denied("ownerReferences")?;
    let references = cluster.api.get(&detached.path()).await?["metadata"]["ownerReferences"].take();
    let mut forged = json!({"metadata": {"ownerReferences": references}});
    forged["metadata"]["ownerReferences"][0]["uid"] = "2".into();
    owner.try_patch(&detached.path(), forged).await?.ensure_denied("ownerReferences")?;
    cluster.api.patch(&detached.path(), json!({"metadata": {"ownerReferences": null}})).await?;
    wait_for_field(cluster, &detached, "metadata/ownerReferences", references).await?;
    Ok(())
}

pub(super) async fn only_attached_namespaces_are_deleted_with_their_tenant(
    cluster: &mut Cluster,
) -> Result<()> {
    let detached = build_namespace("temp-2");
    let tenant = build_owned_tenant("temp");
    let attached = build_namespace("temp-1");
    // A namespace is not deleted with its former Tenant, even immediately after it is detached.
    cluster.api.patch(&detached.path(), build_labels_patch(json!({TENANT_LABEL: null}))).await?;
    let early_deletion = cluster.api.try_delete(&tenant.path()).await?;
    if early_deletion.code != 200 {
        early_deletion.ensure_denied("owns temp-2, which the garbage collector would delete")?;
        wait_until(async || cluster.api.delete(&tenant.path()).await).await?;
    }
    wait_for_deletion(cluster, &attached).await?;
    wait_for_field(cluster, &detached, "status/phase", json!("Active")).await
}

pub(super) async fn namespaces_outlive_their_tenant_and_its_crd(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = with_policies(build_owned_tenant("keep"));
    let owner = create_tenant(cluster, &tenant).await?;
    let (tenant_namespace, claim) = (
        create_provisioned_namespace(&owner, build_namespace("keep-1")).await?,
        build_volume_claim("keep-1", "1Gi").named("data"),
    );
    owner.create(&claim).await?;
    let mut kept = list_managed_policies(cluster, "keep-1").await?;
    kept.extend([tenant_namespace, claim.clone()]);
    let get_identities = async || {
        let mut identities = Vec::new();
        for object in &kept {
            let metadata = cluster.api.get(&object.path()).await?["metadata"].take();
            identities.push(json!([metadata["uid"], metadata["deletionTimestamp"]]));
        }
        anyhow::Ok(identities)
    };
    let before = get_identities().await?;
    let crd_path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/tenants.plimsoll.dev";
    for path in [&tenant.path(), crd_path] {
        cluster.api.delete(path).await?;
        wait_for_deletion(cluster, &build_owner_binding("keep-1", "admin")).await?;
        owner.wait_for_denial(&build_namespace("keep-2"), "cannot create").await?;
        ensure_equal(&get_identities().await?, &before)?;
        if path == crd_path {
            wait_until(async || cluster.api.ensure_absent(crd_path).await).await?;
            cluster.run_helm("upgrade", &["--reuse-values"]).await?;
            cluster.sandbox.wait_for_crds().await?;
        }
        wait_until(async || cluster.api.create(&tenant).await).await?;
        wait_for_tenant_ready(cluster, &tenant).await?;
        wait_until(async || owner.get(&claim.path()).await).await?;
        ensure_equal(&get_identities().await?, &before)?;
    }
    Ok(())
}
