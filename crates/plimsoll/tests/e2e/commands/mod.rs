//! The commands, except `check` and `why`, which `forecast` tests beside the warnings.

mod console_samples;
mod import;
mod manifest_reader;
mod quickstart;
mod usage;

use crate::harness::Scenario;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    [
        import::list_scenarios(),
        manifest_reader::list_scenarios(),
        quickstart::list_scenarios(),
        usage::list_scenarios(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
