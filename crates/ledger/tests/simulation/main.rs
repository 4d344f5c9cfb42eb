//! Real replicas against a model API server, on a virtual clock.
//!
//! `SIMULATION_SEEDS=5000` runs more seeds, and `SIMULATION_SEED=17` runs one.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod actions;
mod chaos;
mod clients;
mod fairness;
mod faults;
mod invariants;
mod load;
mod model;
mod network;
mod process;
mod recovery;
mod seeds;
mod setup;
mod simulation;
mod targeted_faults;
mod watches;
mod writes;
