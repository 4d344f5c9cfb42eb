//! The state of the quota feature.
//!
//! The admission lock guards only [`ProtocolState`], and is never held across I/O. Code that needs
//! both locks takes that of [`Quotas::cache`] first.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use plimsoll_ledger::{Action, Decision, Name, Replica, RequestId, Time};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::informer::WatchHandle;
use tokio::sync::{Notify, mpsc, oneshot};

use super::cache::{
    CompiledQuota, NativeQuotaStore, QuotaCache, QuotaCounters, ResourceEvaluators,
};
use super::custom::{DiscoveryCache, EvaluationScheduler};
use crate::admission::LiveReads;
use crate::context::Context;
use crate::webhook_configuration::WebhookRegistration;

const NATIVE_QUOTA_READ_CONCURRENCY: usize = 16;
/// Together with the longest wait for capacity, it stays below the webhook's timeout.
const NATIVE_QUOTA_READ_TIMEOUT: Duration = Duration::from_secs(1);

/// The watch of one resource whose objects some quota counts.
pub(super) struct CountedResource {
    pub handle: Arc<WatchHandle>,
    /// None until discovery has found the resource.
    pub endpoint: Option<ResourceEndpoint>,
    /// Why the resource cannot be counted. None also until the first list has ended.
    pub error: Option<ResourceError>,
}

#[derive(Default)]
pub(crate) struct ProtocolState {
    pub replica: Replica<CompiledQuota>,
    /// By `plural.group`.
    pub(super) resources: BTreeMap<Name, CountedResource>,
    /// The reviews that wait for capacity.
    pub(super) waiters: HashMap<RequestId, oneshot::Sender<Decision>>,
}

impl ProtocolState {
    pub(super) fn get_endpoint(&self, group_resource: &str) -> Option<ResourceEndpoint> {
        self.resources.get(group_resource)?.endpoint.clone()
    }

    pub(super) fn get_watch_error(&self, group_resource: &str) -> Option<&ResourceError> {
        self.resources.get(group_resource)?.error.as_ref()
    }

    /// Returns the distinct evaluators that must evaluate an object of `group_resource` in
    /// `namespace`. Those of global quotas come first, so that the status of a team's quota never
    /// decides the kind or the scale path for them.
    pub(super) fn list_evaluators(
        &self,
        group_resource: &str,
        namespace: &str,
    ) -> ResourceEvaluators {
        let selecting = self.replica.get_selecting_quotas(namespace);
        let quotas = selecting.into_iter().flat_map(|(quotas, _)| quotas);
        let evaluators = quotas.filter_map(|quota| quota.find_evaluator(group_resource));
        let mut evaluators: ResourceEvaluators =
            evaluators.filter(|it| !it.is_constant()).cloned().collect();
        evaluators.sort_unstable_by_key(|it| (it.id, !it.is_global));
        evaluators.dedup_by_key(|it| it.id);
        evaluators.sort_by_key(|it| !it.is_global);
        evaluators
    }
}

pub(crate) struct Quotas {
    pub(super) context: Arc<Context>,
    protocol: Mutex<ProtocolState>,
    actions: mpsc::UnboundedSender<Action>,
    pub(super) cache: Mutex<QuotaCache>,
    pub(super) native_quotas: NativeQuotaStore,
    /// Any team can cause these reads, so they do not share the permits of reads that fail closed.
    pub(super) native_quota_reads: LiveReads,
    pub(super) discovery: DiscoveryCache,
    pub(super) evaluation: EvaluationScheduler,
    pub(super) registration: WebhookRegistration,
    pub(super) counters: QuotaCounters,
    /// Signalled when [`QuotaCache::unowned_ledgers`] gains an entry.
    pub(super) unowned_ledger_added: Notify,
}

impl Quotas {
    /// Also returns the queue of the API calls that the share protocol requests.
    pub(crate) fn new(context: Arc<Context>) -> (Arc<Self>, mpsc::UnboundedReceiver<Action>) {
        let (actions, action_queue) = mpsc::unbounded_channel();
        let quotas = Self {
            protocol: Mutex::default(),
            cache: Mutex::new(QuotaCache::new(context.configuration.get_settings())),
            native_quotas: NativeQuotaStore::default(),
            native_quota_reads: LiveReads::new(
                NATIVE_QUOTA_READ_CONCURRENCY,
                NATIVE_QUOTA_READ_TIMEOUT,
            ),
            discovery: DiscoveryCache::default(),
            evaluation: EvaluationScheduler::default(),
            registration: WebhookRegistration::default(),
            counters: QuotaCounters::default(),
            unowned_ledger_added: Notify::new(),
            context,
            actions,
        };
        (Arc::new(quotas), action_queue)
    }

    /// Converts `instant` to the protocol's time, which counts from the start of the replica.
    pub(super) fn to_time(&self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.context.started_at)
    }

    pub(super) fn now(&self) -> Time {
        self.context.started_at.elapsed()
    }

    /// Calls `read` under the admission lock.
    pub(crate) fn read<R>(&self, read: impl FnOnce(&ProtocolState) -> R) -> R {
        read(&self.protocol.lock())
    }

    /// Calls `change` under the admission lock, and dispatches the actions that result.
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut ProtocolState, Time) -> R) -> R {
        let mut state = self.protocol.lock();
        let now = self.now();
        let result = change(&mut state, now);
        while let Some(action) = state.replica.poll(now) {
            // A send fails only if the review was cancelled, or the replica is shutting down.
            match action {
                Action::Respond(request_id, decision) => {
                    drop(state.waiters.remove(&request_id).map(|waiter| waiter.send(decision)));
                }
                api_call => drop(self.actions.send(api_call)),
            }
        }
        result
    }

    /// Changes the cache and the protocol's quotas together, and signals a changed quota.
    pub(super) fn update_quotas(
        &self,
        change: impl FnOnce(&mut QuotaCache, &mut Replica<CompiledQuota>, Time),
    ) {
        let mut cache = self.cache.lock();
        let previous_revision = cache.revision;
        self.update(|state, now| change(&mut cache, &mut state.replica, now));
        if cache.revision != previous_revision {
            self.context.notify_policies_changed();
        }
    }

    /// Recompiles every quota if the configuration's mode or exempt namespaces have changed.
    pub(super) fn apply_settings(&self) {
        let configuration = &self.context.configuration;
        let (settings, version) =
            (configuration.get_settings(), configuration.get_changed_version());
        self.update_quotas(|cache, replica, now| {
            cache.apply_settings(replica, now, settings, version)
        });
    }

    pub(super) fn invalidate_statuses(&self) {
        self.cache.lock().invalidate_statuses(|_| true);
    }
}
