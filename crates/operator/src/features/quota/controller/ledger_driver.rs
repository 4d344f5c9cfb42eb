//! Makes the API calls that the share protocol requests, and reports their results to it.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use plimsoll_api::{GlobalResourceQuota, QuantityLedger};
use plimsoll_ledger::timing::TICK_INTERVAL;
use plimsoll_ledger::{
    Action, LedgerHistory, LedgerRecord, NAMESPACE_LABELS_RESOURCE, QuotaId, ResourceVersion,
    StoredLedger, WriteResult,
};
use plimsoll_policy::quota::QuotaReference;
use plimsoll_runtime::client::{ApiClient, ApiError};
use plimsoll_runtime::throttled_log::{log_failure, log_object_failure};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};
use tracing::{info, warn};

use super::reevaluation::Reevaluator;
use crate::features::quota::cache::{
    LedgerWriteResult, RawQuota, build_ledger_endpoint, build_quota_endpoint, decode_ledger,
    encode_ledger,
};
use crate::features::quota::state::Quotas;
use crate::membership::{lease_endpoint, list_leases};
use crate::ownership::build_owner_reference;

const LEDGER_CALL_CONCURRENCY: usize = 32;
const OBJECT_READ_CONCURRENCY: usize = 8;

struct LedgerDriver {
    quotas: Arc<Quotas>,
    /// Reviews wait for ledger calls, so those never queue behind the reads of overdue holds.
    ledger_call_permits: Semaphore,
    object_read_permits: Semaphore,
    reevaluator: Reevaluator,
}

pub(crate) async fn run(quotas: Arc<Quotas>, mut actions: mpsc::UnboundedReceiver<Action>) {
    let driver = Arc::new(LedgerDriver {
        quotas: quotas.clone(),
        ledger_call_permits: Semaphore::new(LEDGER_CALL_CONCURRENCY),
        object_read_permits: Semaphore::new(OBJECT_READ_CONCURRENCY),
        reevaluator: Reevaluator::new(quotas.clone()),
    });
    let (mut ticks, mut calls) = (interval(TICK_INTERVAL), JoinSet::new());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => quotas.update(|state, now| state.replica.tick(now)),
            Some(action) = actions.recv() => drop(calls.spawn(driver.clone().execute_action(action))),
            Some(result) = calls.join_next() => if result.is_err() { return },
        }
    }
}

impl LedgerDriver {
    async fn execute_action(self: Arc<Self>, action: Action) {
        let (quotas, context) = (&self.quotas, &self.quotas.context);
        let _permit = match action {
            // A reevaluation can take long, and has limits of its own.
            Action::Reevaluate(_) => None,
            Action::ReadObject(_) => Some(self.object_read_permits.acquire().await),
            _ => Some(self.ledger_call_permits.acquire().await),
        };
        match action {
            // `Quotas::update` has sent the response.
            Action::Respond(..) => {}
            Action::Reevaluate(quota) => self.reevaluator.reevaluate_objects(quota).await,
            Action::WriteLedger { quota, name, base_version, record } => {
                let result = self.write_ledger(&quota, &name, base_version, record).await;
                quotas.counters.ledger_writes.increment(LedgerWriteResult::from(&result));
                quotas.update(|state, now| state.replica.on_ledger_written(now, &quota, result));
            }
            Action::ReadLedger(quota) => match self.fetch_ledger(&quota).await {
                Ok(ledger) => {
                    quotas.update(|state, now| state.replica.on_ledger_read(now, &quota, ledger))
                }
                Err(error) => self.report_failed_read(&quota, &error),
            },
            Action::ReadQuota { quota, name } => {
                match fetch_ledger_history(&context.client, &quota, &name).await {
                    Ok(history) => {
                        quotas.update(|it, now| it.replica.on_quota_read(now, &quota, history))
                    }
                    Err(error) => self.report_failed_read(&quota, &error),
                }
            }
            Action::ReadObject(key) => {
                let sent_at = quotas.now();
                let result = quotas.fetch_object_identity(&key).await;
                quotas.update(|state, now| match result {
                    Ok(identity) => state.replica.on_object_read(now, sent_at, &key, identity),
                    Err(_) => state.replica.on_object_read_failed(now, &key),
                });
            }
            Action::ReadLeases => {
                if let Err(error) = list_leases(&context.client, &context.membership).await {
                    log_failure("cannot list the Leases", &error);
                }
            }
            Action::DeleteLease(replica) => {
                match context.client.delete(&lease_endpoint(&context.options), &replica).await {
                    Ok(()) => info!(%replica, "a replica is gone, so its shares are released"),
                    Err(error) => {
                        log_object_failure("cannot delete a Lease", Some(&replica), &error)
                    }
                }
            }
            Action::Relist(resource) if resource == NAMESPACE_LABELS_RESOURCE => {
                context.namespaces.handle.request_refresh();
            }
            Action::Relist(resource) => {
                quotas.read(|state| {
                    state.resources.get(&resource).map(|it| it.handle.request_refresh())
                });
            }
        }
    }

    fn report_failed_read(&self, quota: &QuotaId, error: &ApiError) {
        log_object_failure("cannot read a ledger or its quota", Some(quota), error);
        self.quotas.update(|state, now| state.replica.on_call_failed(now, quota));
    }

    /// Creates the ledger if `base_version` is None, and otherwise replaces that version.
    async fn write_ledger(
        &self,
        uid: &QuotaId,
        quota_name: &str,
        base_version: Option<ResourceVersion>,
        record: LedgerRecord,
    ) -> WriteResult {
        let mut ledger = QuantityLedger::new(uid, encode_ledger(quota_name, record));
        ledger.metadata.resource_version = base_version.map(|version| version.to_string());
        let owner = QuotaReference::parse(quota_name);
        ledger.metadata.owner_references = owner.namespace.is_empty().then(|| {
            let reference = build_owner_reference::<GlobalResourceQuota>(owner.name, uid);
            vec![OwnerReference { kind: owner.kind.name().into(), ..reference }]
        });
        // One empty entry disables field tracking, which makes every later write cheaper.
        ledger.metadata.managed_fields = Some(vec![Default::default()]);
        let context = &self.quotas.context;
        let endpoint = build_ledger_endpoint(&context.options);
        let result = match base_version {
            Some(_) => context.client.replace(&endpoint, uid, &ledger).await,
            None => context.client.create(&endpoint, &ledger).await,
        };
        match result {
            Ok(ledger) => decode_ledger(ledger).map_or(WriteResult::Unknown, WriteResult::Stored),
            Err(error)
                if error.is_conflict() || (error.is_not_found() && base_version.is_some()) =>
            {
                WriteResult::Conflict
            }
            Err(error) => {
                log_object_failure("cannot write a ledger", Some(quota_name), &error);
                WriteResult::Unknown
            }
        }
    }

    /// Deletes an undecodable ledger, so that the protocol rebuilds it.
    async fn fetch_ledger(&self, uid: &QuotaId) -> Result<Option<StoredLedger>, ApiError> {
        let context = &self.quotas.context;
        let endpoint = build_ledger_endpoint(&context.options);
        let Some(json) = context.client.get(&endpoint, uid).await? else { return Ok(None) };
        let ledger = serde_json::from_value(json).ok().and_then(decode_ledger);
        if ledger.is_none() {
            warn!(ledger = %uid, "a ledger cannot be read, so it is deleted and rebuilt");
            context.client.delete(&endpoint, uid).await?;
        }
        Ok(ledger)
    }
}

/// Reads from a quota's stored status whether the quota has had a ledger.
pub(super) async fn fetch_ledger_history(
    client: &ApiClient,
    uid: &str,
    quota_name: &str,
) -> Result<LedgerHistory, ApiError> {
    let QuotaReference { kind, namespace, name } = QuotaReference::parse(quota_name);
    let endpoint = build_quota_endpoint(kind).in_optional_namespace(namespace);
    let quota: Option<RawQuota> = client.get(&endpoint, name).await?;
    let quota = quota.filter(|it| *it.uid() == *uid && it.metadata.deletion_timestamp.is_none());
    Ok(match quota.map(|quota| quota.has_had_ledger()) {
        None => LedgerHistory::QuotaDeleted,
        Some(false) => LedgerHistory::NeverReady,
        Some(true) => LedgerHistory::HadLedger,
    })
}
