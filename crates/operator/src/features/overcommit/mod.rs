//! Overcommit classes, which derive a pod's requests from its limits.

mod admission;
mod cache;
mod controller;
mod counters;
mod metrics;
mod rbac;
#[cfg(test)]
mod tests;
mod webhooks;

use std::sync::Arc;

use plimsoll_api::OvercommitClass;
use plimsoll_runtime::informer::WatchSource;

use super::autoscaler::Autoscalers;
use super::namespace_labels::NamespaceLabels;
use crate::registry::Registry;
use admission::{pods, validation};
pub(crate) use cache::Overcommit;
pub(crate) use rbac::add_rules;

pub(crate) fn register(
    registry: &mut Registry,
    labels: &Arc<NamespaceLabels>,
    autoscalers: &Arc<Autoscalers>,
) -> Arc<Overcommit> {
    let overcommit = Arc::new(Overcommit::new(autoscalers.clone()));
    registry.on_configuration(&overcommit, Overcommit::configure);
    registry.watch(WatchSource::All(cache::get_endpoint()), cache::build_sink(&overcommit));
    registry.require_decodable_if_listed::<OvercommitClass>();
    registry.add_startup_check(autoscalers, |autoscalers| {
        autoscalers.find_syncing_for_pods().map(|resource| format!("listing {resource}"))
    });
    registry.require_caller_check_while(&overcommit, Overcommit::has_classes);
    let shared = overcommit.clone();
    labels.add_source(move || Box::new(shared.get_classes()));

    registry.add_route(validation::ROUTE, &overcommit, |overcommit, review| {
        Box::pin(validation::review(overcommit, review))
    });
    registry.add_route(pods::ROUTE, &overcommit, |overcommit, review| {
        Box::pin(pods::review(overcommit, review))
    });
    registry.add_webhooks(&overcommit, &overcommit.registration, webhooks::build_webhooks);
    registry.spawn_controller("overcommit controller", &overcommit, controller::run);
    registry.add_metrics(&overcommit, metrics::collect);
    overcommit
}
