//! Writes each quota's status when it changes, at most once a second for one spec.

use std::sync::Arc;
use std::time::{Duration, Instant};

use plimsoll_ledger::{Name, QuotaId};
use plimsoll_policy::quota::QuotaReference;
use plimsoll_runtime::backoff;
use plimsoll_runtime::controller::status_writer::{StatusUpdate, StatusWrite, StatusWriter};
use plimsoll_runtime::controller::work_queue::{ReconcileResult, WorkQueue};
use plimsoll_runtime::throttled_log::log_failure;
use serde::de::IgnoredAny;
use tokio::time::sleep;

use super::status_input::{ComputedStatus, QuotaStatusInput};
use super::{custom_status, standard_status};
use crate::features::quota::cache::{
    QuotaVariant, StatusDigest, build_quota_endpoint, convert_keys,
};
use crate::features::quota::custom::KeyedMutex;
use crate::features::quota::state::Quotas;
use crate::membership::list_leases;
use crate::webhook_configuration::WebhookType;

/// Usage changes with every pod event, so it is compared at this interval instead of each event
/// adding to the queue under the admission lock.
const RESYNC_INTERVAL: Duration = Duration::from_millis(100);
const MIN_WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// A quota's cooldown is this multiple of its computation time, since a custom quota's status reads
/// every counted object.
const COOLDOWN_FACTOR: u32 = 20;
const MAX_COOLDOWN: Duration = Duration::from_secs(10);
const WORKER_COUNT: usize = 4;

struct StatusController {
    quotas: Arc<Quotas>,
    /// Its keys are `UID/REVISION`, so an edit does not wait for the previous revision's cooldown.
    queue: WorkQueue,
    /// By UID, so that the write of an older revision cannot be stored after that of a newer one.
    quota_locks: KeyedMutex,
    writer: StatusWriter,
}

pub(crate) async fn run(quotas: Arc<Quotas>) {
    let client = quotas.context.client.clone();
    let writer = StatusWriter::new(client, "cannot write a quota's status", Duration::ZERO);
    let controller = StatusController {
        quotas,
        queue: WorkQueue::default(),
        quota_locks: KeyedMutex::default(),
        writer,
    };
    let workers = controller.queue.run(WORKER_COUNT, |key| controller.reconcile(key));
    tokio::join!(controller.run_resync(), workers);
}

impl StatusController {
    async fn run_resync(&self) {
        let (quotas, context) = (&self.quotas, &self.quotas.context);
        let (mut previous_failure, mut backoff) = (None, backoff::API_CALL.start());
        loop {
            sleep(RESYNC_INTERVAL).await;
            let Some(registration) = quotas.registration.get(WebhookType::Validating) else {
                continue;
            };
            let failure = Some((registration.is_suspended, registration.error));
            if std::mem::replace(&mut previous_failure, failure) != previous_failure {
                quotas.invalidate_statuses();
            }
            // The watch may not have delivered the Lease of a replica that has just joined.
            if quotas.cache.lock().entries.values().any(|entry| quotas.needs_lease_list(entry)) {
                match list_leases(&context.client, &context.membership).await {
                    Ok(()) => backoff.reset(),
                    Err(error) => {
                        log_failure("cannot list the Leases", &error);
                        backoff.wait().await;
                    }
                }
            }
            self.list_stale_keys().iter().for_each(|key| self.queue.add(key));
        }
    }

    fn list_stale_keys(&self) -> Vec<String> {
        let cache = self.quotas.cache.lock();
        // The Tenant controller reports on a Tenant's limit.
        let entries = cache.entries.iter().filter(|(_, entry)| !entry.quota.is_namespace_limit());
        let stale: Vec<_> = self.quotas.read(|state| {
            let get_revision = |uid: &str| state.replica.get_usage(uid).map(|usage| usage.revision);
            entries
                .filter(|(uid, entry)| entry.reported_usage_revision != get_revision(uid))
                .collect()
        });
        stale.iter().map(|(uid, entry)| format!("{uid}/{}", entry.revision)).collect()
    }

    async fn reconcile(&self, key: Name) -> ReconcileResult {
        let Some((uid, Ok(revision))) = key.split_once('/').map(|(uid, it)| (uid, it.parse()))
        else {
            return ReconcileResult::done();
        };
        let _guard = self.quota_locks.lock_key(uid).await;
        let (uid, started_at) = (QuotaId::from(uid), Instant::now());
        let Some((input, computed)) = self.compute_status(&uid, revision).await else {
            return ReconcileResult::done();
        };
        let cooldown = MAX_COOLDOWN.min(started_at.elapsed() * COOLDOWN_FACTOR);

        let digest = StatusDigest::new(computed.status.clone());
        let is_unchanged = input.stored.as_ref() == Some(&digest);
        let QuotaReference { kind, namespace, name } = input.quota.reference();
        let endpoint = build_quota_endpoint(kind).in_optional_namespace(namespace);
        let json = computed.status.to_stored_json(kind);
        let update = StatusUpdate::with_comparison(endpoint, name, &uid, &json, is_unchanged);
        let write = self.writer.write::<IgnoredAny, _>(update).await;

        let mut cache = self.quotas.cache.lock();
        // The write may already have caused a new revision.
        if let Some(entry) = cache.entries.get_mut(&uid).filter(|entry| entry.revision == revision)
        {
            entry.reported_usage_revision.take_if(|_| computed.is_transient || !is_unchanged);
            if matches!(write, StatusWrite::Written(_)) {
                entry.status = Some(digest);
            }
        }
        let min_cooldown = if is_unchanged { Duration::ZERO } else { MIN_WRITE_INTERVAL };
        ReconcileResult::done().with_cooldown(cooldown.max(min_cooldown))
    }

    async fn compute_status(
        &self,
        uid: &QuotaId,
        revision: u64,
    ) -> Option<(QuotaStatusInput, ComputedStatus)> {
        let quotas = &self.quotas;
        let registration = quotas.registration.get(WebhookType::Validating)?;
        let is_stale = {
            let cache = quotas.cache.lock();
            let entry = cache.entries.get(uid).filter(|entry| entry.revision == revision)?;
            entry.reported_usage_revision
                != quotas.read(|it| Some(it.replica.get_usage(uid)?.revision))
        };
        let input = is_stale.then(|| quotas.build_status_input(uid, &registration))??;
        quotas.counters.status_reconciles.increment(input.quota.reference().kind);
        let mut computed = match &**input.quota.variant() {
            QuotaVariant::Standard(quota) => {
                quotas.read(|state| standard_status::compute_status(state, uid, quota, &input))
            }
            QuotaVariant::Custom(custom) => {
                custom_status::compute_status(quotas, uid, custom, &input).await
            }
            QuotaVariant::NamespaceLimit(_) => None,
        }?;
        let held = quotas.read(|state| Some(state.replica.get_usage(uid)?.list_delayed_holds()));
        computed.status.set_held(convert_keys(held.unwrap_or_default()));
        Some((input, computed))
    }
}
