//! Builders for Tenants, and clients that impersonate their users.

use http::Method;

use crate::harness::*;

pub(super) const MOVE_DENIAL: &str = "Only an administrator may move namespace";
pub(super) const NOT_OWNER_DENIAL: &str = "is not in a Tenant that";

pub(super) fn build_user_subject(name: &str) -> Value {
    json!({"kind": "User", "name": name})
}

/// A Tenant that is owned by the user `name`.
pub(super) fn build_owned_tenant(name: &str) -> Object {
    build_tenant(name).with("spec/owners", json!([build_user_subject(name)]))
}

pub(super) fn with_policies(tenant: Object) -> Object {
    let limits = json!([{"type": "Container", "max": {"cpu": 2}, "defaultRequest": {"cpu": 0.1}}]);
    let ingress = json!([{"from": [{"podSelector": {}}], "ports": [{"port": 80}]}]);
    tenant
        .with("spec/limitRanges/items", json!([{"limits": limits}]))
        .with("spec/networkPolicies/items", json!([{"ingress": ingress}]))
        .with("spec/resourceQuotas/items", json!([{"hard": {"pods": 20, "requests.cpu": 1.5}}]))
}

pub(super) fn build_owner_binding(namespace: &str, role: &str) -> Object {
    Object::new(RBAC_API_VERSION, "RoleBinding")
        .in_namespace(namespace)
        .named(&format!("plimsoll-tenant-owners-{role}"))
}

/// Lists the LimitRanges, NetworkPolicies and ResourceQuotas that Plimsoll manages in `namespace`.
pub(super) async fn list_managed_policies(
    cluster: &Cluster,
    namespace: &str,
) -> Result<Vec<Object>> {
    let mut policies = Vec::new();
    for (api_version, kind) in
        [("v1", "LimitRange"), ("networking.k8s.io/v1", "NetworkPolicy"), ("v1", "ResourceQuota")]
    {
        let template = Object::new(api_version, kind).in_namespace(namespace);
        let stored = cluster
            .api
            .list(&format!("{}?labelSelector={TENANT_LABEL}", template.collection_path()))
            .await?;
        policies.extend(
            stored.iter().map(|it| template.clone().named(get_text(&it["metadata"]["name"]))),
        );
    }
    Ok(policies)
}

pub(super) async fn wait_for_tenant_ready(cluster: &Cluster, tenant: &Object) -> Result<()> {
    wait_for_reason(cluster, tenant, "Ready", "Succeeded").await.map(drop)
}

/// Creates `tenant` and waits until it is Ready. Returns a client for the user with the Tenant's
/// name.
pub(super) async fn create_tenant(cluster: &Cluster, tenant: &Object) -> Result<ApiClient> {
    cluster.api.create(tenant).await?;
    wait_for_tenant_ready(cluster, tenant).await?;
    cluster.impersonate_user(tenant.name(), &[]).await
}

/// Merges `spec` into the spec of `tenant`, and waits until the Tenant is Ready.
pub(super) async fn patch_tenant(cluster: &Cluster, tenant: &Object, spec: Value) -> Result<()> {
    cluster.api.patch(&tenant.path(), json!({"spec": spec})).await?;
    wait_for_tenant_ready(cluster, tenant).await
}

/// Creates `namespace` as `owner`, and waits for its policies and RoleBindings.
pub(super) async fn create_provisioned_namespace(
    owner: &ApiClient,
    namespace: Object,
) -> Result<Object> {
    owner.create(&namespace).await?;
    wait_until(async || {
        let stored = owner.get(&namespace.path()).await?;
        ensure!(
            stored["metadata"]["labels"]["plimsoll.dev/provisioned"].is_string(),
            "the namespace is not provisioned"
        );
        // Each role of the owner has a separate RoleBinding.
        owner.patch(&format!("{}?dryRun=All", namespace.path()), json!({})).await?;
        owner.get(&build_config_map(namespace.name()).collection_path()).await
    })
    .await?;
    Ok(namespace)
}

/// Grants `rules` to `username` in `namespace`, or cluster-wide for `None`, and waits until the
/// authorizer allows the first rule.
pub(super) async fn grant_rules(
    cluster: &Cluster,
    namespace: Option<&str>,
    username: &str,
    rules: Value,
) -> Result<()> {
    let role = cluster
        .api
        .create(&Object::new(RBAC_API_VERSION, "ClusterRole").with("rules", rules.clone()))
        .await?;
    let binding = namespace
        .map_or(Object::new(RBAC_API_VERSION, "ClusterRoleBinding"), |namespace| {
            Object::new(RBAC_API_VERSION, "RoleBinding").in_namespace(namespace)
        });
    let binding =
        binding.with("roleRef", json!({"kind": "ClusterRole", "name": role["metadata"]["name"]}));
    cluster.api.create(&binding.with("subjects", json!([build_user_subject(username)]))).await?;
    let rule = &rules[0];
    let attributes = json!({
        "group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0],
        "name": rule["resourceNames"][0], "namespace": namespace,
    });
    let review = Object::new("authorization.k8s.io/v1", "SubjectAccessReview")
        .with("metadata", json!({}))
        .with("spec", json!({"user": username, "resourceAttributes": attributes}));
    wait_until(async || {
        ensure_equal(&cluster.api.create(&review).await?["status"]["allowed"], &json!(true))
    })
    .await
}

pub(super) fn build_wildcard_rules(group: &str, resources: &[&str]) -> Value {
    json!([{"apiGroups": [group], "resources": resources, "verbs": ["*"]}])
}

pub(super) fn build_namespace_rules() -> Value {
    build_wildcard_rules("", &["namespaces", "namespaces/status", "namespaces/finalize"])
}

/// Sends `change`, a merge patch of a namespace's metadata, with every method, patch type and
/// subresource.
pub(super) async fn send_by_every_route(
    cluster: &Cluster,
    api: &ApiClient,
    name: &str,
    change: &Value,
) -> Result<Vec<(String, ApiResponse)>> {
    let path = build_namespace(name).path();
    let mut updated = cluster.api.get(&path).await?;
    updated["metadata"]["resourceVersion"].take();
    let mut operations = Vec::new();
    for (field, value) in change["metadata"].as_object().context("no metadata")? {
        let stored = &mut updated["metadata"][field];
        match value.as_object() {
            Some(entries) => {
                let mut merged = stored.as_object().cloned().unwrap_or_default();
                merged.extend(entries.clone());
                merged.retain(|_, value| !value.is_null());
                *stored = merged.into();
            }
            None => *stored = value.clone(),
        }
        operations
            .push(json!({"op": "add", "path": format!("/metadata/{field}"), "value": stored}));
    }
    let mut applied = change.clone();
    (applied["apiVersion"], applied["kind"], applied["metadata"]["name"]) =
        ("v1".into(), "Namespace".into(), name.into());
    let mut routes = vec![
        (Method::PATCH, "", "merge-patch+json", change.clone()),
        (Method::PATCH, "?dryRun=All", "merge-patch+json", change.clone()),
        (Method::PATCH, "", "strategic-merge-patch+json", change.clone()),
        (Method::PATCH, "", "json-patch+json", operations.into()),
        (Method::PATCH, "/status", "merge-patch+json", change.clone()),
    ];
    routes.extend(
        ["", "/status", "/finalize"].map(|suffix| (Method::PUT, suffix, "json", updated.clone())),
    );
    // A server-side apply cannot remove a field of another manager.
    if !change.to_string().contains("null") {
        routes.push((Method::PATCH, "?fieldManager=test&force=true", "apply-patch+yaml", applied));
    }
    let mut responses = Vec::new();
    for (method, suffix, media_type, body) in routes {
        let route = format!("{method} {suffix} as {media_type}");
        responses.push((
            route,
            api.send_request(
                method,
                &format!("{path}{suffix}"),
                &format!("application/{media_type}"),
                &body,
            )
            .await?,
        ));
    }
    Ok(responses)
}

pub(super) async fn ensure_denied_by_every_route(
    cluster: &Cluster,
    api: &ApiClient,
    name: &str,
    change: &Value,
    expected_message: &str,
) -> Result<()> {
    for (route, response) in send_by_every_route(cluster, api, name, change).await? {
        response
            .ensure_denied(expected_message)
            .with_context(|| format!("{change} on {name} by {route}"))?;
    }
    Ok(())
}

pub(super) async fn get_tenant_label(cluster: &Cluster, name: &str) -> Result<String> {
    Ok(get_text(
        &cluster.api.get(&build_namespace(name).path()).await?["metadata"]["labels"][TENANT_LABEL],
    )
    .into())
}

pub(super) async fn ensure_only_policies_are_intercepted(cluster: &Cluster) -> Result<()> {
    let mut names = cluster.list_webhook_names(VALIDATING_CONFIGURATION).await?;
    names.extend(cluster.list_webhook_names(MUTATING_CONFIGURATION).await?);
    names.retain(|name| name.starts_with("tenant-"));
    ensure_equal(names, ["tenant-policies", "tenant-settings"])
}

pub(super) fn configure_tenancy_cluster(replica_count: usize) -> ClusterBuilder {
    ClusterBuilder::with_replicas(replica_count).with_value("tenancy.enabled=true")
}
