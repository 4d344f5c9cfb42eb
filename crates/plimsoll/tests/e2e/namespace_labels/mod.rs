//! Who may change the labels that move a namespace into or out of a policy.

use http::Method;

use crate::harness::*;

const LEAVE_SHOP_DENIAL: &str =
    "the label team would take namespace shop-0 out of GlobalResourceQuota shop";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(labels_that_policies_select, start_tenancy_cluster(), {
            only_administrators_move_a_namespace_by_any_route
            => unselected_labels_and_administrators_are_not_restricted {
                every_kind_of_policy_is_guarded,
                permission_on_one_policy_covers_no_other,
                the_configuration_adds_and_excludes_administrators,
                audit_only_warns,
                an_owner_can_join_only_the_policies_of_the_tenant after [
                    every_kind_of_policy_is_guarded,
                ]
                => a_new_tenant_sets_only_labels_that_its_author_may_set after [audit_only_warns] {
                    a_tenant_edit_removes_only_labels_that_its_author_may_remove,
                    a_tenant_cannot_overwrite_the_policy_label_of_a_namespace,
                },
                an_outage_blocks_only_membership_changes_by_non_administrators,
            },
        }),
        scenario!(labels_are_guarded_without_tenancy, ClusterBuilder::with_replicas(1).start(), {
            only_administrators_move_a_namespace_by_any_route
            => unselected_labels_and_administrators_are_not_restricted {
                every_kind_of_policy_is_guarded,
                permission_on_one_policy_covers_no_other,
                the_configuration_adds_and_excludes_administrators,
            },
        }),
    ]
}

async fn start_tenancy_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(1).with_value("tenancy.enabled=true").start().await
}

/// A service account with every permission on namespaces, and `extra_rule`.
async fn create_namespace_editor(
    cluster: &Cluster,
    name: &str,
    extra_rule: Option<Value>,
) -> Result<ApiClient> {
    let resources = ["namespaces", "namespaces/status", "namespaces/finalize"];
    let namespaces = json!({"apiGroups": [""], "resources": resources, "verbs": ["*"]});
    let role = Object::new(RBAC_API_VERSION, "ClusterRole").named(name);
    let binding = Object::new(RBAC_API_VERSION, "ClusterRoleBinding")
        .named(name)
        .with("roleRef", json!({"kind": "ClusterRole", "name": name}))
        .with(
            "subjects",
            json!([{"kind": "ServiceAccount", "namespace": "default", "name": name}]),
        );
    if cluster.api.ensure_absent(&role.path()).await.is_ok() {
        let rules = Vec::from_iter([namespaces].into_iter().chain(extra_rule));
        cluster.api.create_all(&[role.with("rules", rules), binding]).await?;
    }
    let api = cluster.create_service_account_client("default", name).await?;
    wait_until(async || api.get(&build_namespace("default").path()).await).await?;
    Ok(api)
}

fn build_subjects(name: &str) -> Value {
    json!([{"kind": "ServiceAccount", "name": format!("system:serviceaccount:default:{name}")}])
}

async fn dry_run_relabel(api: &ApiClient, name: &str, labels: Value) -> Result<ApiResponse> {
    api.dry_run_patch(&build_namespace(name).path(), &build_labels_patch(labels)).await
}

async fn wait_for_relabel_denial(
    api: &ApiClient,
    name: &str,
    labels: Value,
    expected_message: &str,
) -> Result<()> {
    wait_until(async || {
        dry_run_relabel(api, name, labels.clone()).await?.ensure_denied(expected_message)
    })
    .await
}

async fn only_administrators_move_a_namespace_by_any_route(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team_with_quota(1, build_quota("shop").hard("pods", 1)).await?;
    cluster.create_team_with_quota(1, build_quota("blog").hard("pods", 9)).await?;
    let (dev, shop) =
        (create_namespace_editor(cluster, "dev", None).await?, build_namespace("shop-0"));
    let unlabelled = json!({"metadata": {"labels": {"team": null}}});
    dev.try_patch(&shop.path(), unlabelled.clone()).await?.ensure_denied(LEAVE_SHOP_DENIAL)?;
    dev.try_patch(&shop.subresource_path("status"), unlabelled)
        .await?
        .ensure_denied(LEAVE_SHOP_DENIAL)?;
    let mut stored = cluster.api.get(&shop.path()).await?;
    stored["metadata"]["labels"] = json!({});
    for path in [shop.path(), shop.subresource_path("status"), shop.subresource_path("finalize")] {
        dev.send_json(Method::PUT, &path, &stored).await?.ensure_denied(LEAVE_SHOP_DENIAL)?;
    }
    dry_run_relabel(&dev, "default", json!({"team": "blog"}))
        .await?
        .ensure_denied("default into")?;
    let joining = build_namespace("new").label("team", "blog");
    dev.try_create(&joining).await?.ensure_denied("new into GlobalResourceQuota blog")?;
    ensure_equal(cluster.sum_metric("relabels_total", &[("outcome", "refused")]).await?, 6.0)?;
    Ok(())
}

async fn unselected_labels_and_administrators_are_not_restricted(
    cluster: &mut Cluster,
) -> Result<()> {
    let dev = cluster.create_service_account_client("default", "dev").await?;
    dev.create(&build_namespace("plain").label("team", "none")).await?;
    dry_run_relabel(&dev, "shop-0", json!({"note": "free"})).await?.ensure_admitted()?;
    dry_run_relabel(&cluster.api, "shop-0", json!({"team": "blog"}))
        .await?
        .ensure_admitted()
        .map(drop)
}

async fn every_kind_of_policy_is_guarded(cluster: &mut Cluster) -> Result<()> {
    let build_selector = |key: &str| json!({"matchLabels": {key: "yes"}});
    let pool = build_pool("spare").hard("pods", 1);
    let sources = json!([{"apiVersion": "v1", "kind": "Service", "op": "count"}]);
    let custom =
        json!({"limit": 1, "namespaceSelectors": [build_selector("counted")], "sources": sources});
    let restriction =
        json!({"namespaceSelector": build_selector("modest"), "allowedClasses": ["dense"]});
    let policies = [
        pool.clone().with("spec/selectors", json!([build_selector("pooled")])),
        Object::new(API_VERSION, "GlobalCustomQuota").named("few").with("spec", custom),
        build_overcommit_class("dense"),
        build_configuration(json!({"overcommit": {"restrictions": [restriction]}})),
        build_namespace("all")
            .label("pooled", "yes")
            .label("counted", "yes")
            .label("modest", "yes"),
    ];
    cluster.api.create_all(&policies).await?;
    let dev = cluster.create_service_account_client("default", "dev").await?;
    for (key, policy) in [
        ("pooled", "ResourcePool spare"),
        ("counted", "GlobalCustomQuota few"),
        ("modest", "an overcommit restriction"),
    ] {
        wait_for_relabel_denial(&dev, "all", json!({key: null}), &format!("out of {policy}"))
            .await?;
        wait_for_relabel_denial(&dev, "plain", json!({key: "yes"}), &format!("into {policy}"))
            .await?;
    }
    cluster
        .api
        .patch(&pool.path(), json!({"spec": {"selectors": [build_selector("other")]}}))
        .await?;
    wait_for_relabel_denial(&dev, "plain", json!({"other": "yes"}), "into ResourcePool spare").await
}

async fn permission_on_one_policy_covers_no_other(cluster: &mut Cluster) -> Result<()> {
    let rule = json!({
        "apiGroups": ["plimsoll.dev"],
        "resources": ["globalresourcequotas"],
        "resourceNames": ["shop"],
        "verbs": ["update"],
    });
    let quota_admin = create_namespace_editor(cluster, "keeper", Some(rule)).await?;
    dry_run_relabel(&quota_admin, "shop-0", json!({"team": null})).await?.ensure_admitted()?;
    dry_run_relabel(&quota_admin, "shop-0", json!({"team": "blog"}))
        .await?
        .ensure_denied("into GlobalResourceQuota blog")
}

async fn the_configuration_adds_and_excludes_administrators(cluster: &mut Cluster) -> Result<()> {
    let everything = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
    let (dev, excluded_admin) = (
        cluster.create_service_account_client("default", "dev").await?,
        create_namespace_editor(cluster, "robot", Some(everything)).await?,
    );
    let remove_team_label =
        async |api| dry_run_relabel(api, "shop-0", json!({"team": null})).await?.ensure_admitted();
    remove_team_label(&excluded_admin).await?;
    let spec = json!({"administrators": build_subjects("dev"), "neverAdministrators": build_subjects("robot")});
    cluster.replace_configuration(spec).await?;
    wait_for_relabel_denial(
        &excluded_admin,
        "shop-0",
        json!({"team": null}),
        "you are in neverAdministrators",
    )
    .await?;
    remove_team_label(&dev).await?;
    cluster.replace_configuration(json!({})).await?;
    wait_for_relabel_denial(&dev, "shop-0", json!({"team": null}), LEAVE_SHOP_DENIAL).await
}

async fn audit_only_warns(cluster: &mut Cluster) -> Result<()> {
    cluster
        .create_team_with_quota(1, build_quota("trial").hard("pods", 1).with("spec/mode", "Audit"))
        .await?;
    let response = dry_run_relabel(
        &cluster.create_service_account_client("default", "dev").await?,
        "trial-0",
        json!({"team": null}),
    )
    .await?;
    response
        .ensure_warning("Audit, not refused: the label team would take namespace trial-0 out of")
}

async fn an_owner_can_join_only_the_policies_of_the_tenant(cluster: &mut Cluster) -> Result<()> {
    let build_budgets = |name: &str| json!([{"name": name, "hard": {"pods": 5}}]);
    let spec = json!({
        "owners": build_subjects("owner"),
        "namespaceOptions": {"additionalMetadataList": [{"labels": {"team": "blog"}}]},
        "rules": [
            {"quota": build_budgets("all")},
            {"quota": build_budgets("gold"), "namespaceSelector": {"matchLabels": {"tier": "gold"}}},
        ],
    });
    let tenant = build_tenant("wind").with("spec", spec);
    cluster.api.create(&tenant).await?;
    cluster.wait_for_condition(&tenant, "Succeeded", "").await?;
    let owner = cluster.create_service_account_client("default", "owner").await?;
    let created = wait_until(async || owner.create(&build_namespace("mill")).await).await?;
    ensure_equal(&created["metadata"]["labels"]["team"], "blog")?;
    owner
        .try_create(&build_namespace("greedy").label("other", "yes"))
        .await?
        .ensure_denied("into ResourcePool")?;

    let gold = json!({"metadata": {"labels": {"tier": "gold"}}});
    wait_until(async || owner.patch(&build_namespace("mill").path(), gold.clone()).await).await?;
    wait_for_relabel_denial(&owner, "mill", json!({"tier": null}), "the label tier").await?;
    wait_for_relabel_denial(&owner, "mill", json!({"other": "yes"}), "into ResourcePool spare")
        .await
}

fn build_tenant_with_labels(name: &str, labels: Value) -> Object {
    build_tenant(name)
        .with("spec/namespaceOptions/additionalMetadataList", json!([{"labels": labels}]))
}

async fn a_new_tenant_sets_only_labels_that_its_author_may_set(
    cluster: &mut Cluster,
) -> Result<()> {
    let rule = json!({"apiGroups": ["plimsoll.dev"], "resources": ["tenants"], "verbs": ["*"]});
    let author = create_namespace_editor(cluster, "clerk", Some(rule)).await?;
    for (labels, expected_message) in [
        (json!({"team": "shop"}), "of Tenant desk into GlobalResourceQuota shop"),
        (json!({"other": "yes"}), "of Tenant desk into ResourcePool spare"),
        (json!({"counted": "{{namespace}}"}), "of Tenant desk into GlobalCustomQuota few"),
    ] {
        author
            .try_create(&build_tenant_with_labels("desk", labels))
            .await?
            .ensure_denied(expected_message)?;
    }
    author
        .dry_run(&build_tenant_with_labels("desk", json!({"team": "trial"})))
        .await?
        .ensure_warning("Audit, not refused")?;
    Ok(())
}

async fn a_tenant_edit_removes_only_labels_that_its_author_may_remove(
    cluster: &mut Cluster,
) -> Result<()> {
    let author = cluster.create_service_account_client("default", "clerk").await?;
    let leaving = author.update(&build_tenant_with_labels("wind", json!({"team": "wind"}))).await?;
    leaving.ensure_denied("of Tenant wind out of GlobalResourceQuota blog")?;
    author
        .update(&build_tenant_with_labels("wind", json!({"team": "blog", "tier": "gold"})))
        .await?
        .ensure_admitted()?;
    for other in [json!(null), json!("elsewhere")] {
        let leaving = json!({"plimsoll.dev/tenant": other});
        wait_for_relabel_denial(&author, "mill", leaving, "mill out of GlobalResourceQuota blog")
            .await?;
    }
    Ok(())
}

async fn a_tenant_cannot_overwrite_the_policy_label_of_a_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let author = cluster.create_service_account_client("default", "clerk").await?;
    // This namespace has its own `team` label, which the Tenant could overwrite or remove.
    let (desk, expected_message) = (build_tenant("desk"), "out of GlobalResourceQuota shop");
    let tenant_namespace =
        build_namespace("desk-0").label("team", "shop").label(TENANT_LABEL, "desk");
    author.create(&desk).await?;
    cluster.api.create(&tenant_namespace).await?;
    cluster.wait_for_condition(&desk, "Succeeded", "").await?;
    let stripping = desk.clone().with("spec/namespaceOptions/managedMetadataOnly", true);
    author.wait_for_patch_denial(&desk.path(), stripping.json, expected_message).await?;
    let renaming = build_tenant_with_labels("desk", json!({"team": "{{tenant.name}}"}));
    author.update(&renaming).await?.ensure_denied(expected_message)?;
    let managed_keys_patch =
        json!({"metadata": {"annotations": {"plimsoll.dev/managed-keys": "team;"}}});
    author
        .try_patch(&tenant_namespace.path(), managed_keys_patch)
        .await?
        .ensure_denied(expected_message)?;
    cluster.api.update(&renaming).await?.ensure_admitted()?;
    wait_for_relabel_denial(
        &author,
        "shop-0",
        json!({"plimsoll.dev/tenant": "desk"}),
        expected_message,
    )
    .await?;
    dry_run_relabel(&author, "plain", json!({"plimsoll.dev/tenant": "desk"}))
        .await?
        .ensure_admitted()
        .map(drop)
}

async fn an_outage_blocks_only_membership_changes_by_non_administrators(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.route_to([]).await?;
    let dev = cluster.create_service_account_client("default", "dev").await?;
    dry_run_relabel(&dev, "shop-0", json!({"team": null}))
        .await?
        .ensure_failed(500, "labels-of-globalresourcequotas")?;
    dry_run_relabel(&dev, "shop-0", json!({"note": "free"})).await?.ensure_admitted()?;
    dev.create(&build_namespace("unlabelled")).await?;
    cluster.api.create(&build_namespace("by-admin").label("team", "shop")).await?;
    dry_run_relabel(&cluster.api, "shop-0", json!({"team": null}))
        .await?
        .ensure_admitted()
        .map(drop)
}
