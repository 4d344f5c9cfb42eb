//! The `overcommit` section of the PlimsollConfiguration.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings for all overcommit classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OvercommitSettings {
    /// The key of the label with which a pod or a namespace names its class.
    pub class_label: String,

    /// What becomes of a pod when no replica answers. `Ignore`, the default, admits it unscaled.
    /// `Fail` refuses it.
    pub failure_policy: FailurePolicy,

    /// Limits on the classes that namespaces may use. The first that selects a namespace applies.
    /// A namespace that none selects may use every class.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub restrictions: Vec<ClassRestriction>,
}

impl Default for OvercommitSettings {
    fn default() -> Self {
        Self {
            class_label: "plimsoll.dev/overcommit-class".into(),
            failure_policy: FailurePolicy::default(),
            restrictions: Vec::new(),
        }
    }
}

/// What the API server does with a request that no replica answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    #[default]
    Ignore,
    Fail,
}

/// The classes that some namespaces may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClassRestriction {
    /// The namespaces. Select on labels that their teams cannot change, such as
    /// `kubernetes.io/metadata.name`. The selector `{}` matches every namespace.
    pub namespace_selector: LabelSelector,

    /// The names of the classes. A pod that names another is refused. One for which no label
    /// names an allowed class gets the default class if that is listed, and else the first.
    #[schemars(length(min = 1, max = 100))]
    pub allowed_classes: Vec<String>,
}
