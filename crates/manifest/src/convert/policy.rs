//! Selects the converter for the kind of a policy.

use serde_json::Value;

use super::field::Field;
use super::json::build_object;
use super::{CAPSULE, INDITEX, Schema, Settings, metadata, quotas, replication, settings, tenant};

/// Each kind follows the kinds that it depends on.
pub(super) const APPLY_ORDER: [&str; 12] = [
    "PlimsollConfiguration",
    "OvercommitClass",
    "TenantOwner",
    "Tenant",
    "Namespace",
    "GlobalResourceQuota",
    "GlobalCustomQuota",
    "CustomQuota",
    "ResourcePool",
    "ResourcePoolClaim",
    "GlobalTenantResource",
    "TenantResource",
];

/// Converts an object whose kind has the same name in Plimsoll. `root` may be a replication's raw
/// item.
pub(super) fn convert_policy(root: &Field, settings: &Settings) -> Option<Value> {
    let (api_version, kind) =
        (root.get("apiVersion").read_string()?, root.get("kind").read_string()?);
    if metadata::is_derived(root) {
        root.skip();
        return None;
    }
    let convert_spec: fn(&Field, Schema, &Settings) -> Option<Value> =
        match (api_version.split_once('/')?, kind) {
            ((CAPSULE, "v1beta1" | "v1beta2"), "Tenant") => tenant::convert_tenant,
            ((CAPSULE, "v1beta2"), "TenantOwner") => tenant::convert_owner,
            ((CAPSULE, "v1beta2"), "GlobalResourceQuota") => quotas::convert_global_quota,
            ((CAPSULE, "v1beta2"), "ResourcePool") => quotas::convert_pool,
            ((CAPSULE, "v1beta2"), "ResourcePoolClaim") => quotas::convert_claim,
            ((CAPSULE, "v1beta2"), "CustomQuota" | "GlobalCustomQuota") => {
                quotas::convert_custom_quota
            }
            ((CAPSULE, "v1beta2"), "TenantResource" | "GlobalTenantResource") => {
                |root, schema, settings| {
                    replication::convert_replication(root, schema, settings, &|item| {
                        convert_policy(item, settings)
                    })
                }
            }
            ((INDITEX, "v1alphav1"), "OvercommitClass") => settings::convert_class,
            _ => {
                root.drop_as_loss(
                    match APPLY_ORDER
                        .iter()
                        .find(|it| **it != kind && it.eq_ignore_ascii_case(kind))
                    {
                        Some(expected) => {
                            format!("kinds are case-sensitive: write {expected}, not {kind}")
                        }
                        None => {
                            format!("Plimsoll has no counterpart to this kind of {api_version}")
                        }
                    },
                );
                return None;
            }
        };
    if root.get("metadata").get("deletionTimestamp").exists() {
        root.drop_with_note("left out, as it is being deleted");
        return None;
    }
    let schema = Schema::for_kind(kind);
    let spec = convert_spec(root, schema.get("spec"), settings)?;
    root.get("status").skip();
    Some(build_object(
        kind,
        metadata::convert_policy_metadata(root, kind, schema.is_namespaced()),
        spec,
    ))
}
