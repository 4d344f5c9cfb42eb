//! The objects that a GlobalTenantResource creates, and their target namespaces.

use super::support::*;
use crate::harness::*;

pub(super) async fn a_copy_has_the_data_and_metadata_of_its_source(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "copy", "a", 2).await?;
    let source = build_secret("default", "pull").label("kept", "yes").with("data/key", "b25l");
    let source =
        source.with("metadata/finalizers", json!([])).with("metadata/annotations/note", "kept");
    cluster.api.create(&source).await?;
    let resource_group = json!({
        "namespacedItems": [{"kind": "Secret", "namespace": "default", "name": "pull"}],
        "additionalMetadata": {"labels": {"for": "{{ tenant.name }}"}},
    });
    let replication =
        create_synced(cluster, build_global_replication("copy", resource_group), 2).await?;
    let copy = build_secret("copy-a-1", "pull");
    let stored = wait_for_data(cluster, &copy, json!({"key": "b25l"})).await?;
    let (labels, annotations) = (&stored["metadata"]["labels"], &stored["metadata"]["annotations"]);
    ensure_equal(
        [&labels["kept"], &labels["for"], &annotations["note"]],
        ["yes", "copy-a", "kept"],
    )?;
    let status = wait_for_synced(cluster, &replication, 2).await?;
    ensure_equal(&status["selectedTenants"], &json!(["copy-a"]))?;
    ensure_equal(&status["serviceAccount"]["name"], "platform")?;
    Ok(())
}

pub(super) async fn a_copy_follows_its_source(cluster: &mut Cluster) -> Result<()> {
    let source = build_secret("default", "pull");
    let copy = build_secret("copy-a-1", "pull");
    cluster.api.patch(&source.path(), json!({"data": {"key": null, "next": "dHdv"}})).await?;
    wait_for_data(cluster, &copy, json!({"next": "dHdv"})).await?;
    Ok(())
}

pub(super) async fn a_deleted_copy_or_field_is_restored(cluster: &mut Cluster) -> Result<()> {
    let copy = build_secret("copy-a-1", "pull");
    cluster.api.delete(&copy.path()).await?;
    wait_for_data(cluster, &copy, json!({"next": "dHdv"})).await?;
    cluster.api.patch(&copy.path(), json!({"data": {"next": null}})).await?;
    wait_for_data(cluster, &copy, json!({"next": "dHdv"})).await?;
    Ok(())
}

pub(super) async fn a_copy_outlives_its_source(cluster: &mut Cluster) -> Result<()> {
    let source = build_secret("default", "pull");
    let replication = build_global_replication("copy", Value::Null);
    cluster.api.delete(&source.path()).await?;
    let status =
        wait_for_status(cluster, &replication, "Succeeded", "default/pull is missing").await?;
    ensure_equal(
        (&status["size"], &status["missingSources"]),
        (&json!(2), &json!(["Secret default/pull"])),
    )?;
    Ok(())
}

pub(super) async fn a_missing_required_source_fails_the_replication(
    cluster: &mut Cluster,
) -> Result<()> {
    let replication = build_global_replication("copy", Value::Null);
    let copy = build_secret("copy-a-1", "pull");
    let required =
        json!({"kind": "Secret", "namespace": "default", "name": "pull", "optional": false});
    patch_spec(cluster, &replication, json!({"resources": [{"namespacedItems": [required]}]}))
        .await?;
    wait_for_status(cluster, &replication, "Failed", "Secret default/pull does not exist").await?;
    wait_for_data(cluster, &copy, json!({"next": "dHdv"})).await?;
    wait_until(async || {
        ensure_contains(&run_kubectl(cluster, "get events -n default").await?, "SourceMissing")
    })
    .await?;
    Ok(())
}

pub(super) async fn a_removed_item_is_pruned(cluster: &mut Cluster) -> Result<()> {
    let replication = build_global_replication("copy", Value::Null);
    let copy = build_secret("copy-a-1", "pull");
    // An item that is removed from the spec is pruned, regardless of `pruningOnDelete`.
    patch_spec(cluster, &replication, json!({"resources": []})).await?;
    wait_for_synced(cluster, &replication, 0).await?;
    cluster.api.ensure_absent(&copy.path()).await?;
    ensure_equal(list_inventory_pages(cluster, &replication).await?.len(), 0)
}

/// The sources are in a target namespace, and are not copied onto themselves.
fn build_selected_source(name: &str) -> Object {
    build_named_config_map("pick-a-0", name)
        .label("share", "yes")
        .label("rest", "kept")
        .with("data/k", "v")
}

pub(super) async fn a_copy_lacks_the_label_that_selects_its_source(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "pick", "a", 2).await?;
    cluster.api.create_all(&[build_selected_source("one"), build_selected_source("two")]).await?;
    let reference = json!({"kind": "ConfigMap", "namespace": "pick-a-0", "selector": {"matchLabels": {"share": "yes"}}});
    create_synced(
        cluster,
        build_global_replication("pick", json!({"namespacedItems": [reference]})),
        2,
    )
    .await?;
    let labels =
        cluster.api.get(&build_named_config_map("pick-a-1", "one").path()).await?["metadata"]["labels"].take();
    ensure_equal((&labels["share"], &labels["rest"]), (&Value::Null, &json!("kept")))?;
    Ok(())
}

pub(super) async fn copies_follow_the_source_selector(cluster: &mut Cluster) -> Result<()> {
    cluster.api.create(&build_selected_source("three")).await?;
    wait_for_data(cluster, &build_named_config_map("pick-a-1", "three"), json!({"k": "v"})).await?;
    patch_labels(cluster, &build_selected_source("one"), json!({"share": null})).await?;
    wait_for_deletion(cluster, &build_named_config_map("pick-a-1", "one")).await?;
    Ok(())
}

pub(super) async fn a_deleted_source_is_reported_while_its_copy_exists(
    cluster: &mut Cluster,
) -> Result<()> {
    let replication = build_global_replication("pick", Value::Null);
    cluster.api.delete(&build_selected_source("two").path()).await?;
    wait_for_status(cluster, &replication, "Succeeded", "pick-a-0/two is missing").await?;
    // Once the copy is deleted too, the source is no longer reported as missing.
    cluster.api.delete(&build_named_config_map("pick-a-1", "two").path()).await?;
    ensure_equal(&wait_for_synced(cluster, &replication, 1).await?["missingSourceCount"], 0)
}

pub(super) async fn copies_follow_the_tenant_of_a_namespace(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "move", "a", 3).await?;
    create_tenant(cluster, "move", "b", 1).await?;
    let mut resource_group = build_config_map_group(
        "own",
        json!({"of": "{{tenant.name}}/{{ namespace }}", "alert": "{{ $labels.pod }}"}),
    );
    resource_group["namespaceSelector"] =
        json!({"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]});
    create_synced(cluster, build_global_replication("move", resource_group), 4).await?;
    let build_data = |owner_text: &str| json!({"of": owner_text, "alert": "{{ $labels.pod }}"});
    wait_for_data(
        cluster,
        &build_named_config_map("move-b-0", "own"),
        build_data("move-b/move-b-0"),
    )
    .await?;
    cluster.api.create(&build_namespace("move-new").label(TENANT_LABEL, "move-a")).await?;
    wait_for_data(
        cluster,
        &build_named_config_map("move-new", "own"),
        build_data("move-a/move-new"),
    )
    .await?;
    patch_labels(cluster, &build_namespace("move-new"), json!({TENANT_LABEL: "move-b"})).await?;
    wait_for_data(
        cluster,
        &build_named_config_map("move-new", "own"),
        build_data("move-b/move-new"),
    )
    .await?;
    Ok(())
}

pub(super) async fn the_copy_in_an_unselected_namespace_is_pruned(
    cluster: &mut Cluster,
) -> Result<()> {
    patch_labels(cluster, &build_namespace("move-a-0"), json!({"skip": "yes"})).await?;
    wait_for_deletion(cluster, &build_named_config_map("move-a-0", "own")).await?;
    Ok(())
}

pub(super) async fn a_terminating_namespace_gets_no_write(cluster: &mut Cluster) -> Result<()> {
    let replication = build_global_replication("move", Value::Null);
    // No namespace controller runs, so the remaining copy shows that a terminating namespace gets
    // no write.
    cluster.api.delete(&build_namespace("move-a-1").path()).await?;
    wait_for_synced(cluster, &replication, 3).await?;
    cluster.api.get(&build_named_config_map("move-a-1", "own").path()).await?;
    Ok(())
}

pub(super) async fn the_copies_of_an_unselected_tenant_are_pruned(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant_a = build_tenant("move-a");
    patch_labels(cluster, &tenant_a, json!({"suite": null})).await?;
    wait_for_deletion(cluster, &build_named_config_map("move-a-2", "own")).await?;
    Ok(())
}

pub(super) async fn the_copies_of_a_deleted_tenant_are_pruned_only_on_request(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant_b = build_tenant("move-b");
    let replication = build_global_replication("move", Value::Null);
    cluster.api.delete(&tenant_b.path()).await?;
    ensure_equal(
        &wait_for_status(cluster, &replication, "Succeeded", "\"tenantCount\":0").await?["size"],
        2,
    )?;
    patch_spec(cluster, &replication, json!({"pruningOnDelete": true})).await?;
    wait_for_deletion(cluster, &build_named_config_map("move-b-0", "own")).await
}

fn build_input(namespace: &str, value: &str) -> Object {
    build_named_config_map(namespace, "input").with("data/v", value)
}

fn build_output(own: &str, who: &str) -> Value {
    let yaml_injection = "x\"\n---\nkind: Secret # {{ 1 }}";
    json!({"shared": yaml_injection, "own": own, "who": who})
}

pub(super) async fn templates_read_the_tenant_the_namespace_and_the_context(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "tpl", "a", 2).await?;
    let yaml_injection = "x\"\n---\nkind: Secret # {{ 1 }}";
    cluster
        .api
        .create_all(&[
            build_input("default", yaml_injection),
            build_input("tpl-a-0", "0"),
            build_input("tpl-a-1", "true"),
        ])
        .await?;
    let data = "data:\n  shared: {{ shared[0].data.v }}\n  own: {{ context[1][0].data.v }}\n  \
                who: {{ tenant.spec.data.team }}-{{ namespace }}-{{ namespace.metadata.labels.tier | default('none') }}";
    let context = json!([
        {"index": "shared", "kind": "ConfigMap", "namespace": "default", "name": "input"},
        {"kind": "ConfigMap", "name": "input"},
    ]);
    let resource_group =
        json!({"context": {"resources": context}, "generators": [build_generator("out", data)]});
    create_synced(cluster, build_global_replication("tpl", resource_group), 2).await?;
    wait_for_data(
        cluster,
        &build_named_config_map("tpl-a-0", "out"),
        build_output("0", "a-tpl-a-0-none"),
    )
    .await?;
    wait_for_data(
        cluster,
        &build_named_config_map("tpl-a-1", "out"),
        build_output("true", "a-tpl-a-1-none"),
    )
    .await?;
    Ok(())
}

pub(super) async fn a_template_is_rendered_again_when_an_input_changes(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_tenant("tpl-a");
    cluster.api.update(&build_input("tpl-a-0", "1")).await?.ensure_admitted()?;
    wait_for_data(
        cluster,
        &build_named_config_map("tpl-a-0", "out"),
        build_output("1", "a-tpl-a-0-none"),
    )
    .await?;
    patch_labels(cluster, &build_namespace("tpl-a-0"), json!({"tier": "gold"})).await?;
    wait_for_data(
        cluster,
        &build_named_config_map("tpl-a-0", "out"),
        build_output("1", "a-tpl-a-0-gold"),
    )
    .await?;
    patch_spec(cluster, &tenant, json!({"data": {"team": "z"}})).await?;
    wait_for_data(
        cluster,
        &build_named_config_map("tpl-a-1", "out"),
        build_output("true", "z-tpl-a-1-none"),
    )
    .await
    .map(drop)
}

pub(super) async fn the_tenant_scope_renders_once_for_each_tenant(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "scope", "a", 1).await?;
    create_tenant(cluster, "scope", "b", 0).await?;
    let raw = [
        build_named_config_map("default", "of-{{tenant.name}}").json,
        build_priority_class("{{tenant.name}}", 7).json,
        build_priority_class("scope-all", 7).json,
    ];
    let per_tenant =
        build_global_replication("scope", json!({"rawItems": raw})).with("spec/scope", "Tenant");
    create_synced(cluster, per_tenant.clone(), 5).await?;
    cluster.api.get(&build_named_config_map("default", "of-scope-b").path()).await?;
    Ok(())
}

pub(super) async fn an_object_of_two_tenants_stays_while_one_is_selected(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant_a = build_tenant("scope-a");
    let per_tenant = build_global_replication("scope", Value::Null);
    let get_uid = async || {
        Ok::<_, anyhow::Error>(
            cluster.api.get(&build_priority_class("scope-all", 7).path()).await?["metadata"]["uid"]
                .take(),
        )
    };
    let before = get_uid().await?;
    patch_labels(cluster, &tenant_a, json!({"suite": null})).await?;
    wait_for_synced(cluster, &per_tenant, 3).await?;
    cluster.api.ensure_absent(&build_priority_class("scope-a", 7).path()).await?;
    ensure_equal(get_uid().await?, before)?;
    Ok(())
}

pub(super) async fn a_cluster_scoped_copy_is_guarded(cluster: &mut Cluster) -> Result<()> {
    run_kubectl(cluster, "create clusterrolebinding outsider --clusterrole=platform --serviceaccount=default:outsider").await?;
    let outsider = cluster.create_service_account_client("default", "outsider").await?;
    wait_for_guard_denial(
        &outsider,
        &build_priority_class("scope-b", 7),
        "GlobalTenantResource scope",
    )
    .await?;
    Ok(())
}

pub(super) async fn the_none_scope_renders_once(cluster: &mut Cluster) -> Result<()> {
    let unscoped = build_global_replication(
        "once",
        json!({"rawItems": [build_named_config_map("scope-a-0", "once").json]}),
    );
    create_synced(
        cluster,
        unscoped.with("spec/scope", "None").with("spec/tenantSelector", json!({})),
        1,
    )
    .await?;
    cluster.api.get(&build_named_config_map("scope-a-0", "once").path()).await.map(drop)
}
