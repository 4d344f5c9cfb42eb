//! Ownership of replicated objects: guards, adoption, sharing and release.

use super::support::*;
use crate::harness::*;

/// A replication named `name` for the Tenants of `suite`.
pub(super) fn build_named_replication(suite: &str, name: &str, resource_group: Value) -> Object {
    build_global_replication(suite, resource_group).named(name)
}

pub(super) async fn items_merge_in_any_order(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "order", "a", 1).await?;
    let [first, second] =
        ["first", "second"].map(|name| build_raw_item(name, json!({"raw": name})));
    let generated = json!({"generators": [build_generator("second", "data: {made: 'yes'}")]});
    let replication = build_global_replication("order", Value::Null);
    let replication =
        replication.with("spec/resources", json!([{"rawItems": [first, second]}, generated]));
    create_synced(cluster, replication.clone(), 2).await?;
    let before = wait_for_data(
        cluster,
        &build_named_config_map("order-a-0", "second"),
        json!({"raw": "second", "made": "yes"}),
    )
    .await?;

    let reordered =
        json!([generated, {"rawItems": [build_raw_item("zeroth", json!({})), second, first]}]);
    patch_spec(cluster, &replication, json!({"resources": reordered})).await?;
    wait_for_synced(cluster, &replication, 3).await?;
    ensure_equal(
        cluster.api.get(&build_named_config_map("order-a-0", "second").path()).await?,
        before,
    )
}

pub(super) async fn a_team_cannot_edit_or_delete_a_copy(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "guard", "a", 1).await?;
    create_synced(
        cluster,
        build_global_replication("guard", build_config_map_group("kept", json!({"k": "v"}))),
        1,
    )
    .await?;
    let (user, kept, expected_message) = (
        create_namespace_admin(cluster, "guard-a-0").await?,
        build_named_config_map("guard-a-0", "kept"),
        "GlobalTenantResource guard",
    );
    wait_for_guard_denial(&user, &kept, expected_message).await?;
    user.try_patch(&kept.path(), json!({"metadata": {"labels": null}}))
        .await?
        .ensure_denied(expected_message)?;
    user.try_delete(&kept.path()).await?.ensure_denied(expected_message)?;
    Ok(())
}

pub(super) async fn a_team_can_edit_finalizers_and_its_own_objects(
    cluster: &mut Cluster,
) -> Result<()> {
    let user = cluster.create_service_account_client("guard-a-0", "member").await?;
    let kept = build_named_config_map("guard-a-0", "kept");
    for finalizers in [json!(["example.com/hold"]), json!([])] {
        user.patch(&kept.path(), json!({"metadata": {"finalizers": finalizers}})).await?;
    }
    user.create(&build_named_config_map("guard-a-0", "theirs")).await?;
    user.try_delete(&build_named_config_map("guard-a-0", "theirs").path())
        .await?
        .ensure_admitted()?;
    Ok(())
}

pub(super) async fn writes_by_the_replication_account_are_not_intercepted(
    cluster: &mut Cluster,
) -> Result<()> {
    let replication = build_global_replication("guard", Value::Null);
    let kept = build_named_config_map("guard-a-0", "kept");
    let count_calls = async || {
        cluster
            .sum_metric("review_duration_seconds_count", &[("webhook", "replicated-objects")])
            .await
    };
    let before = count_calls().await?;
    patch_spec(
        cluster,
        &replication,
        json!({"resources": [build_config_map_group("kept", json!({"k": "w"}))]}),
    )
    .await?;
    wait_for_data(cluster, &kept, json!({"k": "w"})).await?;
    ensure_equal(count_calls().await?, before)?;
    Ok(())
}

pub(super) async fn an_edit_by_an_administrator_is_reverted(cluster: &mut Cluster) -> Result<()> {
    let kept = build_named_config_map("guard-a-0", "kept");
    cluster.api.patch(&kept.path(), json!({"data": {"k": "mine"}})).await?;
    wait_for_data(cluster, &kept, json!({"k": "w"})).await?;
    Ok(())
}

pub(super) async fn a_new_account_takes_over_the_copies(cluster: &mut Cluster) -> Result<()> {
    let replication = build_global_replication("guard", Value::Null);
    let kept = build_named_config_map("guard-a-0", "kept");
    // A new service account can write the copy, although the ownership annotation names the old
    // account.
    run_kubectl(cluster, &format!("create clusterrolebinding next --clusterrole=platform --serviceaccount=default:{REPLICATOR_ACCOUNT}")).await?;
    patch_spec(cluster, &replication, json!({"serviceAccount": {"name": REPLICATOR_ACCOUNT}}))
        .await?;
    wait_for_synced(cluster, &replication, 1).await?;
    ensure_contains(
        &cluster.api.get(&kept.path()).await?["metadata"]["annotations"].to_string(),
        REPLICATOR_ACCOUNT,
    )
}

pub(super) async fn a_namespace_with_guarded_objects_can_be_deleted(
    cluster: &mut Cluster,
) -> Result<()> {
    create_tenant(cluster, "end", "a", 2).await?;
    let replication = create_synced(
        cluster,
        build_global_replication("end", build_config_map_group("kept", json!({}))),
        2,
    )
    .await?;
    let user = create_namespace_admin(cluster, "end-a-0").await?;
    wait_for_guard_denial(
        &user,
        &build_named_config_map("end-a-0", "kept"),
        "GlobalTenantResource end",
    )
    .await?;
    let collection_path = build_config_map("end-a-0").collection_path();
    user.try_delete(&collection_path).await?.ensure_denied("GlobalTenantResource end")?;
    cluster.api.delete(&build_namespace("end-a-0").path()).await?;
    wait_for_deletion(cluster, &build_namespace("end-a-0")).await?;
    wait_for_synced(cluster, &replication, 1).await.map(drop)
}

pub(super) async fn an_existing_object_requires_adoption(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "adopt", "a", 1).await?;
    let replication = create_synced(
        cluster,
        build_global_replication("adopt", build_config_map_group("there", json!({"ours": "1"}))),
        1,
    )
    .await?;
    // The ownership labels and annotations of a real copy do not make the replication own an
    // object.
    let ownership_metadata =
        cluster.api.get(&build_named_config_map("adopt-a-0", "there").path()).await?["metadata"]
            .take();
    cluster.api.create(&build_namespace("adopt-late")).await?;
    let forged_copy = build_named_config_map("adopt-late", "there")
        .with("metadata/labels", ownership_metadata["labels"].clone())
        .with("metadata/annotations", ownership_metadata["annotations"].clone());
    let before = cluster.api.create(&forged_copy).await?;
    patch_labels(cluster, &build_namespace("adopt-late"), json!({TENANT_LABEL: "adopt-a"})).await?;
    wait_for_status(
        cluster,
        &replication,
        "Failed",
        "adopt-late/there: the object exists, and no replication created it",
    )
    .await?;
    ensure_equal(cluster.api.get(&forged_copy.path()).await?, before)?;
    cluster.api.delete(&forged_copy.path()).await?;
    wait_for_synced(cluster, &replication, 2).await?;
    Ok(())
}

pub(super) async fn an_adopted_object_keeps_its_own_fields(cluster: &mut Cluster) -> Result<()> {
    let replication = build_global_replication("adopt", Value::Null);
    let existing = build_named_config_map("adopt-a-0", "theirs").with("data/theirs", "1");
    cluster.api.create(&existing).await?;
    let spec = json!({"resources": [build_config_map_group("theirs", json!({"ours": "1"}))], "settings": {"adopt": true}, "pruningOnDelete": true});
    patch_spec(cluster, &replication, spec).await?;
    wait_for_data(cluster, &existing, json!({"theirs": "1", "ours": "1"})).await?;
    create_namespace_admin(cluster, "adopt-a-0")
        .await?
        .patch(&existing.path(), json!({"data": {"theirs": "2"}}))
        .await?;
    Ok(())
}

pub(super) async fn an_adopted_object_is_released_and_not_pruned(
    cluster: &mut Cluster,
) -> Result<()> {
    let replication = build_global_replication("adopt", Value::Null);
    let existing = build_named_config_map("adopt-a-0", "theirs").with("data/theirs", "1");
    delete_replication(cluster, &replication).await?;
    let released = wait_for_data(cluster, &existing, json!({"theirs": "2"})).await?;
    ensure_equal(
        [&released["metadata"]["labels"], &released["metadata"]["annotations"]],
        [&Value::Null; 2],
    )?;
    cluster.api.ensure_absent(&build_named_config_map("adopt-late", "theirs").path()).await
}

pub(super) async fn two_replications_share_an_object(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "share", "a", 1).await?;
    let build_writer = |name, data| {
        build_named_replication("share", name, build_config_map_group("both", data))
            .with("spec/pruningOnDelete", true)
    };
    create_synced(cluster, build_writer("first", json!({"a": "1"})), 1).await?;
    create_synced(cluster, build_writer("second", json!({"b": "2"})), 1).await?;
    let shared_object = build_named_config_map("share-a-0", "both");
    wait_for_data(cluster, &shared_object, json!({"a": "1", "b": "2"})).await?;
    Ok(())
}

pub(super) async fn a_conflicting_field_requires_force(cluster: &mut Cluster) -> Result<()> {
    let second = build_named_replication("share", "second", Value::Null);
    let shared_object = build_named_config_map("share-a-0", "both");
    let first = build_named_replication("share", "first", Value::Null);
    patch_spec(
        cluster,
        &second,
        json!({"resources": [build_config_map_group("both", json!({"a": "2", "b": "2"}))]}),
    )
    .await?;
    wait_for_status(cluster, &second, "Failed", "another manager owns a field").await?;
    patch_spec(cluster, &second, json!({"settings": {"force": true}})).await?;
    wait_for_data(cluster, &shared_object, json!({"a": "2", "b": "2"})).await?;
    wait_for_status(cluster, &first, "Failed", "another manager owns a field").await?;
    Ok(())
}

pub(super) async fn a_shared_object_is_pruned_with_its_last_replication(
    cluster: &mut Cluster,
) -> Result<()> {
    let first = build_named_replication("share", "first", Value::Null);
    let shared_object = build_named_config_map("share-a-0", "both");
    let second = build_named_replication("share", "second", Value::Null);
    delete_replication(cluster, &first).await?;
    wait_for_data(cluster, &shared_object, json!({"a": "2", "b": "2"})).await?;
    delete_replication(cluster, &second).await?;
    cluster.api.ensure_absent(&shared_object.path()).await
}

pub(super) async fn a_deleted_replication_leaves_its_objects(cluster: &mut Cluster) -> Result<()> {
    create_tenant(cluster, "leave", "a", 1).await?;
    let replication =
        build_global_replication("leave", build_config_map_group("left", json!({"k": "v"})));
    let (released, user) = (
        build_named_config_map("leave-a-0", "left"),
        create_namespace_admin(cluster, "leave-a-0").await?,
    );
    // The last value of `pruningOnDelete` applies, even if the deletion follows immediately.
    create_synced(cluster, replication.clone().with("spec/pruningOnDelete", true), 1).await?;
    patch_spec(cluster, &replication, json!({"pruningOnDelete": false})).await?;
    delete_replication(cluster, &replication).await?;
    ensure_equal(
        &wait_for_data(cluster, &released, json!({"k": "v"})).await?["metadata"]["labels"],
        &Value::Null,
    )?;
    user.patch(&released.path(), json!({"data": {"own": "1"}})).await?;
    Ok(())
}

pub(super) async fn a_new_replication_must_adopt_a_released_object(
    cluster: &mut Cluster,
) -> Result<()> {
    let replication =
        build_global_replication("leave", build_config_map_group("left", json!({"k": "v"})));
    let user = cluster.create_service_account_client("leave-a-0", "member").await?;
    let released = build_named_config_map("leave-a-0", "left");
    cluster.api.create(&replication).await?;
    wait_for_status(cluster, &replication, "Failed", "set settings.adopt to manage it again")
        .await?;
    patch_spec(
        cluster,
        &replication,
        json!({"settings": {"adopt": true}, "pruningOnDelete": true}),
    )
    .await?;
    wait_for_guard_denial(&user, &released, "GlobalTenantResource leave").await?;
    Ok(())
}

pub(super) async fn a_recreated_object_is_not_pruned(cluster: &mut Cluster) -> Result<()> {
    let replication =
        build_global_replication("leave", build_config_map_group("left", json!({"k": "v"})));
    let released = build_named_config_map("leave-a-0", "left");
    // An object with the same name and another UID is not pruned.
    patch_spec(cluster, &replication, json!({"cordoned": true})).await?;
    wait_for_status(cluster, &replication, "Cordoned", "").await?;
    let ownership_metadata =
        cluster.api.get(&released.path()).await?["metadata"]["annotations"].take();
    cluster.api.delete(&released.path()).await?;
    let recreated = cluster
        .api
        .create(
            &released
                .clone()
                .label(REPLICATED_LABEL, "true")
                .with("metadata/annotations", ownership_metadata),
        )
        .await?;
    delete_replication(cluster, &replication).await?;
    ensure_equal(cluster.api.get(&released.path()).await?, recreated)
}
