//! The Tenant webhooks. A request's path identifies the entry whose match conditions it passed.

mod assignment;
mod guards;
mod initial_bindings;
mod lifecycle;
mod membership_changes;
mod namespaces;
mod permissions;
mod request;
mod router;
#[cfg(test)]
mod tests;
mod validation;
mod workloads;

pub(super) use request::Handler;
pub(super) use router::{ROUTE, review};
