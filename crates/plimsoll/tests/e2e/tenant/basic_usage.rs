//! The routine operations of a team and its administrator.

use super::support::*;
use crate::harness::*;

pub(super) async fn an_owner_creates_a_namespace_and_applies_a_pod(
    cluster: &mut Cluster,
) -> Result<()> {
    let metadata = json!([{"labels": {"team": "{{tenant.name}}"}, "annotations": {"home": "{{ namespace }}"}}]);
    let shop = with_policies(build_owned_tenant("shop"))
        .with("spec/namespaceOptions/additionalMetadataList", metadata);
    create_tenant(cluster, &shop.clone().with("spec/nodeSelector", json!({"pool": "shop"})))
        .await?;
    run_kubectl(cluster, "--as=shop create namespace first").await?;
    let app = build_pod("first").named("app");
    cluster
        .sandbox
        .run_kubectl_with_input(&["--as=shop", "apply", "-f", "-"], &app.json.to_string())
        .await?;
    let spec = cluster.api.get(&app.path()).await?["spec"].take();
    ensure_equal(
        &spec["containers"][0]["resources"],
        &json!({"limits": {"cpu": "2"}, "requests": {"cpu": "100m"}}),
    )?;
    ensure_equal(&spec["nodeSelector"], &json!({"pool": "shop"}))?;
    ensure_equal(list_managed_policies(cluster, "first").await?.len(), 3)?;
    Ok(())
}

pub(super) async fn a_tenant_labels_and_lists_its_namespaces(cluster: &mut Cluster) -> Result<()> {
    let shop = build_owned_tenant("shop");
    wait_for_field(cluster, &build_namespace("first"), "metadata/labels/team", json!("shop"))
        .await?;
    wait_for_field(cluster, &shop, "status/namespaces", json!(["first"])).await?;
    wait_for_field(
        cluster,
        &shop,
        "metadata/labels",
        json!({"kubernetes.io/metadata.name": "shop"}),
    )
    .await?;
    Ok(())
}

pub(super) async fn a_conflicting_node_selector_is_denied(cluster: &mut Cluster) -> Result<()> {
    let owner = cluster.impersonate_user("shop", &[]).await?;
    let other_pool_pod = build_pod("first").with("spec/nodeSelector", json!({"pool": "bank"}));
    owner
        .try_create(&other_pool_pod)
        .await?
        .ensure_denied("runs its pods on nodes with pool=shop")?;
    Ok(())
}

pub(super) async fn placeholders_use_the_generated_namespace_name(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("shop", &[]).await?;
    let generated = owner.create(&Object::new("v1", "Namespace")).await?["metadata"].take();
    ensure_equal(
        (&generated["annotations"]["home"], get_text(&generated["labels"][TENANT_LABEL])),
        (&generated["name"], "shop"),
    )
}

pub(super) async fn a_namespace_can_precede_its_tenant(cluster: &mut Cluster) -> Result<()> {
    // A GitOps tool can create the namespace before its Tenant.
    cluster.api.create(&build_tenant_namespace("early", "web")).await?;
    cluster.api.create(&build_config_map("early")).await?;
    cluster.api.create(&build_pod("early")).await?;
    cluster
        .api
        .create(
            &build_owned_tenant("web-eu").with("spec/owners", json!([build_user_subject("web")])),
        )
        .await?;
    let owner = create_tenant(cluster, &build_owned_tenant("web")).await?;
    wait_until(async || owner.list(&build_pod("early").collection_path()).await).await?;
    Ok(())
}

pub(super) async fn a_new_namespace_is_assigned_by_its_label_or_prefix(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("web", &[]).await?;
    for (namespace, expected) in [
        (build_namespace("web-a"), "web"),
        (build_namespace("web-eu-a"), "web-eu"),
        (build_tenant_namespace("web-eu-b", "web"), "web"),
    ] {
        ensure_equal(
            get_text(
                &owner.dry_run(&namespace).await?.ensure_admitted()?["metadata"]["labels"]
                    [TENANT_LABEL],
            ),
            expected,
        )?;
    }
    owner
        .try_create(&build_namespace("webshop"))
        .await?
        .ensure_denied("owns several Tenants (web, web-eu)")?;
    Ok(())
}

pub(super) async fn a_listed_user_without_a_tenant_cannot_create_a_namespace(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.replace_configuration(json!({"users": [{"kind": "Group", "name": "staff"}]})).await?;
    let newcomer = cluster.impersonate_user("newcomer", &["staff"]).await?;
    newcomer.wait_for_denial(&build_namespace("any"), "newcomer owns no Tenant").await?;
    Ok(())
}

pub(super) async fn an_exempt_namespace_cannot_join_a_tenant(cluster: &mut Cluster) -> Result<()> {
    cluster
        .api
        .patch(
            &build_namespace("kube-system").path(),
            build_labels_patch(json!({TENANT_LABEL: "web"})),
        )
        .await?;
    wait_until(async || {
        ensure_contains(
            &wait_for_reason(cluster, &build_owned_tenant("web"), "Ready", "Succeeded").await?,
            "exempt kube-system",
        )
    })
    .await?;
    cluster.api.ensure_absent(&build_owner_binding("kube-system", "admin").path()).await
}

pub(super) async fn prefixes_and_protected_names_are_enforced(cluster: &mut Cluster) -> Result<()> {
    let (tenant, expected_message) = (build_owned_tenant("bank"), "needs the prefix bank-");
    let owner = create_tenant(cluster, &tenant).await?;
    for (cluster_setting, tenant_setting, is_forced) in
        [(true, Value::Null, true), (true, json!(false), false), (false, json!(true), true)]
    {
        let spec = json!({"forceTenantPrefix": cluster_setting, "protectedNamespaceRegex": "-system$", "exemptNamespaces": ["bank-free"]});
        cluster.replace_configuration(spec).await?;
        patch_tenant(cluster, &tenant, json!({"forceTenantPrefix": tenant_setting})).await?;
        for api in [&owner, &cluster.api] {
            let response = api.dry_run(&build_tenant_namespace("vault", "bank")).await?;
            if is_forced {
                response.ensure_denied(expected_message)
            } else {
                response.ensure_admitted().map(drop)
            }?;
            api.dry_run(&build_tenant_namespace("bank-vault", "bank")).await?.ensure_admitted()?;
            api.dry_run(&build_tenant_namespace("bank-system", "bank"))
                .await?
                .ensure_denied("is protected")?;
        }
    }
    // `bank-free` is exempt, so no policy would apply in it.
    owner.try_create(&build_namespace("bank-free")).await?.ensure_denied("is protected")?;
    owner.try_create(&build_namespace("bank-system")).await?.ensure_denied("is protected")?;
    cluster.wait_for_event("default", "bank NamespaceRefused: namespace bank-system").await?;
    cluster.replace_configuration(json!({})).await
}

/// Makes the API server deny every NetworkPolicy whose first ingress port is `port`.
async fn deny_network_policy_port(cluster: &Cluster, port: u32) -> Result<()> {
    let build_policy_object =
        |kind| Object::new("admissionregistration.k8s.io/v1", kind).named("denied-port");
    let rule = json!({"apiGroups": ["networking.k8s.io"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["networkpolicies"]});
    let expression = format!("object.spec.?ingress[?0].?ports[?0].?port.orValue(0) != {port}");
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let binding = json!({"policyName": "denied-port", "validationActions": ["Deny"]});
    let objects = [
        build_policy_object("ValidatingAdmissionPolicy").with("spec", spec),
        build_policy_object("ValidatingAdmissionPolicyBinding").with("spec", binding),
    ];
    cluster.api.create_all(&objects).await?;
    let denied = Object::new("networking.k8s.io/v1", "NetworkPolicy").in_namespace("default");
    let denied = denied.with("spec/ingress", json!([{"ports": [{"port": port}]}]));
    wait_until(async || cluster.api.dry_run(&denied).await?.ensure_failed(422, "denied-port")).await
}

pub(super) async fn no_workload_is_admitted_before_the_policies_exist(
    cluster: &mut Cluster,
) -> Result<()> {
    deny_network_policy_port(cluster, 81).await?;
    let build_network_policies =
        |port: u32| json!({"items": [{"ingress": [{"ports": [{"port": port}]}]}]});
    let tenant =
        build_owned_tenant("gate").with("spec/networkPolicies", build_network_policies(81));
    let owner = create_tenant(cluster, &tenant).await?;
    owner.create(&build_namespace("gate-1").label("plimsoll.dev/provisioned", "gate")).await?;
    ensure_contains(
        &wait_for_reason(cluster, &tenant, "Ready", "Failed").await?,
        "in namespace gate-1",
    )?;
    cluster.wait_for_event("default", "gate WriteFailed").await?;
    wait_until(async || owner.list(&build_pod("gate-1").collection_path()).await).await?;
    let unretried = owner.without_retry();
    let objects =
        [build_pod("gate-1"), build_service("gate-1"), build_volume_claim("gate-1", "1Gi")];
    for response in
        futures::future::try_join_all(objects.iter().map(|it| unretried.try_create(it))).await?
    {
        response.ensure_failed(429, "has yet to put its policies in namespace gate-1")?;
    }
    patch_tenant(cluster, &tenant, json!({"networkPolicies": build_network_policies(80)})).await?;
    owner.create_all(&objects).await
}

pub(super) async fn audit_warns_but_keeps_the_guards(cluster: &mut Cluster) -> Result<()> {
    let spec = json!({
        "mode": "Audit", "owners": [build_user_subject("trial")], "runtimeClasses": {}, "storageClasses": {},
        "namespaceOptions": {"quota": 1, "forbiddenLabels": {"denied": ["risky"]}},
    });
    let owner = create_tenant(cluster, &build_owned_tenant("trial").with("spec", spec)).await?;
    let tenant_namespace = create_provisioned_namespace(&owner, build_namespace("trial-1")).await?;
    owner
        .try_create(&build_namespace("trial-2"))
        .await?
        .ensure_warning("Audit, not refused: exceeded quota: Tenant/trial")?;
    owner
        .try_patch(&tenant_namespace.path(), build_labels_patch(json!({"risky": "1"})))
        .await?
        .ensure_warning("forbids")?;
    owner
        .try_create(&build_volume_claim("trial-1", "1Gi"))
        .await?
        .ensure_warning("needs a StorageClass")?;
    ensure!(
        cluster.sum_metric("tenant_decisions_total", &[("outcome", "audited")]).await? >= 3.0,
        "fewer than 3 decisions are counted as audited"
    );
    owner
        .try_patch(&tenant_namespace.path(), build_labels_patch(json!({TENANT_LABEL: null})))
        .await?
        .ensure_denied(MOVE_DENIAL)?;
    owner
        .try_delete(&build_owner_binding("trial-1", "admin").path())
        .await?
        .ensure_denied("manages")
}
