//! Runs the shared informers, and spawns a task for each worker.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_api::{GlobalTenantResource, Tenant, TenantResource};
use plimsoll_policy::replication::{Id, TenantIndex};
use plimsoll_runtime::backoff;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::{Subscription, WatchSource};
use plimsoll_runtime::throttled_log::log_failure;
use tokio::task::JoinSet;

use super::context::{IndexSyncState, ReplicationContext};
use super::event_handler::{
    handle_namespace_changes, handle_registration_change, handle_replication_changes,
    handle_tenant_changes,
};
use super::inventory::{Inventory, list_inventories};
use super::status::create_status_writer;
use super::worker::run_worker;
use crate::cache::Listener;
use crate::features::replication::state::Replications;

/// Returns only if a worker panics.
pub(in crate::features::replication) async fn run(replications: Arc<Replications>) {
    let operator_context = &replications.context;
    let status_writer = create_status_writer(&operator_context.client);
    let context = Arc::new(ReplicationContext::new(replications.clone(), status_writer));
    operator_context.configuration.handle.wait_for_list_since(operator_context.started_at).await;
    context.load_inventories(list_all_inventories(&replications).await);

    let _subscriptions = watch_replications(&context);
    let mut settings = replications.settings.subscribe();
    let mut registration = replications.registration.subscribe();
    registration.mark_changed();
    let (mut worker_tasks, mut index_subscriptions) = (JoinSet::new(), None);
    loop {
        let needs_tenant_index = replications.is_enabled() && !context.workers.lock().is_empty();
        if needs_tenant_index != index_subscriptions.is_some() {
            drop(index_subscriptions);
            context.index_sync_state.send_replace(IndexSyncState::default());
            *context.tenant_index.write() = TenantIndex::default();
            index_subscriptions = needs_tenant_index.then(|| watch_tenant_index(&context));
        }
        let stores = [&context.global_replications, &context.tenant_resources];
        if stores.iter().all(|store| store.read().has_synced()) {
            for handle in context.unstarted_workers.lock().drain(..) {
                worker_tasks.spawn(run_worker(context.clone(), handle));
            }
        }
        tokio::select! {
            () = context.supervisor_notified.notified() => {}
            _ = settings.changed() => context.workers.lock().values().for_each(|it| it.notify()),
            _ = registration.changed() => handle_registration_change(&context),
            Some(result) = worker_tasks.join_next() => if result.is_err() { return },
        }
    }
}

async fn list_all_inventories(replications: &Replications) -> BTreeMap<Id, Inventory> {
    if !replications.is_enabled() {
        return BTreeMap::new();
    }
    let mut backoff = backoff::API_CALL.start();
    loop {
        match list_inventories(&replications.context.client, None).await {
            Ok(inventories) => return inventories,
            Err(error) => log_failure("failed to list the ReplicationInventories", &error),
        }
        backoff.wait().await;
    }
}

fn watch_replications(context: &Arc<ReplicationContext>) -> [Subscription; 2] {
    let stores = [
        (ResourceEndpoint::for_type::<GlobalTenantResource>(), &context.global_replications),
        (ResourceEndpoint::for_type::<TenantResource>(), &context.tenant_resources),
    ];
    stores.map(|(endpoint, store)| {
        let handler_context = context.clone();
        let sink = store.sink(move |changes| handle_replication_changes(&handler_context, changes));
        context.replications.context.informers.subscribe(WatchSource::All(endpoint), sink)
    })
}

fn watch_tenant_index(context: &Arc<ReplicationContext>) -> (Subscription, Listener) {
    let (operator_context, handler_context) = (&context.replications.context, context.clone());
    let sink =
        context.tenants.sink(move |changes| handle_tenant_changes(&handler_context, changes));
    let source = WatchSource::All(ResourceEndpoint::for_type::<Tenant>());
    let handler_context = context.clone();
    (
        operator_context.informers.subscribe(source, sink),
        (operator_context.namespaces)
            .subscribe(move |changes| handle_namespace_changes(&handler_context, changes)),
    )
}
