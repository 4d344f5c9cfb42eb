//! Tests of the event handlers and the worker. The stores are filled directly, and no API call succeeds.

use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use plimsoll_api::{AccountReference, InventoryEntry};
use plimsoll_policy::replication::{Id, Replication};
use plimsoll_runtime::informer::{Item, Sink, WatchEvent};
use serde_json::{Value, json};

use super::context::ReplicationContext;
use super::event_handler::handle_replication_changes;
use super::inventory::Inventory;
use super::memory::{RECONCILER_BYTES, WORKER_BYTES};
use super::reconciler::Reconciler;
use super::status::create_status_writer;
use super::worker::{Worker, run_worker};
use super::worker_handle::{PendingChanges, WorkerHandle};
use crate::context::Context;
use crate::features::replication::cache::StoredReplication;
use crate::features::replication::state::Replications;
use crate::features::testing::{decode, deliver_list};

fn create_context() -> Arc<ReplicationContext> {
    let replications = Arc::new(Replications::new(Context::for_test()));
    let status_writer = create_status_writer(&replications.context.client);
    Arc::new(ReplicationContext::new(replications, status_writer))
}

/// Delivers an empty list of TenantResources.
fn create_sink(context: &Arc<ReplicationContext>) -> impl Sink<Object = StoredReplication> + use<> {
    let handler_context = context.clone();
    let sink = (context.tenant_resources)
        .sink(move |changes| handle_replication_changes(&handler_context, changes));
    deliver_list(&sink, &[]);
    sink
}

/// Adds an empty `resources` to `spec`.
fn build_tenant_resource(name: &str, mut spec: Value, status: Value) -> StoredReplication {
    spec["resources"] = json!([]);
    let metadata = json!({"namespace": "shop", "name": name, "uid": name, "generation": 1});
    decode(&json!({"metadata": metadata, "spec": spec, "status": status}))
}

fn deliver_change(sink: &impl Sink<Object = StoredReplication>, object: StoredReplication) {
    sink.on_events(vec![(2, WatchEvent::Changed(Item::Decoded(object)))]);
}

fn build_ready_status(message: &str) -> Value {
    let time = "2020-01-01T00:00:00Z";
    let ready = json!({"type": "Ready", "status": "True", "reason": "Succeeded", "message": message, "lastTransitionTime": time});
    json!({"observedGeneration": 1, "conditions": [ready]})
}

/// Consumes the notifications, and returns the names of the workers that had one.
fn take_notified_workers(context: &ReplicationContext) -> Vec<String> {
    let workers = context.workers.lock();
    let notified = workers.values().filter(|it| it.notified.notified().now_or_never().is_some());
    notified.map(|worker| worker.id.name.to_string()).collect()
}

#[tokio::test]
async fn a_change_of_readiness_notifies_only_the_dependents() {
    let context = create_context();
    let sink = create_sink(&context);
    let dependent_spec = json!({"dependsOn": [{"name": "base"}]});
    for (name, spec) in [("base", json!({})), ("dependent", dependent_spec), ("other", json!({}))] {
        deliver_change(&sink, build_tenant_resource(name, spec, Value::Null));
    }
    assert_eq!(take_notified_workers(&context), ["base", "dependent", "other"]);
    deliver_change(&sink, build_tenant_resource("base", json!({}), build_ready_status("1 object")));
    assert_eq!(take_notified_workers(&context), ["dependent"]);
    deliver_change(
        &sink,
        build_tenant_resource("base", json!({}), build_ready_status("2 objects")),
    );
    assert!(take_notified_workers(&context).is_empty());
}

#[tokio::test]
async fn only_a_watched_deletion_is_trusted_as_the_final_state() {
    let context = create_context();
    let sink = create_sink(&context);
    let build = |name| build_tenant_resource(name, json!({}), Value::Null);
    ["watched", "missed"].into_iter().for_each(|name| deliver_change(&sink, build(name)));
    sink.on_events(vec![(3, WatchEvent::Deleted(Item::Decoded(build("watched"))))]);
    sink.on_list_done(Default::default(), 4, Instant::now());
    let count_deletions = |name| {
        let worker = context.get_or_create_worker(&Id::new("shop", name));
        worker.pending_changes.lock().deleted_replications.len()
    };
    assert_eq!(["watched", "missed"].map(count_deletions), [1, 0]);
}

#[tokio::test]
async fn a_failed_status_write_is_retried() {
    let context = create_context();
    let sink = create_sink(&context);
    deliver_change(&sink, build_tenant_resource("settings", json!({}), Value::Null));
    let handle = context.get_or_create_worker(&Id::new("shop", "settings"));
    let mut worker = Worker::new(context.clone(), handle.clone());
    worker.reconcile().await;
    assert!(worker.next_deadline().is_some() && !handle.metrics.stats.lock().is_ready);
}

#[test]
fn pruning_that_was_disabled_at_deletion_stays_disabled() {
    let build = |spec| build_tenant_resource("settings", spec, Value::Null).replication;
    let [pruning, orphaning] = [true, false].map(|it| build(json!({"pruningOnDelete": it})));
    let account = AccountReference { namespace: "shop".into(), name: "deployer".into() };
    let (mut inventory, entry) = (Inventory::default(), InventoryEntry::default());
    inventory.claim_for_replication(&pruning, &account);
    inventory.set_entry(&(&entry).into(), entry.clone());
    assert!(inventory.owner().pruning_on_delete && !inventory.is_orphaned(Some("settings")));
    inventory.record_deletion_policy(&orphaning, true);
    inventory.record_deletion_policy(&pruning, true);
    assert!(!inventory.owner().pruning_on_delete && inventory.is_orphaned(Some("successor")));
}

#[tokio::test]
async fn the_fixed_state_of_a_worker_fits_its_documented_size() {
    // For names of 253 bytes, 100 dependency hashes, a not-ready message and map entries.
    const HEAP_BYTES: usize = 4 << 10;
    fn measure_future<'a, F>(_: impl Fn(&'a mut Reconciler, PendingChanges) -> F) -> usize {
        size_of::<F>()
    }
    let context = create_context();
    let handle = context.get_or_create_worker(&Id::new("shop", "settings"));
    let task_bytes = size_of_val(&run_worker(context, handle));
    let worker_bytes = task_bytes + size_of::<WorkerHandle>() + 2 * size_of::<Replication>();
    assert!(worker_bytes + HEAP_BYTES <= WORKER_BYTES, "{worker_bytes} bytes");
    let reconciler_bytes = size_of::<Reconciler>() + measure_future(Reconciler::reconcile);
    assert!(reconciler_bytes <= RECONCILER_BYTES, "{reconciler_bytes} bytes");
}
