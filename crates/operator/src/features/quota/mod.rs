//! GlobalResourceQuotas, custom quotas and Tenants' limits on namespaces, all enforced through the
//! share protocol.

mod admission;
mod cache;
mod controller;
mod custom;
mod informers;
mod metrics;
mod protocol;
mod queries;
mod rbac;
mod registration;
mod state;
#[cfg(test)]
mod testing;
mod webhooks;

pub(crate) use admission::check_counted_kinds;
pub(crate) use cache::{CompiledQuota, get_version_key};
pub(crate) use rbac::add_rules;
pub(crate) use registration::register;
pub(crate) use state::Quotas;
