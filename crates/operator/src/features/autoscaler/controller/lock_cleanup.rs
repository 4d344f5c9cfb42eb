//! Deletes the target locks that have expired or whose write was committed.

use std::time::Duration;

use futures::{StreamExt, stream};
use plimsoll_ledger::timing::COMMIT_DEADLINE;
use plimsoll_runtime::client::Preconditions;
use plimsoll_runtime::controller::work_queue::ReconcileResult;
use plimsoll_runtime::throttled_log::log_object_failure;

use crate::features::autoscaler::cache::state::Autoscalers;
use crate::features::autoscaler::target_lock::TargetLock;
use crate::membership::lease_endpoint;

/// The time between two passes, while a lock exists.
const CLEANUP_INTERVAL: Duration = Duration::from_secs(1);
/// The minimum age of a deleted lock, for replicas whose watches lag behind the leader's.
const WATCH_LAG_ALLOWANCE: Duration = Duration::from_secs(10);
const DELETE_CONCURRENCY: usize = 4;

pub(super) async fn run(cache: &Autoscalers) {
    cache.locks.cleanup_queue.add("");
    cache.locks.cleanup_queue.run(1, |_| delete_expired_locks(cache)).await;
}

async fn delete_expired_locks(cache: &Autoscalers) -> ReconcileResult {
    let mut locks = Vec::from_iter(
        cache.locks.store.read().iter().map(|(key, it)| (key.1.clone(), it.clone())),
    );
    if locks.is_empty() {
        return ReconcileResult::done();
    }
    locks.retain(|(_, lock)| is_expired(cache, lock));
    let endpoint = &lease_endpoint(&cache.context.options);
    let deletes =
        stream::iter(locks).for_each_concurrent(DELETE_CONCURRENCY, |(name, lock)| async move {
            let preconditions =
                Preconditions { uid: None, resource_version: Some(lock.version.clone()) };
            // A conflict means that another write has acquired the lock.
            if let Err(error) = cache.context.client.delete_if(endpoint, &name, preconditions).await
                && !error.is_conflict()
            {
                log_object_failure(
                    "failed to delete the Lease of a target lock",
                    Some(&name),
                    &error,
                );
            }
        });
    deletes.await;
    ReconcileResult::requeue_after(CLEANUP_INTERVAL).with_cooldown(CLEANUP_INTERVAL)
}

pub(super) fn is_expired(cache: &Autoscalers, lock: &TargetLock) -> bool {
    let (holder, age) = (&lock.holder, lock.compute_age());
    let is_committed = || {
        let is_stored = holder.parse_kind().is_some_and(|kind| {
            let (index, target) = (cache.get_verticals(kind), holder.to_target());
            index.has_matching(&holder.namespace, &target, |it| holder.is_committed(it))
        });
        is_stored || cache.locks.is_deleted(&holder.uid)
    };
    age >= COMMIT_DEADLINE || (age >= WATCH_LAG_ALLOWANCE && is_committed())
}
