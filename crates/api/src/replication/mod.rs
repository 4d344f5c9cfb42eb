//! TenantResource, GlobalTenantResource, and their ReplicationInventory.

mod inventory;
mod spec;
mod tenant_resource;

pub use inventory::*;
pub use spec::*;
pub use tenant_resource::*;
