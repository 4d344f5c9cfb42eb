//! Limits how many CPU-intensive phases of different scenarios run concurrently.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::*;

const CPU_PERMIT_COUNT: u32 = 2;
static CPU_PERMITS: Semaphore = Semaphore::const_new(CPU_PERMIT_COUNT as usize);

/// Blocks other bursts and cluster starts, so that they do not starve the caller of CPU.
pub(crate) async fn acquire_exclusive_cpu() -> Result<SemaphorePermit<'static>> {
    Ok(CPU_PERMITS.acquire_many(CPU_PERMIT_COUNT).await?)
}

/// Limits how many control planes start concurrently.
pub(crate) async fn acquire_shared_cpu() -> Result<SemaphorePermit<'static>> {
    Ok(CPU_PERMITS.acquire().await?)
}
