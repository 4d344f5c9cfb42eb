//! An owner of a Tenant, and the TenantOwner kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Subject;

/// An owner and their roles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    #[serde(flatten)]
    pub subject: Subject,

    /// The ClusterRoles to bind in each namespace. If unset, `admin` and `plimsoll-namespace-owner`,
    /// which allows deleting the namespace. Every owner may edit its labels and annotations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_roles: Option<Vec<String>>,
}

/// Who the owner is, and what they may do.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "TenantOwner",
    status = "TenantOwnerStatus",
    category = "plimsoll",
    doc = "TenantOwner is an owner of every Tenant whose `permissions.matchOwners` selects it, and of the Tenant that its label `plimsoll.dev/tenant` names.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Kind","type":"string","jsonPath":".spec.kind"}"#,
    printcolumn = r#"{"name":"Subject","type":"string","jsonPath":".spec.name"}"#,
    printcolumn = r#"{"name":"Tenants","type":"integer","jsonPath":".status.tenantCount"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct TenantOwnerSpec {
    #[serde(flatten)]
    pub owner: Owner,
}

/// What the subject owns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantOwnerStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// `Ready` is True when the spec is sound and tenancy is on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// How many Tenants have this subject as an owner.
    #[schemars(extend("format" = "int64"))]
    pub tenant_count: u32,

    /// The first 100 of those Tenants, in order of name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub tenants: Vec<String>,
}
