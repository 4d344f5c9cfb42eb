//! Reads the other operators' objects from a cluster.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, ResourceQuota};
use k8s_openapi::api::rbac::v1::ClusterRole;
use plimsoll_analysis::session::{Session, ignore_forbidden};
use plimsoll_api::{ResourcePoolClaim, Tenant};
use plimsoll_manifest::Manifest;
use plimsoll_manifest::convert::{CAPSULE, INDITEX};
use plimsoll_runtime::client::discovery::DiscoveredResource;
use plimsoll_runtime::client::{ListParams, ResourceEndpoint};
use serde_json::Value;

use super::input::Input;
use crate::commands::connection::ConnectionFlags;

pub(super) async fn read_cluster(
    connection: &ConnectionFlags,
    needs_tenants: bool,
    skips_native_quotas: bool,
) -> Result<Input> {
    let session = connection.open_session_with_spinner().await?;
    let mut manifests = Vec::new();
    for group in [CAPSULE, INDITEX] {
        manifests.extend(list_group_objects(&session, group).await?.into_values().flatten());
    }
    for (endpoint, is_needed) in [
        (ResourceEndpoint::for_type::<ResourcePoolClaim>(), true),
        (ResourceEndpoint::for_type::<Tenant>(), needs_tenants),
        (ResourceEndpoint::for_type::<ResourceQuota>(), !skips_native_quotas),
    ] {
        if is_needed {
            manifests.extend(list_manifests(&session, &endpoint).await?);
        }
    }
    // The API server omits `apiVersion` and `kind` from the items of a list of a built-in kind.
    for manifest in manifests.iter_mut().filter(|manifest| manifest.kind().is_empty()) {
        (manifest.object["apiVersion"], manifest.object["kind"]) =
            ("v1".into(), "ResourceQuota".into());
    }
    let namespaces = list_metadata::<Namespace>(&session, "").await?;
    let roles = ResourceEndpoint::for_type::<ClusterRole>();
    let role = ignore_forbidden(session.get::<ClusterRole>(&roles, "plimsoll").await)?;
    Ok(Input { manifests, namespaces, installed_rules: role.and_then(|role| role.rules) })
}

/// Lists every object of `group` by group resource, so that a kind that the converter does not know
/// is reported too.
pub(super) async fn list_group_objects(
    session: &Session,
    group: &str,
) -> Result<BTreeMap<String, Vec<Manifest>>> {
    let mut objects = BTreeMap::new();
    for DiscoveredResource { version, resource, .. } in session.list_group_resources(group).await? {
        let endpoint = ResourceEndpoint::new(group, &version, &resource.name);
        // The preferred version is first.
        if let Entry::Vacant(entry) = objects.entry(endpoint.group_resource()) {
            entry.insert(list_manifests(session, &endpoint).await?);
        }
    }
    Ok(objects)
}

async fn list_manifests(session: &Session, endpoint: &ResourceEndpoint) -> Result<Vec<Manifest>> {
    let objects = session.list::<Value>(endpoint, ListParams::default()).await?;
    Ok(objects.into_iter().map(|object| Manifest::without_lines(object, "cluster")).collect())
}

/// An empty `label_selector` matches every object.
pub(super) async fn list_metadata<K: kube::Resource<DynamicType = ()>>(
    session: &Session,
    label_selector: &str,
) -> Result<Vec<Value>> {
    let endpoint = ResourceEndpoint::for_type::<K>().metadata_only();
    session.list(&endpoint, ListParams::default().labels(label_selector)).await
}
