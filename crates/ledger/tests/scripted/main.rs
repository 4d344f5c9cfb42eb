//! Scripted tests, each of which drives one replica through one documented behaviour.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;

mod admission;
mod bootstrap;
mod costs;
mod fairness;
mod fixture;
mod holds;
mod ledger;
mod membership;
mod view;
