//! Plimsoll on a real control plane, run as its chart runs it.
//!
//! A control plane takes seconds to start, so most tests are steps of a scenario, which share one
//! cluster. Each step is reported as its own test, and a failed one prints the end of each
//! replica's log. The `steps!` macro in `runner` describes how to list steps and their
//! prerequisites.

mod harness;
mod runner;

mod autoscaler;
mod commands;
mod forecast;
mod namespace_labels;
mod operator;
mod overcommit;
mod pool;
mod quota;
mod replication;
mod repository;
mod tenant;
mod upgrade;

use std::process::ExitCode;

fn main() -> ExitCode {
    let scenarios = [
        autoscaler::list_scenarios(),
        commands::list_scenarios(),
        forecast::list_scenarios(),
        namespace_labels::list_scenarios(),
        operator::list_scenarios(),
        overcommit::list_scenarios(),
        pool::list_scenarios(),
        quota::list_scenarios(),
        replication::list_scenarios(),
        repository::list_scenarios(),
        tenant::list_scenarios(),
        upgrade::list_scenarios(),
    ];
    runner::run_scenarios(scenarios.into_iter().flatten().collect())
}
