//! Reconciles the subjects of the ClusterRoleBinding that lets owners create namespaces.
//!
//! The chart creates the binding and its role, so both are deleted when tenancy is disabled or
//! Plimsoll is uninstalled. The namespace webhooks stay registered while the binding has a subject.

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_api::Subject;
use plimsoll_policy::tenant::{CREATOR_ROLE, ManagedKind};
use plimsoll_runtime::controller::work_queue::ReconcileResult;
use plimsoll_runtime::throttled_log::log_failure;

use super::owner_roles;
use super::state::{Operation, TenantController};
use super::stores::replace_subjects;
use crate::features::tenant::cache::snapshot::TenantSnapshot;
use crate::features::tenant::metrics::ReconcileScope;
use crate::features::tenant::projections::BindingSubjects;

/// Each write sends every subject, so the cooldown after a write grows with their number.
const COOLDOWN_PER_SUBJECT: Duration = Duration::from_millis(5);
const MAX_COOLDOWN: Duration = Duration::from_millis(500);

pub(super) fn compute_desired_subjects(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
    stored: &BindingSubjects,
) -> BTreeSet<Subject> {
    let has_role_bindings = || {
        let bindings = controller.stores.read(ManagedKind::RoleBinding);
        bindings.iter().any(|(_, it)| it.tenant.is_some() && !it.is_terminating)
    };
    if controller.cache.is_suspended() {
        return BTreeSet::new();
    }
    if snapshot.registry.tenants.is_empty() && has_role_bindings() {
        // A subject keeps the webhooks registered, which must restrict the last owners until their
        // RoleBindings are deleted.
        return stored.subjects.clone();
    }
    let may_add = controller.cache.is_registered(snapshot.activated_at);
    let creators = snapshot.registry.list_namespace_creators().into_iter();
    creators.filter(|subject| may_add || stored.subjects.contains(subject)).cloned().collect()
}

pub(super) fn needs_reconcile(controller: &TenantController, snapshot: &TenantSnapshot) -> bool {
    let has_failed =
        controller.failures.lock().contains_key(&("".into(), Operation::WriteCreatorBinding));
    let is_outdated = || {
        let stored = controller.cache.get_creator_binding();
        stored.is_none_or(|it| compute_desired_subjects(controller, snapshot, &it) != it.subjects)
    };
    snapshot.is_active && (has_failed || owner_roles::needs_reconcile(controller) || is_outdated())
}

pub(super) async fn reconcile(controller: &TenantController) -> ReconcileResult {
    let Some(snapshot) = controller.get_active_snapshot() else { return ReconcileResult::done() };
    controller.count_reconcile(ReconcileScope::CreatorBinding);
    let has_roles = owner_roles::reconcile(controller, &snapshot).await;
    match reconcile_subjects(controller, &snapshot).await {
        Some(cooldown) => ReconcileResult::from(has_roles).with_cooldown(cooldown),
        None => ReconcileResult::retry(),
    }
}

/// Returns the cooldown before the next reconcile, or None if the write failed.
async fn reconcile_subjects(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
) -> Option<Duration> {
    let record_failure =
        |error| controller.record_failure("", Operation::WriteCreatorBinding, error);
    let Some(stored) = controller.cache.get_creator_binding() else {
        record_failure(Some(format!(
            "the ClusterRoleBinding {CREATOR_ROLE} is missing; upgrade the chart to restore it"
        )));
        return Some(Duration::ZERO);
    };
    let desired = compute_desired_subjects(controller, snapshot, &stored);
    if desired == stored.subjects {
        record_failure(None);
        return Some(Duration::ZERO);
    }
    let result = replace_subjects(&controller.client, CREATOR_ROLE, &stored, &desired).await;
    let error = result.as_ref().err().filter(|error| error.is_permanent());
    error.inspect(|error| log_failure("failed to update the creator ClusterRoleBinding", error));
    record_failure(error.map(|error| format!("cannot write {CREATOR_ROLE}: {error}")));
    controller.cache.creator_binding.upsert_from_response(result.ok()?);
    let subject_count = u32::try_from(desired.len()).unwrap_or(u32::MAX);
    Some(MAX_COOLDOWN.min(COOLDOWN_PER_SUBJECT * subject_count))
}
