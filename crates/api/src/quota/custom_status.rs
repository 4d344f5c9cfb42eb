//! The status of CustomQuota and GlobalCustomQuota.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use plimsoll_quantity::{Quantity, ResourceList};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What is used, and whether the quota is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CustomQuotaStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// `Ready` is True when every source is in force. Otherwise its message says what is in the way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The figures.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub usage: CustomUsage,

    /// By namespace, the capacity of requests that were admitted more than 2 s ago and have not been
    /// observed as stored. It is not part of `used`. Past 32 namespaces, `*` sums the rest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, BTreeMap<String, String>>")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub held: BTreeMap<String, ResourceList>,

    /// How many objects match a source.
    #[schemars(extend("format" = "int64"))]
    pub claim_count: u32,

    /// The 50 of those that cost the most, in order of namespace, kind and name.
    /// Secrets are never named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub claims: Vec<CustomClaim>,

    /// How many objects have a cost that cannot be worked out in full.
    #[schemars(extend("format" = "int64"))]
    pub unreadable_count: u32,

    /// The first 10 of those. Each counts for what could be read of it, and blocks nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub unreadable: Vec<UnreadableObject>,

    /// Where the kinds of the sources are served. Every replica counts what this names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub targets: Vec<CustomTarget>,

    /// Internal: the name of its QuantityLedger, once the quota has had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<String>,
}

/// What is used, where, and whether the quota is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GlobalCustomQuotaStatus {
    #[serde(flatten)]
    pub quota: CustomQuotaStatus,

    /// How many namespaces share the limit.
    #[schemars(extend("format" = "int64"))]
    pub namespace_count: u32,

    /// The first 100 of those namespaces, in order of name, or `*` if all are selected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub namespaces: Vec<String>,

    /// Usage by namespace, for the 50 namespaces that use the most.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>", extend("x-kubernetes-map-type" = "atomic"))]
    pub namespace_usage: ResourceList,
}

/// The figures of a custom quota. Requests in flight are not included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CustomUsage {
    /// The limit.
    #[schemars(with = "String")]
    pub limit: Quantity,

    /// What stored objects add up to, and never below zero. It can be over the limit.
    #[schemars(with = "String")]
    pub used: Quantity,

    /// How much more fits.
    #[schemars(with = "String")]
    pub available: Quantity,
}

/// One object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CountedObject {
    /// The API group. It is empty for the core group.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,

    /// The kind.
    pub kind: String,

    /// The namespace, unless the kind is cluster-scoped.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,

    /// The name.
    pub name: String,
}

/// What one object costs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CustomClaim {
    #[serde(flatten)]
    pub object: CountedObject,

    /// The cost. It is below zero for an object that subtracts more than it adds.
    #[schemars(with = "String")]
    pub usage: Quantity,
}

/// An object whose cost cannot be worked out in full.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UnreadableObject {
    #[serde(flatten)]
    pub object: CountedObject,

    /// Which source failed, and how. It never quotes the object.
    pub reason: String,
}

/// One kind that a quota counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CustomTarget {
    /// The API group. It is empty for the core group.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,

    /// The version in which objects are read.
    pub version: String,

    /// The kind.
    pub kind: String,

    /// The plural under which it is served.
    pub resource: String,

    /// `namespace`, or `root` for a cluster-scoped kind.
    pub scope: String,

    /// The field that the `scale` subresource sets, if the kind has one.
    #[serde(rename = "scalePath", skip_serializing_if = "String::is_empty")]
    pub scale_path: String,
}

impl CustomTarget {
    /// Returns the resource as in a `count/` key: `pods`, `deployments.apps`.
    pub fn group_resource(&self) -> String {
        match self.group.as_str() {
            "" => self.resource.clone(),
            group => format!("{}.{group}", self.resource),
        }
    }

    pub fn is_cluster_scoped(&self) -> bool {
        self.scope == "root"
    }
}
