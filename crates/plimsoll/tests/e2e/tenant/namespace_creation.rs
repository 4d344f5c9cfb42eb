//! A new namespace can join only a Tenant that its creator owns.

use super::owners::*;
use super::support::*;
use super::takeover::{NODE_SELECTOR, build_owner_reference};
use crate::harness::*;

pub(super) async fn a_new_namespace_cannot_join_a_tenant_of_another_owner(
    cluster: &mut Cluster,
) -> Result<()> {
    let green = build_owner_reference(cluster, "green").await?;
    for (_, owner) in impersonate_owners(cluster).await? {
        for label in ["green", "nobody", ""] {
            owner
                .try_create(&build_tenant_namespace("stolen", label))
                .await?
                .ensure_denied("does not own a Tenant")?;
        }
        // With `generateName`, the client controls this label until the API server generates the
        // name.
        let spoofed =
            Object::new("v1", "Namespace").label("kubernetes.io/metadata.name", "kube-system");
        owner
            .try_create(&spoofed.clone().label(TENANT_LABEL, "green"))
            .await?
            .ensure_denied("does not own a Tenant")?;
        owner.try_create(&spoofed).await?.ensure_denied("owns several Tenants")?;
        let with_owner_reference =
            build_tenant_namespace("red-2", "red").with("metadata/ownerReferences", json!([green]));
        let stored = owner
            .dry_run(&with_owner_reference.label("plimsoll.dev/provisioned", "red"))
            .await?
            .ensure_admitted()?;
        ensure_equal(
            [
                &stored["metadata"]["ownerReferences"],
                &stored["metadata"]["labels"]["plimsoll.dev/provisioned"],
            ],
            [&Value::Null; 2],
        )?;
        let without_node_selector = build_tenant_namespace("red-2", "red")
            .with("metadata/annotations", json!({NODE_SELECTOR: ""}));
        ensure_equal(
            get_text(
                &owner.dry_run(&without_node_selector).await?.ensure_admitted()?["metadata"]["annotations"]
                    [NODE_SELECTOR],
            ),
            "pool=red",
        )?;
    }
    Ok(())
}

pub(super) async fn a_non_owner_cannot_create_a_namespace_in_a_tenant(
    cluster: &mut Cluster,
) -> Result<()> {
    let ignored_user = cluster.impersonate_user("guest", &["reds", "visitors"]).await?;
    ignored_user
        .try_create(&build_tenant_namespace("red-2", "red"))
        .await?
        .ensure_denied("does not own a Tenant")?;
    cluster
        .impersonate_user("stranger", &[])
        .await?
        .try_create(&build_namespace("any"))
        .await?
        .ensure_denied("cannot create")?;
    grant_rules(cluster, None, "outsider", build_namespace_rules()).await?;
    for outsider in [
        cluster.impersonate_user("outsider", &[]).await?,
        impersonate_excluded_admin(cluster).await?,
    ] {
        outsider
            .try_create(&build_tenant_namespace("red-2", "red"))
            .await?
            .ensure_denied("does not own a Tenant")?;
        let stored = outsider.create(&Object::new("v1", "Namespace")).await?;
        ensure_equal(get_tenant_label(cluster, get_text(&stored["metadata"]["name"])).await?, "")?;
    }
    Ok(())
}
