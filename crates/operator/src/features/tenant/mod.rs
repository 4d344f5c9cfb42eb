//! Tenants: their namespaces, owners, budgets and policies.

mod admission;
mod cache;
mod controller;
mod metrics;
mod pod_security;
mod projections;
mod rbac;
#[cfg(test)]
mod testing;
mod webhooks;

use std::sync::Arc;

use plimsoll_runtime::informer::InformerSet;

use super::namespace_labels::NamespaceLabels;
use super::pool::Pools;
use super::quota::Quotas;
use crate::registry::Registry;
pub(crate) use cache::state::Tenants;
pub(crate) use rbac::add_rules;
pub use rbac::build_tenancy_objects;

pub(crate) fn register(
    registry: &mut Registry,
    labels: &Arc<NamespaceLabels>,
    quotas: &Arc<Quotas>,
    pools: &Arc<Pools>,
) -> Arc<Tenants> {
    let context = registry.context().clone();
    let informers = InformerSet::new(context.informers.clone());
    let tenants = Arc::new(Tenants::new(context, informers.subscribe()));
    registry.on_configuration(&tenants, Tenants::configure);
    registry.spawn("Tenant informers", cache::supervisor::run(tenants.clone(), informers));
    registry.add_startup_check(&tenants, |it| it.is_syncing().then(|| "listing tenants".into()));
    registry.delay_bulk_controllers_while(&tenants, Tenants::is_syncing);
    registry.require_caller_check_while(&tenants, Tenants::is_active);

    let handler = Arc::new(admission::Handler {
        tenants: tenants.clone(),
        labels: labels.clone(),
        quotas: quotas.clone(),
        pools: pools.clone(),
    });
    registry.add_route(admission::ROUTE, &handler, |handler, review| {
        Box::pin(admission::review(handler, review))
    });
    registry.add_webhooks(&tenants, &tenants.registration, webhooks::build_webhooks);
    let shared = tenants.clone();
    pools.tenant_warning.get_or_init(|| Box::new(move |pool| shared.warn_about_pool(pool)));
    if tenants.is_enabled() {
        let shared = tenants.clone();
        labels.set_tenant_source(move || Box::pin(shared.clone().wait_for_active_registry()));
        registry.spawn("Pod Security probe", pod_security::run(tenants.clone()));
    }

    let quotas = quotas.clone();
    registry.spawn_bulk_controller("Tenant controller", &tenants, move |tenants| {
        controller::run(tenants, quotas.clone())
    });
    registry.add_metrics(&tenants, |it, writer| it.metrics.collect(&it.tenants, writer));
    tenants
}
