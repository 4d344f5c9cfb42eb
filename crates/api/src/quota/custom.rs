//! The specs of CustomQuota and GlobalCustomQuota.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CustomQuotaStatus, GlobalCustomQuotaStatus, Mode, RawQuantity};

/// The limit, and what counts towards it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "CustomQuota",
    namespaced,
    status = "CustomQuotaStatus",
    shortname = "cq",
    category = "plimsoll",
    doc = "CustomQuota limits one number in its namespace: a count of objects of any kind, or a sum of their fields. Once it is Ready, no request takes it past the limit.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Limit","type":"string","jsonPath":".status.usage.limit"}"#,
    printcolumn = r#"{"name":"Used","type":"string","jsonPath":".status.usage.used"}"#,
    printcolumn = r#"{"name":"Available","type":"string","jsonPath":".status.usage.available"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct CustomQuotaSpec {
    /// `Enforce`, the default, refuses a request that would pass the limit.
    /// `Audit` admits it, and sends the refusal as a warning.
    #[serde(default)]
    pub mode: Mode,

    /// The most that the sources may add up to, such as `20`, `0.5` or `100Gi`. It may be 0.
    pub limit: RawQuantity,

    /// Only objects whose labels match one of these selectors count. With none, all objects do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scope_selectors: Vec<LabelSelector>,

    /// What is counted. An object that matches several sources is charged for each.
    pub sources: Vec<CustomSource>,

    /// Settings that do not change what is counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<CustomQuotaOptions>,
}

/// Which namespaces share the limit, and what counts towards it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "GlobalCustomQuota",
    status = "GlobalCustomQuotaStatus",
    shortname = "gcq",
    category = "plimsoll",
    doc = "GlobalCustomQuota limits one number across many namespaces: a count of objects of any kind, or a sum of their fields. Once it is Ready, no request takes it past the limit.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Limit","type":"string","jsonPath":".status.usage.limit"}"#,
    printcolumn = r#"{"name":"Used","type":"string","jsonPath":".status.usage.used"}"#,
    printcolumn = r#"{"name":"Available","type":"string","jsonPath":".status.usage.available"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct GlobalCustomQuotaSpec {
    /// A namespace shares the limit if any of these selectors matches its labels. The default is
    /// the selector `{}`, which matches every namespace. An empty list matches none.
    /// Objects of a cluster-scoped kind count whatever this says.
    #[serde(default = "select_all_namespaces")]
    pub namespace_selectors: Vec<LabelSelector>,

    #[serde(flatten)]
    pub quota: CustomQuotaSpec,
}

fn select_all_namespaces() -> Vec<LabelSelector> {
    vec![LabelSelector::default()]
}

/// Settings that do not change what is counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CustomQuotaOptions {
    /// Export a gauge for each object that `status.claims` lists.
    pub emit_metric_per_claim_usage: bool,
}

/// One kind of object, and what each one costs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomSource {
    /// The group and version, such as `apps/v1`. The default is `v1`. A source that reads fields
    /// must name the version that the cluster prefers. Objects of every version count.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,

    /// The kind, such as `Deployment`.
    pub kind: String,

    /// `add`, the default, and `sub` take the amount from `path` or `cel`.
    /// `count` charges 1 for each object, and takes neither.
    #[serde(default)]
    pub op: SourceOp,

    /// A JSONPath as kubectl reads it, without braces, such as
    /// `.spec.volumes[*].emptyDir.sizeLimit`. All results are summed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,

    /// A CEL expression on `object`. It gives a number, a quantity, a string that holds one,
    /// or a list of those, which is summed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cel: String,

    /// What a missing field means. With `Zero`, the default, it costs nothing. With `Refuse`,
    /// an object is refused if the field is missing, even from one item of a list.
    #[serde(default)]
    pub when_missing: WhenMissing,

    /// Only objects that match one of these count. With none, all objects of the kind do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selectors: Vec<SourceSelector>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SourceOp {
    #[default]
    Add,
    Sub,
    Count,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenMissing {
    #[default]
    Zero,
    Refuse,
}

/// An object matches if it passes every test here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SourceSelector {
    /// Labels that the object must have.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,

    /// Requirements on the object's labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelSelectorRequirement>,

    /// Each is `PATH=VALUE`, `PATH!=VALUE` or a bare path, such as `.status.phase!=Succeeded`.
    /// A missing field is empty text. A bare path matches unless it gives that, `0` or `false`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub field_selectors: Vec<String>,

    /// CEL expressions on `object` that must give true.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cel_expressions: Vec<String>,
}
