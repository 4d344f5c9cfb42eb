//! The operator across features: callers, certificates, installation, monitoring and outages.

mod callers;
mod certificates;
mod lifecycle;
mod observability;
mod outage_scope;
mod policy_validation;
mod repairs;

use crate::harness::Scenario;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    [
        callers::list_scenarios(),
        certificates::list_scenarios(),
        lifecycle::list_scenarios(),
        observability::list_scenarios(),
        outage_scope::list_scenarios(),
        policy_validation::list_scenarios(),
        repairs::list_scenarios(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
