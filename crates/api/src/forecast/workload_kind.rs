//! The `workloadKinds` section of the PlimsollConfiguration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The syntax of a path: field names after dots, each with an optional `[*]`.
const PATH_PATTERN: &str = r"^(\.[A-Za-z0-9_-]+(\[\*\])?)+$";

/// How warnings, `plimsoll check` and `plimsoll why` count the pods of one custom kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadKindRule {
    /// The API group, such as `postgresql.cnpg.io`.
    #[schemars(length(min = 1, max = 253))]
    pub group: String,

    /// The kind, such as `Cluster`.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,

    /// The groups of identical pods that an object creates. An empty list ignores the kind.
    #[schemars(length(max = 16))]
    pub pod_sets: Vec<PodSetRule>,
}

/// Where an object describes one group of identical pods. A path has the form `.spec.workers`, and
/// `[*]` after a field selects each item of that list or map.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.templatePath) != has(self.resourcesPath)",
    "message": "set exactly one of templatePath and resourcesPath"
}]))]
pub struct PodSetRule {
    /// The path of the number of pods. If unset, there is one pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(PATH_PATTERN))]
    pub replicas_path: Option<String>,

    /// The path of the pod template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(PATH_PATTERN))]
    pub template_path: Option<String>,

    /// For a kind with no pod template, the path of the `requests` and `limits` of each pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(PATH_PATTERN))]
    pub resources_path: Option<String>,
}
