//! Replicates objects into namespaces, for TenantResources and GlobalTenantResources.

mod admission;
mod cache;
mod controller;
mod counters;
mod fair_share;
mod leader_state;
mod metrics;
mod rbac;
mod state;
mod webhooks;

use std::sync::Arc;

use plimsoll_api::{GlobalTenantResource, ReplicationInventory, TenantResource};
use plimsoll_policy::replication::ReplicationSelector;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::WatchSource;

pub use self::controller::renderer::{RENDER_COMMAND, serve_templates};
pub(crate) use self::rbac::add_rules;
pub(crate) use self::state::Replications;
use crate::features::namespace_labels::{NamespaceLabels, PolicySelectors};
use crate::registry::Registry;

pub(crate) fn register(
    registry: &mut Registry,
    labels: &Arc<NamespaceLabels>,
) -> Arc<Replications> {
    let replications = Arc::new(Replications::new(registry.context().clone()));
    registry.on_configuration(&replications, Replications::apply_configuration);
    registry.add_route(admission::REPLICATION_ROUTE, &replications, |replications, review| {
        Box::pin(admission::review_replication(replications, review.body))
    });
    registry.add_route(admission::GUARD_ROUTE, &replications, |replications, review| {
        Box::pin(admission::review_replicated_object(replications, review.body))
    });
    registry.add_webhooks(&replications, &replications.registration, webhooks::build_webhooks);
    registry.spawn_bulk_controller("replication controller", &replications, controller::run);
    registry.add_metrics(&replications, metrics::collect_metrics);
    if replications.is_enabled() {
        register_caches(registry, labels, &replications);
    }
    replications
}

fn register_caches(
    registry: &mut Registry,
    labels: &NamespaceLabels,
    replications: &Arc<Replications>,
) {
    let context = replications.context.clone();
    registry.watch_required(
        WatchSource::All(ResourceEndpoint::for_type::<GlobalTenantResource>()),
        replications.selectors.sink(move |_| context.notify_policies_changed()),
    );
    let context = replications.context.clone();
    registry.watch(
        WatchSource::All(ResourceEndpoint::for_type::<ReplicationInventory>()),
        replications.scalable_objects.sink(move |_| context.notify_policies_changed()),
    );
    registry.watch(
        WatchSource::All(ResourceEndpoint::for_type::<TenantResource>().metadata_only()),
        replications.tenant_resource_keys.sink(|_| ()),
    );
    registry.require_caller_check_while(replications, Replications::is_enabled);
    let replications = replications.clone();
    labels.add_source(move || {
        let selectors = replications.selectors.read();
        Box::new(SelectorSnapshot(selectors.iter().map(|(_, it)| it.clone()).collect()))
    });
}

struct SelectorSnapshot(Vec<Arc<ReplicationSelector>>);

impl PolicySelectors for SelectorSnapshot {
    fn list_replication_selectors(&self) -> &[Arc<ReplicationSelector>] {
        &self.0
    }
}
