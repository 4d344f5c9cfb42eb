//! ReplicationInventory.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::AccountReference;

/// One page of the record.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "ReplicationInventory",
    plural = "replicationinventories",
    category = "plimsoll",
    doc = "ReplicationInventory is internal. It records the objects of one replication, and outlives it until they are pruned or released.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Namespace","type":"string","jsonPath":".spec.owner.namespace"}"#,
    printcolumn = r#"{"name":"Replication","type":"string","jsonPath":".spec.owner.name"}"#,
    printcolumn = r#"{"name":"Blocker","type":"string","jsonPath":".spec.owner.blocker"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct ReplicationInventorySpec {
    /// The replication, and what must be known of it once it is gone.
    pub owner: InventoryOwner,

    /// Its objects.
    #[serde(default)]
    pub entries: Vec<InventoryEntry>,
}

/// A replication.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InventoryOwner {
    /// The namespace of a TenantResource. It is empty for a GlobalTenantResource.
    pub namespace: String,

    /// The name of the replication.
    pub name: String,

    /// The UID of the replication.
    pub uid: String,

    /// The account that it last acted as.
    pub service_account: AccountReference,

    /// Whether its objects are deleted with it.
    pub pruning_on_delete: bool,

    /// True once its deletion was seen. Until then, it may have been edited since this record.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_ended: bool,

    /// Why the objects of a deleted replication cannot be pruned.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub blocker: String,
}

/// One object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InventoryEntry {
    /// The group and version in which it was written.
    pub api_version: String,

    /// Its kind.
    pub kind: String,

    /// The plural of that kind.
    pub resource: String,

    /// Its namespace, unless it is cluster-scoped.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,

    /// Its name.
    pub name: String,

    /// Its UID. An entry with none was recorded ahead of a create, which may have happened.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,

    /// True if no replication made it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,

    /// The Tenant that it is for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tenant: String,

    /// The namespace or Tenant for which it was rendered.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target: String,

    /// For a copy, the namespace of its source. That of a cluster-scoped source is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,

    /// A digest of what was last applied.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub content: String,

    /// A digest of the fields that the replication then owned.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub fields: String,
}
