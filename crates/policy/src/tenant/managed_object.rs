//! The desired and observed state of the objects that Plimsoll manages for a Tenant.

use compact_str::CompactString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::{GROUP, MANAGED_BY_LABEL, RawQuantity, TENANT_LABEL, VERSION};
use serde_json::{Value, json};

use super::LabelsAndAnnotations;
use super::metadata::is_tenant_reference;
use super::subjects::RBAC_GROUP;
use crate::common::text::hash_text;

/// In a Tenant's namespace, every object of a [`ManagedKind`] whose name has this prefix is
/// managed.
pub const NAME_PREFIX: &str = "plimsoll-tenant-";
/// The fields that map keys to quantities.
const QUANTITY_MAP_FIELDS: [&str; 6] =
    ["hard", "max", "min", "default", "defaultRequest", "maxLimitRequestRatio"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ManagedKind {
    RoleBinding,
    LimitRange,
    NetworkPolicy,
    ResourceQuota,
    GlobalResourceQuota,
}

impl ManagedKind {
    pub const ALL: [Self; 5] = [
        Self::RoleBinding,
        Self::LimitRange,
        Self::NetworkPolicy,
        Self::ResourceQuota,
        Self::GlobalResourceQuota,
    ];

    pub fn kind(self) -> &'static str {
        match self {
            Self::RoleBinding => "RoleBinding",
            Self::LimitRange => "LimitRange",
            Self::NetworkPolicy => "NetworkPolicy",
            Self::ResourceQuota => "ResourceQuota",
            Self::GlobalResourceQuota => "GlobalResourceQuota",
        }
    }

    pub fn group_version_plural(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::RoleBinding => (RBAC_GROUP, "v1", "rolebindings"),
            Self::LimitRange => ("", "v1", "limitranges"),
            Self::NetworkPolicy => ("networking.k8s.io", "v1", "networkpolicies"),
            Self::ResourceQuota => ("", "v1", "resourcequotas"),
            Self::GlobalResourceQuota => (GROUP, VERSION, "globalresourcequotas"),
        }
    }

    /// Whether the Tenant owns such objects. Access must end with the Tenant, whereas constraints
    /// on workloads must outlive it.
    pub fn is_deleted_with_tenant(self) -> bool {
        self == Self::RoleBinding
    }
}

/// Hashes of an object's canonical JSON, for comparing desired and stored objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ContentHash {
    full: u64,
    /// The hash of the immutable fields.
    immutable: u64,
}

impl ContentHash {
    fn new(kind: ManagedKind, object: &Value) -> Self {
        let (body, immutable) = match kind {
            ManagedKind::RoleBinding => (&object["subjects"], &object["roleRef"]),
            ManagedKind::ResourceQuota => (&object["spec"], &object["spec"]["scopes"]),
            _ => (&object["spec"], &Value::Null),
        };
        Self {
            full: hash_canonical_json(&json!([body, immutable])),
            immutable: hash_canonical_json(&json!({"it": immutable})),
        }
    }
}

pub(super) fn hash_canonical_json(value: &Value) -> u64 {
    hash_text(&canonicalize(value, "").to_string())
}

/// Normalizes quantities and removes the empty values that the API server drops. An empty selector
/// is significant and is kept.
fn canonicalize(value: &Value, field: &str) -> Value {
    let canonicalize_quantity = |value: &Value| match RawQuantity(value.clone()).parse() {
        Ok(amount) => json!(amount.round_up_to_milli().nanos().to_string()),
        Err(_) => value.clone(),
    };
    let is_dropped = |key: &str, value: &Value| match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => {
            map.is_empty()
                && (key == "matchLabels"
                    || key == "scopeSelector"
                    || QUANTITY_MAP_FIELDS.contains(&key))
        }
        _ => false,
    };
    match value {
        Value::Array(items) => items.iter().map(|item| canonicalize(item, "")).collect(),
        Value::Object(map) => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            let entries = entries.into_iter().filter_map(|(key, value)| {
                let value = match field {
                    "matchLabels" => value.clone(),
                    _ if QUANTITY_MAP_FIELDS.contains(&field) => canonicalize_quantity(value),
                    _ => Some(canonicalize(value, key)).filter(|value| !is_dropped(key, value))?,
                };
                Some((key.clone(), value))
            });
            Value::Object(entries.collect())
        }
        other => other.clone(),
    }
}

/// The desired state of an object, with the API server's defaults applied.
#[derive(Clone, Debug, PartialEq)]
pub struct DesiredObject {
    pub kind: ManagedKind,
    pub name: String,
    /// The fields other than `metadata`, as JSON text, which takes a tenth of the memory of a
    /// parsed value.
    fields: String,
    pub(super) meta: LabelsAndAnnotations,
    pub(super) content_hash: ContentHash,
}

impl DesiredObject {
    pub(super) fn new(
        kind: ManagedKind,
        name: String,
        fields: &Value,
        meta: LabelsAndAnnotations,
    ) -> Self {
        Self {
            kind,
            name,
            fields: fields.to_string(),
            meta,
            content_hash: ContentHash::new(kind, fields),
        }
    }

    pub fn parse_fields(&self) -> Value {
        serde_json::from_str(&self.fields).unwrap_or_default()
    }

    pub fn can_update_in_place(&self, observed: &ObservedObject) -> bool {
        self.content_hash.immutable == observed.content_hash.immutable
    }
}

/// A compact projection of a stored object. The leader caches several for each namespace.
#[derive(Debug, PartialEq)]
pub struct ObservedObject {
    pub name: CompactString,
    pub uid: Box<str>,
    pub resource_version: CompactString,
    /// The value of the Tenant label.
    pub tenant: Option<CompactString>,
    /// The name and UID of the Tenant that owns the object.
    pub owner: Option<(CompactString, Box<str>)>,
    /// Whether the label `app.kubernetes.io/managed-by` names Plimsoll.
    pub is_managed: bool,
    pub is_terminating: bool,
    /// False for a quota whose usage has not been counted, and which therefore limits nothing yet.
    pub is_counted: bool,
    /// Why a GlobalResourceQuota is not Ready.
    pub not_ready_message: Option<Box<str>>,
    /// For a RoleBinding, the labels and annotations other than Plimsoll's, if there are any.
    pub(super) meta: Option<Box<LabelsAndAnnotations>>,
    pub(super) content_hash: ContentHash,
}

impl ObservedObject {
    /// `object` holds the `spec`, `subjects`, `roleRef` and `status` fields.
    pub fn new(kind: ManagedKind, metadata: ObjectMeta, object: &Value) -> Self {
        let [labels, annotations] = [metadata.labels, metadata.annotations]
            .map(|entries| entries.into_iter().flatten().collect());
        let mut meta = LabelsAndAnnotations { labels, annotations };
        let tenant = meta.label(TENANT_LABEL).map(Into::into);
        let is_managed = meta.label(MANAGED_BY_LABEL.0) == Some(MANAGED_BY_LABEL.1);
        meta.labels.retain(|key, value| key != TENANT_LABEL && (key, value) != MANAGED_BY_LABEL);
        let meta = (kind == ManagedKind::RoleBinding && !meta.is_empty()).then(|| meta.into());
        let status = &object["status"];
        let ready =
            status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == "Ready");
        let not_ready_message =
            match ready.filter(|_| status["observedGeneration"].as_i64() == metadata.generation) {
                Some(ready) if ready["status"] == "True" => None,
                Some(ready) => ready["message"].as_str().map(Into::into),
                None => Some("its usage is being counted".into()),
            };
        let mut owners = metadata.owner_references.into_iter().flatten();
        Self {
            name: metadata.name.unwrap_or_default().into(),
            uid: metadata.uid.unwrap_or_default().into(),
            resource_version: metadata.resource_version.unwrap_or_default().into(),
            tenant,
            owner: owners
                .find(is_tenant_reference)
                .map(|owner| (owner.name.into(), owner.uid.into())),
            is_managed,
            is_terminating: metadata.deletion_timestamp.is_some(),
            is_counted: match kind {
                ManagedKind::ResourceQuota => status["hard"].is_object(),
                ManagedKind::GlobalResourceQuota => {
                    ready.is_some_and(|it| it["reason"] != "Reconciling")
                }
                _ => true,
            },
            not_ready_message: not_ready_message
                .filter(|_| kind == ManagedKind::GlobalResourceQuota),
            meta,
            content_hash: ContentHash::new(kind, object),
        }
    }

    /// Whether all fields that are compared with a [`DesiredObject`] are equal.
    pub fn has_same_content(&self, other: &Self) -> bool {
        fn get_compared_fields(object: &ObservedObject) -> impl PartialEq {
            (
                &object.uid,
                &object.tenant,
                &object.owner,
                object.is_managed,
                object.is_terminating,
                object.is_counted,
                &object.meta,
                object.content_hash,
            )
        }
        get_compared_fields(self) == get_compared_fields(other)
    }

    /// The Tenant from whose rules Plimsoll has created this GlobalResourceQuota.
    pub fn get_budget_tenant(&self) -> Option<&str> {
        plimsoll_api::find_budget_tenant(&self.name, self.tenant.as_deref(), self.is_managed)
    }

    /// Returns the Tenant in the owner reference, or else the one in the Tenant label.
    pub fn get_owning_tenant(&self) -> Option<&str> {
        self.owner
            .as_ref()
            .map(|(name, _)| name)
            .or(self.tenant.as_ref())
            .map(CompactString::as_str)
    }
}

/// Whether `tenant` may write the stored GlobalResourceQuota with this `metadata`.
pub fn is_owned_by_tenant(metadata: &ObjectMeta, tenant: &str) -> bool {
    ObservedObject::new(ManagedKind::GlobalResourceQuota, metadata.clone(), &Value::Null)
        .get_owning_tenant()
        == Some(tenant)
}
