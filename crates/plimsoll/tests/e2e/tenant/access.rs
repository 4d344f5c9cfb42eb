//! When an owner's access starts and ends, and which objects it excludes.

use std::fs;

use plimsoll_sandbox::Verb;

use super::owners::{OWNER_SERVICE_ACCOUNT, impersonate_owners};
use super::support::*;
use crate::harness::*;

const OWNER_BINDING_DENIAL: &str = "gives its owners their roles itself";

fn build_admin_binding(namespace: &str, subjects: Value) -> Object {
    Object::new(RBAC_API_VERSION, "RoleBinding")
        .in_namespace(namespace)
        .with("roleRef", json!({"kind": "ClusterRole", "name": "admin"}))
        .with("subjects", subjects)
}

fn build_group_subject(name: &str) -> Value {
    json!({"kind": "Group", "name": name})
}

pub(super) async fn an_owner_cannot_bind_a_role_to_an_owner(cluster: &mut Cluster) -> Result<()> {
    let service_account = json!({"kind": "ServiceAccount", "name": "robot", "namespace": "home"});
    let owner_subjects =
        cluster.api.get(&build_owned_tenant("red").path()).await?["spec"]["owners"].take();
    let tenant = build_owned_tenant("brief").with("spec/owners", owner_subjects);
    create_tenant(cluster, &tenant).await?;
    let owners = impersonate_owners(cluster).await?;
    create_provisioned_namespace(&owners[0].1, build_namespace("brief-1")).await?;
    let other_subjects =
        [build_user_subject("colleague"), json!({"kind": "ServiceAccount", "name": "app"})];
    for (name, owner) in &owners {
        let binding = owner.create(&build_admin_binding("brief-1", json!(other_subjects))).await?;
        let binding = build_admin_binding("brief-1", json!(other_subjects))
            .named(get_text(&binding["metadata"]["name"]));
        for subject in [
            build_user_subject(name),
            build_user_subject("red"),
            build_group_subject("reds"),
            service_account.clone(),
            build_user_subject(OWNER_SERVICE_ACCOUNT),
        ] {
            let with_owner = binding.clone().with("subjects", json!([other_subjects[0], subject]));
            owner.update(&with_owner).await?.ensure_denied(OWNER_BINDING_DENIAL)?;
            owner
                .try_create(&with_owner.named("mine"))
                .await?
                .ensure_denied(OWNER_BINDING_DENIAL)?;
        }
    }
    Ok(())
}

pub(super) async fn an_owner_can_edit_a_binding_that_an_administrator_created(
    cluster: &mut Cluster,
) -> Result<()> {
    let other_subjects =
        [build_user_subject("colleague"), json!({"kind": "ServiceAccount", "name": "app"})];
    let owners = impersonate_owners(cluster).await?;
    // Plimsoll does not revoke a binding that an administrator created, and owners can still edit
    // its other subjects.
    let granted =
        build_admin_binding("brief-1", json!([build_user_subject("red")])).named("granted");
    cluster.api.create(&granted).await?;
    let shared =
        granted.clone().with("subjects", json!([build_user_subject("red"), other_subjects[0]]));
    owners[1].1.update(&shared).await?.ensure_admitted()?;
    owners[1].1.delete(&granted.path()).await?;
    Ok(())
}

pub(super) async fn a_removed_owner_keeps_no_role(cluster: &mut Cluster) -> Result<()> {
    let tenant = build_owned_tenant("brief");
    let owners = impersonate_owners(cluster).await?;
    patch_tenant(cluster, &tenant, json!({"owners": []})).await?;
    let secrets = Object::new("v1", "Secret").in_namespace("brief-1").collection_path();
    for (_, owner) in &owners {
        let list_secrets =
            async || owner.send_json(http::Method::GET, &secrets, &Value::Null).await;
        wait_until(async || list_secrets().await?.ensure_denied("cannot list")).await?;
    }
    cluster.impersonate_user("colleague", &[]).await?.list(&secrets).await.map(drop)
}

pub(super) async fn an_ignored_owner_cannot_use_the_creator_role(
    cluster: &mut Cluster,
) -> Result<()> {
    let (expected_message, plain) = ("is ignored by tenancy", build_namespace("unowned"));
    for (name, groups) in [
        ("guest", &["reds", "visitors"][..]),
        ("green", &["visitors"]),
        ("system:serviceaccount:kube-system:any", &["reds"]),
    ] {
        cluster
            .impersonate_user(name, groups)
            .await?
            .try_create(&plain)
            .await?
            .ensure_denied(expected_message)
            .context(name)?;
    }
    // With a separate permission to create namespaces, the user is treated as a non-owner.
    let create_rules =
        json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]}]);
    grant_rules(cluster, None, "guest", create_rules).await?;
    cluster.impersonate_user("guest", &["reds", "visitors"]).await?.create(&plain).await?;
    ensure_equal(get_tenant_label(cluster, "unowned").await?, "")
}

pub(super) async fn the_namespace_creator_binding_is_repaired(cluster: &mut Cluster) -> Result<()> {
    let creator_binding =
        Object::new(RBAC_API_VERSION, "ClusterRoleBinding").named("plimsoll-namespace-creator");
    let role = Object::new(RBAC_API_VERSION, "ClusterRole").named("plimsoll-namespace-owner");
    for (object, field, drift) in [
        (&creator_binding, "subjects", json!([build_user_subject("intruder")])),
        (&role, "rules", json!([])),
    ] {
        let expected = cluster.api.get(&object.path()).await?[field].take();
        cluster.api.patch(&object.path(), json!({field: drift})).await?;
        wait_for_field(cluster, object, field, expected).await?;
    }
    let role_ref = json!({"kind": "ClusterRole", "name": creator_binding.name()});
    cluster.api.delete(&creator_binding.path()).await?;
    ensure_contains(
        &wait_for_reason(cluster, &build_owned_tenant("green"), "Ready", "Failed").await?,
        "is missing",
    )?;
    cluster.api.create(&creator_binding.with("roleRef", role_ref)).await?;
    wait_for_tenant_ready(cluster, &build_owned_tenant("green")).await?;
    let green = cluster.impersonate_user("green", &[]).await?;
    wait_until(async || green.dry_run(&build_namespace("green-2")).await?.ensure_admitted())
        .await
        .map(drop)
}

pub(super) async fn an_owner_gets_access_without_the_leader(cluster: &mut Cluster) -> Result<()> {
    let tenant = build_owned_tenant("swift").with("spec/nodeSelector", json!({"pool": "swift"}));
    let tenant = tenant.with("spec/forceTenantPrefix", false);
    cluster.add_replicas(1).await?;
    let owner = create_tenant(cluster, &tenant).await?;
    let leader = cluster.wait_for_leader().await?;
    cluster.route_to([1 - leader]).await?;
    let [leader_proxy, follower_proxy] =
        [leader, 1 - leader].map(|index| cluster.replicas[index].proxy());
    let (leader_proxy, follower_proxy) = (leader_proxy?, follower_proxy?);
    leader_proxy.stall_watches("namespaces", true);
    wait_until(async || owner.dry_run(&build_namespace("swift-dry")).await?.ensure_admitted())
        .await?;
    // This namespace exists, so the failed create must grant no access to it.
    owner.try_create(&build_namespace("plain")).await?.ensure_failed(409, "already exists")?;
    create_provisioned_namespace(&owner, build_namespace("swift-1")).await?;
    wait_until(async || owner.create(&build_pod("swift-1")).await).await?;
    let written = follower_proxy.requests().into_iter();
    let written = written.filter(|it| it.verb == Verb::Write && it.resource == "rolebindings");
    let bindings = build_owner_binding("swift-1", "any").collection_path();
    ensure_equal(Vec::from_iter(written.map(|it| it.path)), [bindings.as_str(); 2])?;
    leader_proxy.clear_faults();
    let creator = "metadata/annotations/plimsoll.dev~1created-by";
    wait_for_field(cluster, &build_namespace("swift-1"), creator, json!("swift")).await
}

/// Installs a chart with one ConfigMap in the namespace `port`, as the user `pilot`.
async fn install_chart_as_owner(cluster: &Cluster, is_server_side: bool) -> Result<String> {
    let chart = cluster.sandbox.directory().join("app");
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")?;
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}";
    fs::write(chart.join("templates/map.yaml"), template)?;
    let (release, apply_mode) =
        (format!("app-{is_server_side}"), format!("--server-side={is_server_side}"));
    let chart = chart.to_string_lossy();
    let args = ["install", &release, &chart, "--namespace=port", "--create-namespace"];
    cluster.sandbox.run_helm(&[&args[..], &[&apply_mode, "--kube-as-user=pilot"]].concat()).await
}

async fn apply_as_pilot(cluster: &Cluster, objects: &[Object]) -> Result<String> {
    let manifests = Vec::from_iter(objects.iter().map(|it| it.json.to_string())).join("\n");
    cluster.sandbox.run_kubectl_with_input(&["--as=pilot", "apply", "-f", "-"], &manifests).await
}

fn build_port_manifests() -> [Object; 2] {
    [build_namespace("port"), build_config_map("port").named("applied")]
}

/// Helm and `kubectl apply` read before they create, and an owner may read nothing outside the
/// Tenant's namespaces.
pub(super) async fn helm_and_apply_fail_before_the_namespace_exists(
    cluster: &mut Cluster,
) -> Result<()> {
    let get_error = |result: Result<String>| {
        result.err().map(|it| it.to_string()).context("the command succeeded")
    };

    // With two Tenants, the namespace name alone does not determine the Tenant.
    cluster
        .api
        .create(
            &build_owned_tenant("other-pilot")
                .with("spec/owners", json!([build_user_subject("pilot")])),
        )
        .await?;
    create_tenant(cluster, &build_owned_tenant("pilot")).await?;
    ensure_contains(
        &get_error(install_chart_as_owner(cluster, true).await)?,
        "cannot get resource \"configmaps\"",
    )?;
    let result = apply_as_pilot(cluster, &build_port_manifests()).await;
    ensure_contains(&get_error(result)?, "cannot get resource \"namespaces\"")?;
    cluster.api.ensure_absent(&build_namespace("port").path()).await
}

pub(super) async fn helm_and_apply_work_once_the_namespace_exists(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("pilot", &[]).await?;
    create_provisioned_namespace(&owner, build_tenant_namespace("port", "pilot")).await?;
    // Helm 4 applies the namespace, and Helm 3 creates it.
    for is_server_side in [true, false] {
        install_chart_as_owner(cluster, is_server_side).await?;
    }
    apply_as_pilot(cluster, &build_port_manifests()).await?;
    for name in ["app-true", "app-false", "applied"] {
        owner.get(&build_config_map("port").named(name).path()).await?;
    }
    ensure_equal(get_tenant_label(cluster, "port").await?, "pilot")
}

pub(super) async fn apply_creates_a_namespace_for_an_owner_who_may_read_namespaces(
    cluster: &mut Cluster,
) -> Result<()> {
    let read_rules = json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}]);
    grant_rules(cluster, None, "pilot", read_rules).await?;
    apply_as_pilot(cluster, &[build_namespace("pilot-new")]).await?;
    ensure_equal(get_tenant_label(cluster, "pilot-new").await?, "pilot")
}
