//! ResourcePoolClaim.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RawQuantity;

/// What is asked for, and from which pool.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "ResourcePoolClaim",
    namespaced,
    status = "ResourcePoolClaimStatus",
    category = "plimsoll",
    doc = "ResourcePoolClaim asks a ResourcePool for capacity. It is granted whole or not at all, oldest first, and then raises the ResourceQuota of its namespace.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Pool","type":"string","jsonPath":".status.pool.name"}"#,
    printcolumn = r#"{"name":"In-use","type":"string","jsonPath":".status.conditions[?(@.type==\"Bound\")].status"}"#,
    printcolumn = r#"{"name":"Queue","type":"integer","jsonPath":".status.queuePosition"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct ResourcePoolClaimSpec {
    /// The name of the pool. If it is left out, the claim goes to a pool that selects the
    /// namespace and offers every key: one with room first, then the first by name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub pool: String,

    /// The amounts, by key of the pool, such as `requests.cpu: 2`. At least one key is needed.
    pub claim: BTreeMap<String, RawQuantity>,
}

/// What the claim has been granted, or why it waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourcePoolClaimStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// `Ready` is True when a pool has taken the claim. `Exhausted` is True while it waits, and
    /// False once it is granted in full. `Bound` is True while workloads use it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The pool that has taken the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolReference>,

    /// What the claim holds, by key. While an increase waits, this is the earlier grant.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub granted: BTreeMap<String, String>,

    /// Its place among the claims that wait for room in the pool. The oldest has 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "int64"))]
    pub queue_position: Option<u32>,
}

/// One pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PoolReference {
    /// The name of the pool.
    pub name: String,

    /// The UID of the pool.
    pub uid: String,
}
