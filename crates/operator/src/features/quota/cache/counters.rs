//! The counters that belong to no single quota.

use plimsoll_ledger::WriteResult;
use plimsoll_policy::quota::QuotaKind;

use crate::metrics::{LabelValue, LabeledCounters};

#[derive(Default)]
pub(crate) struct QuotaCounters {
    pub ledger_writes: LabeledCounters<LedgerWriteResult>,
    pub status_reconciles: LabeledCounters<QuotaKind>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LedgerWriteResult {
    Stored,
    Conflict,
    Unknown,
}

impl From<&WriteResult> for LedgerWriteResult {
    fn from(result: &WriteResult) -> Self {
        match result {
            WriteResult::Stored(_) => Self::Stored,
            WriteResult::Conflict => Self::Conflict,
            WriteResult::Unknown => Self::Unknown,
        }
    }
}

impl LabelValue for LedgerWriteResult {
    const ALL: &'static [Self] = &[Self::Stored, Self::Conflict, Self::Unknown];

    fn as_str(self) -> &'static str {
        match self {
            Self::Stored => "stored",
            Self::Conflict => "conflict",
            Self::Unknown => "lost",
        }
    }
}

impl LabelValue for QuotaKind {
    /// The Tenant controller writes the status of a Tenant.
    const ALL: &'static [Self] = &[Self::Resource, Self::Custom, Self::GlobalCustom];

    fn as_str(self) -> &'static str {
        self.name()
    }
}
