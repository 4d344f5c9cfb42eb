//! OvercommitClass.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Mode, RawQuantity};

/// The fraction of its limits that a pod requests.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "OvercommitClass",
    plural = "overcommitclasses",
    status = "OvercommitClassStatus",
    shortname = "oc",
    shortname = "ocs",
    category = "plimsoll",
    doc = "OvercommitClass sets the requests of pods to a fraction of their limits, so that more of them fit on a node. A label on the pod names its class, or else one on its namespace, or else the default class applies.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"CPU","type":"string","jsonPath":".spec.cpuOvercommit"}"#,
    printcolumn = r#"{"name":"Memory","type":"string","jsonPath":".spec.memoryOvercommit"}"#,
    printcolumn = r#"{"name":"Default","type":"boolean","jsonPath":".spec.isDefault"}"#,
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct OvercommitClassSpec {
    /// `Enforce`, the default, sets requests.
    /// `Audit` changes nothing, and tells what it would set in a warning and an Event.
    #[serde(default)]
    pub mode: Mode,

    /// The CPU request divided by the CPU limit: from 0.0001 to 1, with at most four decimals.
    /// 1 leaves CPU requests alone.
    pub cpu_overcommit: RawQuantity,

    /// The same for memory.
    pub memory_overcommit: RawQuantity,

    /// Whether the class applies where neither the pod nor its namespace names one.
    /// Only one class can be the default.
    #[serde(default)]
    pub is_default: bool,

    /// A regular expression of at most 512 bytes. The class leaves the pods of a namespace alone
    /// if this matches anywhere in its name. Empty excludes none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub excluded_namespaces: String,

    /// `LowerOnly`, the default, keeps a request that is lower than the class would make it.
    /// `Override` raises it too.
    #[serde(default)]
    pub strategy: OvercommitStrategy,

    /// Which Guaranteed pods to leave alone, since a lower request makes a pod Burstable:
    /// `None`, the default, those with a CPU limit of `WholeCores`, or `All`.
    #[serde(default)]
    pub spare_guaranteed: SpareGuaranteed,
}

/// Whether a class may raise a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OvercommitStrategy {
    #[default]
    LowerOnly,
    Override,
}

/// The Guaranteed pods that a class leaves alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SpareGuaranteed {
    #[default]
    None,
    WholeCores,
    All,
}

/// Whether the class is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OvercommitClassStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// `Ready` is True when the class is in force. Otherwise its message says what is in the way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
