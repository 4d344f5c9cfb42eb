//! OvercommitClass, and the settings for all classes.

mod class;
mod settings;

pub use class::*;
pub use settings::*;
