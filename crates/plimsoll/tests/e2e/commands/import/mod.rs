//! `plimsoll import`.

mod migration;
mod offline;
mod support;
mod validation;

use crate::harness::Scenario;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    [migration::list_scenarios(), offline::list_scenarios(), validation::list_scenarios()]
        .into_iter()
        .flatten()
        .collect()
}
