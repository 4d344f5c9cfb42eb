//! The spec of a Tenant.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use k8s_openapi::api::rbac::v1::Subject as RbacSubject;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AllowedClasses, ClassList, GatewayOptions, Items, LimitRangeEntry, Metadata, NamespaceOptions,
    ObjectOptions, Owner, TenantStatus,
};
use crate::{Mode, QuotaSpec};

/// The ClusterRole that lets its holder read, edit and delete the namespace that it is bound in.
pub const NAMESPACE_OWNER_ROLE: &str = "plimsoll-namespace-owner";

/// Who owns the Tenant, and the policy that follows its namespaces.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "Tenant",
    status = "TenantStatus",
    shortname = "tnt",
    category = "plimsoll",
    doc = "Tenant is a team: its owners create namespaces for themselves, and its policy follows every namespace that has the label `plimsoll.dev/tenant` with its name.",
    derive = "Default",
    derive = "PartialEq",
    validation = Rule::new("size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')")
        .message("the name may have at most 63 characters and no dot, as it becomes a label and a prefix of namespaces"),
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#,
    printcolumn = r#"{"name":"Namespaces","type":"integer","jsonPath":".status.size"}"#,
    printcolumn = r#"{"name":"Limit","type":"integer","jsonPath":".spec.namespaceOptions.quota"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct TenantSpec {
    /// `Enforce`, the default, refuses what breaks the Tenant's budgets, prefix, class lists, and
    /// forbidden or required keys. `Audit` admits it with a warning. Ownership, cordons and managed
    /// objects are guarded in both modes.
    #[serde(default)]
    pub mode: Mode,

    /// Who may create namespaces in the Tenant. They get their roles in each of its namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<Owner>,

    /// Other ways to become an owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permissions: Option<Permissions>,

    /// RoleBindings to keep in each namespace, for people who are not owners.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_role_bindings: Vec<AdditionalRoleBinding>,

    /// If true, the team can change nothing in its namespaces. What runs there keeps running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cordoned: bool,

    /// If true, nobody can delete the Tenant.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prevent_deletion: bool,

    /// If true, deleting the Tenant or its CRD deletes its namespaces and all data in them.
    /// If false, the default, they stay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delete_namespaces: bool,

    /// If true, the name of a new namespace must start with the Tenant's name and `-`.
    /// If unset, the PlimsollConfiguration decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub force_tenant_prefix: Option<bool>,

    /// Node labels that every new pod of the Tenant selects.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,

    /// Any values, for the templates of replications to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "build_free_form_schema")]
    pub data: Option<Value>,

    /// How many namespaces there may be, and their labels and annotations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_options: Option<NamespaceOptions>,

    /// What every pod gets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_options: Option<ObjectOptions>,

    /// What every Service and EndpointSlice gets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_options: Option<ObjectOptions>,

    /// LimitRanges to keep in each namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_ranges: Option<Items<LimitRangeEntry>>,

    /// NetworkPolicies to keep in each namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policies: Option<Items<NetworkPolicySpec>>,

    /// ResourceQuotas to keep in each namespace. Each namespace gets the full amounts: a budget
    /// that they share goes in `rules`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource_quotas: Option<Items<QuotaSpec>>,

    /// Budgets that the Tenant's namespaces share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<TenantRule>,

    /// The StorageClasses that volume claims may use. If unset, any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage_classes: Option<ClassList>,

    /// The PriorityClasses that pods may use. If unset, any but `system-cluster-critical`,
    /// `system-node-critical` and `plimsoll`, which only a name or `allowedRegex` allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority_classes: Option<ClassList>,

    /// The RuntimeClasses that pods may use. If unset, any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_classes: Option<ClassList>,

    /// What Gateways may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway_options: Option<GatewayOptions>,

    /// The DeviceClasses that ResourceClaims and their templates may use. If unset, any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_classes: Option<AllowedClasses>,
}

fn build_free_form_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

/// Owners that the Tenant does not list itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Permissions {
    /// A TenantOwner is an owner if any of these selectors matches its labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_owners: Vec<LabelSelector>,

    /// If true, an owner can make a service account an owner with the label
    /// `plimsoll.dev/promote: "true"`. The PlimsollConfiguration must allow it too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_owner_promotion: bool,
}

/// One RoleBinding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdditionalRoleBinding {
    /// The ClusterRole to bind.
    pub cluster_role_name: String,

    /// Who gets it, written as in a RoleBinding. At least one is needed.
    pub subjects: Vec<RbacSubject>,

    #[serde(flatten)]
    pub metadata: Metadata,
}

/// Budgets for all of the Tenant's namespaces, or for some.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantRule {
    /// Which of the Tenant's namespaces share these budgets. If unset, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,

    /// Each entry becomes the GlobalResourceQuota `TENANT-NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quota: Vec<NamedQuota>,
}

/// One shared budget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamedQuota {
    /// A DNS label that no other entry of this Tenant has.
    pub name: String,

    #[serde(flatten)]
    pub quota: QuotaSpec,
}
