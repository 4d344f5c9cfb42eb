//! Tenant and TenantOwner.

mod options;
mod owner;
mod spec;
mod status;

pub use options::*;
pub use owner::*;
pub use spec::*;
pub use status::*;
