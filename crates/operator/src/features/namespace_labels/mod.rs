//! Lets only a policy's administrators change the labels that move a namespace into or out of it.

mod admission;
mod authorization;
mod policies;
mod rbac;
mod registration;
mod state;

pub(crate) use policies::PolicySelectors;
pub(crate) use rbac::add_rules;
pub(crate) use registration::register;
pub(crate) use state::{NamespaceLabels, SharedTenantRegistry};
