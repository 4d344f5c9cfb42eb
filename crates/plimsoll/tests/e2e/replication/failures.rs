//! Failed targets, the redaction of Secrets, invalid specs and missing accounts.

use super::support::*;
use crate::harness::*;

pub(super) async fn a_failed_template_affects_no_other_target_and_prunes_nothing(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant_a = create_tenant(cluster, "fail", "a", 1).await?;
    create_tenant(cluster, "fail", "b", 1).await?;
    let build_group = |name| json!({"generators": [build_generator(name, "data: {team: '{{ tenant.spec.data.team }}'}")]});
    let replication =
        create_synced(cluster, build_global_replication("fail", build_group("old")), 2).await?;
    patch_spec(cluster, &tenant_a, json!({"data": {"team": null}})).await?;
    patch_spec(cluster, &replication, json!({"resources": [build_group("new")]})).await?;
    let expected_message = "namespace fail-a-0: spec.resources[0].generators[0].template: line 5: a value is undefined";
    ensure_equal(
        &wait_for_status(cluster, &replication, "Failed", expected_message).await?["failureCount"],
        1,
    )?;
    wait_for_data(cluster, &build_named_config_map("fail-b-0", "new"), json!({"team": "b"}))
        .await?;
    cluster.api.ensure_absent(&build_named_config_map("fail-b-0", "old").path()).await?;
    wait_for_data(cluster, &build_named_config_map("fail-a-0", "old"), json!({"team": "a"}))
        .await?;
    Ok(())
}

pub(super) async fn a_failed_write_blocks_no_other_write(cluster: &mut Cluster) -> Result<()> {
    let replication = build_global_replication("fail", Value::Null);
    // A failed write blocks no other write, and leaves no inventory entry to prune.
    let forbidden_item =
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "denied"}});
    patch_spec(
        cluster,
        &replication,
        json!({"resources": [{"rawItems": [forbidden_item, build_raw_item("last", json!({"k": "v"}))]}]}),
    )
    .await?;
    wait_for_status(
        cluster,
        &replication,
        "Failed",
        "LimitRange fail-a-0/denied: the API server answered 403",
    )
    .await?;
    wait_for_data(cluster, &build_named_config_map("fail-a-0", "last"), json!({"k": "v"})).await?;
    patch_spec(
        cluster,
        &replication,
        json!({"resources": [build_config_map_group("last", json!({"k": "v"}))]}),
    )
    .await?;
    wait_for_synced(cluster, &replication, 2).await.map(drop)
}

pub(super) async fn no_secret_value_is_disclosed(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "hush", "a", 1).await?;
    let (plain, encoded) = ("s3cr3t value!", "czNjcjN0IHZhbHVlIQ==");
    cluster.api.create(&build_secret("default", "hush").with("data/key", encoded)).await?;
    let context = json!({"resources": [{"index": "s", "kind": "Secret", "namespace": "default", "name": "hush"}]});
    let replication =
        create_synced(cluster, build_global_replication("hush", json!({})), 0).await?;
    let value = "{{ s[0].data.key | b64decode }}";
    let mut disclosed_text = String::new();
    for (generator, expected_message) in [
        (
            build_generator("label", &format!("  labels:\n    a: {value}")),
            "metadata.labels: Invalid value",
        ),
        (build_generator("yaml", &format!("data: [{value}")), "invalid YAML"),
        (build_generator("type", &format!("immutable: {value}")), "the rest is withheld"),
        (
            build_generator("filter", "data: {{ s[0].data.key | b64decode | int }}"),
            "line 5: invalid operation",
        ),
        (build_generator(value, ""), "metadata.name: give a name"),
    ] {
        patch_spec(
            cluster,
            &replication,
            json!({"resources": [{"context": context, "generators": [generator]}]}),
        )
        .await?;
        disclosed_text +=
            &wait_for_status(cluster, &replication, "Failed", expected_message).await?.to_string();
    }
    let mut declared = build_raw_item("declared", json!({}));
    declared["metadata"]["labels"] = json!({"a": plain});
    patch_spec(cluster, &replication, json!({"resources": [{"rawItems": [declared]}]})).await?;
    disclosed_text += &wait_for_status(cluster, &replication, "Failed", "the rest is withheld")
        .await?
        .to_string();
    let list_events = async || run_kubectl(cluster, "get events -A -o json").await;
    wait_until(async || ensure_contains(&list_events().await?, "metadata.labels: Invalid value"))
        .await?;
    disclosed_text += &list_events().await?;
    disclosed_text += &cluster.api.get(INVENTORIES_PATH).await?.to_string();
    disclosed_text += &std::fs::read_to_string(cluster.replicas[0].process().log_path())?;
    ensure!(
        !disclosed_text.contains(&plain[..6]) && !disclosed_text.contains(&encoded[..8]),
        "the Secret value is in {disclosed_text}"
    );
    Ok(())
}

fn build_replication_with_other_account() -> Object {
    build_global_replication("bad", build_config_map_group("x", json!({})))
        .with("spec/serviceAccount/name", "other")
}

pub(super) async fn invalid_specs_are_rejected(cluster: &mut Cluster) -> Result<()> {
    let without_namespace = json!({"namespacedItems": [{"kind": "Secret", "selector": {}}]});
    let response = cluster
        .api
        .try_create(
            &build_global_replication("bad", without_namespace)
                .with("spec/dependsOn", json!([{"name": "bad"}])),
        )
        .await?;
    response.ensure_failed(
        422,
        "spec.resources[0].namespacedItems[0].namespace: give the source's namespace",
    )?;
    response.ensure_failed(422, "spec.dependsOn[0].name: a replication cannot depend on itself")?;
    let go_template = json!({"generators": [{"template": "a: {{ .tenant.metadata.name }}"}]});
    cluster
        .api
        .try_create(&build_global_replication("bad", go_template))
        .await?
        .ensure_failed(422, "templates are Jinja, not Go")?;
    Ok(())
}

pub(super) async fn an_account_that_the_chart_does_not_list_is_reported(
    cluster: &mut Cluster,
) -> Result<()> {
    let other_account = build_replication_with_other_account();
    // An account that the chart does not list cannot be impersonated, and no other account is used
    // instead.
    create_tenant(cluster, "bad", "a", 1).await?;
    cluster.api.create(&other_account).await?;
    wait_for_status(
        cluster,
        &other_account,
        "Failed",
        "add it to the chart value replication.globalServiceAccounts",
    )
    .await?;
    Ok(())
}

pub(super) async fn a_replication_without_an_account_is_reported(
    cluster: &mut Cluster,
) -> Result<()> {
    let other_account = build_replication_with_other_account();
    cluster
        .api
        .try_patch(&other_account.path(), json!({"spec": {"serviceAccount": null}}))
        .await?
        .ensure_warning("no account")?;
    wait_for_status(cluster, &other_account, "NoServiceAccount", "set spec.serviceAccount").await?;
    Ok(())
}

pub(super) async fn the_configuration_gives_a_default_account(cluster: &mut Cluster) -> Result<()> {
    let other_account = build_replication_with_other_account();
    let build_impersonation_defaults =
        |defaults: Value| build_configuration(json!({})).with("spec/impersonation", defaults);
    let incomplete =
        build_impersonation_defaults(json!({"globalDefaultServiceAccount": "platform"}));
    cluster.api.try_create(&incomplete).await?.ensure_failed(422, "must be set together")?;
    cluster
        .api
        .create(
            &incomplete.with("spec/impersonation/globalDefaultServiceAccountNamespace", "default"),
        )
        .await?;
    wait_for_synced(cluster, &other_account, 1).await.map(drop)
}
