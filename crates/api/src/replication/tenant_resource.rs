//! TenantResource and GlobalTenantResource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AccountReference, ReplicationSpec, ReplicationStatus};

/// What to keep in the Tenant's namespaces, and as whom.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "TenantResource",
    namespaced,
    status = "ReplicationStatus",
    shortname = "tr",
    category = "plimsoll",
    doc = "TenantResource copies, declares or generates objects in the namespaces of the Tenant that it lives in, and keeps them in step.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Objects","type":"integer","jsonPath":".status.size"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct TenantResourceSpec {
    #[serde(flatten)]
    pub replication: ReplicationSpec,

    /// The account, in this namespace, that reads, writes and deletes. The author must be allowed
    /// to impersonate it. The default comes from the PlimsollConfiguration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<LocalAccountReference>,
}

/// A service account in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LocalAccountReference {
    /// The name of the account.
    pub name: String,
}

/// What to keep for which Tenants, and as whom.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "GlobalTenantResource",
    status = "ReplicationStatus",
    shortname = "gtr",
    category = "plimsoll",
    doc = "GlobalTenantResource copies, declares or generates objects for the Tenants that it selects, and keeps them in step.",
    derive = "Default",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Objects","type":"integer","jsonPath":".status.size"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Status","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct GlobalTenantResourceSpec {
    #[serde(flatten)]
    pub replication: ReplicationSpec,

    /// The account that reads, writes and deletes. The author must be allowed to impersonate it.
    /// The default comes from the PlimsollConfiguration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account: Option<AccountReference>,

    /// The labels that a Tenant must have. If it is left out, every Tenant is selected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant_selector: Option<LabelSelector>,

    /// `Namespace`, the default, yields the items in each selected namespace. `Tenant` yields them
    /// once for each Tenant and `None` once in all, each in the namespace that it names.
    #[serde(default)]
    pub scope: ReplicationScope,
}

/// How often the items are yielded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReplicationScope {
    #[default]
    Namespace,
    Tenant,
    None,
}

impl ReplicationScope {
    /// Returns the value of `spec.scope`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Namespace => "Namespace",
            Self::Tenant => "Tenant",
            Self::None => "None",
        }
    }
}
