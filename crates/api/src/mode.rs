//! The mode of a policy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether a policy refuses requests, or only reports what it would refuse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Enforce,
    Audit,
}

impl Mode {
    /// Whether a policy in this mode is enforced. `cluster_mode` is the mode of the
    /// PlimsollConfiguration.
    pub fn enforces_under(self, cluster_mode: Self) -> bool {
        self == Self::Enforce && cluster_mode == Self::Enforce
    }
}
