//! Reconciles one namespace: first its ResourceQuotas, then the status of its claims.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ResourceQuota;
use plimsoll_api::{ResourcePoolClaim, ResourcePoolClaimStatus};
use plimsoll_policy::common::condition::is_true;
use plimsoll_policy::pool::{
    Claim, EXHAUSTED, NamespaceAllocation, NativeQuota, QuotaWrites, RELEASE_ANNOTATION,
    build_claim_status, parse_pool_name,
};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::{ApiError, PatchType, Precondition, ResourceEndpoint};
use plimsoll_runtime::controller::managed_object::{
    ManagedObject, ManagedObjectWriter, prune_object,
};
use plimsoll_runtime::event_recorder::{EventSubject, PendingEvent};
use plimsoll_runtime::throttled_log::log_failure;
use serde_json::json;

use super::ready_label;
use super::state::{PoolController, QuotaProjection};
use crate::features::pool::metrics::ReconcileScope;

/// The desired state of one pool in the namespace.
struct NamespaceTask {
    pool: String,
    pool_uid: String,
    revision: i64,
    allocation: NamespaceAllocation,
}

struct NamespaceReconciler<'a> {
    controller: &'a PoolController,
    namespace: &'a str,
}

/// Returns false if the namespace must be reconciled again.
pub(super) async fn reconcile(controller: &PoolController, namespace: Name) -> bool {
    controller.pools.metrics.reconciles.increment(ReconcileScope::Namespace);
    let reconciler = NamespaceReconciler { controller, namespace: &namespace };
    let (mut is_done, mut failures) = (true, Vec::new());
    let mut unreported: Vec<_> =
        controller.claims.read().iter_namespace(&namespace).map(|(_, it)| it.clone()).collect();
    // The label is written first, so that the namespace accepts workloads once a claim reports its
    // grant.
    let mut label_error = ready_label::reconcile(controller, &namespace).await.err();
    is_done &= label_error.is_none();
    for task in reconciler.list_tasks() {
        let result = reconciler.write_quotas(&task).await;
        let result =
            label_error.take_if(|_| !task.pool.is_empty() && result.is_ok()).map_or(result, Err);
        is_done &= matches!(result, Ok(true));
        let failure = result.err().filter(ApiError::is_permanent).map(|error| {
            log_failure("failed to write a pool's ResourceQuota", &error);
            error.to_string()
        });
        if task.allocation.is_awaited {
            controller.enqueue_plan();
        }
        let claims: Vec<_> = unreported
            .extract_if(.., |claim| {
                task.allocation
                    .claims
                    .get(&claim.uid)
                    .is_some_and(|it| it.generation == claim.generation)
            })
            .collect();
        is_done &= reconciler.update_claims(&task, &claims, failure.as_deref()).await;
        failures.extend(failure.map(|reason| ((task.pool, namespace.to_string()), reason)));
    }
    let mut all_failures = controller.failures.lock();
    let previous_failures: Vec<_> = all_failures
        .extract_if(.., |(_, failed_namespace), _| *failed_namespace == namespace)
        .collect();
    if previous_failures != failures {
        controller.enqueue_plan();
    }
    all_failures.extend(failures);
    is_done
}

impl NamespaceReconciler<'_> {
    fn list_tasks(&self) -> Vec<NamespaceTask> {
        let desired_states = self.controller.desired_states.lock();
        let tasks = desired_states.iter().filter_map(|(pool, desired_state)| {
            let find_orphaned_quota =
                || (!self.list_pool_quotas(pool).is_empty()).then(NamespaceAllocation::empty);
            let allocation = desired_state
                .allocations
                .get(self.namespace)
                .cloned()
                .or_else(find_orphaned_quota)?;
            Some(NamespaceTask {
                pool: pool.clone(),
                pool_uid: desired_state.pool_uid.clone(),
                revision: desired_state.revision,
                allocation,
            })
        });
        tasks.collect()
    }

    fn list_pool_quotas(&self, pool: &str) -> Vec<Arc<NativeQuota>> {
        let quotas = self.controller.quotas.read();
        let pool_quotas = quotas
            .iter_namespace(self.namespace)
            .filter(|(name, _)| parse_pool_name(name) == Some(pool));
        pool_quotas.map(|(_, quota)| quota.clone()).collect()
    }

    /// Returns false if a ResourceQuota was written from a later status revision than that of
    /// `task`.
    async fn write_quotas(&self, task: &NamespaceTask) -> Result<bool, ApiError> {
        let quotas = self.list_pool_quotas(&task.pool);
        let quotas: Vec<_> = quotas.iter().map(Arc::as_ref).collect();
        let Some(QuotaWrites { apply: quota_to_apply, prune: obsolete }) =
            task.allocation.plan_writes(&task.pool_uid, task.revision, &quotas)
        else {
            self.controller.enqueue_plan();
            return Ok(false);
        };
        let (client, resource) = (
            &self.controller.context.client,
            ResourceEndpoint::for_type::<ResourceQuota>().in_namespace(self.namespace),
        );
        let writer = ManagedObjectWriter { client, resource, store: &self.controller.quotas };
        if let Some(desired) = quota_to_apply {
            let stored = quotas.iter().copied().find(|quota| quota.name == desired.name);
            writer
                .apply(&desired.name, stored, desired, desired.build_manifest(task.revision))
                .await?;
        }
        for quota in obsolete {
            prune_object(client, &writer.resource, QuotaProjection::identity(quota)).await?;
        }
        Ok(true)
    }

    /// Returns false if a write failed.
    async fn update_claims(
        &self,
        task: &NamespaceTask,
        claims: &[Arc<Claim>],
        failure: Option<&str>,
    ) -> bool {
        let quotas = self.list_pool_quotas(&task.pool);
        let quotas: Vec<_> = quotas.iter().map(Arc::as_ref).collect();
        if failure.is_none() && task.allocation.is_grant_pending(&quotas) {
            return true;
        }
        let claims: Vec<_> = claims.iter().map(Arc::as_ref).collect();
        let in_use = task.allocation.find_claims_in_use(&claims, &quotas);
        let mut is_done = true;
        for claim in claims {
            let Some(claim_state) = task.allocation.claims.get(&claim.uid) else { continue };
            let is_in_use = in_use.contains(claim.uid.as_str());
            let status =
                build_claim_status(claim, claim_state, is_in_use, failure, Timestamp::now());
            let result = if claim.requests_release && claim_state.is_enforced && !is_in_use {
                self.remove_release_annotation(claim).await
            } else if claim.status.as_ref() != Some(&status) {
                self.write_status(claim, &status).await
            } else {
                continue;
            };
            match result {
                Ok(response) => drop(self.controller.claims.upsert_from_response(response)),
                Err(error) if error.is_not_found() => {}
                Err(error) => {
                    log_failure("failed to update a ResourcePoolClaim", &error);
                    is_done = false;
                }
            }
        }
        is_done
    }

    fn get_claim_endpoint(&self) -> ResourceEndpoint {
        ResourceEndpoint::for_type::<ResourcePoolClaim>().in_namespace(self.namespace)
    }

    async fn remove_release_annotation(
        &self,
        claim: &Claim,
    ) -> Result<ResourcePoolClaim, ApiError> {
        let patch =
            json!({"metadata": {"uid": claim.uid, "annotations": {RELEASE_ANNOTATION: null}}});
        self.controller
            .context
            .client
            .patch(&self.get_claim_endpoint(), &claim.name, PatchType::Merge, &patch)
            .await
    }

    async fn write_status(
        &self,
        claim: &Claim,
        status: &ResourcePoolClaimStatus,
    ) -> Result<ResourcePoolClaim, ApiError> {
        let (context, precondition) = (&self.controller.context, Precondition::Uid(&claim.uid));
        let stored = context
            .client
            .replace_status_if(&self.get_claim_endpoint(), &claim.name, precondition, status)
            .await?;
        if let Some(event) = build_queue_event(claim, status) {
            context.events.emit(event);
        }
        Ok(stored)
    }
}

/// Builds the Event for a claim that was just queued, or granted after being queued.
fn build_queue_event(claim: &Claim, status: &ResourcePoolClaimStatus) -> Option<PendingEvent> {
    let was_queued = claim.status.as_ref().is_some_and(|it| is_true(&it.conditions, EXHAUSTED));
    let is_queued = is_true(&status.conditions, EXHAUSTED);
    let condition =
        status.conditions.iter().find(|it| it.type_ == EXHAUSTED && is_queued != was_queued)?;
    let subject =
        EventSubject::for_type::<ResourcePoolClaim>([&claim.namespace, &claim.name, &claim.uid]);
    let reason = if is_queued { "Queued" } else { "Granted" };
    Some(PendingEvent {
        subject,
        is_warning: is_queued,
        reason,
        message: condition.message.clone(),
    })
}
