//! ResourcePool.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use plimsoll_quantity::{Quantity, ResourceList};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Mode, QuotaSpec, RawQuantity};

/// Which namespaces may claim from the pool, and how large it is.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "ResourcePool",
    status = "ResourcePoolStatus",
    shortname = "quotapool",
    category = "plimsoll",
    doc = "ResourcePool is a budget that teams take from with ResourcePoolClaims. What a namespace is granted becomes its ResourceQuota.",
    derive = "Default",
    derive = "PartialEq",
    validation = Rule::new("size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')")
        .message("the name may have at most 63 characters and no dot, as it becomes part of other names"),
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Claims","type":"integer","jsonPath":".status.claimCount"}"#,
    printcolumn = r#"{"name":"Queued","type":"integer","jsonPath":".status.queuedCount"}"#,
    printcolumn = r#"{"name":"Namespaces","type":"integer","jsonPath":".status.namespaceCount"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ResourcePoolSpec {
    /// `Enforce`, the default, gives each selected namespace a ResourceQuota.
    /// `Audit` gives none, and only reports what would be granted.
    #[serde(default)]
    pub mode: Mode,

    /// A namespace may claim if any of these selectors matches its labels.
    /// The selector `{}` matches every namespace. An empty list matches none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selectors: Vec<LabelSelector>,

    /// The size of the pool, written like the spec of a ResourceQuota.
    pub quota: QuotaSpec,

    /// What each namespace gets without a claim. It does not count against the pool, and may name
    /// keys that the pool lacks.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub defaults: BTreeMap<String, RawQuantity>,

    /// The most that the claims of one namespace are granted together, by key.
    /// Lowering it takes no grant away.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub max_per_namespace: BTreeMap<String, RawQuantity>,

    /// How the pool behaves.
    #[serde(default)]
    pub config: PoolConfig,
}

/// The switches of a pool.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolConfig {
    /// If true, the default, a namespace may use none of a key that it has neither claimed nor
    /// been given in `defaults`. If false, such a key is not limited at all.
    pub defaults_zero: bool,

    /// If true, a claim waits behind older claims that are short of a key that it needs.
    /// If false, the default, a claim that fits passes them.
    pub ordered_queue: bool,

    /// If true, deleting the pool deletes the claims that hold a grant. The default is false.
    pub delete_bound_resources: bool,
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self { defaults_zero: true, ordered_queue: false, delete_bound_resources: false }
    }
}

/// The record of what is granted, and whether the pool is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourcePoolStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// `Ready` is True when every selected namespace has its ResourceQuota in force.
    /// `Exhausted` is True while a claim waits because the pool is short.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// How many namespaces may claim.
    #[schemars(extend("format" = "int64"))]
    pub namespace_count: u32,

    /// The first 100 of those namespaces, in order of name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub namespaces: Vec<String>,

    /// How many claims hold a grant.
    #[schemars(extend("format" = "int64"))]
    pub claim_count: u32,

    /// How many claims wait for a grant, or for an increase.
    #[schemars(extend("format" = "int64"))]
    pub queued_count: u32,

    /// Every grant, by namespace. This is the record: a claim's own status only reports it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub claims: BTreeMap<String, Vec<Grant>>,

    /// What claims have given up and workloads may still use, by namespace.
    /// It returns to the pool as their usage falls.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub retained: BTreeMap<String, Retained>,

    /// The figures for the whole pool.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub allocation: Allocation,

    /// The keys that waiting claims are short of.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub exhaustions: BTreeMap<String, Exhaustion>,

    /// Internal: rises with each write of this status.
    pub revision: i64,
}

/// What one claim holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Grant {
    /// The name of the claim.
    pub name: String,

    /// The UID of the claim.
    pub uid: String,

    /// The amounts granted, by key.
    #[schemars(with = "BTreeMap<String, String>")]
    pub claims: ResourceList,
}

/// Capacity that one namespace has yet to hand back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Retained {
    /// The amounts, by key.
    #[schemars(with = "BTreeMap<String, String>")]
    pub amounts: ResourceList,

    /// Internal: the revision at which they last rose.
    pub since: i64,
}

/// The figures of a pool, by key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Allocation {
    /// The size of the pool.
    #[schemars(with = "BTreeMap<String, String>")]
    pub hard: ResourceList,

    /// What is granted or retained. It is not what workloads use.
    #[schemars(with = "BTreeMap<String, String>")]
    pub used: ResourceList,

    /// Hard minus used, and never below zero.
    #[schemars(with = "BTreeMap<String, String>")]
    pub available: ResourceList,

    /// The defaults of all selected namespaces together, which come on top of the pool.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub defaults: ResourceList,
}

/// One key that the pool is short of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Exhaustion {
    /// What the pool has left.
    #[schemars(with = "String")]
    pub available: Quantity,

    /// What the claims that are short of it need together.
    #[schemars(with = "String")]
    pub requesting: Quantity,
}
