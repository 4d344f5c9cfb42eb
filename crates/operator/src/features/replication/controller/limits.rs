//! Limits the concurrency of the TenantResources of each Tenant, so that no Tenant starves the others.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use plimsoll_runtime::Name;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::memory::{MemoryPool, Reservation, TenantMemory};
use crate::features::replication::fair_share::WATCH_BYTES;

/// How many Tenants may process a batch at once, and how many may write a status at once.
const MAX_CONCURRENT_TENANTS: usize = 12;
/// Each watch needs its own connection.
const MAX_WATCHES_PER_TENANT: usize = 1000;
/// How many watches of one Tenant may list, or buffer a large event, at once.
const MAX_WATCH_BUFFERS_PER_TENANT: usize = 4;
/// For each kind of replication. The memory of these processes counts against the pod's limit.
const MAX_RENDERER_PROCESSES: usize = 2;

/// Held by a Tenant during one operation. The first permit is the Tenant's only one, and the second
/// is shared among Tenants.
pub(super) type TenantPermits = [Option<OwnedSemaphorePermit>; 2];

pub(super) struct ConcurrencyLimits {
    batch_permits: Arc<Semaphore>,
    status_permits: Arc<Semaphore>,
    /// For TenantResources, and for GlobalTenantResources.
    renderer_permits: [Arc<Semaphore>; 2],
    memory: Arc<MemoryPool>,
    by_tenant: Mutex<BTreeMap<Name, Weak<TenantLimits>>>,
}

pub(super) struct TenantLimits {
    batch_permits: [Arc<Semaphore>; 2],
    status_permits: [Arc<Semaphore>; 2],
    watch_permits: Arc<Semaphore>,
    pub watch_buffer_permits: Arc<Semaphore>,
    pub memory: Arc<TenantMemory>,
}

impl ConcurrencyLimits {
    pub(super) fn new(memory_limit_bytes: usize) -> Self {
        let create_semaphore = |permits| Arc::new(Semaphore::new(permits));
        let (memory, by_tenant) = (MemoryPool::new(memory_limit_bytes), Mutex::default());
        Self {
            batch_permits: create_semaphore(MAX_CONCURRENT_TENANTS),
            status_permits: create_semaphore(MAX_CONCURRENT_TENANTS),
            renderer_permits: [MAX_RENDERER_PROCESSES; 2].map(create_semaphore),
            memory,
            by_tenant,
        }
    }

    /// The permit covers one process that renders templates.
    pub(super) async fn acquire_renderer_permit(
        &self,
        is_global: bool,
    ) -> Option<OwnedSemaphorePermit> {
        self.renderer_permits[usize::from(is_global)].clone().acquire_owned().await.ok()
    }

    /// The caller must keep the result for as long as it holds any of its permits or memory.
    pub(super) fn get_tenant_limits(&self, tenant: &str) -> Arc<TenantLimits> {
        let mut by_tenant = self.by_tenant.lock();
        if let Some(tenant_limits) = by_tenant.get(tenant).and_then(Weak::upgrade) {
            return tenant_limits;
        }
        by_tenant.retain(|_, tenant_limits| tenant_limits.strong_count() > 0);
        let tenant_limits = Arc::new(TenantLimits {
            batch_permits: [Arc::new(Semaphore::new(1)), self.batch_permits.clone()],
            status_permits: [Arc::new(Semaphore::new(1)), self.status_permits.clone()],
            watch_permits: Arc::new(Semaphore::new(MAX_WATCHES_PER_TENANT)),
            watch_buffer_permits: Arc::new(Semaphore::new(MAX_WATCH_BUFFERS_PER_TENANT)),
            memory: TenantMemory::new(self.memory.clone()),
        });
        by_tenant.insert(tenant.into(), Arc::downgrade(&tenant_limits));
        tenant_limits
    }
}

/// Returns an empty reservation, which is unlimited for a GlobalTenantResource.
pub(super) fn create_reservation(tenant_limits: Option<&TenantLimits>) -> Reservation {
    Reservation::new(tenant_limits.map(|tenant_limits| tenant_limits.memory.clone()))
}

/// Required for fetching a spec, reconciling a batch of targets, and cleaning up an inventory. A
/// GlobalTenantResource gets no permits, and does not wait.
pub(super) async fn acquire_batch_permits(tenant_limits: Option<&TenantLimits>) -> TenantPermits {
    match tenant_limits {
        Some(limits) => acquire_permits(&limits.batch_permits).await,
        None => TenantPermits::default(),
    }
}

async fn acquire_permits([tenant, shared]: &[Arc<Semaphore>; 2]) -> TenantPermits {
    [tenant.clone().acquire_owned().await.ok(), shared.clone().acquire_owned().await.ok()]
}

impl TenantLimits {
    /// The cost of a status write grows with the spec, both for the API server and for the response.
    pub(super) async fn acquire_status_permits(&self) -> TenantPermits {
        acquire_permits(&self.status_permits).await
    }

    pub(super) fn reserve_watch(&self) -> Result<(OwnedSemaphorePermit, Reservation), String> {
        let permit = self.watch_permits.clone().try_acquire_owned().map_err(|_| {
            format!("the TenantResources of a Tenant may have {MAX_WATCHES_PER_TENANT} watches; use fewer kinds or sources")
        })?;
        let mut reservation = create_reservation(Some(self));
        reservation.try_resize(WATCH_BYTES).map(|()| (permit, reservation))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn tenants_cannot_take_the_renderer_permits_of_global_replications() {
        let limits = ConcurrencyLimits::new(256 << 20);
        let try_acquire = |is_global| limits.acquire_renderer_permit(is_global).now_or_never();
        let _permits = [(); MAX_RENDERER_PROCESSES].map(|()| try_acquire(false).unwrap());
        assert_eq!((try_acquire(false).is_some(), try_acquire(true).is_some()), (false, true));
    }

    #[test]
    fn a_tenant_at_its_limits_does_not_block_other_tenants() {
        let limits = ConcurrencyLimits::new(256 << 20);
        let saturated = limits.get_tenant_limits("saturated");
        let _permits = (
            acquire_batch_permits(Some(&saturated)).now_or_never(),
            saturated.acquire_status_permits().now_or_never(),
            Vec::from_iter((0..MAX_WATCHES_PER_TENANT).map(|_| saturated.reserve_watch())),
        );
        let has_capacity = |tenant_limits: Arc<TenantLimits>| {
            (
                acquire_batch_permits(Some(&tenant_limits)).now_or_never().is_some(),
                tenant_limits.acquire_status_permits().now_or_never().is_some(),
                tenant_limits.reserve_watch().is_ok(),
            )
        };
        assert_eq!(has_capacity(limits.get_tenant_limits("saturated")), (false, false, false));
        assert_eq!(has_capacity(limits.get_tenant_limits("other")), (true, true, true));
    }

    #[test]
    fn tenants_without_workers_are_removed() {
        let limits = ConcurrencyLimits::new(256 << 20);
        let _active = limits.get_tenant_limits("active");
        (0..100).for_each(|index| drop(limits.get_tenant_limits(&format!("deleted-{index}"))));
        assert_eq!(Vec::from_iter(limits.by_tenant.lock().keys()), ["active", "deleted-99"]);
    }
}
