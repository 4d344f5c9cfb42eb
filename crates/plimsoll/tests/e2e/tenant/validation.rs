//! Validation of Tenants, TenantOwners and the tenancy settings.

use super::owners::build_base_settings;
use super::support::*;
use crate::harness::*;

fn build_additional_binding(subjects: Value) -> Value {
    json!({"additionalRoleBindings": [{"clusterRoleName": "cluster-admin", "subjects": subjects}]})
}

async fn try_patch_office(author: &ApiClient, spec: Value) -> Result<ApiResponse> {
    author.try_patch(&build_owned_tenant("office").path(), json!({"spec": spec})).await
}

pub(super) async fn creating_a_tenant_requires_permission_to_bind_its_roles(
    cluster: &mut Cluster,
) -> Result<()> {
    let roles = ["admin", "view", "plimsoll-namespace-owner"];
    let bind_rules = json!([{"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterroles"], "verbs": ["bind"], "resourceNames": roles}]);
    grant_rules(
        cluster,
        None,
        "clerk",
        build_wildcard_rules(
            "plimsoll.dev",
            &["tenants", "tenantowners", "plimsollconfigurations"],
        ),
    )
    .await?;
    let author = cluster.impersonate_user("clerk", &[]).await?;
    author
        .try_create(&build_owned_tenant("office"))
        .await?
        .ensure_denied("would grant the ClusterRole admin")?;
    grant_rules(cluster, None, "clerk", bind_rules).await?;
    author.create(&build_owned_tenant("office")).await?;
    Ok(())
}

pub(super) async fn every_way_to_grant_a_role_requires_permission_to_bind_it(
    cluster: &mut Cluster,
) -> Result<()> {
    let author = cluster.impersonate_user("clerk", &[]).await?;
    let expected_message = "would grant the ClusterRole cluster-admin";
    let admin_subject = json!({"kind": "User", "name": "clerk", "clusterRoles": ["cluster-admin", "plimsoll-namespace-owner"]});
    let stored = Object::new(API_VERSION, "TenantOwner")
        .named("mighty")
        .label("rank", "high")
        .with("spec", admin_subject.clone());
    author.try_create(&stored).await?.ensure_denied(expected_message)?;
    cluster.api.create(&stored).await?;
    wait_for_reason(cluster, &stored, "Ready", "Succeeded").await?;
    author
        .try_patch(&stored.path(), build_labels_patch(json!({TENANT_LABEL: "office"})))
        .await?
        .ensure_denied(expected_message)?;
    try_patch_office(&author, json!({"owners": [admin_subject]}))
        .await?
        .ensure_denied(expected_message)?;
    try_patch_office(&author, build_additional_binding(json!([build_user_subject("clerk")])))
        .await?
        .ensure_denied(expected_message)?;
    try_patch_office(
        &author,
        json!({"permissions": {"matchOwners": [{"matchLabels": {"rank": "high"}}]}}),
    )
    .await?
    .ensure_denied(expected_message)?;
    let spec = json!({"administrators": [build_user_subject("clerk")], "rbac": {"administrationClusterRoles": ["cluster-admin"]}});
    author.update(&build_configuration(spec)).await?.ensure_denied(expected_message)?;
    Ok(())
}

pub(super) async fn an_existing_binding_can_be_kept_and_cannot_be_extended(
    cluster: &mut Cluster,
) -> Result<()> {
    let author = cluster.impersonate_user("clerk", &[]).await?;
    let expected_message = "would grant the ClusterRole cluster-admin";
    patch_tenant(
        cluster,
        &build_owned_tenant("office"),
        build_additional_binding(json!([build_user_subject("auditor")])),
    )
    .await?;
    try_patch_office(&author, json!({"preventDeletion": true})).await?.ensure_admitted()?;
    try_patch_office(
        &author,
        build_additional_binding(json!([
            build_user_subject("auditor"),
            build_user_subject("clerk")
        ])),
    )
    .await?
    .ensure_denied(expected_message)
}

/// GHSA-gxjc-74v5-3vx3, GHSA-f94q-w3w8-cj67 and CVE-2026-65834.
pub(super) async fn every_invalid_tenant_field_is_rejected(cluster: &mut Cluster) -> Result<()> {
    let (regex_error, valid) = ("is not a regular expression", build_owned_tenant("sound"));
    cluster.api.create(&valid).await?;
    let build_rules = |name: &str, hard: Value| json!([{"quota": [{"name": "a", "hard": {"pods": 1}}, {"name": name, "hard": hard}]}]);
    for (path, value, expected_message) in [
        ("namespaceOptions/forbiddenLabels/deniedRegex", json!("("), regex_error),
        ("namespaceOptions/forbiddenAnnotations/deniedRegex", json!("("), regex_error),
        ("namespaceOptions/requiredMetadata/labels", json!({"a": "["}), regex_error),
        ("namespaceOptions/requiredMetadata/annotations", json!({"a": "["}), regex_error),
        ("storageClasses/allowedRegex", json!("*"), regex_error),
        ("priorityClasses/allowedRegex", json!("*"), regex_error),
        ("runtimeClasses/allowedRegex", json!("*"), regex_error),
        ("deviceClasses/allowedRegex", json!("*"), regex_error),
        ("gatewayOptions/allowedClasses/allowedRegex", json!("*"), regex_error),
        ("owners", json!([{"kind": "ServiceAccount", "name": "ci:robot"}]), "spec.owners[0].name"),
        ("owners", json!([build_user_subject("ann ")]), "no space at either end"),
        ("owners", json!([{"kind": "Robot", "name": "x"}]), "Unsupported value"),
        (
            "additionalRoleBindings",
            json!([{"clusterRoleName": "view", "subjects": []}]),
            "at least one subject",
        ),
        (
            "namespaceOptions/additionalMetadataList",
            json!([{"labels": {"a": "{{team}}"}}]),
            "is not a placeholder",
        ),
        (
            "namespaceOptions/additionalMetadataList",
            json!([{"labels": {TENANT_LABEL: "other"}}]),
            "is reserved",
        ),
        ("podOptions/additionalMetadata/labels", json!({"a b": "c"}), "is not a label key"),
        ("namespaceOptions/quota", json!(0), "greater than or equal to 1"),
        (
            "resourceQuotas/items",
            json!([{"hard": {"pods": "many"}}]),
            "spec.resourceQuotas.items[0].hard[pods]",
        ),
        ("rules", build_rules("b", json!({"cpus": 1})), "spec.rules[0].quota[1].hard[cpus]"),
        ("rules", build_rules("a", json!({"pods": 1})), "another entry is named a"),
    ] {
        let field = format!("spec/{path}");
        cluster
            .api
            .try_create(&build_owned_tenant("bad").with(&field, value.clone()))
            .await?
            .ensure_invalid(expected_message)
            .context(path)?;
        cluster
            .api
            .update(&valid.clone().with(&field, value))
            .await?
            .ensure_invalid(expected_message)
            .context(path)?;
    }
    Ok(())
}

pub(super) async fn tenant_names_are_validated(cluster: &mut Cluster) -> Result<()> {
    for name in ["a.b", &"a".repeat(64)] {
        cluster.api.try_create(&build_owned_tenant(name)).await?.ensure_invalid("no dot")?;
    }
    cluster
        .api
        .dry_run(&build_owned_tenant("sound-too"))
        .await?
        .ensure_warning("prefixes of Tenants sound and sound-too overlap")?;
    Ok(())
}

pub(super) async fn invalid_tenant_owners_and_settings_are_rejected(
    cluster: &mut Cluster,
) -> Result<()> {
    let regex_error = "is not a regular expression";
    let owner = Object::new(API_VERSION, "TenantOwner")
        .with("spec", json!({"kind": "ServiceAccount", "name": "robot"}));
    cluster.api.try_create(&owner).await?.ensure_invalid("is not a service account")?;
    cluster
        .api
        .update(&build_configuration(json!({"protectedNamespaceRegex": "("})))
        .await?
        .ensure_invalid(regex_error)?;
    cluster
        .api
        .update(&build_configuration(json!({"users": [build_user_subject("")]})))
        .await?
        .ensure_invalid("spec.users[0].name")
}

pub(super) async fn a_stored_invalid_tenant_is_reported_and_fails_closed(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("flawed");
    let owner = create_tenant(cluster, &tenant).await?;
    let existing_namespace =
        create_provisioned_namespace(&owner, build_namespace("flawed-1")).await?;
    let invalid_spec = json!({
        "owners": [build_user_subject("flawed"), {"kind": "ServiceAccount", "name": "robot"}],
        "namespaceOptions": {"forbiddenLabels": {"deniedRegex": "("}},
    });
    let tenant_owner = Object::new(API_VERSION, "TenantOwner").named("flawed");
    let tenant_owner =
        tenant_owner.with("spec", json!({"kind": "ServiceAccount", "name": "robot"}));
    cluster
        .run_under_break_glass(async || {
            cluster.api.patch(&tenant.path(), json!({"spec": invalid_spec})).await?;
            cluster.api.create(&tenant_owner).await
        })
        .await?;
    ensure_contains(
        &wait_for_reason(cluster, &tenant_owner, "Ready", "InvalidSpec").await?,
        "not a service account",
    )?;
    ensure_contains(&wait_for_reason(cluster, &tenant, "Ready", "InvalidSpec").await?, "2 errors")?;
    owner.wait_for_denial(&build_namespace("flawed-2"), "is invalid").await?;
    wait_until(async || {
        owner
            .try_patch(&existing_namespace.path(), build_labels_patch(json!({"any": "key"})))
            .await?
            .ensure_denied("forbids")
    })
    .await?;
    Ok(())
}

pub(super) async fn an_invalid_tenant_can_be_fixed_in_steps(cluster: &mut Cluster) -> Result<()> {
    let tenant = build_owned_tenant("flawed");
    cluster.api.patch(&tenant.path(), json!({"spec": {"namespaceOptions": null}})).await?;
    patch_tenant(cluster, &tenant, json!({"owners": [build_user_subject("flawed")]})).await?;
    Ok(())
}

pub(super) async fn a_stored_invalid_configuration_is_reported_and_fails_closed(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("flawed");
    let owner = cluster.impersonate_user("flawed", &[]).await?;
    cluster
        .run_under_break_glass(async || {
            cluster
                .api
                .update(&build_configuration(json!({"protectedNamespaceRegex": "("})))
                .await?
                .ensure_admitted()
        })
        .await?;
    wait_for_reason(cluster, &tenant, "Ready", "InvalidConfiguration").await?;
    owner.wait_for_denial(&build_namespace("flawed-2"), "is protected").await?;
    cluster.replace_configuration(build_base_settings()).await?;
    wait_for_tenant_ready(cluster, &tenant).await?;
    cluster.replicas[0].process().check_running()
}
