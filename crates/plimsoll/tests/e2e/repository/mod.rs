//! Tests of the repository's structure and examples.

mod crate_dependencies;
mod examples;
mod import_cycles;
mod registration;

use crate::harness::Scenario;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    [
        crate_dependencies::list_scenarios(),
        examples::list_scenarios(),
        import_cycles::list_scenarios(),
        registration::list_scenarios(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
