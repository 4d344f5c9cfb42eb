//! The Tenant controller.
//!
//! Each queue item is one namespace or one Tenant, and a change enqueues only the items that depend
//! on it. No permission is granted before the webhooks that restrict it are registered.

mod administrator_binding;
mod budgets;
mod creator_binding;
mod event_handler;
mod metadata_propagation;
mod namespace_reconciler;
mod orphaned_budgets;
mod owner_roles;
mod state;
mod status;
mod stores;
#[cfg(test)]
mod tests;
mod watches;

use std::sync::Arc;

use plimsoll_policy::tenant::MetadataTarget;

use super::cache::state::Tenants;
use crate::features::quota::Quotas;
use state::TenantController;

/// For each queue. More concurrent writes starve Kubernetes' own controllers, which a new namespace
/// waits for.
const WORKER_COUNT: usize = 4;

pub(super) async fn run(cache: Arc<Tenants>, quotas: Arc<Quotas>) {
    let controller = &Arc::new(TenantController::new(cache.clone(), quotas));
    let run_propagation = |target: MetadataTarget| {
        let reconcile = move |name| metadata_propagation::reconcile(controller, target, name);
        controller.propagation_queues[target as usize].run(WORKER_COUNT, reconcile)
    };
    let reconcile_namespace = |name| namespace_reconciler::reconcile(controller, name);
    let reconcile_budgets = |name| budgets::reconcile(controller, name);
    let reconcile_status = |name| status::reconcile_tenant(controller, name);
    let reconcile_owner_status = |name| status::reconcile_owner(controller, name);
    tokio::select! {
        () = watches::run(controller) => {}
        () = administrator_binding::run(&cache), if cache.is_enabled() => {}
        () = orphaned_budgets::run(&cache), if cache.is_enabled() => {}
        () = controller.namespace_queue.run(WORKER_COUNT, reconcile_namespace) => {}
        () = run_propagation(MetadataTarget::Pods) => {}
        () = run_propagation(MetadataTarget::Services) => {}
        () = controller.budget_queue.run(WORKER_COUNT, reconcile_budgets) => {}
        () = controller.creator_binding_queue.run(1, |_| creator_binding::reconcile(controller)) => {}
        () = controller.status_queue.run(WORKER_COUNT, reconcile_status) => {}
        () = controller.owner_status_queue.run(WORKER_COUNT, reconcile_owner_status) => {}
    }
}
