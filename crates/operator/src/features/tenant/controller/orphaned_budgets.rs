//! Deletes the budgets of a deleted Tenant once no namespace has its label.

use std::sync::Arc;

use plimsoll_api::{GlobalResourceQuota, TENANT_LABEL};
use plimsoll_policy::tenant::{ManagedKind, ObservedObject, TenantRegistry};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::{ApiError, ResourceEndpoint};
use plimsoll_runtime::controller::work_queue::WorkQueue;
use plimsoll_runtime::informer::{ListPager, MetadataObject};
use plimsoll_runtime::throttled_log::log_failure;
use serde_json::Value;

use super::stores::delete_object;
use crate::cache::namespaces;
use crate::features::tenant::cache::snapshot::TenantSnapshot;
use crate::features::tenant::cache::state::Tenants;
use crate::features::tenant::projections::RawObject;

const PAGE_SIZE: usize = 500;
/// The queue key that finds the Tenants which were deleted before this replica became the leader.
const ALL_TENANTS: &str = "";

fn is_in_use(registry: &TenantRegistry, tenant: &str) -> bool {
    registry.tenants.contains_key(tenant) || registry.deleted_tenants.contains_key(tenant)
}

pub(super) async fn run(cache: &Tenants) {
    let (queue, mut snapshots) = (&WorkQueue::default(), cache.snapshot.subscribe());
    let enqueue_on_change = async {
        let mut previous = Arc::<TenantSnapshot>::default();
        queue.add(ALL_TENANTS);
        loop {
            let current = snapshots.borrow_and_update().clone().unwrap_or_default();
            let names =
                previous.registry.tenants.keys().chain(previous.registry.deleted_tenants.keys());
            names
                .filter(|name| !is_in_use(&current.registry, name))
                .for_each(|name| queue.add(name));
            previous = current;
            if snapshots.changed().await.is_err() {
                return;
            }
        }
    };
    let run_reconcile = |tenant: Name| async move {
        let result = reconcile(cache, queue, &tenant).await;
        if let Some(error) = result.as_ref().err().filter(|error| error.is_permanent()) {
            log_failure("failed to delete the budgets of a deleted Tenant", error);
        }
        result.unwrap_or(false)
    };
    tokio::join!(enqueue_on_change, queue.run(1, run_reconcile));
}

/// Returns false if the reconcile must be retried.
async fn reconcile(cache: &Tenants, queue: &WorkQueue, tenant: &str) -> Result<bool, ApiError> {
    let Some(snapshot) = cache.current_snapshot() else { return Ok(false) };
    let registry = &snapshot.registry;
    if tenant == ALL_TENANTS {
        let budgets = list_budgets(cache, TENANT_LABEL).await?;
        let tenants = budgets.iter().filter_map(ObservedObject::get_budget_tenant);
        tenants.filter(|name| !is_in_use(registry, name)).for_each(|name| queue.add(name));
        return Ok(true);
    }
    let selector = format!("{TENANT_LABEL}={tenant}");
    let budgets = list_budgets(cache, &selector).await?;
    if budgets.is_empty() || is_in_use(registry, tenant) {
        return Ok(true);
    }
    // Lists live, since a stale cache could delete the budget of an existing namespace.
    let mut pager = ListPager::new(&cache.context.client, namespaces::endpoint(), PAGE_SIZE)
        .with_label_selector(&selector);
    while let Some(batch) = pager.read_batch::<MetadataObject>().await? {
        if batch.iter().any(|namespace| !registry.settings.is_exempt(&namespace.metadata.name)) {
            return Ok(false);
        }
    }
    for budget in &budgets {
        delete_object(&cache.context.client, ManagedKind::GlobalResourceQuota, "", budget).await?;
    }
    Ok(true)
}

/// Lists the GlobalResourceQuotas that match `selector` and were generated from a Tenant's rules.
async fn list_budgets(cache: &Tenants, selector: &str) -> Result<Vec<ObservedObject>, ApiError> {
    let endpoint = ResourceEndpoint::for_type::<GlobalResourceQuota>().metadata_only();
    let mut pager =
        ListPager::new(&cache.context.client, endpoint, PAGE_SIZE).with_label_selector(selector);
    let mut budgets = Vec::new();
    while let Some(batch) = pager.read_batch::<RawObject>().await? {
        let quotas = batch.into_iter().map(|quota| {
            ObservedObject::new(ManagedKind::GlobalResourceQuota, quota.metadata, &Value::Null)
        });
        budgets.extend(quotas.filter(|quota| quota.get_budget_tenant().is_some()));
    }
    Ok(budgets)
}
