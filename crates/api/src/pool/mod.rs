//! ResourcePool and ResourcePoolClaim.

mod claim;
mod resource_pool;

pub use claim::*;
pub use resource_pool::*;
