//! Provisions one namespace for its Tenant, or removes what a former Tenant left in it.

use std::sync::Arc;
use std::time::Instant;

use plimsoll_policy::tenant::{
    DesiredObject, ManagedKind, MetadataTarget, Namespace, ObservedObject, ProvisioningState,
    ResolvedTenant,
};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::{ApiError, PatchType};
use plimsoll_runtime::throttled_log::log_failure;
use serde::de::IgnoredAny;
use serde_json::json;

use super::metadata_propagation;
use super::state::{NamespaceState, ReconcileOutcome, TenantController};
use super::stores::{StoredNamespace, delete_object, run_writes};
use crate::features::tenant::cache::snapshot::TenantSnapshot;
use crate::features::tenant::metrics::ReconcileScope;

const NAMESPACED_KINDS: [ManagedKind; 4] = [
    ManagedKind::RoleBinding,
    ManagedKind::LimitRange,
    ManagedKind::NetworkPolicy,
    ManagedKind::ResourceQuota,
];

struct NamespaceReconciler<'a> {
    controller: &'a TenantController,
    snapshot: &'a TenantSnapshot,
    name: &'a str,
}

/// Returns false if the reconcile must be retried.
pub(super) async fn reconcile(controller: &TenantController, name: Name) -> bool {
    let Some(snapshot) = &controller.get_active_snapshot() else { return true };
    controller.count_reconcile(ReconcileScope::Namespace);
    let reconciler = NamespaceReconciler { controller, snapshot, name: &name };
    let stored = controller.namespaces.read().get("", &name).cloned();
    let namespace = stored.as_ref().map(|stored| &stored.namespace);
    let Some((namespace, resolved_tenant)) = namespace
        .and_then(|it| Some((it, snapshot.registry.find_namespace_tenant(&name, &it.meta)?)))
    else {
        controller.outcomes.lock().remove(&name);
        let result = reconciler.clean_up_namespace(namespace).await;
        if let Some(error) = result.as_ref().err().filter(|error| error.is_permanent()) {
            log_failure("failed to remove a former Tenant's objects from a namespace", error);
        }
        return result.unwrap_or(false);
    };
    let state = match reconciler.provision_namespace(namespace, resolved_tenant).await {
        Ok(state) => state,
        Err(error) if error.is_permanent() => NamespaceState::Failed(error.to_string()),
        Err(_) => NamespaceState::Retrying,
    };
    let previous = controller.outcomes.lock().insert(
        name.clone(),
        ReconcileOutcome { resolved_tenant: resolved_tenant.clone(), state: state.clone() },
    );
    if previous
        .is_none_or(|it| it.state != state || !Arc::ptr_eq(&it.resolved_tenant, resolved_tenant))
    {
        controller.status_queue.add(&resolved_tenant.tenant.name);
        if matches!(state, NamespaceState::Done | NamespaceState::AwaitsQuotas) {
            *controller.last_progress_at.lock() = Some(Instant::now());
        }
        if let NamespaceState::Failed(reason) = &state {
            log_failure("failed to provision a Tenant's namespace", reason);
            controller.cache.emit_warning(
                &resolved_tenant.tenant,
                "WriteFailed",
                format!("in namespace {name}: {reason}"),
            );
        }
    }
    !matches!(state, NamespaceState::Failed(_) | NamespaceState::Retrying)
}

impl NamespaceReconciler<'_> {
    /// Returns the objects that have `TENANT_LABEL` and satisfy `predicate`.
    fn list_managed_objects(
        &self,
        predicate: impl Fn(ManagedKind, &ObservedObject) -> bool,
    ) -> Vec<(ManagedKind, Arc<ObservedObject>)> {
        let list_kind = |kind| {
            self.controller
                .stores
                .list_in_namespace(kind, self.name)
                .into_iter()
                .map(move |it| (kind, it))
        };
        NAMESPACED_KINDS
            .into_iter()
            .flat_map(list_kind)
            .filter(|(kind, it)| it.tenant.is_some() && predicate(*kind, it))
            .collect()
    }

    async fn prune(
        &self,
        objects: Vec<(ManagedKind, Arc<ObservedObject>)>,
    ) -> Result<(), ApiError> {
        let client = &self.controller.client;
        run_writes(Vec::from_iter(
            objects
                .iter()
                .map(|(kind, observed)| delete_object(client, *kind, self.name, observed)),
        ))
        .await
    }

    async fn provision_namespace(
        &self,
        namespace: &Namespace,
        resolved_tenant: &ResolvedTenant,
    ) -> Result<NamespaceState, ApiError> {
        let (TenantController { cache, client, stores, .. }, tenant) =
            (self.controller, &resolved_tenant.tenant);
        let is_registered = || cache.is_tenant_registered(self.snapshot, &tenant.name);
        let has_access = || {
            !self
                .list_managed_objects(|kind, it| {
                    kind == ManagedKind::RoleBinding && it.tenant.as_deref() == Some(&tenant.name)
                })
                .is_empty()
        };
        // Owners get their first RoleBinding only once the webhooks are registered. Revocation does
        // not wait.
        let may_grant = is_registered() || has_access();
        let stored = |desired: &DesiredObject| stores.get(desired.kind, self.name, &desired.name);
        let is_terminating = namespace.is_terminating() || tenant.is_terminating;
        // The replica that admitted an owner's namespace creates its first RoleBindings. The next
        // reconcile creates any that are missing.
        let is_outdated = |kind, observed: &ObservedObject| {
            kind == ManagedKind::RoleBinding
                && !resolved_tenant.bindings.iter().any(|it| it.name == observed.name)
        };
        let defers_bindings = namespace.is_created_by_owner()
            && self.list_managed_objects(is_outdated).is_empty()
            && !self.controller.outcomes.lock().contains_key(self.name)
            && resolved_tenant.bindings.iter().any(|it| stored(it).is_none());
        let may_create = !is_terminating && !defers_bindings;
        let bindings = resolved_tenant
            .bindings
            .iter()
            .filter(|it| may_grant && (may_create || stored(it).is_some()));
        let policies = tenant.policies.iter().filter(|_| !namespace.is_terminating());
        let writes = bindings.chain(policies).map(|it| stores.apply(client, self.name, tenant, it));
        let writes = Vec::from_iter(writes);
        let applied = run_writes(writes).await;

        // An obsolete policy is deleted only once all current policies are enforced.
        let is_enforced = |it: &DesiredObject| {
            stored(it).is_some_and(|observed| observed.is_counted && it.matches(tenant, &observed))
        };
        let are_policies_enforced =
            tenant.errors.is_empty() && tenant.policies.iter().all(is_enforced);
        let is_listed = |list: &[DesiredObject], kind, observed: &ObservedObject| {
            list.iter().any(|it| it.kind == kind && it.name == observed.name)
        };
        let obsolete = self.list_managed_objects(|kind, observed| match kind {
            ManagedKind::RoleBinding => {
                !may_grant || !is_listed(&resolved_tenant.bindings, kind, observed)
            }
            _ => are_policies_enforced && !is_listed(&tenant.policies, kind, observed),
        });
        let pruned = self.prune(obsolete).await;
        if namespace.is_terminating() {
            return applied.and(pruned).map(|()| NamespaceState::Done);
        }

        let has_budgets = tenant.budgets.iter().all(|(_, desired)| {
            let observed = stores.get(desired.kind, "", &desired.name);
            observed.is_some_and(|observed| {
                observed.is_counted && observed.get_owning_tenant() == Some(&tenant.name)
            })
        });
        let build_desired = |has_policies| {
            let with_metadata = namespace.build_desired_metadata(
                Some(tenant),
                self.get_provisioning_state(namespace, has_policies),
            );
            self.snapshot.registry.add_constraints(tenant, with_metadata)
        };
        let has_policies = are_policies_enforced
            && has_budgets
            && may_grant
            && !tenant.needs_pod_security_label(&build_desired(false));
        let patched = self.patch_namespace(namespace, &build_desired(has_policies)).await;
        applied.and(pruned).and(patched)?;
        if !may_grant || defers_bindings {
            // A registration change enqueues only namespaces that are already in `AwaitsWebhooks`,
            // so retry if it happened during this reconcile.
            return Ok(if is_registered() {
                NamespaceState::Retrying
            } else {
                NamespaceState::AwaitsWebhooks
            });
        }
        Ok(if has_policies { NamespaceState::Done } else { NamespaceState::AwaitsQuotas })
    }

    fn get_provisioning_state(
        &self,
        namespace: &Namespace,
        has_policies: bool,
    ) -> ProvisioningState {
        let has_propagated_metadata = MetadataTarget::ALL.map(|it| {
            it.is_recorded_in(&namespace.meta)
                && metadata_propagation::may_have_managed_keys(self.controller, it, self.name)
        });
        ProvisioningState { has_policies, has_propagated_metadata }
    }

    /// Returns the objects to delete from a namespace that has no Tenant, and its desired metadata.
    fn plan_cleanup(
        &self,
        namespace: &Namespace,
    ) -> (Vec<(ManagedKind, Arc<ObservedObject>)>, Namespace) {
        // If the namespace still has the label of a deleted Tenant, only access is revoked.
        let former_tenant =
            namespace.tenant().filter(|_| !self.snapshot.registry.settings.is_exempt(self.name));
        let objects = self.list_managed_objects(|kind, observed| {
            kind.is_deleted_with_tenant() || observed.tenant.as_deref() != former_tenant
        });
        match former_tenant.is_some() && !namespace.has_other_tenant_metadata() {
            true => (objects, namespace.clone()),
            false => (
                objects,
                namespace
                    .build_desired_metadata(None, self.get_provisioning_state(namespace, false)),
            ),
        }
    }

    /// Returns false if a live read shows that the namespace has a Tenant.
    async fn clean_up_namespace(&self, cached: Option<&Namespace>) -> Result<bool, ApiError> {
        let empty_namespace = Namespace::default();
        let (objects, desired) = self.plan_cleanup(cached.unwrap_or(&empty_namespace));
        if objects.is_empty() && desired == *cached.unwrap_or(&empty_namespace) {
            return Ok(true);
        }
        // Reads live, since a stale cache could delete the policies of a Tenant's namespace.
        let live = self.controller.client.get(&StoredNamespace::get_endpoint(), self.name).await?;
        let Some(StoredNamespace { metadata: namespace, .. }) = live else { return Ok(true) };
        if self.snapshot.registry.find_namespace_tenant(self.name, &namespace.meta).is_some() {
            return Ok(false);
        }
        let (objects, desired) = self.plan_cleanup(&namespace);
        let pruned = self.prune(objects).await;
        pruned.and(self.patch_namespace(&namespace, &desired).await).map(|()| true)
    }

    async fn patch_namespace(
        &self,
        stored: &Namespace,
        desired: &Namespace,
    ) -> Result<(), ApiError> {
        let mut metadata = stored.build_merge_patch(desired);
        if metadata.is_empty() {
            return Ok(());
        }
        metadata.insert("resourceVersion".into(), json!(stored.resource_version));
        let (endpoint, patch) = (StoredNamespace::get_endpoint(), json!({"metadata": metadata}));
        let client = &self.controller.client;
        client.patch(&endpoint, self.name, PatchType::Merge, &patch).await.map(|IgnoredAny| ())
    }
}
