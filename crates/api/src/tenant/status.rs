//! The status of a Tenant.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Owner;

/// What the Tenant has, and whether its policy is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// `Ready` is True when the whole policy is in force in every namespace. Otherwise its message
    /// says what is in the way. `Cordoned` is True while the Tenant is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// Whether the team can make changes.
    pub state: TenantState,

    /// How many namespaces the Tenant has, terminating ones included.
    #[schemars(extend("format" = "int64"))]
    pub size: u32,

    /// The first 100 of those namespaces, in order of name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub namespaces: Vec<String>,

    /// The first 100 namespaces that no budget in `rules` covers, if the Tenant has budgets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub uncovered_namespaces: Vec<String>,

    /// The first 20 namespaces that need attention: a write failed, or a deletion is held up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub troubled_namespaces: Vec<TroubledNamespace>,

    /// How many owners there are, from all sources.
    #[schemars(extend("format" = "int64"))]
    pub owner_count: u32,

    /// The first 100 of those owners.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub owners: Vec<Owner>,

    /// The names of the GlobalResourceQuotas that `rules` yields.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub quotas: Vec<String>,

    /// For each class list in the spec, the first 100 classes that exist and are allowed.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub classes: TenantClasses,

    /// Internal: the name of the QuantityLedger that counts its namespaces, once it has had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TenantState {
    #[default]
    Active,
    Cordoned,
    Terminating,
}

/// A namespace that needs attention.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TroubledNamespace {
    /// Its name.
    pub name: String,

    /// What is in the way.
    pub message: String,
}

/// Names of classes, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TenantClasses {
    /// StorageClasses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub storage: Vec<String>,

    /// PriorityClasses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub priority: Vec<String>,

    /// RuntimeClasses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runtime: Vec<String>,

    /// GatewayClasses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gateway: Vec<String>,

    /// DeviceClasses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub device: Vec<String>,
}
