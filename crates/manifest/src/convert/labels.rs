//! Capsule's labels, and the selectors that use them.

use plimsoll_api::{CORDONED_LABEL, TENANT_LABEL};
use serde_json::{Value, json};

use super::field::Field;
use super::{list_items_mut, push_item};

/// On the namespaces of a Tenant.
pub(crate) const TENANT: &str = "capsule.clastix.io/tenant";
/// On a TenantOwner of a Tenant, and on every object in its namespaces.
pub(super) const OWNED_BY_TENANT: &str = "projectcapsule.dev/tenant";
pub(crate) const CORDONED: &str = "projectcapsule.dev/cordoned";

pub(super) const NAMESPACE_LABEL_RENAMES: [(&str, &str); 2] =
    [(TENANT, TENANT_LABEL), (CORDONED, CORDONED_LABEL)];
/// The labels on the objects that Capsule creates.
pub(super) const OWNERSHIP_LABELS: [&str; 4] = [
    "capsule.clastix.io/managed-by",
    "capsule.clastix.io/resources",
    "projectcapsule.dev/created-by",
    "projectcapsule.dev/managed-by",
];

pub(super) fn rename_in_selector(selector: &mut Value, renames: &[(&str, &str)]) {
    for &(old, new) in renames {
        for term in list_items_mut(selector, "/matchExpressions").filter(|term| term["key"] == old)
        {
            term["key"] = new.into();
        }
        let Some(labels) = selector.get_mut("matchLabels").and_then(Value::as_object_mut) else {
            continue;
        };
        let Some(value) = labels.remove(old) else { continue };
        if labels.contains_key(new) {
            let term = json!({"key": new, "operator": "In", "values": [value]});
            push_item(&mut selector["matchExpressions"], term);
        } else {
            labels.insert(new.into(), value);
        }
    }
}

/// Recurses into `value`, since NetworkPolicies and other raw items select namespaces too.
pub(super) fn rename_in_namespace_selectors(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                match key.as_str() {
                    "namespaceSelector" => rename_in_selector(field, &NAMESPACE_LABEL_RENAMES),
                    _ => rename_in_namespace_selectors(field),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(rename_in_namespace_selectors),
        _ => {}
    }
}

/// Reports a `field` that refers to a label, annotation or kind that is removed with Capsule.
/// Namespaces keep [`TENANT`], and selectors of [`CORDONED`] are renamed.
pub(super) fn report_capsule_dependency(field: &Field) {
    report_capsule_dependency_in(field, field.peek());
}

/// Like [`report_capsule_dependency`], for the `value` that `field` was converted to.
pub(super) fn report_capsule_dependency_in(field: &Field, value: &Value) {
    let mut value = value.clone();
    rename_in_selector(&mut value, &NAMESPACE_LABEL_RENAMES);
    rename_in_namespace_selectors(&mut value);
    let text = value.to_string();
    let mut words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"./-_".contains(it));
    let is_capsule_key = |word: &&str| {
        ["capsule.clastix.io/", "projectcapsule.dev/"].iter().any(|domain| word.contains(domain))
            && !word.ends_with(TENANT)
            && !word.starts_with("//")
    };
    if let Some(word) = words.find(is_capsule_key) {
        let name = word.split_once("/v1").map_or(word, |(group, _)| group);
        field.report_loss(format!("is kept, but relies on {name}, which goes with Capsule"));
    }
}

/// The label by which an object of `kind` belongs to a Tenant in Capsule. On other kinds, Plimsoll's
/// label would mark the object as one that the Tenant's controller manages and prunes.
pub(super) fn get_membership_label(kind: &Value) -> Option<&'static str> {
    match kind.as_str()? {
        "TenantOwner" => Some(OWNED_BY_TENANT),
        "Namespace" => Some(TENANT),
        _ => None,
    }
}
