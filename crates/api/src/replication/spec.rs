//! The types that TenantResource and GlobalTenantResource share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Mode;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicationSpec {
    /// `Enforce`, the default, writes the objects.
    /// `Audit` changes nothing, and lists in the status what it would do.
    #[serde(default)]
    pub mode: Mode,

    /// What to copy, declare or generate, and in which namespaces. Items that name one object are
    /// merged. An object that no item yields any more is pruned.
    #[schemars(length(max = 100))]
    pub resources: Vec<ReplicatedResources>,

    /// If true, deleting the replication or a Tenant deletes the objects that were made for it.
    /// If false, the default, they stay.
    #[serde(default)]
    pub pruning_on_delete: bool,

    /// If true, nothing is applied or pruned. The default is false.
    #[serde(default)]
    pub cordoned: bool,

    /// What to do about objects and fields that belong to others.
    #[serde(default)]
    pub settings: ReplicationSettings,

    /// Replications of the same kind, and in the same namespace, that must be Ready first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub depends_on: Vec<Dependency>,
}

/// Items that go to the same namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicatedResources {
    /// Which of a Tenant's namespaces get the items. If it is left out, all do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,

    /// Existing objects to copy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub namespaced_items: Vec<ObjectSource>,

    /// Whole objects. `{{tenant.name}}` and `{{namespace}}` are replaced in their keys and values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub raw_items: Vec<RawItem>,

    /// Templates that yield objects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub generators: Vec<Generator>,

    /// Objects that the generators can read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<GeneratorContext>,

    /// Added to every object, over keys of the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_metadata: Option<ReplicatedMetadata>,
}

/// One object by name, or several by label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectSource {
    /// The group and version, such as `networking.k8s.io/v1`. The default is `v1`.
    #[serde(default = "default_api_version")]
    pub api_version: String,

    /// The kind, such as `Secret`.
    pub kind: String,

    /// The name of one object. If it is left out, every object that `selector` matches is read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,

    /// Where to read. A GlobalTenantResource must give it for what it copies, and a TenantResource
    /// copies from its own namespace by default. Context is read in the target namespace by default.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,

    /// The labels that the objects must have. Copies lose the keys that it uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,

    /// If true, the default, a named object that is missing is only listed in the status.
    /// If false, it is a failure. Its copies stay in both cases.
    #[serde(default = "default_true")]
    pub optional: bool,
}

fn default_api_version() -> String {
    "v1".into()
}

fn default_true() -> bool {
    true
}

/// An object as the user wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RawItem(pub Map<String, Value>);

impl JsonSchema for RawItem {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "RawItem".into()
    }

    /// Not an embedded resource, because the API server rejects placeholders in the name and labels
    /// of one.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
    }
}

/// A template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Generator {
    /// A Jinja template that yields any number of YAML or JSON documents. It sees `tenant`,
    /// `namespace` and the context. An undefined name is an error.
    pub template: String,
}

/// What generators can read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GeneratorContext {
    /// Each entry gives the templates one list of objects.
    #[schemars(length(max = 100))]
    pub resources: Vec<ContextSource>,
}

/// Objects under a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ContextSource {
    /// The name of the list in a template. Every list is also `context[N]`, by its position.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub index: String,

    #[serde(flatten)]
    pub source: ObjectSource,
}

/// Labels and annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReplicatedMetadata {
    /// Labels, in which `{{tenant.name}}` and `{{namespace}}` are replaced.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,

    /// Annotations, with the same placeholders.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// The switches of a replication.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReplicationSettings {
    /// If true, the fields are also applied to an object that exists already. Pruning takes only
    /// those fields from it. If false, the default, such an object is a failure.
    pub adopt: bool,

    /// If true, a field is overwritten even if the object is adopted or another replication sets
    /// it. If false, the default, that is a failure. Other changes to a created object are always
    /// set back.
    pub force: bool,
}

/// Another replication.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// Its name.
    pub name: String,
}

/// A service account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct AccountReference {
    /// The name of the account.
    pub name: String,

    /// The namespace of the account.
    pub namespace: String,
}

/// The accounts of replications that name none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.globalDefaultServiceAccount) == has(self.globalDefaultServiceAccountNamespace)",
    "message": "globalDefaultServiceAccount and globalDefaultServiceAccountNamespace must be set together",
}]))]
pub struct ImpersonationSettings {
    /// The name of the service account of a TenantResource, in that resource's own namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub tenant_default_service_account: Option<String>,

    /// The name of the service account of a GlobalTenantResource.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub global_default_service_account: Option<String>,

    /// The namespace of that account.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub global_default_service_account_namespace: Option<String>,
}

/// Whether the objects are in step, and what is in the way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicationStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// `Ready` is True when every object is in step with this generation.
    /// `Cordoned` is True while the replication is paused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The account that reads, writes and deletes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<AccountReference>,

    /// How many objects the replication manages.
    pub size: i64,

    /// How many Tenants it works for.
    pub tenant_count: i64,

    /// The first 100 of those Tenants, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub selected_tenants: Vec<String>,

    /// How many targets and objects have failed.
    pub failure_count: i64,

    /// The first 20 failures.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,

    /// How many sources are missing. Their copies are kept.
    pub missing_source_count: i64,

    /// The first 20 missing sources.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_sources: Vec<String>,

    /// In Audit, how many objects would be written or pruned.
    pub pending_count: i64,

    /// The first 20 of those changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<String>,
}
