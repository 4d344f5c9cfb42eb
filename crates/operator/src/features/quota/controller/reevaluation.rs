//! Lists objects again for a custom quota that was added or changed after they were cached.
//!
//! The lists run beside the watch, and cover only the namespaces that lack evaluations. So the
//! watch continues, and no other quota waits.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use plimsoll_ledger::{Name, ObjectKey, QuotaDefinition, QuotaId};
use plimsoll_policy::objects::cost::CountedObject;
use plimsoll_policy::quota::custom::RequiredFields;
use plimsoll_runtime::backoff::BackoffPolicy;
use plimsoll_runtime::client::{ApiError, ResourceEndpoint, parse_resource_version};
use plimsoll_runtime::informer::ListPager;
use plimsoll_runtime::throttled_log::log_object_failure;
use tokio::sync::Semaphore;
use tokio::task::yield_now;

use crate::features::quota::cache::{CompiledQuota, ResourceEvaluator};
use crate::features::quota::custom::{KeyedMutex, evaluate_inline};
use crate::features::quota::informers::WithJson;
use crate::features::quota::state::{ProtocolState, Quotas};

const PAGE_SIZE: usize = 250;
/// For more namespaces than this, one list of all namespaces is faster.
const MAX_NAMESPACE_LISTS: usize = 100;
/// For each quota.
const LIST_CONCURRENCY: usize = 4;
/// For all quotas together.
const PAGE_CONCURRENCY: usize = 8;
const NO_PROGRESS_BACKOFF: BackoffPolicy =
    BackoffPolicy::new(Duration::from_millis(50), Duration::from_secs(3));

pub(super) struct Reevaluator {
    quotas: Arc<Quotas>,
    running: Mutex<BTreeSet<QuotaId>>,
    /// Serialize the lists of each namespace, since one quota's list may make another's needless.
    /// Global quotas have their own, so that they never wait for a team's slow expression.
    global_list_locks: KeyedMutex,
    namespaced_list_locks: KeyedMutex,
    page_permits: Semaphore,
}

impl Reevaluator {
    pub(super) fn new(quotas: Arc<Quotas>) -> Self {
        let (running, global_list_locks, namespaced_list_locks) = Default::default();
        let page_permits = Semaphore::new(PAGE_CONCURRENCY);
        Self { quotas, running, global_list_locks, namespaced_list_locks, page_permits }
    }

    /// Returns once the quota has an evaluation of each of its objects.
    pub(super) async fn reevaluate_objects(&self, uid: QuotaId) {
        if !self.running.lock().insert(uid.clone()) {
            return;
        }
        let mut backoff = NO_PROGRESS_BACKOFF.start();
        while let Some((quota, namespaces)) = self.find_unevaluated_namespaces(&uid) {
            let chunk_size =
                if namespaces.len() > MAX_NAMESPACE_LISTS { namespaces.len() } else { 1 };
            let mut lists = Vec::new();
            for evaluator in quota.evaluators() {
                let chunks = namespaces.chunks(chunk_size);
                lists.extend(chunks.map(|chunk| self.list_and_evaluate(&quota, evaluator, chunk)));
            }
            let results: Vec<_> =
                stream::iter(lists).buffer_unordered(LIST_CONCURRENCY).collect().await;
            if let Some(Err(error)) = results.iter().find(|result| result.is_err()) {
                let operation = "cannot list the objects of a custom quota";
                log_object_failure(operation, Some(quota.name()), error);
            }
            if results.iter().any(|result| matches!(result, Ok(true))) {
                backoff.reset();
            }
            backoff.wait().await;
        }
    }

    /// If there are none, also marks the quota as no longer running. Both happen under the admission
    /// lock, so a later request of the protocol is not lost.
    fn find_unevaluated_namespaces(&self, uid: &QuotaId) -> Option<(CompiledQuota, Vec<Name>)> {
        self.quotas.read(|state| {
            let pending = state.replica.get_usage(uid).map(|usage| {
                (usage.definition.clone(), Vec::from_iter(usage.unevaluated_namespaces().cloned()))
            });
            let pending = pending.filter(|(_, namespaces)| !namespaces.is_empty());
            if pending.is_none() {
                self.running.lock().remove(uid);
            }
            pending
        })
    }

    /// Lists the one namespace in `namespaces`, or all namespaces if it has several. Returns true if
    /// an object gained an evaluation.
    async fn list_and_evaluate(
        &self,
        quota: &CompiledQuota,
        evaluator: &ResourceEvaluator,
        namespaces: &[Name],
    ) -> Result<bool, ApiError> {
        let scope = if let [namespace] = namespaces { namespace.as_str() } else { "" };
        let locks = match evaluator.is_global {
            true => &self.global_list_locks,
            false => &self.namespaced_list_locks,
        };
        let _guard = locks.lock_key(scope).await;
        let endpoint =
            self.quotas.read(|state| find_list_endpoint(state, quota, evaluator, namespaces));
        let Some(endpoint) = endpoint else { return Ok(false) };
        let is_metadata_only = endpoint.is_metadata_only;
        let client = &self.quotas.context.client;
        let mut pager = ListPager::new(client, endpoint.in_optional_namespace(scope), PAGE_SIZE);
        let mut has_progress = false;
        while pager.has_more() {
            let permit = self.page_permits.acquire().await;
            let objects = pager.read_batch().await?.unwrap_or_default();
            drop(permit);
            for object in objects {
                has_progress |=
                    self.evaluate_listed_object(evaluator, is_metadata_only, object).await;
            }
        }
        Ok(has_progress)
    }

    /// Also evaluates `object` for the other quotas of its namespace, except that the list of a
    /// global quota skips CustomQuotas, whose expressions may be slow.
    async fn evaluate_listed_object(
        &self,
        ResourceEvaluator { group_resource, is_global, .. }: &ResourceEvaluator,
        is_metadata_only: bool,
        object: WithJson<CountedObject>,
    ) -> bool {
        let (quotas, metadata) = (&self.quotas, object.metadata());
        let version = parse_resource_version(&metadata.resource_version).unwrap_or_default();
        let (namespace, name) = (metadata.namespace.clone(), metadata.name.clone());
        let key = ObjectKey { group_resource: group_resource.clone(), namespace, name };
        let missing = quotas.read(|state| {
            let cached = state.replica.get_object(&key, version)?;
            let mut evaluators = state.list_evaluators(group_resource, &key.namespace);
            evaluators.retain(|evaluator| {
                evaluator.get_evaluation(cached).is_none()
                    && (evaluator.is_global || !is_global)
                    && (evaluator.required_fields < RequiredFields::Whole || !is_metadata_only)
            });
            (!evaluators.is_empty()).then_some(evaluators)
        });
        let Some(missing) = missing else { return false };
        let json = object.json.get();
        let evaluations = match is_global {
            true => evaluate_inline(&missing, json),
            false => quotas.evaluation.evaluate_all_quotas(&missing, &key.namespace, json).await,
        };
        quotas.update(|state, _| {
            let evaluators = state.list_evaluators(group_resource, &key.namespace);
            state
                .replica
                .amend_object(key, version, |it| it.merge_evaluations(&evaluators, &evaluations));
        });
        yield_now().await;
        true
    }
}

/// Returns None if `quota` has an evaluation of every cached object in `namespaces`.
fn find_list_endpoint(
    state: &ProtocolState,
    quota: &CompiledQuota,
    evaluator: &ResourceEvaluator,
    namespaces: &[Name],
) -> Option<ResourceEndpoint> {
    let group_resource = &evaluator.group_resource;
    let mut objects =
        namespaces.iter().flat_map(|it| state.replica.list_objects(group_resource, it));
    objects.find(|(_, object)| !quota.can_evaluate(group_resource, object))?;
    let endpoint = state.get_endpoint(group_resource)?;
    Some(match evaluator.required_fields {
        RequiredFields::Whole => endpoint.with_full_objects(),
        _ => endpoint,
    })
}
