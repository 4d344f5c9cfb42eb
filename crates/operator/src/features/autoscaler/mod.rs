//! Validation of vertical and horizontal autoscalers, and the caches that overcommit shares.

mod admission;
mod cache;
mod controller;
mod metrics;
mod rbac;
mod target_lock;
#[cfg(test)]
mod tests;
mod webhooks;

use std::sync::Arc;

use plimsoll_runtime::informer::{InformerSet, WatchSource};

use super::quota::Quotas;
use crate::membership::lease_endpoint;
use crate::registry::Registry;
pub(crate) use cache::projections::{CacheProjection, Watched};
#[cfg(test)]
pub(crate) use cache::state::RequiredWatch;
pub(crate) use cache::state::{Autoscalers, OVERCOMMIT_CLASSES};
pub(crate) use cache::view::CacheView;
pub(crate) use rbac::add_rules;

pub(crate) fn register(registry: &mut Registry, quotas: &Arc<Quotas>) -> Arc<Autoscalers> {
    let context = registry.context().clone();
    let informers = InformerSet::new(context.informers.clone());
    let leases = WatchSource::All(lease_endpoint(&context.options));
    let autoscalers = Arc::new(Autoscalers::new(context, quotas.clone(), informers.subscribe()));
    registry.on_configuration(&autoscalers, Autoscalers::configure);
    registry.spawn("autoscaler informers", cache::supervisor::run(autoscalers.clone(), informers));
    let shared = autoscalers.clone();
    let sink = autoscalers.locks.store.sink(move |_| shared.locks.cleanup_queue.add(""));
    registry.watch(leases, sink);
    registry.require_caller_check_while(&autoscalers, Autoscalers::is_validation_enabled);

    registry.add_route(admission::ROUTE, &autoscalers, |autoscalers, review| {
        Box::pin(admission::review(autoscalers, review))
    });
    registry.add_webhooks(&autoscalers, &autoscalers.registration, webhooks::build_webhooks);
    registry.spawn_controller("autoscaler controller", &autoscalers, controller::run);
    registry.add_metrics(&autoscalers, |it, writer| {
        it.metrics.collect(it.list_installed_kinds(), it.is_validation_enabled(), writer);
    });
    autoscalers
}
