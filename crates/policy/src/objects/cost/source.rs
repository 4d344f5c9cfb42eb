//! The interface of the types that decode an object for its cost, and the metadata that they share.

use std::net::IpAddr;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Nullable, ObjectUsage, deserialize_or_default};

/// The fields of an object that affect its cost.
pub trait CostSource: DeserializeOwned + Send + 'static {
    fn metadata(&self) -> &Metadata;

    fn compute_usage(&self) -> ObjectUsage;

    /// The time at which the usage changes without a watch event, and the usage after that time.
    fn compute_expiry(&self) -> Option<(Timestamp, ObjectUsage)> {
        None
    }

    /// The IP addresses that belong to this object exclusively.
    fn addresses(&self) -> &[IpAddr] {
        &[]
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[serde(deserialize_with = "deserialize_or_default")]
    pub name: CompactString,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub namespace: CompactString,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub uid: CompactString,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub resource_version: CompactString,
    pub deletion_timestamp: Option<Timestamp>,
    pub(super) deletion_grace_period_seconds: Option<i64>,
    pub(super) annotations: Nullable<Annotations>,
    labels: Nullable<TenantLabel>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct TenantLabel {
    #[serde(rename = "plimsoll.dev/tenant")]
    tenant: Option<CompactString>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    pub(super) storage_class: Option<CompactString>,
}

/// An object of any kind, decoded only to be counted.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CountedObject {
    metadata: Nullable<Metadata>,
}

impl CostSource for CountedObject {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn compute_usage(&self) -> ObjectUsage {
        let tenant =
            self.metadata.labels.tenant.as_deref().filter(|_| self.metadata.namespace.is_empty());
        tenant.map_or(ObjectUsage::CountOnly, ObjectUsage::from_tenant_name)
    }
}
