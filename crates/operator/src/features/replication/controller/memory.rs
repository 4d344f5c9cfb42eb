//! Bounds the memory of TenantResources: what they retain, and what their batches hold at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use crate::features::replication::fair_share::{ExceededLimit, check_fair_share};

/// An upper bound on the task, handle and cached summaries of one replication. The limit on the number
/// of TenantResources bounds the total, so it is not reserved while the TenantResource exists.
pub(super) const WORKER_BYTES: usize = 8 << 10;
/// Estimates of the memory that an active reconciler retains: for itself, for an allowed namespace,
/// for a rendered object and for an inventory entry.
pub(super) const RECONCILER_BYTES: usize = 4 << 10;
pub(super) const NAME_BYTES: usize = 96;
pub(super) const OBJECT_BYTES: usize = 1024;
pub(super) const INVENTORY_ENTRY_BYTES: usize = 768;

/// A batch that reads or renders more than this weight needs a permit.
pub(super) const SMALL_BATCH_WEIGHT: usize = 1 << 20;
/// A Tenant runs one batch at a time, so it never holds both permits.
const MAX_LARGE_BATCHES: usize = 2;

/// The memory that the TenantResources of all Tenants share.
pub(super) struct MemoryPool {
    limit_bytes: usize,
    used_bytes: Mutex<usize>,
    large_batch_permits: Arc<Semaphore>,
}

impl MemoryPool {
    pub(super) fn new(limit_bytes: usize) -> Arc<Self> {
        let large_batch_permits = Arc::new(Semaphore::new(MAX_LARGE_BATCHES));
        Arc::new(Self { limit_bytes, used_bytes: Mutex::default(), large_batch_permits })
    }

    fn check_usage(&self, tenant_bytes: usize, total_bytes: usize) -> Result<(), String> {
        let (scope, limit_bytes) =
            match check_fair_share(self.limit_bytes, tenant_bytes, total_bytes) {
                Ok(()) => return Ok(()),
                Err(ExceededLimit::Tenant(bytes)) => ("one Tenant", bytes),
                Err(ExceededLimit::Total(bytes)) => ("all Tenants", bytes),
            };
        Err(format!(
            "too little is left of the {} MiB of memory for the TenantResources of {scope}; delete \
             or shrink some, or ask an administrator to raise the chart value replication.memoryMiB",
            limit_bytes >> 20
        ))
    }
}

/// One Tenant's part of the pool.
pub(super) struct TenantMemory {
    pool: Arc<MemoryPool>,
    /// Changed only under the lock of `pool.used_bytes`.
    used_bytes: AtomicUsize,
}

impl TenantMemory {
    pub(super) fn new(pool: Arc<MemoryPool>) -> Arc<Self> {
        Arc::new(Self { pool, used_bytes: AtomicUsize::default() })
    }
}

/// Bytes that count against a Tenant until the reservation is dropped. The default, for a
/// GlobalTenantResource, has no limit.
#[derive(Default)]
pub(super) struct Reservation {
    tenant: Option<Arc<TenantMemory>>,
    bytes: usize,
}

impl Reservation {
    pub(super) fn new(tenant: Option<Arc<TenantMemory>>) -> Self {
        Self { tenant, bytes: 0 }
    }

    /// Shrinking always succeeds. After an error the size is unchanged.
    pub(super) fn try_resize(&mut self, bytes: usize) -> Result<(), String> {
        self.resize(bytes, bytes > self.bytes)
    }

    /// Ignores the limits, for memory that is already allocated.
    pub(super) fn force_resize(&mut self, bytes: usize) {
        let _ = self.resize(bytes, false);
    }

    fn resize(&mut self, bytes: usize, checks_limits: bool) -> Result<(), String> {
        let Some(tenant) = &self.tenant else { return Ok(()) };
        let mut pool_bytes = tenant.pool.used_bytes.lock();
        let [tenant_bytes, total_bytes] =
            [tenant.used_bytes.load(Relaxed), *pool_bytes].map(|used| used - self.bytes + bytes);
        if checks_limits {
            tenant.pool.check_usage(tenant_bytes, total_bytes)?;
        }
        tenant.used_bytes.store(tenant_bytes, Relaxed);
        (*pool_bytes, self.bytes) = (total_bytes, bytes);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.force_resize(0);
    }
}

/// The parsed objects that one batch holds.
pub(super) struct BatchMemory {
    /// `None` for a GlobalTenantResource.
    large_batch_permits: Option<Arc<Semaphore>>,
    permit: OnceCell<Option<OwnedSemaphorePermit>>,
    read_weight: AtomicUsize,
}

impl BatchMemory {
    pub(super) fn new(tenant: Option<&TenantMemory>) -> Self {
        let large_batch_permits = tenant.map(|tenant| tenant.pool.large_batch_permits.clone());
        Self { large_batch_permits, permit: OnceCell::new(), read_weight: AtomicUsize::default() }
    }

    pub(super) fn get_read_weight(&self) -> usize {
        self.read_weight.load(Relaxed)
    }

    /// Must be called before an object of `weight` is parsed.
    pub(super) async fn add_read_weight(&self, weight: usize) {
        self.acquire_permit_for(self.read_weight.fetch_add(weight, Relaxed) + weight).await;
    }

    /// Waits for a permit if `weight` needs one. Returns whether the batch may be large.
    pub(super) async fn acquire_permit_for(&self, weight: usize) -> bool {
        let Some(semaphore) = &self.large_batch_permits else { return true };
        if weight > SMALL_BATCH_WEIGHT {
            self.permit
                .get_or_init(|| async { semaphore.clone().acquire_owned().await.ok() })
                .await;
        }
        self.permit.initialized()
    }

    /// Releases the permit unless `weight`, which the batch still holds, needs it.
    pub(super) fn shrink_to_weight(&mut self, weight: usize) {
        if weight <= SMALL_BATCH_WEIGHT {
            self.permit.take();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn reserve_mib(tenant: &Arc<TenantMemory>, mebibytes: usize) -> Result<Reservation, String> {
        let mut reservation = Reservation::new(Some(tenant.clone()));
        reservation.try_resize(mebibytes << 20).map(|()| reservation)
    }

    #[test]
    fn a_tenant_gets_a_quarter_and_a_dropped_reservation_is_returned() {
        let tenant = TenantMemory::new(MemoryPool::new(64 << 20));
        let reservation = reserve_mib(&tenant, 16).unwrap();
        let error = reserve_mib(&tenant, 1).err().unwrap();
        assert!(
            error.contains("16 MiB of memory for the TenantResources of one Tenant"),
            "{error}"
        );
        drop(reservation);
        assert!(reserve_mib(&tenant, 16).is_ok());
    }

    #[test]
    fn large_tenants_leave_a_quarter_for_small_ones_and_the_total_holds() {
        let pool = MemoryPool::new(64 << 20);
        let reserve_for_new_tenant = |size| reserve_mib(&TenantMemory::new(pool.clone()), size);
        let large = Vec::from_iter((0..9).map_while(|_| reserve_for_new_tenant(16).ok()));
        let small = Vec::from_iter((0..99).map_while(|_| reserve_for_new_tenant(2).ok()));
        assert_eq!((large.len(), small.len()), (3, 8));
        assert!(reserve_for_new_tenant(1).err().unwrap().contains("of all Tenants"));
    }

    #[test]
    fn only_large_batches_wait_for_each_other() {
        let tenant = TenantMemory::new(MemoryPool::new(0));
        let mut batches = [(); 3].map(|()| BatchMemory::new(Some(&tenant)));
        let try_acquire =
            |batch: &BatchMemory, weight| batch.acquire_permit_for(weight).now_or_never();
        let results = batches.each_ref().map(|batch| try_acquire(batch, SMALL_BATCH_WEIGHT + 1));
        assert_eq!(results, [Some(true), Some(true), None]);
        assert_eq!(try_acquire(&batches[2], SMALL_BATCH_WEIGHT), Some(false));
        batches[0].shrink_to_weight(0);
        assert_eq!(try_acquire(&batches[2], SMALL_BATCH_WEIGHT + 1), Some(true));
    }
}
