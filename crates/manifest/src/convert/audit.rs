//! Restricts the output to policies that only warn, for running beside the old operator.
//!
//! Admission guards a Tenant's namespaces in every mode. So in Audit mode no namespace joins a
//! Tenant: selectors use Capsule's label, and each Tenant budget becomes a separate quota.

use plimsoll_api::Mode;
use serde_json::{Value, json};

use super::field::Field;
use super::{Schema, build_object, labels, list_items_mut, push_item};
use crate::Manifest;

/// The label on the quotas that replace a Tenant's budgets. Its value is the Tenant's name.
pub(super) const AUDIT_OF_LABEL: &str = "plimsoll.dev/audit-of";

/// Always sets `spec.mode`, so that applying one import over another changes the mode.
pub(super) fn set_mode(root: &Field, object: &mut Value, mode: Mode) {
    let kind = object["kind"].as_str().unwrap_or_default();
    if mode == Mode::Audit && matches!(kind, "Tenant" | "TenantOwner" | "Namespace") {
        root.report_note(
            "an audit has only the shared budgets of Tenants, and leaves the rest to Capsule",
        );
    }
    if Schema::for_kind(kind).get("spec").get("mode").exists() {
        object["spec"]["mode"] = json!(mode);
    }
}

pub(super) fn restrict_to_audit(objects: &mut Vec<Manifest>) {
    objects.retain(|manifest| !matches!(manifest.kind(), "TenantOwner" | "Namespace"));
    let tenants = objects.iter().filter(|manifest| manifest.kind() == "Tenant");
    let budgets: Vec<_> = tenants.flat_map(convert_budgets_to_quotas).collect();
    objects.extend(budgets);
    let reverse_renames = labels::NAMESPACE_LABEL_RENAMES.map(|(old, new)| (new, old));
    for manifest in objects {
        let kind = manifest.kind().to_owned();
        let spec = &mut manifest.object["spec"];
        match kind.as_str() {
            // An empty spec lets namespaces be labelled, and a rollback removes the objects that
            // the Tenant created.
            "Tenant" => *spec = json!({"mode": Mode::Audit}),
            "GlobalTenantResource" | "TenantResource" => spec["pruningOnDelete"] = false.into(),
            "PlimsollConfiguration" => {
                let label = spec["overcommit"]["classLabel"].take();
                let retained = [
                    (
                        "overcommit",
                        if label.is_null() { label } else { json!({"classLabel": label}) },
                    ),
                    ("impersonation", spec["impersonation"].take()),
                ];
                *spec = retained.into_iter().filter(|(_, value)| !value.is_null()).collect();
            }
            _ => {}
        }
        for list in ["/namespaceSelectors", "/selectors"] {
            list_items_mut(spec, list)
                .for_each(|selector| labels::rename_in_selector(selector, &reverse_renames));
        }
    }
}

fn convert_budgets_to_quotas(tenant: &Manifest) -> Vec<Manifest> {
    let (name, mut rules) = (tenant.name(), tenant.object["spec"]["rules"].clone());
    let mut quotas = Vec::new();
    for rule in list_items_mut(&mut rules, "") {
        let mut selector = rule["namespaceSelector"].take();
        let membership_term = json!({"key": labels::TENANT, "operator": "In", "values": [name]});
        push_item(&mut selector["matchExpressions"], membership_term);
        for quota in list_items_mut(rule, "/quota").filter_map(Value::as_object_mut) {
            let entry = quota.remove("name").unwrap_or_default();
            let entry = entry.as_str().unwrap_or_default();
            // Tenant and budget names have no dots, so this name cannot collide with a Tenant's
            // quota.
            let metadata =
                json!({"name": format!("{name}.{entry}"), "labels": {AUDIT_OF_LABEL: name}});
            let spec =
                json!({"mode": Mode::Audit, "namespaceSelectors": [selector], "quota": quota});
            quotas.push(tenant.with_object(build_object("GlobalResourceQuota", metadata, spec)));
        }
    }
    quotas
}
