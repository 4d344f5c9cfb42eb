//! PlimsollConfiguration, which holds the cluster-wide settings of every feature.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AutoscalerRules, ImpersonationSettings, Mode, OvercommitSettings, Subject, WorkloadKindRule,
};

/// The name of the only PlimsollConfiguration that the CRD admits.
pub const CONFIGURATION_NAME: &str = "default";

/// Settings for the whole cluster.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "PlimsollConfiguration",
    category = "plimsoll",
    doc = "PlimsollConfiguration holds settings for the whole cluster. It is optional, and its name must be `default`.",
    derive = "Default",
    derive = "PartialEq",
    validation = Rule::new("self.metadata.name == 'default'")
        .message("the name must be default, as a cluster has one PlimsollConfiguration"),
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PlimsollConfigurationSpec {
    /// `Audit` puts every policy in Audit at once, whatever its own mode.
    /// `Enforce`, the default, leaves each policy to its own mode.
    #[serde(default)]
    pub mode: Mode,

    /// Names of namespaces that Plimsoll never intercepts.
    /// `kube-system` and Plimsoll's own namespace are always exempt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")))]
    pub exempt_namespaces: Vec<String>,

    /// The service accounts of replications that name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub impersonation: Option<ImpersonationSettings>,

    /// Settings for all overcommit classes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overcommit: Option<OvercommitSettings>,

    /// How each rule for vertical pod autoscalers is applied: `Enforce` refuses, `Audit` warns,
    /// and `Off` skips it. YAML needs quotes around `"Off"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscalers: Option<AutoscalerRules>,

    /// How to count the pods of custom kinds in warnings, `plimsoll check` and `plimsoll why`.
    /// A kind with `replicas` beside a pod template needs no entry. Admission is not affected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub workload_kinds: Vec<WorkloadKindRule>,

    /// Subjects that count as administrators of every policy. Whoever RBAC allows to update a
    /// policy is its administrator too, so a cluster admin needs no listing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub administrators: Vec<Subject>,

    /// Subjects that never count as administrators, whatever RBAC allows them, such as a GitOps
    /// controller that applies teams' commits. This list wins over `administrators`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub never_administrators: Vec<Subject>,

    /// Subjects that may create and edit namespaces only in Tenants that they own, whatever RBAC
    /// allows them. Owners need no listing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<Subject>,

    /// Members of these groups are not treated as owners or `users`, even if they are named as such.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_user_with_groups: Vec<String>,

    /// If true, owners may promote service accounts in Tenants that allow it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_service_account_promotion: bool,

    /// If true, the name of a Tenant's new namespace must start with the Tenant's name and `-`,
    /// unless the Tenant says otherwise.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force_tenant_prefix: bool,

    /// A regular expression. No Tenant gets a new namespace whose name it matches anywhere.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub protected_namespace_regex: String,

    /// The roles of those who own a Tenant without being named for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rbac: Option<TenancyRoles>,
}

/// ClusterRoles to bind in the namespaces of Tenants.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TenancyRoles {
    /// For `administrators`. If unset, `plimsoll-namespace-owner`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub administration_cluster_roles: Option<Vec<String>>,

    /// For promoted service accounts. If unset, `plimsoll-namespace-owner`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promotion_cluster_roles: Option<Vec<String>>,
}
