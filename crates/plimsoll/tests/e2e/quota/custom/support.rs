//! Builders for custom quotas, and the custom kinds that the tests count.

use plimsoll_policy::quota::{QuotaKind, QuotaReference};

use crate::harness::*;

pub(super) async fn start_cluster(builder: ClusterBuilder) -> Result<Cluster> {
    let kinds = "databases.example.com,caches.example.com,zones.example.com,latecomers.example.com";
    let cluster = builder.with_value(&format!("rbac.countedKinds={{{kinds}}}")).start().await?;
    let scale =
        json!({"specReplicasPath": ".spec.size.members", "statusReplicasPath": ".status.n"});
    let databases = build_crd("example.com", "Database", &["v1beta1", "v1"])
        .with("spec/versions/0/subresources/scale", scale.clone())
        .with("spec/versions/1/subresources/scale", scale);
    let zones = build_crd("example.com", "Zone", &["v1"]).with("spec/scope", "Cluster");
    cluster.api.create_all(&[databases, zones, build_crd("example.com", "Cache", &["v1"])]).await?;
    cluster.sandbox.wait_for_crds().await?;
    Ok(cluster)
}

pub(super) fn build_database(namespace: &str, members: impl Into<Value>) -> Object {
    Object::new("example.com/v1", "Database")
        .in_namespace(namespace)
        .with("spec/size/members", members)
}

/// A source that sums `.spec.size.members` of Databases.
pub(super) fn build_database_source() -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Database", "path": ".spec.size.members"})
}

/// Like a Database, but with no `scale` subresource, so `members` need not be an integer.
pub(super) fn build_cache(namespace: &str, members: impl Into<Value>) -> Object {
    Object::new("example.com/v1", "Cache")
        .in_namespace(namespace)
        .with("spec/size/members", members)
}

pub(super) fn build_cache_source() -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Cache", "path": ".spec.size.members"})
}

pub(super) fn build_count_source(api_version: &str, kind: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "op": "count"})
}

fn build_quota_of_kind(kind: &str, limit: impl Into<Value>, sources: &[Value]) -> Object {
    Object::new(API_VERSION, kind).with("spec/limit", limit).with("spec/sources", sources)
}

pub(super) fn build_custom_quota(
    namespace: &str,
    limit: impl Into<Value>,
    sources: &[Value],
) -> Object {
    build_quota_of_kind("CustomQuota", limit, sources).named("cap").in_namespace(namespace)
}

pub(super) fn build_global_custom_quota(
    team: &str,
    limit: impl Into<Value>,
    sources: &[Value],
) -> Object {
    build_quota_of_kind("GlobalCustomQuota", limit, sources).named(team).selecting_team(team)
}

/// Formats the name of `quota` as denials and metrics do.
pub(super) fn format_quota_reference(quota: &Object) -> String {
    let namespace = get_text(&quota.json["metadata"]["namespace"]);
    let kind = if namespace.is_empty() { QuotaKind::GlobalCustom } else { QuotaKind::Custom };
    QuotaReference { kind, namespace, name: quota.name() }.to_string()
}

pub(super) async fn create_ready_custom_quota(cluster: &Cluster, quota: Object) -> Result<Object> {
    cluster.api.create(&quota).await?;
    wait_until_ready(cluster, &quota).await.map(|_| quota)
}

pub(super) async fn wait_until_ready(cluster: &Cluster, quota: &Object) -> Result<Value> {
    cluster.wait_for_condition(quota, "Succeeded", "").await
}

/// Waits until the status has `fields`, a map from field path to value, and returns the status.
pub(super) async fn wait_for_status_fields(
    cluster: &Cluster,
    quota: &Object,
    fields: Value,
) -> Result<Value> {
    wait_until(async || {
        let status = cluster.api.get(&quota.path()).await?["status"].take();
        for (path, expected) in fields.as_object().into_iter().flatten() {
            let actual = status.pointer(&format!("/{path}")).unwrap_or(&Value::Null);
            ensure!(actual == expected, "{path} should be {expected}: {status}");
        }
        Ok(status)
    })
    .await
}

/// Waits until every replica and the status report the usage `used`, with no holds.
pub(super) async fn wait_for_usage(cluster: &Cluster, quota: &Object, used: &str) -> Result<Value> {
    cluster.wait_for_replica_usage(&format_quota_reference(quota), "total", used).await?;
    wait_for_status_fields(cluster, quota, json!({"usage/used": used})).await
}

pub(super) async fn try_patch_object(
    cluster: &Cluster,
    object: &Object,
    patch: Value,
) -> Result<ApiResponse> {
    cluster.api.try_patch(&object.path(), patch).await
}

pub(super) fn build_members_patch(members: impl Into<Value>) -> Value {
    json!({"spec": {"size": {"members": members.into()}}})
}
