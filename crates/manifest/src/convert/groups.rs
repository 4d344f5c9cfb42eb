//! The API groups of the operators whose objects are converted.

pub const CAPSULE: &str = "capsule.clastix.io";
pub const INDITEX: &str = "overcommit.inditex.dev";
