//! GlobalResourceQuotas and custom quotas: what they count, and that their limits are exact.

mod api_faults;
mod counted_kinds;
mod counting;
mod crashes;
mod custom;
mod edits;
mod exactness;
mod holds;
mod native_parity;
mod scale;
mod updates;

use crate::harness::Scenario;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    [
        api_faults::list_scenarios(),
        counted_kinds::list_scenarios(),
        counting::list_scenarios(),
        crashes::list_scenarios(),
        custom::list_scenarios(),
        edits::list_scenarios(),
        exactness::list_scenarios(),
        holds::list_scenarios(),
        native_parity::list_scenarios(),
        scale::list_scenarios(),
        updates::list_scenarios(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
