//! The guards on a Tenant's managed objects and namespace metadata, for each kind of owner.

use super::owners::{impersonate_excluded_admin, impersonate_owners};
use super::support::*;
use crate::harness::*;

const MANAGED_OBJECT_DENIAL: &str = "Tenant red manages plimsoll-tenant-";
const DENIED_LABELS: [&str; 5] = ["zeta", "Alpha", "beta", "Zulu", "alpha"];

/// The LimitRange, NetworkPolicy, ResourceQuota and owners' RoleBinding of the namespace `red-1`.
async fn list_managed_objects(cluster: &Cluster) -> Result<Vec<Object>> {
    let mut managed = list_managed_policies(cluster, "red-1").await?;
    managed.push(build_owner_binding("red-1", "admin"));
    ensure_equal(managed.len(), 4)?;
    Ok(managed)
}

pub(super) async fn only_administrators_edit_or_delete_managed_objects(
    cluster: &mut Cluster,
) -> Result<()> {
    let mut clients = vec![impersonate_excluded_admin(cluster).await?];
    for (name, owner) in impersonate_owners(cluster).await? {
        grant_rules(
            cluster,
            Some("red-1"),
            name,
            build_wildcard_rules("", &["limitranges", "resourcequotas"]),
        )
        .await?;
        clients.push(owner);
    }
    let edits = [
        json!({"spec": {"limits": []}}),
        json!({"spec": {"ingress": [{}]}}),
        json!({"spec": {"hard": {"pods": 999}}}),
        json!({"subjects": [build_user_subject("friend")]}),
    ];
    for (object, edit) in list_managed_objects(cluster).await?.iter().zip(edits) {
        for api in &clients {
            api.try_patch(&object.path(), edit.clone())
                .await?
                .ensure_denied(MANAGED_OBJECT_DENIAL)?;
            api.try_patch(&object.path(), build_labels_patch(json!({TENANT_LABEL: null})))
                .await?
                .ensure_denied(MANAGED_OBJECT_DENIAL)?;
            api.try_delete(&object.path()).await?.ensure_denied(MANAGED_OBJECT_DENIAL)?;
            api.try_delete(&object.collection_path())
                .await?
                .ensure_denied(MANAGED_OBJECT_DENIAL)?;
            api.list(&object.collection_path()).await?;
        }
    }
    for api in &clients {
        api.create(&Object::new("networking.k8s.io/v1", "NetworkPolicy").in_namespace("red-1"))
            .await?;
    }
    Ok(())
}

pub(super) async fn an_unlabelled_or_deleted_managed_object_is_restored(
    cluster: &mut Cluster,
) -> Result<()> {
    let operator = cluster.create_service_account_client(NAMESPACE, "plimsoll").await?;
    for object in list_managed_objects(cluster).await? {
        operator.patch(&object.path(), build_labels_patch(json!({TENANT_LABEL: null}))).await?;
        wait_until(async || {
            ensure_equal(
                get_text(
                    &cluster.api.get(&object.path()).await?["metadata"]["labels"][TENANT_LABEL],
                ),
                "red",
            )
        })
        .await?;
        cluster.api.delete(&object.path()).await?;
        wait_until(async || cluster.api.get(&object.path()).await).await?;
    }
    Ok(())
}

pub(super) async fn the_name_prefix_of_managed_objects_is_reserved(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("red", &[]).await?;
    let policy = Object::new("networking.k8s.io/v1", "NetworkPolicy").in_namespace("red-1");
    let policy = policy.named("plimsoll-tenant-next").with("spec/podSelector", json!({}));
    wait_until(async || owner.try_create(&policy).await?.ensure_denied(MANAGED_OBJECT_DENIAL)).await
}

/// CVE-2026-61672: every entry of a list is enforced, in any case and order.
pub(super) async fn forbidden_and_required_keys_are_enforced_on_a_create(
    cluster: &mut Cluster,
) -> Result<()> {
    let options = json!({
        "forbiddenLabels": {"denied": DENIED_LABELS, "deniedRegex": "^pod-security"},
        "forbiddenAnnotations": {"denied": ["secret"]},
        "requiredMetadata": {"labels": {"cost": "^[0-9]+$"}, "annotations": {"contact": "@"}},
        "additionalMetadataList": [
            {"labels": {"pod-security-level": "baseline"}},
            {"namespaceSelector": {"matchLabels": {"env": "prod"}}, "labels": {"strict": "true"}},
        ],
    });
    let subjects =
        cluster.api.get(&build_owned_tenant("red").path()).await?["spec"]["owners"].take();
    let tenant = build_owned_tenant("keys")
        .with("spec/namespaceOptions", options)
        .with("spec/owners", subjects);
    create_tenant(cluster, &tenant).await?;
    for (index, (_, owner)) in impersonate_owners(cluster).await?.iter().enumerate() {
        let unlabelled = build_namespace(&format!("keys-{index}"));
        let labelled = unlabelled.clone().label("cost", "7").label("env", "prod");
        let valid = labelled.clone().with("metadata/annotations/contact", "a@example.com");
        for (invalid, expected_message) in [
            (unlabelled, "requires the label cost"),
            (labelled, "requires the annotation contact"),
            (valid.clone().label("cost", "x"), "a value that matches"),
            (valid.clone().with("metadata/annotations/secret", "1"), "the annotation secret"),
        ] {
            owner.try_create(&invalid).await?.ensure_denied(expected_message)?;
        }
        for key in DENIED_LABELS.into_iter().chain(["pod-security.example.com/x"]) {
            let expected_message = format!("removing the label {key}");
            owner
                .try_create(&valid.clone().label(key, "1"))
                .await?
                .ensure_denied(&expected_message)?;
        }
        create_provisioned_namespace(owner, valid.clone()).await?;
    }
    Ok(())
}

pub(super) async fn forbidden_and_required_keys_are_enforced_on_every_route(
    cluster: &mut Cluster,
) -> Result<()> {
    for (index, (_, owner)) in impersonate_owners(cluster).await?.iter().enumerate() {
        let valid = build_namespace(&format!("keys-{index}"));
        cluster
            .api
            .patch(&valid.path(), build_labels_patch(json!({"beta": "by-an-administrator"})))
            .await?;
        for (change, expected_message) in [
            (build_labels_patch(json!({"Zulu": "1"})), "forbids"),
            (build_labels_patch(json!({"beta": "other"})), "forbids"),
            (build_labels_patch(json!({"beta": null})), "forbids"),
            (build_annotations_patch(json!({"secret": "1"})), "forbids"),
            (
                build_annotations_patch(json!({"plimsoll.dev/created-by": "other"})),
                "manages the annotation",
            ),
            (build_labels_patch(json!({"cost": null})), "requires the label cost"),
            (build_labels_patch(json!({"cost": "x"})), "requires the label cost"),
            (build_labels_patch(json!({"pod-security-level": "privileged"})), "manages the label"),
            (build_labels_patch(json!({"env": "dev"})), "would no longer match that entry"),
            (build_labels_patch(json!({"env": "dev", "strict": null})), "manages the label strict"),
        ] {
            ensure_denied_by_every_route(cluster, owner, valid.name(), &change, expected_message)
                .await?;
        }
        owner.patch(&valid.path(), build_labels_patch(json!({"cost": "8", "free": "1"}))).await?;
    }
    Ok(())
}
