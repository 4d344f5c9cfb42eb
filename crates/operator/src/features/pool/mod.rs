//! Resource pools and their claims.

mod admission;
mod cache;
mod controller;
mod metrics;
mod rbac;
mod webhooks;

use std::sync::Arc;

use plimsoll_api::ResourcePool;
use plimsoll_runtime::informer::WatchSource;

use super::namespace_labels::NamespaceLabels;
use crate::registry::Registry;
use admission::{gate, validation};
pub(crate) use cache::Pools;
pub(crate) use rbac::add_rules;

pub(crate) fn register(registry: &mut Registry, labels: &Arc<NamespaceLabels>) -> Arc<Pools> {
    let pools = Arc::new(Pools::new(registry.context().clone()));
    registry.watch_required(WatchSource::All(cache::get_endpoint()), cache::build_sink(&pools));
    registry.require_decodable::<ResourcePool>();
    registry.require_caller_check_while(&pools, Pools::has_pools);
    cache::watch_ready_namespaces(&pools).detach();
    let shared = pools.clone();
    labels.add_source(move || Box::new(cache::PoolSelectors(shared.list_all())));

    registry.add_policy_validator("resourcepools", &pools, |pools, review| {
        Box::pin(async move { validation::review_pool(pools, review) })
    });
    registry.add_route(validation::ROUTE, &pools, |pools, review| {
        Box::pin(validation::review(pools, review))
    });
    registry.add_route(gate::ROUTE, &pools, |pools, review| Box::pin(gate::review(pools, review)));
    registry.add_webhooks(&pools, &pools.registration, webhooks::build_webhooks);
    registry.spawn_bulk_controller("pool controller", &pools, controller::run);
    registry.add_metrics(&pools, |pools, writer| pools.metrics.collect(&pools.list_all(), writer));
    pools
}
