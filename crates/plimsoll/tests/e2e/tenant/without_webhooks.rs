//! The restrictions on owners that apply when no webhook is registered and no replica runs.

use http::Method;

use super::coverage::build_split_tenant;
use super::pod_security::ENFORCE_LABEL;
use super::support::*;
use crate::harness::*;

const CREATION_DENIAL: &str = "owners cannot create namespaces now";

pub(super) async fn create_two_tenants(cluster: &mut Cluster) -> Result<()> {
    cluster
        .replace_configuration(json!({"administrators": [build_user_subject("listed")]}))
        .await?;
    create_tenant(cluster, &build_owned_tenant("other")).await?;
    let metadata = json!([{"labels": {"department": "sales"}}]);
    let own =
        build_split_tenant("own").with("spec/namespaceOptions/additionalMetadataList", metadata);
    create_provisioned_namespace(
        &create_tenant(cluster, &own).await?,
        build_namespace("own-1").label("env", "dev"),
    )
    .await?;
    // With this permission an owner can also create a namespace by server-side apply.
    grant_rules(cluster, None, "own", build_namespace_rules()).await
}

async fn apply_as_owner(cluster: &Cluster, object: &Object) -> Result<ApiResponse> {
    let (owner, path) = (
        cluster.impersonate_user("own", &[]).await?,
        format!("{}?fieldManager=plimsoll&dryRun=All", object.path()),
    );
    owner.send_request(Method::PATCH, &path, "application/apply-patch+yaml", &object.json).await
}

pub(super) async fn a_reviewed_namespace_is_admitted_by_either_route(
    cluster: &mut Cluster,
) -> Result<()> {
    let covered = build_namespace("own-2").label("env", "dev");
    apply_as_owner(cluster, &covered).await?.ensure_admitted()?;
    let stored = cluster.impersonate_user("own", &[]).await?.create(&covered).await?;
    ensure_equal(&stored["metadata"]["selfLink"], &Value::Null)
}

async fn check_owner_is_confined(cluster: &Cluster) -> Result<()> {
    let owner = cluster.impersonate_user("own", &[]).await?;
    owner.wait_for_denial(&build_namespace("anything"), CREATION_DENIAL).await?;
    let forged =
        build_tenant_namespace("own-3", "own").with("metadata/selfLink", "plimsoll.dev/reviewed");
    apply_as_owner(cluster, &forged).await?.ensure_denied(CREATION_DENIAL)?;
    let entry = json!({"manager": "plimsoll", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:finalizers": {}}}});
    for denied in [
        build_tenant_namespace("own-3", "other"),
        forged.with("metadata/managedFields", json!([entry])),
    ] {
        owner.try_create(&denied).await?.ensure_denied(CREATION_DENIAL)?;
    }
    for (change, denial) in [
        (build_labels_patch(json!({TENANT_LABEL: null})), MOVE_DENIAL),
        (build_labels_patch(json!({TENANT_LABEL: "other"})), MOVE_DENIAL),
        (
            build_labels_patch(json!({"env": null})),
            "has a budget that selects this namespace by the label env",
        ),
        (build_labels_patch(json!({"department": "other"})), "manages the label department"),
        (build_labels_patch(json!({ENFORCE_LABEL: "privileged"})), "lower the label"),
        (
            build_labels_patch(json!({"openshift.io/run-level": "0"})),
            "the OpenShift key openshift.io/run-level",
        ),
        (
            build_annotations_patch(json!({"plimsoll.dev/denied-priority-classes": null})),
            "manages the annotation",
        ),
    ] {
        ensure_denied_by_every_route(cluster, &owner, "own-1", &change, denial).await?;
    }
    Ok(())
}

pub(super) async fn a_tenant_is_not_ready_while_its_webhooks_are_missing(
    cluster: &mut Cluster,
) -> Result<()> {
    let rules = cluster.api.get(OPERATOR_ROLE).await?["rules"].take();
    let read_only = remove_webhook_writes(&rules);
    cluster.api.patch(OPERATOR_ROLE, json!({"rules": read_only})).await?;
    // The mutating webhooks remain, and must not mark a namespace as reviewed while the validating
    // webhooks are absent.
    cluster.api.delete(VALIDATING_CONFIGURATION).await?;
    wait_for_reason(cluster, &build_owned_tenant("own"), "Ready", "WebhookFailed").await?;
    check_owner_is_confined(cluster).await?;
    cluster.api.patch(OPERATOR_ROLE, json!({"rules": rules})).await?;
    wait_for_tenant_ready(cluster, &build_owned_tenant("own")).await
}

pub(super) async fn break_glass_in_an_outage_keeps_owners_confined(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.replicas.clear();
    cluster.route_to_all().await?;
    let patch =
        r#"{"metadata":{"annotations":{"plimsoll.dev/break-glass":"true"}},"webhooks":null}"#;
    let kinds = "validatingwebhookconfiguration,mutatingwebhookconfiguration";
    run_kubectl(cluster, &format!("patch {kinds} plimsoll --type merge -p {patch}")).await?;
    let owner = cluster.impersonate_user("own", &[]).await?;
    wait_until(async || owner.create(&build_pod("own-1").requests("cpu", "100")).await).await?;
    check_owner_is_confined(cluster).await?;
    let critical = build_pod("own-1").with("spec/priorityClassName", "system-node-critical");
    owner.try_create(&critical).await?.ensure_denied("does not allow PriorityClass")?;
    owner
        .patch(&build_namespace("own-1").path(), build_labels_patch(json!({"own": "label"})))
        .await
        .map(drop)
}

pub(super) async fn deleted_configurations_keep_owners_confined(
    cluster: &mut Cluster,
) -> Result<()> {
    for path in [VALIDATING_CONFIGURATION, MUTATING_CONFIGURATION] {
        cluster.api.delete(path).await?;
    }
    check_owner_is_confined(cluster).await
}

pub(super) async fn administrators_need_no_webhook(cluster: &mut Cluster) -> Result<()> {
    let listed = cluster.impersonate_user("listed", &[]).await?;
    listed
        .patch(&build_namespace("own-1").path(), build_labels_patch(json!({TENANT_LABEL: "other"})))
        .await?;
    listed.create(&build_namespace("by-listed")).await?;
    cluster
        .api
        .patch(&build_namespace("own-1").path(), build_labels_patch(json!({TENANT_LABEL: null})))
        .await
        .map(drop)
}
