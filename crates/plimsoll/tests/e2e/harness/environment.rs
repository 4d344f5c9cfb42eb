//! Paths and settings of the test process.

use super::*;

pub(crate) const REPOSITORY_ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The seed of a randomized test: `PLIMSOLL_SEED`, or else `default`.
pub(crate) fn read_seed(default: u64) -> Result<u64> {
    Ok(std::env::var("PLIMSOLL_SEED").map_or(Ok(default), |seed| seed.parse())?)
}
