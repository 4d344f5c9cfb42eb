//! Tenants with several replicas, during an outage, and with `tenancy.enabled=false`.

use futures::future::try_join_all;

use super::support::*;
use crate::harness::*;

const NAMESPACE_LIMIT_DENIAL: &str = "exceeded quota: Tenant/";

/// Tenant names, and their `namespaceOptions.quota`.
const NAMESPACE_LIMITS: [(&str, usize); 3] = [("one", 1), ("few", 3), ("many", 7)];

/// Returns a client for the owner of the Tenant `name`, and one namespace of that Tenant.
async fn get_owner_and_namespace(cluster: &Cluster, name: &str) -> Result<(ApiClient, Object)> {
    let status = cluster.api.get(&build_tenant(name).path()).await?["status"].take();
    let namespace = status["namespaces"][0].as_str().context("the Tenant has no namespace")?;
    Ok((cluster.impersonate_user(name, &[]).await?, build_namespace(namespace)))
}

pub(super) async fn the_namespace_limit_is_exact(cluster: &mut Cluster) -> Result<()> {
    let _cpu_permit = acquire_exclusive_cpu().await?;
    for (name, limit) in NAMESPACE_LIMITS {
        let tenant = build_owned_tenant(name).with("spec/namespaceOptions/quota", limit);
        let owner = create_tenant(cluster, &tenant).await?;
        let namespaces = Vec::from_iter(
            (0..24).map(|index| build_tenant_namespace(&format!("{name}-{index}"), name)),
        );
        for tenant_namespace in &namespaces[..10] {
            owner.dry_run(tenant_namespace).await?.ensure_admitted()?;
        }
        // The limit also applies to administrators.
        let requests = namespaces.iter().zip([&owner, &owner, &cluster.api].into_iter().cycle());
        let responses =
            try_join_all(requests.map(|(tenant_namespace, api)| api.try_create(tenant_namespace)))
                .await?;
        let (admitted, denied): (Vec<_>, Vec<_>) =
            responses.into_iter().partition(|it| it.code == 201);
        denied.iter().try_for_each(|it| it.ensure_denied(NAMESPACE_LIMIT_DENIAL))?;
        ensure_equal(admitted.len(), limit)?;
        wait_for_field(cluster, &tenant, "status/size", json!(limit)).await?;
    }
    Ok(())
}

pub(super) async fn a_full_tenant_reports_its_usage_and_a_name_conflict(
    cluster: &mut Cluster,
) -> Result<()> {
    for (name, limit) in NAMESPACE_LIMITS {
        let (owner, existing) = get_owner_and_namespace(cluster, name).await?;
        owner.try_create(&existing).await?.ensure_failed(409, "already exists")?;
        let expected_amounts = format!("used={limit}, held=0, hard={limit}");
        wait_until(async || {
            owner
                .try_create(&Object::new("v1", "Namespace"))
                .await?
                .ensure_denied(&expected_amounts)
        })
        .await?;
    }
    Ok(())
}

pub(super) async fn the_namespace_limit_follows_detaching_attaching_and_edits(
    cluster: &mut Cluster,
) -> Result<()> {
    for (name, limit) in NAMESPACE_LIMITS {
        let (owner, existing) = get_owner_and_namespace(cluster, name).await?;
        let tenant = build_tenant(name);
        cluster
            .api
            .patch(&existing.path(), build_labels_patch(json!({TENANT_LABEL: null})))
            .await?;
        wait_until(async || owner.create(&Object::new("v1", "Namespace")).await).await?;
        // Attaching a namespace is not limited, but the namespace counts toward the limit.
        cluster
            .api
            .patch(&existing.path(), build_labels_patch(json!({TENANT_LABEL: name})))
            .await?;
        patch_tenant(cluster, &tenant, json!({"namespaceOptions": {"quota": limit + 1}})).await?;
        owner
            .try_create(&Object::new("v1", "Namespace"))
            .await?
            .ensure_denied(NAMESPACE_LIMIT_DENIAL)?;
        patch_tenant(cluster, &tenant, json!({"namespaceOptions": null})).await?;
        owner.create(&Object::new("v1", "Namespace")).await?;
    }
    Ok(())
}

fn ensure_webhook_failure(response: ApiResponse) -> Result<()> {
    response.ensure_failed(500, "failed calling webhook")
}

pub(super) async fn an_outage_blocks_new_namespaces_and_edits_of_managed_policies(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster
        .replace_configuration(json!({"neverAdministrators": [build_user_subject("gitops")]}))
        .await?;
    run_kubectl(
        cluster,
        "create clusterrolebinding gitops --clusterrole=cluster-admin --user=gitops",
    )
    .await?;
    grant_rules(cluster, None, "outsider", build_namespace_rules()).await?;
    let tenant = with_policies(build_owned_tenant("dark"));
    let owner = create_tenant(cluster, &tenant).await?;
    create_provisioned_namespace(&owner, build_namespace("dark-1")).await?;
    cluster.api.create(&build_owned_tenant("spare")).await?;
    wait_for_tenant_ready(cluster, &build_owned_tenant("spare")).await?;
    cluster.replicas.clear();
    cluster.route_to_all().await?;
    ensure_webhook_failure(owner.try_create(&build_namespace("dark-2")).await?)?;
    ensure_webhook_failure(owner.try_create(&build_tenant_namespace("dark-2", "dark")).await?)?;
    ensure_webhook_failure(
        owner.try_delete(&list_managed_policies(cluster, "dark-1").await?[1].path()).await?,
    )?;
    Ok(())
}

pub(super) async fn an_outage_blocks_edits_of_tenant_namespaces_and_new_tenants(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("dark", &[]).await?;
    let tenant_namespace = build_namespace("dark-1");
    for api in [
        &owner,
        &cluster.impersonate_user("gitops", &[]).await?,
        &cluster.impersonate_user("outsider", &[]).await?,
    ] {
        ensure_webhook_failure(
            api.try_patch(&tenant_namespace.path(), build_labels_patch(json!({"any": "label"})))
                .await?,
        )?;
    }
    owner
        .try_patch(&tenant_namespace.path(), build_labels_patch(json!({TENANT_LABEL: null})))
        .await?
        .ensure_denied(MOVE_DENIAL)?;
    ensure_webhook_failure(
        cluster
            .impersonate_user("gitops", &[])
            .await?
            .try_patch(&tenant_namespace.path(), build_labels_patch(json!({TENANT_LABEL: null})))
            .await?,
    )?;
    ensure_webhook_failure(cluster.api.try_create(&build_owned_tenant("unchecked")).await?)?;
    Ok(())
}

pub(super) async fn an_outage_blocks_no_workload_and_no_unrelated_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("dark", &[]).await?;
    let build_view_binding = |subject: Value| {
        let role = json!({"kind": "ClusterRole", "name": "view"});
        build_owner_binding("dark-1", "any")
            .named("own")
            .with("roleRef", role)
            .with("subjects", json!([subject]))
    };
    ensure_webhook_failure(
        owner.try_create(&build_view_binding(build_user_subject("dark"))).await?,
    )?;
    let app_binding = build_view_binding(json!({"kind": "ServiceAccount", "name": "app"}));
    owner.create_all(&[build_pod("dark-1"), build_config_map("dark-1"), app_binding]).await?;
    cluster.impersonate_user("outsider", &[]).await?.create(&build_namespace("unrelated")).await?;
    Ok(())
}

pub(super) async fn an_administrator_can_attach_namespaces_in_an_outage(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.api.create(&build_tenant_namespace("dark-2", "dark")).await?;
    ensure_webhook_failure(cluster.api.try_create(&build_pod("dark-2")).await?)?;
    cluster
        .api
        .patch(
            &build_namespace("unrelated").path(),
            build_labels_patch(json!({TENANT_LABEL: "dark"})),
        )
        .await?;
    Ok(())
}

pub(super) async fn a_namespace_and_a_tenant_can_be_deleted_in_an_outage(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant_namespace = build_namespace("dark-1");
    cluster.api.delete(&tenant_namespace.path()).await?;
    cluster.api.delete(&build_owned_tenant("spare").path()).await?;
    let controller = cluster
        .impersonate_user("system:serviceaccount:kube-system:namespace-controller", &[])
        .await?;
    controller.delete(&build_owner_binding("dark-1", "any").collection_path()).await?;
    let mut emptied = cluster.api.get(&tenant_namespace.path()).await?;
    emptied["spec"]["finalizers"] = json!([]);
    controller
        .send_json(http::Method::PUT, &tenant_namespace.subresource_path("finalize"), &emptied)
        .await?
        .ensure_admitted()?;
    cluster.api.ensure_absent(&tenant_namespace.path()).await?;
    Ok(())
}

pub(super) async fn namespaces_attached_in_an_outage_are_provisioned_afterwards(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("dark");
    let owner = cluster.impersonate_user("dark", &[]).await?;
    cluster.add_replicas(1).await?;
    wait_for_field(cluster, &tenant, "status/namespaces", json!(["dark-2", "unrelated"])).await?;
    wait_until(async || owner.create(&build_pod("dark-2")).await).await.map(drop)
}

async fn wait_for_detach_denial(cluster: &Cluster, expected_message: &str) -> Result<()> {
    let owner = cluster.impersonate_user("dusk", &[]).await?;
    let detach = build_labels_patch(json!({TENANT_LABEL: null}));
    owner.wait_for_patch_denial(&build_namespace("dusk-1").path(), detach, expected_message).await
}

pub(super) async fn owners_lose_namespace_permissions_under_break_glass(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = with_policies(build_owned_tenant("dusk"));
    let owner = create_tenant(cluster, &tenant).await?;
    create_provisioned_namespace(&owner, build_namespace("dusk-1")).await?;
    cluster
        .run_under_break_glass(async || wait_for_detach_denial(cluster, "cannot patch").await)
        .await?;
    wait_for_detach_denial(cluster, MOVE_DENIAL).await?;
    Ok(())
}

pub(super) async fn owners_lose_namespace_permissions_while_tenancy_is_off(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("dusk");
    let owner = cluster.impersonate_user("dusk", &[]).await?;
    cluster.run_helm("upgrade", &["--set", "tenancy.enabled=false"]).await?;
    cluster.stop_replica(0).await?;
    cluster.add_replicas(1).await?;
    ensure_contains(
        &wait_for_reason(cluster, &tenant, "Ready", "TenancyOff").await?,
        "tenancy.enabled",
    )?;
    owner.try_create(&build_namespace("dusk-2")).await?.ensure_denied("cannot create")?;
    wait_for_detach_denial(cluster, "cannot patch").await?;
    wait_until(async || ensure_only_policies_are_intercepted(cluster).await).await?;
    ensure_equal(list_managed_policies(cluster, "dusk-1").await?.len(), 3)?;
    cluster.api.try_create(&build_owned_tenant("later")).await?.ensure_warning("tenancy is off")?;
    Ok(())
}

pub(super) async fn owners_regain_namespace_permissions_only_with_the_webhooks(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("dusk", &[]).await?;
    let tenant_namespace = build_namespace("dusk-1");
    let tenant = build_owned_tenant("dusk");
    // The RoleBindings still exist, and the webhooks are not registered yet.
    cluster.run_helm("upgrade", &["--set", "tenancy.enabled=true"]).await?;
    cluster.api.get(&build_owner_binding("dusk-1", "plimsoll-namespace-owner").path()).await?;
    owner
        .try_patch(&tenant_namespace.path(), build_labels_patch(json!({TENANT_LABEL: null})))
        .await?
        .ensure_denied("cannot patch")?;
    owner.try_delete(&tenant_namespace.path()).await?.ensure_denied("cannot delete")?;
    cluster.stop_replica(0).await?;
    cluster.add_replicas(1).await?;
    wait_for_tenant_ready(cluster, &tenant).await?;
    wait_for_detach_denial(cluster, MOVE_DENIAL).await
}
