//! The projections of replications, inventories and Tenants.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::{GROUP, ReplicationInventory, ReplicationStatus, VERSION};
use plimsoll_policy::Labels;
use plimsoll_policy::replication::webhook_rules::{ScalableObject, may_have_scale};
use plimsoll_policy::replication::{Id, Replication, ReplicationSelector, SpecText, Tenant};
use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use plimsoll_runtime::informer::store::{ObjectKey, Projection, build_object_key};
use plimsoll_runtime::informer::{MetadataObject, Versioned};
use plimsoll_runtime::metadata::deserialize_without_managed_fields;
use serde::Deserialize;
use serde_json::value::RawValue;

/// Implements [`Projection`] for the types of `plimsoll_policy` that this feature caches.
pub(super) struct ReplicationProjection;

pub(super) fn build_replication_endpoint(id: &Id) -> ResourceEndpoint {
    ResourceEndpoint::new(GROUP, VERSION, id.plural()).in_optional_namespace(&id.namespace)
}

pub(super) async fn fetch_replication(
    client: &ApiClient,
    id: &Id,
) -> Result<Option<Replication>, ApiError> {
    let stored = client.get::<StoredReplication>(&build_replication_endpoint(id), &id.name).await?;
    Ok(stored.map(|stored| stored.replication))
}

/// A TenantResource or a GlobalTenantResource.
#[derive(Deserialize)]
#[serde(try_from = "StoredFields")]
pub(super) struct StoredReplication {
    resource_version: String,
    pub replication: Replication,
}

#[derive(Deserialize)]
struct StoredFields {
    #[serde(deserialize_with = "deserialize_without_managed_fields")]
    metadata: ObjectMeta,
    spec: SpecText,
    status: Option<ReplicationStatus>,
}

impl TryFrom<StoredFields> for StoredReplication {
    type Error = serde_json::Error;

    fn try_from(fields: StoredFields) -> Result<Self, Self::Error> {
        let StoredFields { mut metadata, spec, status } = fields;
        let resource_version = metadata.resource_version.take().unwrap_or_default();
        let replication = Replication::from_stored(metadata, spec, status)?;
        Ok(Self { resource_version, replication })
    }
}

impl StoredReplication {
    fn key(&self) -> ObjectKey {
        (self.replication.id.namespace.clone(), self.replication.id.name.clone())
    }
}

impl Versioned for StoredReplication {
    fn raw_resource_version(&self) -> &str {
        &self.resource_version
    }
}

impl Projection<Replication> for ReplicationProjection {
    type Object = StoredReplication;

    fn key(stored: &StoredReplication) -> ObjectKey {
        stored.key()
    }

    fn project(stored: StoredReplication) -> Option<Replication> {
        Some(stored.replication.into_summary())
    }
}

impl Projection<ReplicationSelector> for ReplicationProjection {
    type Object = StoredReplication;

    fn key(stored: &StoredReplication) -> ObjectKey {
        stored.key()
    }

    fn project(stored: StoredReplication) -> Option<ReplicationSelector> {
        ReplicationSelector::from_replication(&stored.replication)
    }
}

/// Caches only the keys.
impl Projection<()> for ReplicationProjection {
    type Object = MetadataObject;

    fn key(MetadataObject { metadata }: &MetadataObject) -> ObjectKey {
        (metadata.namespace.clone(), metadata.name.clone())
    }

    fn project(_object: MetadataObject) -> Option<()> {
        Some(())
    }
}

/// The objects with a `scale` subresource that one page of an inventory records as created.
#[derive(PartialEq)]
pub(super) struct ScalablePage {
    pub owner: Id,
    pub objects: Vec<ScalableObject>,
}

impl Projection for ScalablePage {
    type Object = ReplicationInventory;

    fn key(page: &ReplicationInventory) -> ObjectKey {
        build_object_key(&page.metadata)
    }

    fn project(ReplicationInventory { spec, .. }: ReplicationInventory) -> Option<Self> {
        let objects = spec.entries.into_iter().filter_map(|entry| {
            let group = entry.api_version.split_once('/').map_or("", |(group, _)| group);
            (!entry.adopted && may_have_scale(group, &entry.resource)).then(|| ScalableObject {
                group: group.into(),
                plural: entry.resource.into(),
                namespace: entry.namespace.into(),
                name: entry.name.into(),
                uid: entry.uid.into(),
            })
        });
        let mut objects: Vec<_> = objects.collect();
        objects.shrink_to_fit();
        let owner = Id::new(&spec.owner.namespace, &spec.owner.name);
        (!objects.is_empty()).then_some(Self { owner, objects })
    }
}

/// An object of any kind. `spec` is `None` in a metadata-only response.
#[derive(Deserialize)]
pub(super) struct PartialObject {
    pub metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
}

impl Versioned for PartialObject {
    fn raw_resource_version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}

fn build_compact_labels(entries: Option<BTreeMap<String, String>>) -> Labels {
    let entries = entries.into_iter().flatten();
    entries.filter(|(key, _)| key != "kubectl.kubernetes.io/last-applied-configuration").collect()
}

impl Projection<Tenant> for ReplicationProjection {
    type Object = PartialObject;

    fn key(tenant: &PartialObject) -> ObjectKey {
        build_object_key(&tenant.metadata)
    }

    fn project(PartialObject { metadata, spec }: PartialObject) -> Option<Tenant> {
        metadata.deletion_timestamp.is_none().then(|| Tenant {
            uid: metadata.uid.unwrap_or_default().into(),
            labels: build_compact_labels(metadata.labels),
            annotations: build_compact_labels(metadata.annotations),
            spec: spec.map(Into::into).unwrap_or_default(),
        })
    }
}
