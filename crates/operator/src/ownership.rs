//! Owner references for the objects that the operator creates.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use plimsoll_api::MANAGED_BY_LABEL;
use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use plimsoll_runtime::informer::MetadataObject;

use crate::options::Options;

/// Builds the metadata of one of the operator's own objects. An uninstall deletes the owner, so the
/// garbage collector removes the object even when no replica is running.
pub(crate) async fn build_owned_metadata(
    client: &ApiClient,
    options: &Options,
    name: &str,
) -> Result<ObjectMeta, ApiError> {
    let owner = match &options.owner_cluster_role {
        Some(role) => fetch_owner_reference::<ClusterRole>(client, role).await?,
        None => fetch_owner_reference::<Namespace>(client, &options.namespace).await?,
    };
    Ok(ObjectMeta {
        name: Some(name.into()),
        labels: Some([(MANAGED_BY_LABEL.0.into(), MANAGED_BY_LABEL.1.into())].into()),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    })
}

async fn fetch_owner_reference<K: kube::Resource<DynamicType = ()>>(
    client: &ApiClient,
    name: &str,
) -> Result<OwnerReference, ApiError> {
    let endpoint = ResourceEndpoint::for_type::<K>().metadata_only();
    let owner: MetadataObject = client.get(&endpoint, name).await?.ok_or_else(|| {
        ApiError::from_code(404, format!("the {} {name} does not exist; create it", K::kind(&())))
    })?;
    Ok(build_owner_reference::<K>(name, &owner.metadata.uid))
}

pub(crate) fn build_owner_reference<K: kube::Resource<DynamicType = ()>>(
    name: &str,
    uid: &str,
) -> OwnerReference {
    OwnerReference {
        api_version: K::api_version(&()).into(),
        kind: K::kind(&()).into(),
        name: name.into(),
        uid: uid.into(),
        ..OwnerReference::default()
    }
}
