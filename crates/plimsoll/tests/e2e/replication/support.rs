//! Builders and waits for replications. Each step has its own Tenants and namespaces, whose names
//! start with a `suite` prefix.

use crate::harness::*;

pub(super) const INVENTORIES_PATH: &str = "/apis/plimsoll.dev/v1alpha1/replicationinventories";
pub(super) const REPLICATED_LABEL: &str = "plimsoll.dev/replicated";
/// The service account name that the chart allows TenantResources to impersonate.
pub(super) const REPLICATOR_ACCOUNT: &str = "plimsoll-replicator";
pub(super) const CHART_VALUES: [&str; 4] = [
    "replication.enabled=true",
    "replication.aggregateToAdmin=true",
    "replication.globalServiceAccounts[0].namespace=default",
    "replication.globalServiceAccounts[0].name=platform",
];

pub(super) fn with_replication(builder: ClusterBuilder) -> ClusterBuilder {
    CHART_VALUES.into_iter().fold(builder, ClusterBuilder::with_value)
}

/// Starts a cluster with the service account `platform`. That account is not an administrator, so
/// the guard must identify it by the ownership annotation.
pub(super) async fn start_cluster(builder: ClusterBuilder) -> Result<Cluster> {
    let (cluster, kinds) = (builder.start().await?, "configmaps,secrets,priorityclasses");
    run_kubectl(&cluster, &format!("create clusterrole platform --verb=* --resource={kinds}"))
        .await?;
    let binding = "--clusterrole=platform --serviceaccount=default:platform";
    run_kubectl(&cluster, &format!("create clusterrolebinding platform {binding}")).await?;
    Ok(cluster)
}

/// Creates the Tenant `SUITE-TEAM`, with the namespaces `SUITE-TEAM-0` and so on.
pub(super) async fn create_tenant(
    cluster: &Cluster,
    suite: &str,
    team: &str,
    namespace_count: usize,
) -> Result<Object> {
    let name = format!("{suite}-{team}");
    let tenant = build_tenant(&name).label("suite", suite).with("spec/data", json!({"team": team}));
    cluster.api.create(&tenant).await?;
    for index in 0..namespace_count {
        cluster
            .api
            .create(&build_namespace(&format!("{name}-{index}")).label(TENANT_LABEL, &name))
            .await?;
    }
    Ok(tenant)
}

/// A GlobalTenantResource that selects the Tenants labelled `suite=NAME`.
pub(super) fn build_global_replication(name: &str, resource_group: Value) -> Object {
    Object::new(API_VERSION, "GlobalTenantResource")
        .named(name)
        .with("spec/tenantSelector", json!({"matchLabels": {"suite": name}}))
        .with("spec/serviceAccount", json!({"namespace": "default", "name": "platform"}))
        .with("spec/resources", json!([resource_group]))
}

pub(super) fn build_local_replication(
    namespace: &str,
    name: &str,
    resource_group: Value,
) -> Object {
    Object::new(API_VERSION, "TenantResource")
        .named(name)
        .in_namespace(namespace)
        .with("spec/serviceAccount/name", REPLICATOR_ACCOUNT)
        .with("spec/resources", json!([resource_group]))
}

/// A ConfigMap as a raw item.
pub(super) fn build_raw_item(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// A resource group with one ConfigMap.
pub(super) fn build_config_map_group(name: &str, data: Value) -> Value {
    json!({"rawItems": [build_raw_item(name, data)]})
}

/// A generator of one ConfigMap. `body` is the YAML after `metadata.name`.
pub(super) fn build_generator(name: &str, body: &str) -> Value {
    json!({"template": format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{body}\n")})
}

pub(super) fn build_named_config_map(namespace: &str, name: &str) -> Object {
    build_config_map(namespace).named(name)
}

pub(super) async fn patch_spec(cluster: &Cluster, replication: &Object, spec: Value) -> Result<()> {
    cluster.api.patch(&replication.path(), json!({"spec": spec})).await.map(drop)
}

pub(super) async fn patch_labels(cluster: &Cluster, object: &Object, labels: Value) -> Result<()> {
    cluster.api.patch(&object.path(), build_labels_patch(labels)).await.map(drop)
}

/// Waits until `Ready` has `reason` at the current generation and the status JSON contains
/// `expected_text`. Returns the status.
pub(super) async fn wait_for_status(
    cluster: &Cluster,
    replication: &Object,
    reason: &str,
    expected_text: &str,
) -> Result<Value> {
    wait_until(async || {
        let mut stored = cluster.api.get(&replication.path()).await?;
        ensure_equal(&stored["status"]["observedGeneration"], &stored["metadata"]["generation"])?;
        let status = stored["status"].take();
        ensure!(status["conditions"][0]["reason"] == reason, "expected {reason}: {status}");
        ensure_contains(&status.to_string(), expected_text).map(|()| status)
    })
    .await
}

pub(super) async fn wait_for_synced(
    cluster: &Cluster,
    replication: &Object,
    size: usize,
) -> Result<Value> {
    wait_for_status(cluster, replication, "Succeeded", &format!("\"size\":{size},")).await
}

pub(super) async fn create_synced(
    cluster: &Cluster,
    replication: Object,
    size: usize,
) -> Result<Object> {
    cluster.api.create(&replication).await?;
    wait_for_synced(cluster, &replication, size).await.map(|_| replication)
}

/// Waits until the `data` field of `object` equals `data`, and returns the stored object.
pub(super) async fn wait_for_data(
    cluster: &Cluster,
    object: &Object,
    data: Value,
) -> Result<Value> {
    wait_until(async || {
        let stored = cluster.api.get(&object.path()).await?;
        ensure_equal(&stored["data"], &data).map(|()| stored.clone())
    })
    .await
}

/// The stored pages of a replication's inventory.
pub(super) async fn list_inventory_pages(
    cluster: &Cluster,
    replication: &Object,
) -> Result<Vec<Value>> {
    let mut pages = cluster.api.list(INVENTORIES_PATH).await?;
    pages.retain(|page| page["spec"]["owner"]["name"] == replication.name());
    Ok(pages)
}

/// Deletes `replication`, and waits until its inventory is deleted.
pub(super) async fn delete_replication(cluster: &Cluster, replication: &Object) -> Result<()> {
    cluster.api.delete(&replication.path()).await?;
    wait_until(async || ensure_equal(list_inventory_pages(cluster, replication).await?.len(), 0))
        .await
}

/// Binds the service account `name` of `account_namespace` to the ClusterRole `role` in
/// `namespace`.
pub(super) async fn bind_role(
    cluster: &Cluster,
    namespace: &str,
    role: &str,
    (account_namespace, name): (&str, &str),
) -> Result<()> {
    let subject = format!("--clusterrole={role} --serviceaccount={account_namespace}:{name}");
    run_kubectl(cluster, &format!("-n {namespace} create rolebinding {name}-{role} {subject}"))
        .await
        .map(drop)
}

/// Returns a client for a new service account with `admin` in `namespace`.
pub(super) async fn create_namespace_admin(
    cluster: &Cluster,
    namespace: &str,
) -> Result<ApiClient> {
    bind_role(cluster, namespace, "admin", (namespace, "member")).await?;
    let api = cluster.create_service_account_client(namespace, "member").await?;
    wait_until(async || api.get(&build_config_map(namespace).collection_path()).await).await?;
    Ok(api)
}

/// Waits until an edit of `object` by `user` is denied with a message that names `owner`.
pub(super) async fn wait_for_guard_denial(
    user: &ApiClient,
    object: &Object,
    owner: &str,
) -> Result<()> {
    user.wait_for_patch_denial(&object.path(), build_labels_patch(json!({"own": "x"})), owner).await
}

/// Creates a Tenant. The replicator account of its first namespace has `admin` in all its
/// namespaces.
pub(super) async fn create_tenant_with_account(
    cluster: &Cluster,
    suite: &str,
    namespace_count: usize,
) -> Result<Object> {
    let tenant = create_tenant(cluster, suite, "a", namespace_count).await?;
    for index in 0..namespace_count {
        bind_role(
            cluster,
            &format!("{suite}-a-{index}"),
            "admin",
            (&format!("{suite}-a-0"), REPLICATOR_ACCOUNT),
        )
        .await?;
    }
    Ok(tenant)
}
