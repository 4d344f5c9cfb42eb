//! Deleting a Tenant removes no limit from its namespaces.

use super::support::*;
use crate::harness::*;

fn build_limited_tenant(name: &str) -> Object {
    let rules = json!([{"quota": [{"name": "compute", "hard": {"requests.cpu": 2}}]}]);
    with_policies(build_owned_tenant(name))
        .with("spec/resourceQuotas", Value::Null)
        .with("spec/rules", rules)
}

/// Creates `tenant` and its namespace `NAME-1`, in which the owner binds the user `teammate` to
/// `admin`. Returns that user's client.
async fn create_tenant_with_teammate(cluster: &Cluster, tenant: &Object) -> Result<ApiClient> {
    let (owner, name) = (create_tenant(cluster, tenant).await?, format!("{}-1", tenant.name()));
    create_provisioned_namespace(&owner, build_namespace(&name)).await?;
    let role = json!({"kind": "ClusterRole", "name": "admin"});
    let own_binding = build_owner_binding(&name, "any").named("teammate").with("roleRef", role);
    owner.create(&own_binding.with("subjects", json!([build_user_subject("teammate")]))).await?;
    wait_for_field(cluster, tenant, "status/size", json!(1)).await?;
    wait_for_tenant_ready(cluster, tenant).await?;
    cluster.impersonate_user("teammate", &[]).await
}

/// Deletes the Tenant `name`, and waits until its owner's RoleBinding is deleted.
async fn delete_tenant(cluster: &Cluster, name: &str) -> Result<ApiResponse> {
    let response = cluster.api.try_delete(&build_owned_tenant(name).path()).await?;
    wait_for_deletion(cluster, &build_owner_binding(&format!("{name}-1"), "admin")).await?;
    Ok(response)
}

pub(super) async fn the_deletion_warns_of_what_remains(cluster: &mut Cluster) -> Result<()> {
    let restricted =
        build_limited_tenant("gone").with("spec/nodeSelector", json!({"pool": "gone"}));
    create_tenant_with_teammate(
        cluster,
        &restricted.with("spec/storageClasses/allowed", json!(["slow"])),
    )
    .await?;
    let response = delete_tenant(cluster, "gone").await?;
    response.ensure_warning(
        "Tenant gone leaves gone-1 behind, with the workloads, Secrets and RoleBindings",
    )?;
    response.ensure_warning("its budgets (gone-compute)")
}

pub(super) async fn budgets_and_rules_outlive_their_tenant(cluster: &mut Cluster) -> Result<()> {
    // A new replica can read the deleted Tenant's rules only from the namespace's annotations.
    cluster.stop_replica(0).await?;
    cluster.add_replicas(1).await?;
    let teammate = cluster.impersonate_user("teammate", &[]).await?;
    let large_pod = build_pod("gone-1").requests("cpu", "2");
    let stored = wait_until(async || teammate.create(&large_pod).await).await?;
    ensure_equal(&stored["spec"]["nodeSelector"], &json!({"pool": "gone"}))?;
    teammate.try_create(&large_pod).await?.ensure_denied("exceeded quota: gone-compute")?;
    teammate
        .dry_run(&build_privileged_pod("gone-1"))
        .await?
        .ensure_denied("violates PodSecurity")?;
    let fast_claim = build_volume_claim("gone-1", "1Gi").with("spec/storageClassName", "fast");
    teammate
        .try_create(&fast_claim)
        .await?
        .ensure_denied("The deleted Tenant gone does not allow StorageClass")?;
    let network_policy = &list_managed_policies(cluster, "gone-1").await?[1];
    teammate.try_delete(&network_policy.path()).await?.ensure_denied("manages plimsoll-tenant-")
}

pub(super) async fn a_new_tenant_warns_of_adopted_namespaces(cluster: &mut Cluster) -> Result<()> {
    let response = cluster.api.dry_run(&build_owned_tenant("gone")).await?;
    response.ensure_warning(
        "Tenant gone adopts gone-1, so its owners get the workloads and Secrets there",
    )?;
    response.ensure_warning("replaces the budgets, cordon and rules")
}

pub(super) async fn budgets_are_deleted_with_the_last_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.api.get(&build_quota("gone-compute").path()).await?;
    cluster
        .api
        .patch(&build_namespace("gone-1").path(), build_labels_patch(json!({TENANT_LABEL: null})))
        .await?;
    wait_for_deletion(cluster, &build_quota("gone-compute")).await?;
    let name_only = json!({"kubernetes.io/metadata.name": "gone-1"});
    wait_for_field(cluster, &build_namespace("gone-1"), "metadata/labels", name_only).await
}

pub(super) async fn a_cordon_outlives_its_tenant(cluster: &mut Cluster) -> Result<()> {
    let cordoned = build_limited_tenant("frozen");
    let teammate = create_tenant_with_teammate(cluster, &cordoned).await?;
    cluster.api.patch(&cordoned.path(), json!({"spec": {"cordoned": true}})).await?;
    delete_tenant(cluster, "frozen").await?.ensure_warning("its cordon")?;
    let denial = "The deleted Tenant frozen has its namespace frozen-1 cordoned";
    teammate.wait_for_denial(&build_config_map("frozen-1"), denial).await?;
    let uncordon_patch = build_labels_patch(json!({"plimsoll.dev/cordoned": null}));
    cluster.api.patch(&build_namespace("frozen-1").path(), uncordon_patch).await?;
    wait_until(async || teammate.create(&build_config_map("frozen-1")).await).await.map(drop)
}

pub(super) async fn a_budget_loses_an_owner_reference_to_its_tenant(
    cluster: &mut Cluster,
) -> Result<()> {
    let owning = build_limited_tenant("owning");
    create_tenant(cluster, &owning).await?;
    let uid = cluster.api.get(&owning.path()).await?["metadata"]["uid"].take();
    let references = json!([{"apiVersion": API_VERSION, "kind": "Tenant", "name": "owning", "uid": uid, "controller": true}]);
    let budget = build_quota("owning-compute");
    cluster.api.patch(&budget.path(), json!({"metadata": {"ownerReferences": references}})).await?;
    wait_for_field(cluster, &budget, "metadata/ownerReferences", Value::Null).await?;
    // A budget is retained only while its deleted Tenant has a namespace.
    cluster.api.delete(&owning.path()).await?;
    wait_for_deletion(cluster, &budget).await
}
