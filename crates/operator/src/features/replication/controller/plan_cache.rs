//! Fetches and compiles the spec of one replication, and counts the plan against its Tenant's memory.

use std::sync::Arc;

use plimsoll_policy::replication::status::{NotReadyReason, describe_invalid_spec};
use plimsoll_policy::replication::{Plan, Replication};
use plimsoll_runtime::client::ApiClient;
use plimsoll_runtime::throttled_log::log_object_failure;
use tokio::task::spawn_blocking;

use super::limits::{TenantLimits, acquire_batch_permits, create_reservation};
use super::memory::Reservation;
use crate::features::replication::cache::fetch_replication;

pub(super) enum PlanError {
    InvalidSpec(NotReadyReason),
    MemoryLimit(String),
    /// The fetch failed, or the stored spec is newer than the cached summary.
    SpecUnavailable,
}

type CompileResult = Result<Arc<Plan>, NotReadyReason>;

#[derive(Default)]
pub(super) struct PlanCache {
    /// The summary that the other fields belong to.
    summary: Option<Arc<Replication>>,
    result: Option<CompileResult>,
    /// Kept after a failed reservation, so that a retry fails without fetching the spec again.
    plan_bytes: usize,
    reservation: Reservation,
}

impl PlanCache {
    pub(super) fn is_for(&self, summary: &Replication) -> bool {
        self.summary.as_ref().is_some_and(|cached| cached.has_same_spec(summary))
    }

    pub(super) async fn load_plan(
        &mut self,
        client: &ApiClient,
        summary: &Arc<Replication>,
        tenant_limits: Option<&TenantLimits>,
    ) -> Result<Arc<Plan>, PlanError> {
        if !self.is_for(summary) {
            *self = Self { reservation: create_reservation(tenant_limits), ..Self::default() };
        }
        // The latest summary shares its allocation with the store.
        self.summary = Some(summary.clone());
        if let Some(result) = &self.result {
            return result.clone().map_err(PlanError::InvalidSpec);
        }
        self.reserve_memory()?;
        let _permits = acquire_batch_permits(tenant_limits).await;
        let result = Box::pin(compile_stored_spec(client, summary)).await;
        let result = result.ok_or(PlanError::SpecUnavailable)?;
        self.plan_bytes = result.as_ref().map_or(0, |plan| plan.estimate_bytes());
        self.reserve_memory()?;
        self.result.insert(result).clone().map_err(PlanError::InvalidSpec)
    }

    fn reserve_memory(&mut self) -> Result<(), PlanError> {
        self.reservation.try_resize(self.plan_bytes).map_err(PlanError::MemoryLimit)
    }
}

async fn compile_stored_spec(client: &ApiClient, summary: &Replication) -> Option<CompileResult> {
    let stored = fetch_replication(client, &summary.id).await.inspect_err(|error| {
        log_object_failure("failed to get a replication", Some(&summary.id.to_string()), error);
    });
    let stored = stored.ok()??;
    if (&stored.uid, stored.generation) != (&summary.uid, summary.generation) {
        return None;
    }
    let result = spawn_blocking(move || Plan::compile(&stored)).await.ok()?;
    Some(result.map(Arc::new).map_err(|errors| describe_invalid_spec(&errors)))
}
