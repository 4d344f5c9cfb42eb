//! Runs a scenario with many seeds, and counts the events that occur.

use std::{env, thread};

use crate::model::event_counts::EventCounts;
use crate::simulation::Simulation;

/// Prints the seed on any panic, including one inside the replica.
struct SeedPanicGuard(u64);

impl Drop for SeedPanicGuard {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("failed on SIMULATION_SEED={}", self.0);
        }
    }
}

fn read_env_number(name: &str) -> Option<u64> {
    env::var(name)
        .ok()
        .map(|text| text.parse().expect("SIMULATION_SEED and SIMULATION_SEEDS must be integers"))
}

/// Runs `scenario` once for each seed. Each of `required_events` must occur in at least one run.
pub(crate) fn run_seeds(
    default_seed_count: u64,
    required_events: &[&str],
    scenario: impl Fn(&mut Simulation),
) {
    let seeds = match read_env_number("SIMULATION_SEED") {
        Some(seed) => seed..=seed,
        None => 1..=read_env_number("SIMULATION_SEEDS").unwrap_or(default_seed_count),
    };
    let mut total = EventCounts::default();
    for seed in seeds.clone() {
        let _guard = SeedPanicGuard(seed);
        let mut simulation = Simulation::new(seed);
        scenario(&mut simulation);
        for (event, count) in simulation.event_counts.0 {
            *total.0.entry(event).or_default() += count;
        }
    }
    println!("{total:#?}");
    if seeds.count() as u64 >= default_seed_count {
        let missed: Vec<_> = required_events.iter().filter(|event| total.get(event) == 0).collect();
        assert!(missed.is_empty(), "the required events {missed:?} occurred in no run");
    }
}
