//! Computes one migration step from the current state of the cluster, so that a step can be
//! repeated.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use plimsoll_analysis::session::Session;
use plimsoll_api::Tenant;
use plimsoll_manifest::convert::{CAPSULE, is_capsule_name};
use plimsoll_manifest::migration::{CAPSULE_PROMOTE_LABEL, CapsuleTenants, Patch};
use plimsoll_manifest::{Manifest, migration};
use plimsoll_runtime::client::{ListParams, ResourceEndpoint};
use serde_json::Value;

use super::live::{list_group_objects, list_metadata};
use super::script;
use crate::commands::connection::ConnectionFlags;
use crate::terminal::{print, print_diagnostic, start_spinner};

const PROVISIONER_BINDING_SELECTOR: &str = "projectcapsule.dev/created-by=rbac-controller";
const STOP_CAPSULE_HINT: &str = "Stop Capsule, delete the ClusterRoleBinding of its provisioner role, and then \
                    delete its webhook configurations";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Step {
    /// Add Plimsoll's labels to the namespaces of Capsule's Tenants.
    Label,
    /// Once Capsule is stopped, remove the owner references and finalizers by which it deletes.
    Detach,
    /// Give the namespaces back to Capsule's Tenants.
    Undo,
}

/// Returns a message for each namespace that `step` has to skip.
pub(super) async fn print_script(step: Step, connection: &ConnectionFlags) -> Result<Vec<String>> {
    let session = connection.open_session().await?;
    let spinner = start_spinner("Reading the cluster");
    let by_resource = list_group_objects(&session, CAPSULE).await?;
    ensure!(!by_resource.is_empty(), "the cluster does not have the kinds of {CAPSULE}");
    let objects = || by_resource.values().flatten();
    let tenants = CapsuleTenants::from_manifests(objects());
    let namespaces = list_metadata::<Namespace>(&session, "").await?;

    let mut patches = Vec::new();
    match step {
        Step::Label => {
            require_tenants(&session, &namespaces).await?;
            let labelable = namespaces.iter().filter(|it| !tenants.removes_unmanaged_labels(it));
            patches.extend(labelable.filter_map(|it| tenants.build_label_patch(it)));
        }
        Step::Detach => {
            require_capsule_stopped(&session).await?;
            require_tenants(&session, &namespaces).await?;
            // The script stops at the first failure, so each patch precedes those that would hide
            // its object from a second run. Finalizers are removed last, since a Tenant may be
            // terminating.
            patches.extend(namespaces.iter().filter_map(|it| tenants.build_label_patch(it)));
            patches.extend(build_promotion_patches(&session, &tenants, &namespaces).await?);
            patches.extend(namespaces.iter().filter_map(migration::build_detach_patch));
            patches.extend(build_release_patches(&session, objects()).await?);
            for (resource, manifests) in &by_resource {
                patches.extend(manifests.iter().flat_map(|manifest| {
                    migration::build_safe_deletion_patches(resource, &manifest.object)
                }));
            }
        }
        Step::Undo => {
            patches.extend(namespaces.iter().filter_map(|it| tenants.build_undo_patch(it)))
        }
    }

    drop(spinner);
    print(&script::render_script(&patches, &connection.to_kubectl_flags()))?;
    if patches.is_empty() {
        print_diagnostic("note", "nothing is left to change in this step");
    }
    let skipped = namespaces.iter().filter_map(|namespace| {
        let reason = match step {
            Step::Undo if tenants.lacks_tenant_of(namespace) => "Capsule has no Tenant to give it to",
            Step::Label if tenants.removes_unmanaged_labels(namespace) => {
                "Capsule would remove the label. Turn off managedMetadataOnly in Capsule's Tenant, \
                 or the namespace will be outside Plimsoll's policies until the step detach"
            }
            Step::Label | Step::Detach if migration::has_unowned_tenant_label(namespace) => {
                "has Capsule's label, but no Tenant owns it. If it belongs to one, label it yourself"
            }
            _ => return None,
        };
        Some(format!("cluster: Namespace {}: {reason}", get_name(namespace)))
    });
    Ok(skipped.collect())
}

fn get_name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

async fn require_tenants(session: &Session, namespaces: &[Value]) -> Result<()> {
    let tenants = list_metadata::<Tenant>(session, "").await?;
    let existing: HashSet<_> = tenants.iter().map(get_name).collect();
    let mut required = namespaces.iter().filter_map(migration::get_owning_tenant);
    match required.find(|tenant| !existing.contains(tenant)) {
        Some(tenant) => {
            bail!("Plimsoll has no Tenant {tenant}. Apply the imported manifests first")
        }
        None => Ok(()),
    }
}

/// A running Capsule restores the owner references, and registers its webhooks again.
async fn require_capsule_stopped(session: &Session) -> Result<()> {
    for plural in ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"] {
        let endpoint = ResourceEndpoint::new("admissionregistration.k8s.io", "v1", plural);
        for configuration in session.list::<Value>(&endpoint, ListParams::default()).await? {
            let mut webhooks = configuration["webhooks"].as_array().into_iter().flatten();
            ensure!(
                !webhooks.any(|webhook| webhook["name"].as_str().is_some_and(is_capsule_name)),
                "{plural}/{} still has Capsule's webhooks, which would undo this step. {STOP_CAPSULE_HINT}",
                get_name(&configuration)
            );
        }
    }
    match list_metadata::<ClusterRoleBinding>(session, PROVISIONER_BINDING_SELECTOR).await?.first()
    {
        Some(binding) => bail!(
            "clusterrolebindings/{} lets all of Capsule's users edit every namespace, now that \
             its webhooks are gone. Delete it at once",
            get_name(binding)
        ),
        None => Ok(()),
    }
}

/// Capsule denies an administrator's edit of a promoted service account, so these patches need
/// Capsule to be stopped.
async fn build_promotion_patches(
    session: &Session,
    tenants: &CapsuleTenants<'_>,
    namespaces: &[Value],
) -> Result<Vec<Patch>> {
    let namespaces: HashMap<_, _> = namespaces.iter().map(|it| (get_name(it), it)).collect();
    let accounts =
        list_metadata::<ServiceAccount>(session, &format!("{CAPSULE_PROMOTE_LABEL}=true")).await?;
    let promote = |account: &Value| {
        tenants.build_promotion_patch(
            account,
            namespaces.get(account["metadata"]["namespace"].as_str()?)?,
        )
    };
    Ok(accounts.iter().filter_map(promote).collect())
}

/// Lists the metadata of each kind that Capsule's replications have created objects of.
async fn build_release_patches(
    session: &Session,
    objects: impl Iterator<Item = &Manifest>,
) -> Result<Vec<Patch>> {
    let mut patches = Vec::new();
    for (api_version, kinds) in migration::list_replicated_kinds(objects) {
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let resources = session.list_group_resources(group).await?;
        for served in
            resources.iter().filter(|it| it.version == version && kinds.contains(&it.resource.kind))
        {
            let endpoint =
                ResourceEndpoint::new(group, version, &served.resource.name).metadata_only();
            let group_resource = endpoint.group_resource();
            let release = |object: Value| {
                patches.extend(migration::build_release_patch(&group_resource, &object))
            };
            session.visit_list(&endpoint, ListParams::default(), release).await?;
        }
    }
    Ok(patches)
}
