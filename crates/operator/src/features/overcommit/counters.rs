//! The data behind the overcommit metrics: call counters, and a record of each pod.

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroU32;

use foldhash::quality::FixedState;
use plimsoll_policy::overcommit::Outcome;

use crate::metrics::{LabelValue, LabeledCounters};

impl LabelValue for Outcome {
    const ALL: &'static [Self] =
        &[Self::Scaled, Self::Skipped, Self::Exempt, Self::Excluded, Self::Audited, Self::Denied];

    fn as_str(self) -> &'static str {
        match self {
            Self::Scaled => "scaled",
            Self::Skipped => "skipped",
            Self::Exempt => "spared",
            Self::Excluded => "excluded",
            Self::Audited => "audited",
            Self::Denied => "refused",
        }
    }
}

/// The webhook calls of one class, which are dropped with the class.
#[derive(Default)]
pub(super) struct CallCounters {
    pub creates: LabeledCounters<Outcome>,
    pub resizes: LabeledCounters<Outcome>,
}

/// The pod monitor's record of one pod.
#[derive(Clone, Copy)]
pub(super) struct PodRecord {
    /// A digest of the pod's requests and limits.
    pub size: NonZeroU32,
    /// A digest of the name of the class that should have scaled the pod.
    pub missed_by: Option<NonZeroU32>,
}

impl PodRecord {
    pub(super) fn compute_digest(value: impl Hash) -> NonZeroU32 {
        NonZeroU32::MIN.saturating_add(FixedState::default().hash_one(value) as u32)
    }
}
