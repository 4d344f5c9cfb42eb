//! The result of a check.

use plimsoll_api::Mode;
use plimsoll_quantity::Quantity;
use serde::Serialize;

use crate::cluster_model::LocatedDiagnostic;

#[derive(Serialize)]
pub struct Report {
    pub passes: bool,
    pub objects: usize,
    pub workloads: usize,
    /// `errors` and `warnings` include the diagnostics that are omitted from `diagnostics`.
    pub errors: usize,
    pub warnings: usize,
    pub policies: Vec<Policy>,
    #[serde(rename = "notes")]
    pub diagnostics: Vec<LocatedDiagnostic>,
}

#[derive(Serialize)]
pub struct Policy {
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub mode: Mode,
    pub limits: Vec<KeyUsage>,
    /// Whether the input has objects that this policy counts, or changes its usage.
    #[serde(skip)]
    pub has_usage_change: bool,
}

#[derive(Serialize)]
pub struct KeyUsage {
    pub key: String,
    pub hard: Quantity,
    pub before: Quantity,
    pub after: Quantity,
    /// The usage when every workload rolls out at the same time.
    pub peak: Quantity,
    #[serde(rename = "short")]
    pub shortfall: Quantity,
}
