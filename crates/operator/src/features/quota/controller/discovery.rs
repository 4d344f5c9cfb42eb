//! Keeps the discovery results for the kinds that custom quotas name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_ledger::Name;
use plimsoll_policy::split_group_resource;
use plimsoll_runtime::backoff::{self, Backoff};
use plimsoll_runtime::controller::work_queue::{ReconcileResult, WorkQueue};

use crate::features::quota::cache::CompiledQuota;
use crate::features::quota::custom::{build_discovery_key, discover_target};
use crate::features::quota::state::Quotas;

const WORKER_COUNT: usize = 8;
/// Discovery lags behind a CRD, so a successful lookup is repeated until its backoff reaches this.
/// A failed one is repeated for ever, since an aggregated API can add a kind without a CRD event.
const MAX_CONFIRMATION_DELAY: Duration = Duration::from_secs(8);

struct DiscoveryController {
    quotas: Arc<Quotas>,
    queue: WorkQueue,
    /// By discovery key, for each kind that a quota names.
    backoffs: Mutex<BTreeMap<String, Backoff>>,
}

fn list_discovery_keys(quota: &CompiledQuota) -> impl Iterator<Item = String> {
    let evaluators = quota.as_custom().into_iter().flat_map(|custom| custom.quota.evaluators());
    evaluators.map(|evaluator| build_discovery_key(evaluator))
}

pub(crate) async fn run(quotas: Arc<Quotas>) {
    // The results of an earlier term as leader may be stale.
    quotas.discovery.lock().clear();
    let (context, queue, backoffs) =
        (quotas.context.clone(), WorkQueue::default(), Mutex::default());
    let controller = Arc::new(DiscoveryController { quotas, queue, backoffs });
    let listener_controller = controller.clone();
    let _listener = context.crds.subscribe(move |name| listener_controller.handle_crd_change(name));
    let mut policy_changes = context.policies_changed.subscribe();
    let event_handler = async {
        loop {
            controller.update_required_kinds();
            let _ = policy_changes.changed().await;
        }
    };
    tokio::join!(
        event_handler,
        controller.queue.run(WORKER_COUNT, |key| controller.reconcile(key))
    );
}

impl DiscoveryController {
    fn update_required_kinds(&self) {
        let compiled = self.quotas.list_all();
        let required = BTreeSet::from_iter(compiled.iter().flat_map(list_discovery_keys));
        self.quotas.discovery.lock().retain(|key, _| required.contains(key));
        let mut backoffs = self.backoffs.lock();
        backoffs.retain(|key, _| required.contains(key));
        for key in required {
            backoffs.entry(key).or_insert_with_key(|key| {
                // A new kind goes first, so that many missing kinds delay no new quota.
                self.queue.add_urgent(key);
                backoff::MISSING_RESOURCE.start()
            });
        }
    }

    /// `crd_name` is None if any CRD may have changed.
    fn handle_crd_change(&self, crd_name: Option<&str>) {
        let prefix = crd_name.map(|name| format!("{}/", split_group_resource(name).1));
        for (key, backoff) in self.backoffs.lock().iter_mut() {
            if prefix.as_ref().is_none_or(|prefix| key.starts_with(prefix)) {
                backoff.reset();
                self.queue.add(key);
            }
        }
    }

    async fn reconcile(&self, key: Name) -> ReconcileResult {
        let is_required = self.backoffs.lock().contains_key(key.as_str());
        let Some((group, kind)) = key.split_once('/').filter(|_| is_required) else {
            return ReconcileResult::done();
        };
        let result = discover_target(&self.quotas.context.client, group, kind).await;
        let Some(delay) = self.backoffs.lock().get_mut(key.as_str()).map(Backoff::next_delay)
        else {
            return ReconcileResult::done();
        };
        let previous = self.quotas.discovery.lock().insert(key.to_string(), result.clone());
        if previous.as_ref() != Some(&result) {
            let names_kind = |quota: &CompiledQuota| list_discovery_keys(quota).any(|it| it == key);
            self.quotas.cache.lock().invalidate_statuses(names_kind);
        }
        match result.is_err() || delay <= MAX_CONFIRMATION_DELAY {
            true => ReconcileResult::requeue_after(delay),
            false => ReconcileResult::done(),
        }
    }
}
