//! UsageReview.

use std::collections::BTreeMap;

use kube::CustomResource;
use plimsoll_quantity::{Quantity, ResourceList};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CustomQuotaSpec, Mode, OvercommitClassSpec, QuotaSpec, WorkloadKindRule};

/// The answer. Leave it empty: Plimsoll replaces it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "UsageReview",
    namespaced,
    category = "plimsoll",
    doc = "UsageReview tells a namespace its limits, their totals and its own part, and nothing of other teams. Create one as a dry run, and Plimsoll fills in the spec. None is ever stored.",
    derive = "Default",
    derive = "PartialEq",
    validation = Rule::new("has(self.spec.answered) && self.spec.answered")
        .message("Plimsoll did not answer, as its webhooks are not registered")
)]
#[serde(default, rename_all = "camelCase")]
pub struct UsageReviewSpec {
    /// True once Plimsoll has filled in the rest.
    pub answered: bool,

    /// The namespace that Plimsoll runs in, which is exempt from its policies.
    pub plimsoll_namespace: String,

    /// Whether Tenants are in force.
    pub tenancy: bool,

    /// The quotas, pools and Tenant that apply to the namespace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<PolicyUsage>,

    /// The overcommit classes that its pods can get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overcommit: Option<NamespaceOvercommit>,

    /// What other classes add to its pods and volume claims.
    pub defaults: ClassDefaults,

    /// The quotas in `policies` that are not Ready, and whose usage may therefore be incomplete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unready_policies: Vec<PolicyReference>,

    /// What the namespace's Tenant requires of pods, volume claims and other objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_rules: Option<TenantRules>,

    /// The `workloadKinds` of the PlimsollConfiguration.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workload_kinds: Vec<WorkloadKindRule>,
}

/// The kind and name of a policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PolicyReference {
    /// Its kind, such as `GlobalResourceQuota`.
    pub kind: String,

    /// Its name.
    pub name: String,
}

/// The rules of a Tenant for the objects in its namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantRules {
    /// The name of the Tenant.
    pub name: String,

    /// The mode of the Tenant.
    pub mode: Mode,

    /// The labels of the nodes that its pods run on.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,

    /// The existing classes that it allows, for each kind that it restricts, such as
    /// `PriorityClass`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub allowed_classes: BTreeMap<String, Vec<String>>,
}

/// The figures of one policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyUsage {
    /// Its kind, such as `GlobalResourceQuota`.
    pub kind: String,

    /// Its name.
    pub name: String,

    /// For a GlobalResourceQuota that a Tenant's rules make: that Tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,

    /// The mode in force.
    pub mode: Mode,

    /// How many namespaces share it.
    #[schemars(extend("format" = "int64"))]
    pub namespace_count: u32,

    /// Each of its limits.
    pub limits: Vec<LimitUsage>,

    /// For a quota with the keys of a ResourceQuota: what it counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<QuotaSpec>,

    /// For a custom quota: what it counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom: Option<CustomQuotaSpec>,
}

/// The figures of one limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LimitUsage {
    /// What is limited, such as `requests.cpu`.
    pub key: String,

    /// The limit.
    #[schemars(with = "String")]
    pub hard: Quantity,

    /// What all its namespaces use. For a pool, what it has granted.
    #[schemars(with = "String")]
    pub used: Quantity,

    /// The capacity of admitted requests that have not been observed as stored. Always 0 for a pool.
    #[schemars(with = "String")]
    pub held: Quantity,

    /// For a pool: what workloads still use of claims that are gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub retained: Option<Quantity>,

    /// This namespace's part of what is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub own: Option<Quantity>,

    /// For a pool: the most that one namespace is granted.
    #[serde(rename = "maxPerNamespace", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub max_per_namespace: Option<Quantity>,
}

impl LimitUsage {
    /// Returns the sum of `used`, `held` and `retained`.
    pub fn sum_committed(&self) -> Quantity {
        self.used + self.held + self.retained.unwrap_or_default()
    }

    /// Sets `held` to `shares`, capped at `hard - used`. A share stays in the ledger briefly after
    /// it is spent, so `shares` can include capacity that is already in `used`.
    pub fn with_held(self, shares: Quantity) -> Self {
        Self { held: shares.min(self.hard - self.used).max(Quantity::ZERO), ..self }
    }
}

/// Overcommit as one namespace has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NamespaceOvercommit {
    /// The key of the label with which a pod names its class.
    pub class_label: String,

    /// By name. `isDefault` marks the one for pods that name none, and `excludedNamespaces` names
    /// at most this namespace.
    pub classes: BTreeMap<String, OvercommitClassSpec>,
}

/// What PriorityClasses, RuntimeClasses and StorageClasses add to objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassDefaults {
    /// The PriorityClass of a pod that names none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub priority_class: String,

    /// The RuntimeClass of a pod that names none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub runtime_class: String,

    /// The StorageClass of a volume claim that names none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub storage_class: String,

    /// What a pod costs on top of its containers, by RuntimeClass.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, BTreeMap<String, String>>")]
    pub overheads: BTreeMap<String, ResourceList>,
}

impl ClassDefaults {
    /// Fills each empty class name in `self`, which holds a Tenant's defaults, from `cluster`, and
    /// copies the overheads.
    pub fn fill_from_cluster_defaults(&mut self, cluster: &Self) {
        for (tenant_default, cluster_default) in [
            (&mut self.priority_class, &cluster.priority_class),
            (&mut self.storage_class, &cluster.storage_class),
        ] {
            if tenant_default.is_empty() {
                tenant_default.clone_from(cluster_default);
            }
        }
        self.overheads.clone_from(&cluster.overheads);
    }
}
