//! The counters that replication increments on every replica.

use crate::metrics::{DecisionCounters, LabelValue, LabeledCounters};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WriteVerb {
    Apply,
    Delete,
    /// Removes a replication's fields from an object that it does not own alone.
    RemoveFields,
    Release,
}

impl LabelValue for WriteVerb {
    const ALL: &'static [Self] = &[Self::Apply, Self::Delete, Self::RemoveFields, Self::Release];

    fn as_str(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Delete => "delete",
            Self::RemoveFields => "withdraw",
            Self::Release => "release",
        }
    }
}

#[derive(Default)]
pub(super) struct ReplicationCounters {
    pub decisions: DecisionCounters,
    pub writes: LabeledCounters<WriteVerb>,
}
