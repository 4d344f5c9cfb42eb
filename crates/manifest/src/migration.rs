//! The patches that migrate a cluster's objects from Capsule, or undo the migration.
//!
//! Each is a JSON Patch with `test` operations, so it fails on a different cluster or object.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use plimsoll_api::{CORDONED_LABEL, PROMOTE_LABEL, TENANT_LABEL};
use serde_json::{Value, json};

use crate::Manifest;
use crate::convert::{CAPSULE, is_capsule_name, is_foreign_owner, labels};

/// With the value `true`, makes a service account an owner in Capsule.
pub const CAPSULE_PROMOTE_LABEL: &str = "owner.projectcapsule.dev/promote";

#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    /// As in a kubectl command, such as `namespaces` or `networkpolicies.networking.k8s.io`.
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
    pub is_for_status: bool,
    pub operations: Vec<Value>,
}

/// Collects the operations for one object. Only the object's metadata is read.
struct PatchBuilder<'a> {
    metadata: &'a Value,
    operations: Vec<Value>,
}

impl<'a> PatchBuilder<'a> {
    fn new(object: &'a Value) -> Self {
        Self { metadata: &object["metadata"], operations: Vec::new() }
    }

    fn set_label(&mut self, key: &str, value: &str) {
        if self.metadata["labels"][key] != value {
            let path = format!("/metadata/labels/{}", key.replace('/', "~1"));
            self.operations.push(json!({"op": "add", "path": path, "value": value}));
        }
    }

    /// Removes items from the metadata field `list`. `identity_pointer` selects the value that the
    /// `test` operation compares.
    fn remove_items(
        &mut self,
        list: &str,
        identity_pointer: &str,
        should_remove: impl Fn(&Value) -> bool,
    ) {
        let items = self.metadata[list].as_array().map_or(&[][..], Vec::as_slice);
        let removed: Vec<_> =
            items.iter().enumerate().filter(|(_, it)| should_remove(it)).collect();
        for &(index, item) in removed.iter().rev() {
            let (path, value) =
                (format!("/metadata/{list}/{index}"), item.pointer(identity_pointer));
            self.operations.extend([
                json!({"op": "test", "path": format!("{path}{identity_pointer}"), "value": value}),
                json!({"op": "remove", "path": path}),
            ]);
        }
        // The API server treats an empty `managedFields` as no change, and `[{}]` as a reset.
        if list == "managedFields" && !items.is_empty() && removed.len() == items.len() {
            self.operations
                .push(json!({"op": "add", "path": "/metadata/managedFields", "value": [{}]}));
        }
    }

    fn build(mut self, resource: &str) -> Option<Patch> {
        if self.operations.is_empty() {
            return None;
        }
        let uid = &self.metadata["uid"];
        self.operations.insert(0, json!({"op": "test", "path": "/metadata/uid", "value": uid}));
        Some(Patch {
            resource: resource.into(),
            namespace: self.metadata["namespace"].as_str().map(Into::into),
            name: self.metadata["name"].as_str()?.into(),
            is_for_status: false,
            operations: self.operations,
        })
    }
}

/// Returns the name of the Capsule Tenant that owns `namespace`. Capsule's label is not trusted,
/// since anyone could have set it while Capsule was down.
pub fn get_owning_tenant(namespace: &Value) -> Option<&str> {
    let mut owners = namespace["metadata"]["ownerReferences"].as_array()?.iter();
    owners.find(|owner| is_foreign_owner(owner) && owner["kind"] == "Tenant")?["name"].as_str()
}

/// Whether `namespace` has Capsule's tenant label but belongs to no Tenant of either operator.
pub fn has_unowned_tenant_label(namespace: &Value) -> bool {
    let namespace_labels = &namespace["metadata"]["labels"];
    namespace_labels[labels::TENANT].is_string()
        && namespace_labels[TENANT_LABEL].is_null()
        && get_owning_tenant(namespace).is_none()
}

/// Capsule's Tenants, by name.
pub struct CapsuleTenants<'a>(HashMap<&'a str, &'a Value>);

impl<'a> CapsuleTenants<'a> {
    pub fn from_manifests(manifests: impl Iterator<Item = &'a Manifest>) -> Self {
        let tenants = manifests.filter(|it| it.group() == CAPSULE && it.kind() == "Tenant");
        Self(tenants.map(|tenant| (tenant.name(), &*tenant.object)).collect())
    }

    /// Adds Plimsoll's labels to a namespace of a Tenant.
    pub fn build_label_patch(&self, namespace: &Value) -> Option<Patch> {
        let tenant = get_owning_tenant(namespace).filter(|_| !is_terminating(namespace))?;
        let mut builder = PatchBuilder::new(namespace);
        builder.set_label(TENANT_LABEL, tenant);
        // The converted Tenant keeps its cordon, which a namespace label would outlast.
        let is_tenant_cordoned =
            self.0.get(tenant).is_some_and(|it| it["spec"]["cordoned"] == true);
        if builder.metadata["labels"][labels::CORDONED] == "true" && !is_tenant_cordoned {
            builder.set_label(CORDONED_LABEL, "true");
        }
        builder.build("namespaces")
    }

    /// Assigns `namespace` to the Capsule Tenant with the name of its Plimsoll Tenant.
    pub fn build_undo_patch(&self, namespace: &Value) -> Option<Patch> {
        let name = namespace["metadata"]["labels"][TENANT_LABEL].as_str()?;
        // The garbage collector would delete the namespace with a terminating Tenant.
        let tenant = self.0.get(name).filter(|tenant| !is_terminating(tenant))?;
        if get_owning_tenant(namespace).is_some() || is_terminating(namespace) {
            return None;
        }
        let mut builder = PatchBuilder::new(namespace);
        builder.set_label(labels::TENANT, name);
        let (version, uid) = (&tenant["apiVersion"], &tenant["metadata"]["uid"]);
        let owner = json!({"apiVersion": version, "kind": "Tenant", "name": name, "uid": uid});
        builder.operations.push(match builder.metadata["ownerReferences"].is_array() {
            true => json!({"op": "add", "path": "/metadata/ownerReferences/-", "value": owner}),
            false => json!({"op": "add", "path": "/metadata/ownerReferences", "value": [owner]}),
        });
        builder.build("namespaces")
    }

    /// Whether a running Capsule would remove Plimsoll's label from `namespace`.
    pub fn removes_unmanaged_labels(&self, namespace: &Value) -> bool {
        let tenant = get_owning_tenant(namespace).and_then(|name| self.0.get(name));
        tenant.is_some_and(|it| it["spec"]["namespaceOptions"]["managedMetadataOnly"] == true)
    }

    /// Promotes `account` if the status of its Capsule Tenant lists it as an owner. The account's
    /// label is not trusted, since no webhook guards it once Capsule is stopped.
    pub fn build_promotion_patch(&self, account: &Value, namespace: &Value) -> Option<Patch> {
        let tenant = self.0.get(get_owning_tenant(namespace)?)?;
        let [namespace, name] = ["namespace", "name"].map(|key| account["metadata"][key].as_str());
        let subject = format!("system:serviceaccount:{}:{}", namespace?, name?);
        tenant["status"]["owners"].as_array()?.iter().find(|owner| owner["name"] == subject)?;
        let mut builder = PatchBuilder::new(account);
        builder.set_label(PROMOTE_LABEL, "true");
        builder.build("serviceaccounts")
    }

    /// Whether `namespace` is in a Plimsoll Tenant that has no live counterpart in Capsule.
    pub fn lacks_tenant_of(&self, namespace: &Value) -> bool {
        let name = namespace["metadata"]["labels"][TENANT_LABEL].as_str();
        name.is_some_and(|name| self.0.get(name).is_none_or(|tenant| is_terminating(tenant)))
    }
}

fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// Removes the owner reference by which `namespace` would be deleted with its Capsule Tenant.
pub fn build_detach_patch(namespace: &Value) -> Option<Patch> {
    let mut builder = PatchBuilder::new(namespace);
    builder.remove_items("ownerReferences", "/uid", |owner| {
        is_foreign_owner(owner) && owner["kind"] == "Tenant"
    });
    builder.build("namespaces").filter(|_| !is_terminating(namespace))
}

/// Returns the kinds that Capsule's replications have created objects of, by API version.
pub fn list_replicated_kinds<'a>(
    manifests: impl Iterator<Item = &'a Manifest>,
) -> BTreeMap<String, BTreeSet<String>> {
    let mut kinds = BTreeMap::<_, BTreeSet<_>>::new();
    let items = manifests.filter_map(|it| it.object["status"]["processedItems"].as_array());
    for item in items.flatten() {
        match ["group", "version", "kind"].map(|key| item[key].as_str().unwrap_or_default()) {
            // Objects of Capsule's own kinds are removed with Capsule.
            [CAPSULE, ..] | [_, "", _] => false,
            ["", version, kind] => kinds.entry(version.into()).or_default().insert(kind.into()),
            [group, version, kind] => {
                kinds.entry(format!("{group}/{version}")).or_default().insert(kind.into())
            }
        };
    }
    kinds
}

/// Removes the owner reference and the field managers of Capsule's replication from `object`.
/// Plimsoll's replication could otherwise never change those fields.
pub fn build_release_patch(resource: &str, object: &Value) -> Option<Patch> {
    let mut builder = PatchBuilder::new(object);
    // Plimsoll has already recreated the objects that a Tenant or pool owns, so those are deleted
    // with their owner.
    builder.remove_items("ownerReferences", "/uid", |owner| {
        is_foreign_owner(owner) && owner["kind"] == "GlobalTenantResource"
    });
    builder.remove_items("managedFields", "/manager", |entry| {
        // Capsule names a manager `HASH/NAMESPACE/TENANT/ITEM/`.
        let name = entry["manager"].as_str().unwrap_or_default();
        entry["operation"] == "Apply" && name.ends_with('/') && name.matches('/').count() >= 4
    });
    builder.build(resource)
}

/// Makes a Capsule object safe to delete. A Tenant's `status.spaces` is removed, since a restarted
/// Capsule would delete those namespaces regardless of their owner.
pub fn build_safe_deletion_patches(resource: &str, object: &Value) -> impl Iterator<Item = Patch> {
    let mut status = PatchBuilder::new(object);
    if object["kind"] == "Tenant" && object["status"]["spaces"].get(0).is_some() {
        status.operations.push(json!({"op": "remove", "path": "/status/spaces"}));
    }
    let status = status.build(resource).map(|patch| Patch { is_for_status: true, ..patch });
    let mut builder = PatchBuilder::new(object);
    builder.remove_items("finalizers", "", |name| name.as_str().is_some_and(is_capsule_name));
    status.into_iter().chain(builder.build(resource))
}
