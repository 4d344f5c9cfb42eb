//! A TenantResource impersonates a service account that its author may impersonate, and writes only
//! in its Tenant.

use super::support::*;
use crate::harness::*;

pub(super) async fn an_author_must_be_allowed_to_impersonate_the_account(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant_with_account(cluster, "author", 2).await?;
    let replication = build_local_replication(
        "author-a-0",
        "own",
        build_config_map_group("own", json!({"k": "v"})),
    );
    bind_role(cluster, "author-a-0", "plimsoll-replication-author", ("author-a-0", "writer"))
        .await?;
    let writer = cluster.create_service_account_client("author-a-0", "writer").await?;
    let expected_message = "author-a-0/plimsoll-replicator, which you may not impersonate";
    wait_until(async || writer.try_create(&replication).await?.ensure_denied(expected_message))
        .await?;
    let unnamed = replication.clone().with("spec/serviceAccount", Value::Null);
    writer.try_create(&unnamed).await?.ensure_denied("names no account")?;
    let namespace_admin = create_namespace_admin(cluster, "author-a-0").await?;
    namespace_admin.create(&replication).await?;
    wait_for_synced(cluster, &replication, 2).await?;
    writer
        .try_patch(&replication.path(), json!({"spec": {"resources": []}}))
        .await?
        .ensure_denied(expected_message)?;
    writer.patch(&replication.path(), json!({"spec": {"cordoned": true}})).await?;
    namespace_admin.patch(&replication.path(), json!({"spec": {"cordoned": false}})).await?;
    Ok(())
}

pub(super) async fn a_user_who_may_update_a_replication_may_edit_its_copies(
    cluster: &mut Cluster,
) -> Result<()> {
    let namespace_admin = cluster.create_service_account_client("author-a-0", "member").await?;
    let sibling = create_namespace_admin(cluster, "author-a-1").await?;
    wait_for_guard_denial(
        &sibling,
        &build_named_config_map("author-a-1", "own"),
        "TenantResource author-a-0/own",
    )
    .await?;
    namespace_admin
        .try_delete(&build_named_config_map("author-a-0", "own").path())
        .await?
        .ensure_admitted()?;
    wait_for_data(cluster, &build_named_config_map("author-a-0", "own"), json!({"k": "v"}))
        .await
        .map(drop)
}

pub(super) async fn a_tenant_resource_writes_only_in_its_tenant(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant_with_account(cluster, "stay", 3).await?;
    create_tenant(cluster, "stay", "b", 1).await?;
    // With `cluster-admin`, only Plimsoll's own checks can block the account.
    let everything =
        format!("--clusterrole=cluster-admin --serviceaccount=stay-a-0:{REPLICATOR_ACCOUNT}");
    run_kubectl(cluster, &format!("create clusterrolebinding stay {everything}")).await?;
    let build_source =
        |namespace| build_named_config_map(namespace, "source").with("data/k", namespace);
    cluster.api.create_all(&[build_source("stay-a-1"), build_source("stay-b-0")]).await?;
    let sibling = json!({"kind": "ConfigMap", "namespace": "{{tenant.name}}-1", "name": "source"});
    let resource_group = json!({
        "namespacedItems": [sibling],
        "rawItems": [build_named_config_map("stay-b-0", "raw").json],
        "generators": [build_generator("made", "  namespace: stay-b-0\ndata: {sees: '{{ tenant }}'}")],
    });
    create_synced(cluster, build_local_replication("stay-a-0", "stay", resource_group), 8).await?;
    wait_for_data(cluster, &build_named_config_map("stay-a-0", "source"), json!({"k": "stay-a-1"}))
        .await?;
    let expected_context =
        json!({"metadata": {"name": "stay-a"}, "name": "stay-a", "spec": {"data": {"team": "a"}}});
    let generated = cluster.api.get(&build_named_config_map("stay-a-2", "made").path()).await?;
    ensure_equal(
        serde_json::from_str::<Value>(get_text(&generated["data"]["sees"]))?,
        expected_context,
    )?;
    for name in ["raw", "made"] {
        cluster.api.ensure_absent(&build_named_config_map("stay-b-0", name).path()).await?;
    }
    Ok(())
}

pub(super) async fn a_tenant_resource_reads_no_foreign_or_cluster_scoped_object(
    cluster: &mut Cluster,
) -> Result<()> {
    let replication = build_local_replication("stay-a-0", "stay", Value::Null);
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "mine"}, "value": 1});
    let foreign = json!({"kind": "ConfigMap", "namespace": "stay-b-0", "name": "source"});
    let tenants = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "Tenant"});
    let build_context_group = |source: &Value| json!({"context": {"resources": [source]}, "generators": [build_generator("never", "")]});
    for (resource_group, expected_message) in [
        (
            json!({"rawItems": [build_raw_item("never", json!({})), class]}),
            "PriorityClass is cluster-scoped",
        ),
        (
            json!({"generators": [{"template": class.to_string()}]}),
            "PriorityClass is cluster-scoped",
        ),
        (json!({"namespacedItems": [tenants]}), "Tenant is cluster-scoped"),
        (build_context_group(&tenants), "Tenant is cluster-scoped"),
        (json!({"namespacedItems": [foreign]}), "namespace stay-b-0 is not in this Tenant"),
        (build_context_group(&foreign), "namespace stay-b-0 is not in this Tenant"),
    ] {
        patch_spec(cluster, &replication, json!({"resources": [resource_group]})).await?;
        ensure_equal(
            &wait_for_status(cluster, &replication, "Failed", expected_message).await?["size"],
            8,
        )?;
    }
    cluster.api.ensure_absent("/apis/scheduling.k8s.io/v1/priorityclasses/mine").await?;
    Ok(())
}

pub(super) async fn a_namespace_that_leaves_the_tenant_is_no_longer_used(
    cluster: &mut Cluster,
) -> Result<()> {
    let replication = build_local_replication("stay-a-0", "stay", Value::Null);
    let sibling = json!({"kind": "ConfigMap", "namespace": "{{tenant.name}}-1", "name": "source"});
    // A source is no longer read once its namespace leaves the Tenant.
    patch_spec(cluster, &replication, json!({"resources": [{"namespacedItems": [sibling]}]}))
        .await?;
    wait_for_synced(cluster, &replication, 2).await?;
    patch_labels(cluster, &build_namespace("stay-a-1"), json!({TENANT_LABEL: "stay-b"})).await?;
    wait_for_status(cluster, &replication, "Failed", "namespace stay-a-1 is not in this Tenant")
        .await?;
    patch_labels(cluster, &build_namespace("stay-a-0"), json!({TENANT_LABEL: null})).await?;
    ensure_equal(
        &wait_for_status(cluster, &replication, "NotInTenant", "belongs to no Tenant").await?["size"],
        0,
    )
}

/// The watch stays open after the binding is deleted, but delivers only metadata.
fn build_unbind_command(namespace: &str) -> String {
    format!("-n {namespace} delete rolebinding {REPLICATOR_ACCOUNT}-admin")
}

async fn ensure_secrets_are_forbidden(cluster: &Cluster, namespace: &str) -> Result<()> {
    let username = "system:serviceaccount:weak-a-0:plimsoll-replicator";

    let denied = run_kubectl(cluster, &format!("-n {namespace} --as={username} get secrets")).await;
    ensure_equal(denied.is_err(), true)
}

pub(super) async fn a_tenant_resource_has_only_the_permissions_of_its_account(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "weak", "a", 2).await?;
    let (account, source) = (
        ("weak-a-0", REPLICATOR_ACCOUNT),
        build_secret("weak-a-0", "source").with("data/k", "b25l"),
    );
    cluster.api.create(&source).await?;
    let resource_group = json!({"namespacedItems": [{"kind": "Secret", "name": "source"}]});
    let replication = build_local_replication("weak-a-0", "weak", resource_group)
        .with("spec/pruningOnDelete", true);
    cluster.api.create(&replication).await?;
    let username = "system:serviceaccount:weak-a-0:plimsoll-replicator";
    ensure_contains(
        &wait_for_status(cluster, &replication, "Failed", "cannot get resource").await?.to_string(),
        username,
    )?;
    bind_role(cluster, "weak-a-0", "admin", account).await?;
    wait_for_status(
        cluster,
        &replication,
        "Failed",
        "Secret weak-a-1/source: the API server answered 403",
    )
    .await?;
    bind_role(cluster, "weak-a-1", "admin", account).await?;
    wait_for_synced(cluster, &replication, 1).await?;
    Ok(())
}

pub(super) async fn a_source_is_not_read_after_its_permission_is_revoked(
    cluster: &mut Cluster,
) -> Result<()> {
    let source = build_secret("weak-a-0", "source");
    let replication = build_local_replication("weak-a-0", "weak", Value::Null);
    run_kubectl(cluster, &build_unbind_command("weak-a-0")).await?;
    wait_until(async || ensure_secrets_are_forbidden(cluster, "weak-a-0").await).await?;
    cluster.api.patch(&source.path(), json!({"data": {"k": "dHdv"}})).await?;
    wait_for_status(cluster, &replication, "Failed", "cannot get resource").await?;
    let copy = build_secret("weak-a-1", "source");
    wait_for_data(cluster, &copy, json!({"k": "b25l"})).await?;
    Ok(())
}

pub(super) async fn a_forbidden_prune_is_reported_and_retried(cluster: &mut Cluster) -> Result<()> {
    let replication = build_local_replication("weak-a-0", "weak", Value::Null);
    let copy = build_secret("weak-a-1", "source");
    let account = ("weak-a-0", REPLICATOR_ACCOUNT);
    // A forbidden prune does not block the deletion, is reported, and leaves the copy unguarded.
    run_kubectl(cluster, &build_unbind_command("weak-a-1")).await?;
    wait_until(async || ensure_secrets_are_forbidden(cluster, "weak-a-1").await).await?;
    cluster.api.delete(&replication.path()).await?;
    cluster.api.ensure_absent(&replication.path()).await?;
    wait_until(async || {
        ensure_contains(
            &json!(list_inventory_pages(cluster, &replication).await?).to_string(),
            "cannot be pruned",
        )
    })
    .await?;
    wait_until(async || {
        ensure_contains(&run_kubectl(cluster, "get events -n weak-a-0").await?, "PruningBlocked")
    })
    .await?;
    create_namespace_admin(cluster, "weak-a-1")
        .await?
        .patch(&copy.path(), json!({"data": {"own": "eA=="}}))
        .await?;
    bind_role(cluster, "weak-a-1", "admin", account).await?;
    wait_for_deletion(cluster, &copy).await
}

pub(super) async fn a_non_terminating_template_blocks_no_other_replication(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant_with_account(cluster, "slow", 2).await?;
    // The template has few instructions, but the last one compares 2^60 pairs.
    let lists = "{% set a = [a, a] %}{% set b = [b, b] %}".repeat(60);
    let template = format!("{{% set a = 1 %}}{{% set b = 1 %}}{lists}{{{{ a == b }}}}");
    let endless = build_local_replication(
        "slow-a-0",
        "endless",
        json!({"generators": [{"template": template}]}),
    );
    cluster.api.create(&endless).await?;
    create_synced(
        cluster,
        build_local_replication(
            "slow-a-0",
            "quick",
            json!({"generators": [build_generator("quick", "")]}),
        ),
        2,
    )
    .await?;
    ensure_equal(
        &wait_for_status(cluster, &endless, "Failed", "did not end within 5 s").await?["failureCount"],
        2,
    )?;
    delete_replication(cluster, &endless).await
}
