//! Validates replications and their authors, and guards the objects that replications created.

mod count_limit;
mod guard;
mod response;
#[cfg(test)]
mod tests;
mod validation;

pub(super) use self::guard::review_replicated_object;
pub(super) use self::validation::review_replication;
use crate::admission::{Route, UnverifiedCaller};

pub(super) const REPLICATION_ROUTE: Route = Route {
    path: "/replications",
    fail_open_timeout_seconds: 2,
    unverified_caller: UnverifiedCaller::Retry,
};

pub(super) const GUARD_ROUTE: Route = Route { path: "/replicated-objects", ..REPLICATION_ROUTE };
