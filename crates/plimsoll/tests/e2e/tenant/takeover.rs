//! Requests that attach a namespace to a Tenant, or detach one, are denied to non-administrators.

use super::owners::*;
use super::support::*;
use crate::harness::*;

pub(super) const NODE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";

pub(super) async fn build_owner_reference(cluster: &Cluster, name: &str) -> Result<Value> {
    let uid = cluster.api.get(&build_owned_tenant(name).path()).await?["metadata"]["uid"].take();
    Ok(json!({"apiVersion": API_VERSION, "kind": "Tenant", "name": name, "uid": uid}))
}

fn build_owner_references_patch(references: Value) -> Value {
    json!({"metadata": {"ownerReferences": references}})
}

pub(super) async fn with_no_tenant_nothing_else_is_intercepted(
    cluster: &mut Cluster,
) -> Result<()> {
    ensure_only_policies_are_intercepted(cluster).await?;
    let metrics = cluster.replicas[0].get_metrics().await?;
    ensure!(
        !metrics.contains("watch=\"rolebindings") && !metrics.contains("watch=\"pods\""),
        "a replica watches RoleBindings or pods"
    );
    Ok(())
}

pub(super) async fn create_three_tenants(cluster: &mut Cluster) -> Result<()> {
    cluster.replace_configuration(build_base_settings()).await?;
    run_kubectl(
        cluster,
        "create clusterrolebinding gitops --clusterrole=cluster-admin --user=gitops",
    )
    .await?;
    cluster.api.create_all(&[build_namespace("home"), build_namespace("plain")]).await?;
    let subjects = json!([build_user_subject("red"), {"kind": "Group", "name": "reds"}, {"kind": "ServiceAccount", "name": OWNER_SERVICE_ACCOUNT}]);
    let red =
        with_policies(build_owned_tenant("red")).with("spec/nodeSelector", json!({"pool": "red"}));
    cluster.api.create(&build_owned_tenant("blue").with("spec/owners", subjects.clone())).await?;
    let red = create_tenant(cluster, &red.with("spec/owners", subjects)).await?;
    create_provisioned_namespace(&red, build_namespace("red-1")).await?;
    create_provisioned_namespace(
        &create_tenant(cluster, &build_owned_tenant("green")).await?,
        build_namespace("green-1"),
    )
    .await
    .map(drop)
}

pub(super) async fn an_owner_has_no_permission_outside_the_tenant(
    cluster: &mut Cluster,
) -> Result<()> {
    for (_, owner) in impersonate_owners(cluster).await? {
        for name in ["plain", "kube-system", "green-1"] {
            ensure_denied_by_every_route(
                cluster,
                &owner,
                name,
                &build_labels_patch(json!({TENANT_LABEL: "red"})),
                "resource \"namespaces",
            )
            .await?;
            owner
                .try_delete(&build_namespace(name).path())
                .await?
                .ensure_denied("cannot delete")?;
        }
        owner
            .patch(&build_namespace("red-1").path(), build_labels_patch(json!({"own": "label"})))
            .await?;
    }
    Ok(())
}

/// CVE-2024-39690, CVE-2025-55205, CVE-2026-30963 and GHSA-gwxr-7h77-7777.
pub(super) async fn an_owner_with_cluster_permissions_cannot_attach_a_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let (red, green) = (
        build_owner_reference(cluster, "red").await?,
        build_owner_reference(cluster, "green").await?,
    );
    let unrelated = json!({"apiVersion": "v1", "kind": "Node", "name": "any", "uid": "1"});
    let mut forged = red.clone();
    (forged["uid"], forged["controller"]) = ("2".into(), true.into());
    for (name, owner) in impersonate_owners(cluster).await? {
        grant_rules(cluster, None, name, build_namespace_rules()).await?;
        for target in ["plain", "kube-system", "green-1"] {
            let both =
                json!({"metadata": {"labels": {TENANT_LABEL: "red"}, "ownerReferences": [red]}});
            let mut mismatched = both.clone();
            mismatched["metadata"]["ownerReferences"] = json!([green]);
            let attach_patches =
                [build_labels_patch(json!({TENANT_LABEL: "red"})), both, mismatched];
            for change in attach_patches.into_iter().take(if target == "plain" { 3 } else { 2 }) {
                ensure_denied_by_every_route(cluster, &owner, target, &change, MOVE_DENIAL).await?;
            }
            let references = [
                json!([red]),
                json!([forged]),
                json!([unrelated, red]),
                json!([red, green]),
                json!([green]),
            ];
            let others = [
                build_labels_patch(json!({"team": "red"})),
                build_annotations_patch(json!({"note": "x"})),
            ];
            // The result for each variant does not depend on the namespace, so only `plain` gets
            // all variants.
            let variant_count = if target == "plain" { references.len() } else { 1 };
            for change in references
                .into_iter()
                .take(variant_count)
                .map(build_owner_references_patch)
                .chain(others)
            {
                ensure_denied_by_every_route(cluster, &owner, target, &change, NOT_OWNER_DENIAL)
                    .await?;
            }
        }
        owner
            .try_delete(&build_namespace("green-1").path())
            .await?
            .ensure_denied(NOT_OWNER_DENIAL)?;
        owner
            .try_delete(&build_namespace("plain").path())
            .await?
            .ensure_denied(NOT_OWNER_DENIAL)?;
    }
    ensure_equal(
        [get_tenant_label(cluster, "plain").await?, get_tenant_label(cluster, "green-1").await?],
        ["", "green"],
    )
}

pub(super) async fn an_owner_cannot_move_or_detach_a_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let blue = build_owner_reference(cluster, "blue").await?;
    for (_, owner) in impersonate_owners(cluster).await? {
        let check_denial = async |change, expected_message| {
            ensure_denied_by_every_route(cluster, &owner, "red-1", &change, expected_message).await
        };
        for value in [json!("blue"), json!("green"), json!("nobody"), json!(""), Value::Null] {
            check_denial(build_labels_patch(json!({TENANT_LABEL: value})), MOVE_DENIAL).await?;
        }
        let both =
            json!({"metadata": {"labels": {TENANT_LABEL: "blue"}, "ownerReferences": [blue]}});
        check_denial(both, MOVE_DENIAL).await?;
        check_denial(
            build_owner_references_patch(json!([blue])),
            "only an administrator change ownerReferences",
        )
        .await?;
        for value in [json!("pool=blue"), Value::Null] {
            check_denial(
                build_annotations_patch(json!({NODE_SELECTOR: value})),
                "manages the annotation scheduler",
            )
            .await?;
        }
        check_denial(
            build_labels_patch(json!({"plimsoll.dev/provisioned": null})),
            "manages the label",
        )
        .await?;
        check_denial(
            build_annotations_patch(json!({"plimsoll.dev/managed-keys": ";"})),
            "manages the annotation",
        )
        .await?;
        owner
            .patch(
                &build_namespace("red-1").path(),
                build_annotations_patch(json!({"later": "edits work"})),
            )
            .await?;
    }
    ensure_equal(get_tenant_label(cluster, "red-1").await?, "red")
}

pub(super) async fn a_terminating_namespace_cannot_be_moved(cluster: &mut Cluster) -> Result<()> {
    // No namespace controller runs, so the namespace stays terminating.
    let red = cluster.impersonate_user("red", &[]).await?;
    red.delete(&create_provisioned_namespace(&red, build_namespace("red-ending")).await?.path())
        .await?;
    for api in [&red, &cluster.api] {
        let response = api
            .try_patch(
                &build_namespace("red-ending").path(),
                build_labels_patch(json!({TENANT_LABEL: "blue"})),
            )
            .await?;
        response.ensure_denied("leave the label plimsoll.dev/tenant as it is")?;
    }
    let without_node_selector = build_annotations_patch(json!({NODE_SELECTOR: null}));
    ensure_denied_by_every_route(
        cluster,
        &red,
        "red-ending",
        &without_node_selector,
        "manages the annotation",
    )
    .await?;
    Ok(())
}

/// CVE-2022-46167.
pub(super) async fn a_service_account_cannot_detach_its_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let name = "system:serviceaccount:red-1:app";

    let account = cluster.create_service_account_client("red-1", "app").await?;
    grant_rules(cluster, None, name, build_namespace_rules()).await?;
    ensure_denied_by_every_route(
        cluster,
        &account,
        "red-1",
        &build_labels_patch(json!({TENANT_LABEL: null})),
        MOVE_DENIAL,
    )
    .await?;
    ensure_denied_by_every_route(
        cluster,
        &account,
        "red-1",
        &build_annotations_patch(json!({NODE_SELECTOR: null})),
        "manages the annotation scheduler",
    )
    .await?;
    ensure_denied_by_every_route(
        cluster,
        &account,
        "red-1",
        &build_labels_patch(json!({"any": "x"})),
        NOT_OWNER_DENIAL,
    )
    .await?;
    ensure_denied_by_every_route(
        cluster,
        &account,
        "kube-system",
        &build_labels_patch(json!({"team": "red"})),
        NOT_OWNER_DENIAL,
    )
    .await?;
    let forged = json!([{"apiVersion": API_VERSION, "kind": "Tenant", "name": "red", "uid": "2"}]);
    ensure_denied_by_every_route(
        cluster,
        &account,
        "red-1",
        &build_owner_references_patch(forged),
        NOT_OWNER_DENIAL,
    )
    .await?;
    account.try_create(&build_namespace("loose")).await?.ensure_denied("owns no Tenant")
}

pub(super) async fn only_administrators_attach_move_and_detach(
    cluster: &mut Cluster,
) -> Result<()> {
    let (moved, gitops) = (build_namespace("moved"), impersonate_excluded_admin(cluster).await?);
    cluster.api.create(&moved).await?;
    grant_rules(cluster, None, "listed", build_namespace_rules()).await?;
    grant_rules(cluster, None, "keeper", build_namespace_rules()).await?;
    let red_admin_rules = json!([{"apiGroups": ["plimsoll.dev"], "resources": ["tenants"], "verbs": ["update"], "resourceNames": ["red"]}]);
    grant_rules(cluster, None, "keeper", red_admin_rules).await?;
    let (listed, red_admin) = (
        cluster.impersonate_user("listed", &[]).await?,
        cluster.impersonate_user("keeper", &[]).await?,
    );

    let owner = cluster.impersonate_user("red", &[]).await?;
    for (administrator, target_tenant) in
        [(&red_admin, json!("red")), (&listed, json!("green")), (&cluster.api, Value::Null)]
    {
        for other in [&gitops, &owner] {
            ensure_denied_by_every_route(
                cluster,
                other,
                "moved",
                &build_labels_patch(json!({TENANT_LABEL: target_tenant})),
                MOVE_DENIAL,
            )
            .await?;
        }
        if target_tenant != "red" {
            red_admin
                .try_patch(&moved.path(), build_labels_patch(json!({TENANT_LABEL: target_tenant})))
                .await?
                .ensure_denied(MOVE_DENIAL)?;
        }
        administrator
            .patch(&moved.path(), build_labels_patch(json!({TENANT_LABEL: target_tenant})))
            .await?;
        wait_until(async || {
            let bindings =
                cluster.api.list(&build_owner_binding("moved", "any").collection_path()).await?;
            let tenants =
                Vec::from_iter(bindings.iter().map(|it| &it["metadata"]["labels"][TENANT_LABEL]));
            ensure_equal(
                tenants,
                vec![&target_tenant; if target_tenant.is_null() { 0 } else { 2 }],
            )?;
            ensure_equal(
                list_managed_policies(cluster, "moved").await?.len(),
                if target_tenant == "red" { 3 } else { 0 },
            )
        })
        .await?;
    }
    wait_for_field(
        cluster,
        &moved,
        "metadata/labels",
        json!({"kubernetes.io/metadata.name": "moved"}),
    )
    .await?;
    wait_for_field(cluster, &moved, "metadata/annotations", Value::Null).await?;
    gitops.patch(&moved.path(), build_labels_patch(json!({"an": "outsider"}))).await.map(drop)
}

pub(super) async fn an_owner_cannot_fill_a_namespace_with_metadata(
    cluster: &mut Cluster,
) -> Result<()> {
    let (owner, denial) = (
        cluster.impersonate_user("green", &[]).await?,
        "at most 16 KiB of its own labels and annotations",
    );
    let (path, long_text) = (build_namespace("green-1").path(), "x".repeat(17 << 10));
    owner
        .dry_run(&build_namespace("green-2").with("metadata/annotations/note", &*long_text))
        .await?
        .ensure_denied(denial)?;
    owner
        .try_patch(&path, build_annotations_patch(json!({"note": long_text})))
        .await?
        .ensure_denied(denial)?;
    cluster.api.patch(&path, build_annotations_patch(json!({"note": long_text}))).await?;
    owner
        .patch(&path, build_annotations_patch(json!({"note": "y".repeat(17 << 10)})))
        .await
        .map(drop)
}
