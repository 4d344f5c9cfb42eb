//! The sandbox, tested through its public interface.
#![cfg(test)]

mod balancer;
mod cluster;
mod process;

const TEST_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);
