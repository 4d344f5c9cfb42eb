//! UsageReview, and the rules for counting the pods of custom kinds.

mod usage_review;
mod workload_kind;

pub use usage_review::*;
pub use workload_kind::*;
