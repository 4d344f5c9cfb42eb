//! Reconciles a Tenant's GlobalResourceQuotas, and the `NAME_LABEL` by which selectors match the
//! Tenant.

use plimsoll_api::NAME_LABEL;
use plimsoll_policy::tenant::{ManagedKind, Tenant};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::{ApiError, PatchType, ResourceEndpoint};
use plimsoll_runtime::throttled_log::log_failure;
use serde_json::json;

use super::state::{Operation, TenantController};
use super::stores::{delete_object, run_writes};
use crate::features::tenant::metrics::ReconcileScope;

const KIND: ManagedKind = ManagedKind::GlobalResourceQuota;

/// Returns false if the reconcile must be retried.
pub(super) async fn reconcile(controller: &TenantController, name: Name) -> bool {
    let Some(snapshot) = controller.get_active_snapshot() else { return true };
    let TenantController { client, stores, .. } = controller;
    controller.count_reconcile(ReconcileScope::Budgets);
    let tenant = snapshot.registry.tenants.get(name.as_str()).map(|resolved| &resolved.tenant);
    let budgets = tenant.map_or(&[][..], |tenant| &tenant.budgets);

    let (mut writes, mut name_conflict) = (Vec::new(), None);
    for (tenant, budget @ (_, desired)) in
        tenant.filter(|it| !it.is_terminating).into_iter().cycle().zip(budgets)
    {
        match stores.get(KIND, "", &desired.name) {
            Some(observed) if observed.get_owning_tenant() != Some(&name) => {
                name_conflict = Some(Tenant::build_name_conflict_error(budget).to_string())
            }
            _ => writes.push(stores.apply(client, "", tenant, desired)),
        }
    }
    let mut result = run_writes(writes).await;

    // An obsolete budget is deleted only once all current budgets are enforced and the spec is
    // valid. The budgets of a deleted Tenant remain as long as its namespaces do.
    let is_replaced = tenant.is_some_and(|tenant| tenant.errors.is_empty())
        && budgets
            .iter()
            .all(|(_, it)| stores.get(KIND, "", &it.name).is_some_and(|it| it.is_counted));
    let mut obsolete = stores.list_in_namespace(KIND, "");
    obsolete.retain(|observed| {
        let is_own = observed.get_budget_tenant() == Some(&name);
        is_replaced && is_own && !budgets.iter().any(|(_, it)| it.name == observed.name)
    });
    let deletes =
        Vec::from_iter(obsolete.iter().map(|observed| delete_object(client, KIND, "", observed)));
    result = result.and(run_writes(deletes).await).and(add_name_label(controller, &name).await);

    let failure =
        result.as_ref().err().filter(|error| error.is_permanent()).map(ToString::to_string);
    failure
        .iter()
        .for_each(|reason| log_failure("failed to write a Tenant's GlobalResourceQuotas", reason));
    controller.record_failure(
        &name,
        Operation::WriteBudgets,
        name_conflict.or(failure).filter(|_| tenant.is_some()),
    );
    result.is_ok()
}

async fn add_name_label(controller: &TenantController, name: &str) -> Result<(), ApiError> {
    if controller.cache.tenants.read().get("", name).is_none_or(|it| it.has_name_label) {
        return Ok(());
    }
    let endpoint = ResourceEndpoint::for_type::<plimsoll_api::Tenant>();
    let patch = json!({"metadata": {"labels": {NAME_LABEL: name}}});
    let response = controller.client.patch(&endpoint, name, PatchType::Merge, &patch).await?;
    controller.cache.tenants.upsert_from_response(response);
    Ok(())
}
