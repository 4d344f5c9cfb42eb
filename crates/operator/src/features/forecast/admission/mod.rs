//! The handlers of warnings and UsageReviews.

mod live_reads;
mod namespaces;
mod usage_review;
mod warnings;
mod workloads;

pub(super) use usage_review::{USAGE_ROUTE, review_usage};
pub(super) use warnings::{WARNING_ROUTE, review_workload};
