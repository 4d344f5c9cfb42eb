//! Converts names, labels and annotations, and drops the metadata that is specific to the stored
//! source object.

use plimsoll_api::{NAME_LABEL, TENANT_LABEL};
use serde_json::{Value, json};

use super::field::Field;
use super::{CAPSULE, INDITEX, labels};

const SERVER_SET_FIELDS: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];
pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// A converted object with these keys would appear to belong to a release that does not list it,
/// and could be pruned.
const DEPLOYMENT_TOOL_KEY_PREFIXES: [&str; 7] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
];
const TRIGGER_ANNOTATIONS: [&str; 3] = [
    "projectcapsule.dev/release",
    "projectcapsule.dev/replication-trigger",
    "reconcile.projectcapsule.dev/requestedAt",
];

/// Whether an `ownerReferences` entry names an object of Capsule or Inditex.
pub(crate) fn is_foreign_owner(owner: &Value) -> bool {
    let group = owner["apiVersion"].as_str().and_then(|text| text.split_once('/'));
    matches!(group, Some((CAPSULE | INDITEX, _)))
}

/// Whether Capsule generated the object from another one, which has all the information to convert.
pub(super) fn is_derived(root: &Field) -> bool {
    let object = root.peek();
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    match object["kind"].as_str() {
        Some("QuantityLedger") => true,
        Some("RuleStatus" | "GlobalResourceQuota") => {
            owners.any(|owner| owner["controller"] == true && is_foreign_owner(owner))
        }
        _ => false,
    }
}

fn skip_server_metadata(metadata: &Field) {
    SERVER_SET_FIELDS.iter().for_each(|key| metadata.get(key).skip());
    metadata.get("annotations").get(LAST_APPLIED).skip();
    let owners = metadata.get("ownerReferences").items();
    owners.iter().filter(|owner| is_foreign_owner(owner.peek())).for_each(Field::skip);
}

pub(super) fn convert_policy_metadata(root: &Field, kind: &str, is_namespaced: bool) -> Value {
    let metadata = root.get("metadata");
    skip_server_metadata(&metadata);
    for finalizer in metadata.get("finalizers").items() {
        let name = finalizer.peek().as_str().unwrap_or_default();
        if is_capsule_name(name) || name.contains("overcommit") {
            finalizer.skip();
        }
    }
    let mut result = json!({});
    for key in ["name", "generateName", "namespace"] {
        let text = metadata.get(key).read_string().filter(|_| key != "namespace" || is_namespaced);
        text.into_iter().for_each(|text| result[key] = text.into());
    }
    if result["name"].is_null() && result["generateName"].is_null() {
        metadata.get("name").report_invalid("is required");
    }
    let is_stored = metadata.get("uid").exists();
    for map in ["labels", "annotations"] {
        for (key, entry) in metadata.get(map).entries().filter(|(_, entry)| entry.is_unused()) {
            if labels::OWNERSHIP_LABELS.contains(&key) {
                entry.skip();
            } else if TRIGGER_ANNOTATIONS.contains(&key) {
                entry.drop_with_note("left out, as it asks Capsule to do something once");
            } else if is_stored
                && DEPLOYMENT_TOOL_KEY_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
            {
                entry.drop_with_note(
                    "left out, so that the tool that deployed the source does not prune the converted object",
                );
            } else if map == "annotations" && key.contains("capsule.clastix.io/") {
                entry.drop_as_loss("Plimsoll does not read this annotation");
            } else {
                let names_tenant = kind == "TenantOwner" && key == labels::OWNED_BY_TENANT;
                result[map][if names_tenant { TENANT_LABEL } else { key }] = entry.copy_value();
            }
        }
    }
    if kind == "Tenant" && result["name"].is_string() {
        // Capsule sets this label, and replications select Tenants by it.
        result["labels"][NAME_LABEL] = result["name"].clone();
    }
    result
}

/// Whether the name of a finalizer or a webhook is in one of Capsule's domains.
pub fn is_capsule_name(name: &str) -> bool {
    name.contains("projectcapsule.dev") || name.contains(CAPSULE)
}

/// A namespace keeps Capsule's labels beside Plimsoll's, and loses the owner reference to its
/// Tenant.
pub(super) fn convert_namespace(root: &Field) -> Value {
    let metadata = root.get("metadata");
    skip_server_metadata(&metadata);
    root.get("status").skip();
    let mut result = json!({});
    for (key, field) in metadata.entries().filter(|(_, field)| field.is_unused()) {
        match key {
            "annotations" => {
                for (name, entry) in field.entries().filter(|(_, entry)| entry.is_unused()) {
                    result[key][name] = entry.copy_value();
                }
            }
            "ownerReferences" => {
                for owner in field.items().iter().filter(|owner| owner.is_unused()) {
                    super::push_item(&mut result[key], owner.copy_value());
                }
            }
            _ => result[key] = field.copy_value(),
        }
    }
    for (old, new) in labels::NAMESPACE_LABEL_RENAMES {
        if let Some(value) = result["labels"].get(old).cloned() {
            result["labels"][new] = value;
        }
    }
    let mut namespace = json!({"metadata": result});
    for (key, field) in root.entries().filter(|(key, it)| *key != "metadata" && it.is_unused()) {
        namespace[key] = field.copy_value();
    }
    namespace
}
