//! The leader's tasks for overcommit classes: it writes their status, and monitors pods while a
//! class exists.

pub(super) mod pod_monitor;
mod status;

use std::sync::Arc;

use plimsoll_runtime::controller::work_queue::WorkQueue;
use plimsoll_runtime::informer::InformerSet;

use super::cache::Overcommit;
use pod_monitor::PodMonitor;
use status::StatusReconciler;

const WORKER_COUNT: usize = 4;

pub(super) async fn run(overcommit: Arc<Overcommit>) {
    let (queue, reconciler) = (WorkQueue::default(), &StatusReconciler::new(overcommit.clone()));
    let pod_informer = InformerSet::<()>::new(overcommit.context.informers.clone());
    let mut class_changes = overcommit.changed.subscribe();
    let mut sync_changes = overcommit.autoscalers.sync_changed.subscribe();
    let mut registration_changes = overcommit.registration.subscribe();
    let mut pod_sync_changes = pod_informer.subscribe();
    let enqueue_on_change = async {
        loop {
            let names = Vec::from_iter(overcommit.store.read().iter().map(|it| it.0.1.clone()));
            let monitors_pods = !names.is_empty()
                && (pod_informer.is_running(&()) || overcommit.find_unsynced_for_pods().is_none());
            pod_informer.update(monitors_pods.then_some(()), |(), starter| {
                starter.subscribe(pod_monitor::build_source(), PodMonitor(overcommit.clone()))
            });
            // The status of one class depends on the others, for example on which is the default.
            names.iter().for_each(|name| queue.add(name));
            tokio::select! {
                _ = class_changes.changed() => {}
                _ = sync_changes.changed() => {}
                _ = registration_changes.changed() => {}
                _ = pod_sync_changes.changed() => {}
            }
        }
    };
    tokio::select! {
        () = enqueue_on_change => {}
        () = queue.run(WORKER_COUNT, |name| reconciler.reconcile(name)) => {}
    }
}
