//! Validation of custom quotas, and of the permissions of their authors.

use super::support::*;
use crate::harness::*;

pub(super) async fn every_field_error_is_reported(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("typo", 1).await?;
    let sources = [
        json!({"kind": "Pod", "path": "spec.replicas"}),
        json!({"kind": "Pod", "cel": "object.spec.x > 1"}),
        json!({"apiVersion": "apps", "kind": "Deployment", "op": "count"}),
        build_count_source("example.com/v1", "Zone"),
        build_count_source("v1", "Deployment"),
        json!({"apiVersion": "example.com/v1beta1", "kind": "Database", "path": ".spec.size"}),
        build_count_source("coordination.k8s.io/v1", "Lease"),
        build_count_source("authorization.k8s.io/v1", "LocalSubjectAccessReview"),
    ];
    let response = cluster.api.try_create(&build_custom_quota("typo-0", 1, &sources)).await?;
    for expected_error in [
        "spec.sources[0].path: a path starts with a dot",
        "spec.sources[1].cel: must give a number",
        "spec.sources[2].apiVersion: \"apps\" is not v1",
        "spec.sources[3].kind: objects of the kind Zone are in no namespace",
        "spec.sources[4].kind: v1 has no kind Deployment",
        "spec.sources[5].apiVersion: Database is read in v1",
        "spec.sources[6].kind: objects of the kind Lease are never intercepted",
        "spec.sources[7].kind: LocalSubjectAccessReview in authorization.k8s.io cannot be counted",
    ] {
        response.ensure_failed(422, expected_error)?;
    }
    cluster
        .api
        .try_create(&build_global_custom_quota("typo", -1, &[build_database_source()]))
        .await?
        .ensure_failed(422, "spec.limit")?;
    create_ready_custom_quota(
        cluster,
        build_custom_quota("typo-0", 0, &[build_count_source("example.com/v1beta1", "Database")]),
    )
    .await?;
    cluster.api.try_create(&build_database("typo-0", 1)).await?.ensure_denied("hard=0")
}

pub(super) async fn an_author_must_be_allowed_to_list_the_kind(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("dev", 1).await?;
    for line in [
        "create clusterrole author --verb=* --resource=customquotas,globalcustomquotas",
        "create clusterrolebinding author --clusterrole=author --serviceaccount=dev-0:lead",
        "create role pods -n dev-0 --verb=list --resource=pods",
        "create rolebinding pods -n dev-0 --role=pods --serviceaccount=dev-0:lead",
    ] {
        run_kubectl(cluster, line).await?;
    }
    let (author, pods) = (
        cluster.create_service_account_client("dev-0", "lead").await?,
        [build_count_source("v1", "Pod")],
    );
    let own_quota = build_custom_quota("dev-0", 5, &pods);
    wait_until(async || author.create(&own_quota).await).await?;
    author
        .try_create(&build_global_custom_quota("dev", 5, &pods))
        .await?
        .ensure_denied("allowed to list pods in all namespaces")?;
    author
        .try_create(&build_custom_quota("default", 5, &pods))
        .await?
        .ensure_denied("allowed to list pods in default")?;
    Ok(())
}

pub(super) async fn an_update_needs_permission_only_for_added_kinds(
    cluster: &mut Cluster,
) -> Result<()> {
    let author = cluster.create_service_account_client("dev-0", "lead").await?;
    let pods = [build_count_source("v1", "Pod")];
    let own_quota = build_custom_quota("dev-0", 5, &pods);
    let patch_source = async |source| {
        author.try_patch(&own_quota.path(), json!({"spec": {"sources": [source]}})).await
    };
    patch_source(build_database_source())
        .await?
        .ensure_denied("allowed to list databases.example.com in dev-0")?;
    patch_source(build_count_source("later.example.com/v1", "Thing"))
        .await?
        .ensure_denied("list *.later.example.com in dev-0")?;
    try_patch_object(cluster, &own_quota, json!({"spec": {"sources": [build_database_source()]}}))
        .await?
        .ensure_admitted()?;
    author.patch(&own_quota.path(), json!({"spec": {"limit": 6}})).await.map(drop)
}

pub(super) async fn over_the_limit_only_increases_are_denied(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("full", 1).await?;
    let db = build_database("full-0", 8).named("db");
    cluster.api.create(&db).await?;
    let quota = create_ready_custom_quota(
        cluster,
        build_custom_quota("full-0", 4, &[build_database_source()]),
    )
    .await?;
    try_patch_object(cluster, &db, build_members_patch(9))
        .await?
        .ensure_denied("requested=1, used=8")?;
    try_patch_object(
        cluster,
        &db.clone().label("a", "b"),
        json!({"metadata": {"labels": {"a": "b"}}}),
    )
    .await?
    .ensure_admitted()?;
    try_patch_object(cluster, &db, build_members_patch(7)).await?.ensure_admitted()?;
    wait_for_usage(cluster, &quota, "7").await?;
    Ok(())
}

pub(super) async fn a_limit_cannot_be_lowered_below_the_usage(cluster: &mut Cluster) -> Result<()> {
    let quota = build_custom_quota("full-0", 4, &[]);
    let set_limit = async |limit: i32| {
        try_patch_object(cluster, &quota, json!({"spec": {"limit": limit}})).await
    };
    set_limit(3)
        .await?
        .ensure_failed(422, "cannot be lowered from 4 to 3 while 7 is used or held")?;
    for allowed in [5, 9, 7] {
        set_limit(allowed).await?.ensure_admitted()?;
    }
    Ok(())
}

pub(super) async fn kubectl_prints_the_columns_of_a_custom_quota(
    cluster: &mut Cluster,
) -> Result<()> {
    let table = cluster.sandbox.run_kubectl(&["get", "cq", "-n", "full-0"]).await?;
    ensure_contains(
        &table.split_whitespace().collect::<Vec<_>>().join(" "),
        "NAME MODE LIMIT USED AVAILABLE READY",
    )
}

pub(super) async fn an_unlistable_kind_is_reported(cluster: &mut Cluster) -> Result<()> {
    cluster.create_team("vault", 2).await?;
    let quota = build_custom_quota("vault-0", 5, &[build_count_source("v1", "Secret")]);
    let expected_message = "add secrets to the chart value rbac.countedKinds";
    cluster.api.try_create(&quota).await?.ensure_invalid(expected_message)?;
    cluster.create_bypassing_webhook(&quota).await?;
    cluster.wait_for_condition(&quota, "SourcesNotEnforced", expected_message).await?;
    let sources = json!([build_count_source("v1", "Secret"), build_count_source("v1", "Pod")]);
    cluster
        .api
        .update(&quota.clone().with("spec/sources", sources))
        .await?
        .ensure_warning(expected_message)?;

    cluster
        .api
        .try_create(&build_secret("vault-0", "key"))
        .await?
        .ensure_denied(expected_message)?;
    cluster.api.create(&build_secret("vault-1", "key")).await?;
    Ok(())
}

pub(super) async fn a_quota_in_an_exempt_namespace_is_reported(
    cluster: &mut Cluster,
) -> Result<()> {
    let exempt = build_custom_quota("kube-system", 5, &[build_database_source()]);
    cluster.api.create(&exempt).await?;
    cluster.wait_for_condition(&exempt, "OnlyExemptNamespaces", "kube-system").await.map(drop)
}
