//! GlobalResourceQuota, the custom quotas, and their QuantityLedger.

mod custom;
mod custom_status;
mod ledger;
mod standard;

pub use custom::*;
pub use custom_status::*;
pub use ledger::*;
pub use standard::*;
