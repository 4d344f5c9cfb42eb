//! The nested options of a Tenant's spec.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RawQuantity;

/// Labels and annotations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Metadata {
    /// Labels, by key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,

    /// Annotations, by key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// The rules for a Tenant's namespaces themselves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NamespaceOptions {
    /// The most namespaces that the Tenant may have. If unset, there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub quota: Option<i32>,

    /// Labels and annotations to keep on the namespaces. An earlier entry wins over a later one.
    /// Keys and values may hold `{{tenant.name}}` and `{{namespace}}`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub additional_metadata_list: Vec<SelectedMetadata>,

    /// If true, all other labels and annotations are removed, apart from required ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub managed_metadata_only: bool,

    /// Labels that only an administrator may add, change or remove.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forbidden_labels: Option<ForbiddenKeys>,

    /// Annotations that only an administrator may add, change or remove.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forbidden_annotations: Option<ForbiddenKeys>,

    /// Keys that a new namespace must have, each with a regular expression that its value must
    /// match. Use `^` and `$` to match the whole value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_metadata: Option<Metadata>,
}

/// Labels and annotations for some namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SelectedMetadata {
    /// Which of the Tenant's namespaces get them. If unset, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,

    #[serde(flatten)]
    pub metadata: Metadata,
}

/// A set of keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ForbiddenKeys {
    /// Whole keys.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<String>,

    /// A regular expression. Every key that it matches anywhere is in the set.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub denied_regex: String,
}

/// What every object of a kind gets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectOptions {
    /// Labels and annotations to keep on each, in place of its own with the same keys.
    pub additional_metadata: Metadata,
}

/// Objects to keep in each namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Items<Spec> {
    /// The spec of each object.
    #[serde(default = "Vec::<Spec>::new", skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Spec>,
}

/// The spec of a LimitRange.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LimitRangeEntry {
    /// The bounds, by type of object.
    pub limits: Vec<LimitRangeItem>,
}

/// Bounds for one type of object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimitRangeItem {
    /// `Container`, `Pod` or `PersistentVolumeClaim`.
    #[serde(rename = "type")]
    pub type_: String,

    /// The most, by resource.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub max: BTreeMap<String, RawQuantity>,

    /// The least, by resource.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub min: BTreeMap<String, RawQuantity>,

    /// The limit of a container that sets none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub default: BTreeMap<String, RawQuantity>,

    /// The request of a container that sets none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub default_request: BTreeMap<String, RawQuantity>,

    /// The most that a limit may be, as a multiple of its request.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub max_limit_request_ratio: BTreeMap<String, RawQuantity>,
}

/// A set of classes: those that are named, match the expression or have the labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AllowedClasses {
    /// Names of classes to allow.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed: Vec<String>,

    /// A regular expression. Every class whose name it matches anywhere is allowed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub allowed_regex: String,

    /// Classes that have these labels, and meet `matchExpressions`, are allowed.
    /// If both are empty, labels allow no class.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,

    /// Like `matchLabels`, with operators.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelSelectorRequirement>,
}

/// A set of classes, and the one to use where none is named.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClassList {
    #[serde(flatten)]
    pub classes: AllowedClasses,

    /// The class for objects that name none, in place of the cluster's default. It is always allowed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub default: String,
}

/// The rules for Gateways.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GatewayOptions {
    /// The GatewayClasses that Gateways may use. If unset, any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_classes: Option<ClassList>,
}
