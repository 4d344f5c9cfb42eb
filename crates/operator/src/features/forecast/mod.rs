//! Warnings for workloads that will not fit their quotas, and the answers to UsageReviews.

mod admission;
mod cache;
mod quota_usage;
mod rbac;
mod registration;
mod state;
mod webhooks;

pub(crate) use rbac::add_rules;
pub(crate) use registration::register;
