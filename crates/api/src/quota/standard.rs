//! GlobalResourceQuota.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ScopeSelector;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use plimsoll_quantity::ResourceList;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{MANAGED_BY_LABEL, Mode, RawQuantity, TENANT_LABEL};

/// Which namespaces share the budget, and how large it is.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "GlobalResourceQuota",
    status = "GlobalResourceQuotaStatus",
    shortname = "grq",
    shortname = "globalquota",
    category = "plimsoll",
    doc = "GlobalResourceQuota is one budget shared by many namespaces. It counts what a ResourceQuota counts. Once it is Ready, no request takes it past a limit.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Namespaces","type":"integer","jsonPath":".status.namespaceCount"}"#,
    printcolumn = r#"{"name":"Fullest","type":"string","jsonPath":".status.fullest"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct GlobalResourceQuotaSpec {
    /// `Enforce`, the default, refuses a request that would pass a limit.
    /// `Audit` admits it, and sends the refusal as a warning.
    #[serde(default)]
    pub mode: Mode,

    /// A namespace shares the budget if any of these selectors matches its labels.
    /// The selector `{}` matches every namespace. An empty list matches none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespace_selectors: Vec<LabelSelector>,

    /// The budget, written like the spec of a ResourceQuota.
    pub quota: QuotaSpec,
}

/// Limits, and the objects that they apply to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    /// The most that all selected namespaces may use together, by key. Keys are those of a
    /// ResourceQuota, such as `pods`, `requests.cpu`, `limits.memory`, `requests.storage`,
    /// `requests.example.com/gpu` and `count/deployments.apps`. Values are quantities, such as
    /// `10`, `0.5`, `500m` and `4Gi`. At least one key is needed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hard: BTreeMap<String, RawQuantity>,

    /// Only objects in all of these scopes count. For pods: `Terminating`, `NotTerminating`,
    /// `BestEffort`, `NotBestEffort`, `PriorityClass` and `CrossNamespacePodAffinity`.
    /// For volume claims: `VolumeAttributesClass`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,

    /// Like `scopes`, with operators: `PriorityClass` and `VolumeAttributesClass` take `In`,
    /// `NotIn`, `Exists` and `DoesNotExist`, and the others take `Exists`.
    /// An object counts only if it matches both fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope_selector: Option<ScopeSelector>,
}

/// What is used, and whether the quota is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GlobalResourceQuotaStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// `Ready` is True when every key is in force. Otherwise its message says what is in the way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// How many namespaces share the budget.
    #[schemars(extend("format" = "int64"))]
    pub namespace_count: u32,

    /// The first 100 of those namespaces, in order of name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub namespaces: Vec<String>,

    /// The figures for all namespaces together.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub total: Totals,

    /// Usage by namespace, for the 50 namespaces that take the largest part of any limit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub namespace_usage: BTreeMap<String, NamespaceUsage>,

    /// By namespace, the capacity of requests that were admitted more than 2 s ago and have not been
    /// observed as stored. It is not part of `used`. Past 32 namespaces, `*` sums the rest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, BTreeMap<String, String>>")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub held: BTreeMap<String, ResourceList>,

    /// The key that is closest to its limit, such as `pods 80/100 (80%)`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub fullest: String,

    /// Keys that are not in force now, such as the count of a kind that is not installed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub unenforced_keys: Vec<UnenforcedKey>,

    /// Internal: the name of its QuantityLedger, once the quota has had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<String>,
}

/// The figures of a quota, by key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Totals {
    /// The limits.
    #[schemars(with = "BTreeMap<String, String>")]
    pub hard: ResourceList,

    /// What stored objects use. It can be over a limit, as when a namespace joins with its pods.
    #[schemars(with = "BTreeMap<String, String>")]
    pub used: ResourceList,

    /// Hard minus used, and never below zero.
    #[schemars(with = "BTreeMap<String, String>")]
    pub available: ResourceList,
}

/// One namespace's part of the usage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NamespaceUsage {
    /// What the namespace uses, by key.
    #[schemars(with = "BTreeMap<String, String>")]
    pub used: ResourceList,
}

/// A key of `hard` that is not in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UnenforcedKey {
    /// The key, as written in `hard`.
    pub key: String,

    /// What is in the way.
    pub reason: String,
}

impl GlobalResourceQuota {
    /// Returns the Tenant that this quota is a budget of. See [`find_budget_tenant`].
    pub fn tenant(&self) -> Option<&str> {
        let get_label = |key| Some(self.metadata.labels.as_ref()?.get(key)?.as_str());
        let is_managed = get_label(MANAGED_BY_LABEL.0) == Some(MANAGED_BY_LABEL.1);
        find_budget_tenant(self.metadata.name.as_ref()?, get_label(TENANT_LABEL), is_managed)
    }
}

/// Returns the Tenant from whose `spec.rules` Plimsoll created the GlobalResourceQuota
/// `quota_name`. `tenant_label` is the quota's [`TENANT_LABEL`], and `is_managed` is whether it
/// has [`MANAGED_BY_LABEL`].
pub fn find_budget_tenant<'a>(
    quota_name: &str,
    tenant_label: Option<&'a str>,
    is_managed: bool,
) -> Option<&'a str> {
    let tenant = tenant_label?;
    (is_managed && quota_name.strip_prefix(tenant)?.starts_with('-')).then_some(tenant)
}
