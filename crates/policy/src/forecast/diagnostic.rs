//! A diagnostic: a human-readable message, with structured fields for programs.

use plimsoll_api::PolicyReference;
use plimsoll_quantity::Quantity;
use serde::Serialize;

/// The machine-readable class of a [`Diagnostic`]. The names are part of `-o json`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Reason {
    /// An object or a pod is denied whatever capacity is free.
    Denied,
    InsufficientQuota,
    RolloutStalls,
    SurgeExceedsQuota,
    NextRolloutStalls,
    UsageExceedsQuota,
    PolicyNotReady,
    /// The object may have a cost that is missing from the totals.
    NotEvaluated,
    NoLimit,
    NodeSelector,
    Invalid,
    JobFailed,
    Suspended,
    PodCreationFailed,
    PodNotReady,
    ClaimNotGranted,
    OperatorUnavailable,
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Diagnostic {
    pub message: String,
    pub reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<PolicyReference>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shortfalls: Vec<KeyShortfall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodCounts>,
}

/// One key of a policy that has less free capacity than is needed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct KeyShortfall {
    pub key: String,
    pub hard: Quantity,
    pub needed: Quantity,
    pub free: Quantity,
    pub short: Quantity,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PodCounts {
    pub desired: u64,
    pub fitting: u64,
}

impl Diagnostic {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), ..Self::default() }
    }

    pub fn with_policy(self, kind: &str, name: &str) -> Self {
        Self { policy: Some(PolicyReference { kind: kind.into(), name: name.into() }), ..self }
    }
}
