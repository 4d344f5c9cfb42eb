//! Deletes the ledgers of deleted CustomQuotas, which cannot own an object in another namespace.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_ledger::{LedgerHistory, QuotaId};
use plimsoll_runtime::controller::work_queue::{ReconcileResult, WorkQueue};
use plimsoll_runtime::throttled_log::log_object_failure;

use super::ledger_driver::fetch_ledger_history;
use crate::features::quota::cache::build_ledger_endpoint;
use crate::features::quota::state::Quotas;

/// For a ledger whose quota exists, but is not in the cache yet.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) async fn run(quotas: Arc<Quotas>) {
    let (queue, mut policy_changes) =
        (WorkQueue::default(), quotas.context.policies_changed.subscribe());
    let event_handler = async {
        loop {
            enqueue_orphaned_ledgers(&quotas, &queue);
            tokio::select! {
                _ = policy_changes.changed() => {}
                () = quotas.unowned_ledger_added.notified() => {}
            }
        }
    };
    tokio::join!(event_handler, queue.run(1, |uid| reconcile_ledger(&quotas, uid.as_str().into())));
}

fn enqueue_orphaned_ledgers(quotas: &Quotas, queue: &WorkQueue) {
    let cache = quotas.cache.lock();
    let orphans = cache.unowned_ledgers.keys().filter(|uid| !cache.entries.contains_key(*uid));
    orphans.for_each(|uid| queue.add(uid));
}

async fn reconcile_ledger(quotas: &Quotas, uid: QuotaId) -> ReconcileResult {
    let quota_name = {
        let cache = quotas.cache.lock();
        cache.unowned_ledgers.get(&uid).filter(|_| !cache.entries.contains_key(&uid)).cloned()
    };
    let Some(quota_name) = quota_name else { return ReconcileResult::done() };
    let (client, endpoint) =
        (&quotas.context.client, build_ledger_endpoint(&quotas.context.options));
    let result = match fetch_ledger_history(client, &uid, &quota_name).await {
        Ok(LedgerHistory::QuotaDeleted) => client.delete(&endpoint, &uid).await,
        Ok(_) => return ReconcileResult::requeue_after(RECHECK_INTERVAL),
        Err(error) => Err(error),
    };
    let operation = "cannot delete the ledger of a deleted quota";
    result
        .inspect_err(|error| log_object_failure(operation, Some(&quota_name), error))
        .is_ok()
        .into()
}
