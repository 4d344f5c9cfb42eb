//! QuantityLedger, the stored state of the share protocol.

use std::collections::BTreeMap;

use kube::CustomResource;
use plimsoll_quantity::ResourceList;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The capacity of one quota that each replica has claimed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "QuantityLedger",
    namespaced,
    category = "plimsoll",
    doc = "QuantityLedger is internal: Plimsoll's replicas use it to divide the free capacity of one quota. It is named by that quota's UID. Do not edit it.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Quota","type":"string","jsonPath":".spec.quota"}"#,
    printcolumn = r#"{"name":"Generation","type":"integer","jsonPath":".spec.generation"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(default, rename_all = "camelCase")]
pub struct QuantityLedgerSpec {
    /// The name of the quota, for people to read.
    pub quota: String,

    /// The newest generation of the quota that a writer had seen.
    pub generation: i64,

    /// For each kind, the newest resource version that a writer had counted.
    /// A replica claims capacity only once it has counted as far.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub marks: BTreeMap<String, String>,

    /// What each replica has claimed, by replica.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub shares: BTreeMap<String, LedgerShare>,

    /// Requests that wait for other replicas to hand capacity back, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub needs: Vec<LedgerNeed>,

    /// Replicas that have yet to enter their shares in a ledger that was made anew.
    /// Nothing is granted until this is empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub awaiting: Vec<String>,
}

/// What one replica holds for requests in flight, plus what it has claimed and not spent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LedgerShare {
    /// The generation of the quota that the share was claimed under.
    pub generation: i64,

    /// The size of the share, by quota key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>", extend("x-kubernetes-map-type" = "atomic"))]
    pub amounts: ResourceList,

    /// The part of the share that was held or claimed for each namespace when it was written.
    /// Past 32 namespaces, `*` sums the rest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, BTreeMap<String, String>>")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub namespaces: BTreeMap<String, ResourceList>,

    /// The holds that are older than 2 s, by namespace. Past 32 namespaces, `*` sums the rest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, BTreeMap<String, String>>")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub held: BTreeMap<String, ResourceList>,
}

/// Capacity that a replica needs and that other replicas' shares stand in the way of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LedgerNeed {
    /// The replica that waits.
    pub replica: String,

    /// Tells this need from earlier ones of the same replica.
    pub serial: i64,

    /// How much is needed, by quota key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>", extend("x-kubernetes-map-type" = "atomic"))]
    pub amounts: ResourceList,
}
