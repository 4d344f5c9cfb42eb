//! Builds the manifest of a Tenant's managed object, and compares it with the stored object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use plimsoll_api::{MANAGED_BY_LABEL, TENANT_LABEL};
use serde_json::{Value, json};

use super::{DesiredObject, LabelsAndAnnotations, ManagedKind, ObservedObject, Tenant};

impl DesiredObject {
    pub fn build_manifest(&self, tenant: &Tenant) -> Value {
        let (mut manifest, mut meta) = (self.parse_fields(), self.meta.clone());
        meta.labels.set(TENANT_LABEL, Some(&tenant.name));
        meta.labels
            .extend((!meta.labels.contains_key(MANAGED_BY_LABEL.0)).then_some(MANAGED_BY_LABEL));
        let (group, version, _) = self.kind.group_version_plural();
        manifest["apiVersion"] = format!("{group}/{version}").trim_start_matches('/').into();
        manifest["kind"] = self.kind.kind().into();
        manifest["metadata"] = json!({"name": self.name, "labels": meta.labels});
        if !meta.annotations.is_empty() {
            manifest["metadata"]["annotations"] = json!(meta.annotations);
        }
        if self.kind.is_deleted_with_tenant() {
            let owner = OwnerReference { controller: Some(true), ..tenant.build_owner_reference() };
            manifest["metadata"]["ownerReferences"] = json!([owner]);
        } else {
            // In a merge patch, the empty list removes any owner whose deletion would delete the
            // limit.
            manifest["metadata"]["ownerReferences"] = json!([]);
        }
        manifest
    }

    pub fn matches(&self, tenant: &Tenant, observed: &ObservedObject) -> bool {
        self.content_hash == observed.content_hash && self.matches_metadata(tenant, observed)
    }

    pub fn matches_metadata(&self, tenant: &Tenant, observed: &ObservedObject) -> bool {
        let empty = LabelsAndAnnotations::default();
        let actual = observed.meta.as_deref().unwrap_or(&empty);
        let mut maps = self.meta.maps().into_iter().zip(actual.maps());
        observed.tenant.as_deref() == Some(&tenant.name)
            && observed.owner.as_ref().map(|it| &*it.1)
                == self.kind.is_deleted_with_tenant().then_some(&tenant.uid)
            && (self.kind != ManagedKind::GlobalResourceQuota || observed.is_managed)
            && maps.all(|(desired, actual)| {
                desired.iter().all(|(key, value)| match actual.get(key) {
                    Some(actual) => actual == value,
                    None => (key, value) == MANAGED_BY_LABEL,
                })
            })
    }
}
