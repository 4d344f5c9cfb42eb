//! Reconciles the ClusterRoles that let owners write their namespaces.
//!
//! RoleBindings outlive an uninstall, so these roles must not be recreated before the webhooks are
//! registered. The chart's ClusterRoleBinding owns them, so they are deleted when tenancy is
//! disabled.

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use plimsoll_api::MANAGED_BY_LABEL;
use plimsoll_policy::tenant::CREATOR_ROLE;
use plimsoll_runtime::client::{ApiError, PatchType, ResourceEndpoint};
use plimsoll_runtime::controller::managed_object::{
    ManagedObject, ManagedObjectWriter, prune_object,
};
use plimsoll_runtime::informer::store::Store;
use plimsoll_runtime::throttled_log::log_failure;
use serde_json::json;

use super::state::{Operation, TenantController};
use super::stores::StoredRole;
use crate::features::tenant::cache::snapshot::TenantSnapshot;
use crate::features::tenant::rbac::{OWNER_ROLES, build_owner_rules};
use crate::ownership::build_owner_reference;

fn get_owner_uid(controller: &TenantController) -> Option<String> {
    controller.cache.get_creator_binding().map(|it| it.uid.clone())
}

pub(super) fn are_up_to_date(controller: &TenantController) -> bool {
    let mut roles = controller.roles.iter().zip(OWNER_ROLES);
    get_owner_uid(controller).is_some_and(|owner| {
        roles.all(|(store, name)| {
            store.read().get("", name).is_some_and(|it| StoredRole::matches_desired(it, &owner))
        })
    })
}

pub(super) fn needs_reconcile(controller: &TenantController) -> bool {
    match controller.cache.is_suspended() {
        true => controller.roles.iter().any(|store| store.read().iter().next().is_some()),
        false => !are_up_to_date(controller),
    }
}

/// Returns false if the reconcile must be retried.
pub(super) async fn reconcile(controller: &TenantController, snapshot: &TenantSnapshot) -> bool {
    let mut result = Ok(());
    for (store, name) in controller.roles.iter().zip(OWNER_ROLES) {
        result = result.and(reconcile_role(controller, snapshot, store, name).await);
    }
    let failure = result.as_ref().err().filter(|error| error.is_permanent());
    failure.inspect(|error| log_failure("failed to write the owners' ClusterRoles", error));
    let failure = failure.map(|error| format!("cannot write the roles of owners: {error}"));
    controller.record_failure("", Operation::WriteOwnerRoles, failure);
    result.is_ok()
}

async fn reconcile_role(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
    store: &Store<StoredRole>,
    name: &str,
) -> Result<(), ApiError> {
    let (client, cache) = (&controller.client, &controller.cache);
    let (resource, stored) =
        (ResourceEndpoint::for_type::<ClusterRole>(), store.read().get("", name).cloned());
    if let Some(stored) = stored.as_ref().filter(|_| cache.is_suspended()) {
        return prune_object(client, &resource, StoredRole::identity(stored)).await;
    }
    let may_write = store.read().has_synced() && cache.is_registered(snapshot.activated_at);
    let Some(owner) = get_owner_uid(controller).filter(|_| may_write) else { return Ok(()) };
    let manifest = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {
            "name": name,
            "labels": {(MANAGED_BY_LABEL.0): MANAGED_BY_LABEL.1},
            "ownerReferences": [build_owner_reference::<ClusterRoleBinding>(CREATOR_ROLE, &owner)],
        },
        "rules": build_owner_rules(name),
    });
    if stored.is_none() {
        // Unlike a create, an apply can be restricted to one name by RBAC.
        let response = client.patch(&resource, name, PatchType::Apply, &manifest).await;
        return response.map(|response| drop(store.upsert_from_response(response)));
    }
    ManagedObjectWriter { client, resource, store }
        .apply(name, stored.as_deref(), &owner, manifest)
        .await
}
