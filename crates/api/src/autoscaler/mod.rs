//! The settings of the autoscaler checks.

mod settings;

pub use settings::*;
