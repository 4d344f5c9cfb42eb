//! The status of a quota of any kind, and the compact form in which it is cached.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::mem;
use std::ops::Deref;

use foldhash::quality::FixedState;
use plimsoll_api::{GlobalCustomQuotaStatus, GlobalResourceQuotaStatus, Totals};
use plimsoll_policy::common::condition::{READY, is_true};
use plimsoll_policy::common::count_limit::is_over_count_limit;
use plimsoll_policy::quota::QuotaKind;
use plimsoll_quantity::ResourceList;
use serde_json::{Value, json};

use super::compiled_quota::ResolvedTargets;

#[derive(Clone, PartialEq)]
pub(crate) enum QuotaStatus {
    Standard(GlobalResourceQuotaStatus),
    Custom(GlobalCustomQuotaStatus),
}

impl QuotaStatus {
    pub(crate) fn observed_generation(&self) -> i64 {
        match self {
            Self::Standard(status) => status.observed_generation,
            Self::Custom(status) => status.quota.observed_generation,
        }
    }

    pub(crate) fn set_held(&mut self, held: BTreeMap<String, ResourceList>) {
        match self {
            Self::Standard(status) => status.held = held,
            Self::Custom(status) => status.quota.held = held,
        }
    }

    pub(crate) fn is_ready(&self, generation: i64) -> bool {
        let conditions = match self {
            Self::Standard(status) => &status.conditions,
            Self::Custom(status) => &status.quota.conditions,
        };
        self.observed_generation() == generation && is_true(conditions, READY)
    }

    pub(crate) fn ledger(&self) -> Option<&String> {
        match self {
            Self::Standard(status) => status.ledger.as_ref(),
            Self::Custom(status) => status.quota.ledger.as_ref(),
        }
    }

    pub(crate) fn as_standard(&self) -> Option<&GlobalResourceQuotaStatus> {
        if let Self::Standard(status) = self { Some(status) } else { None }
    }

    pub(crate) fn as_custom(&self) -> Option<&GlobalCustomQuotaStatus> {
        if let Self::Custom(status) = self { Some(status) } else { None }
    }

    pub(crate) fn get_resolved_targets(&self) -> Option<ResolvedTargets> {
        let status = &self.as_custom()?.quota;
        let is_over_count_limit = is_over_count_limit(&status.conditions);
        Some(ResolvedTargets { targets: status.targets.clone(), is_over_count_limit })
    }

    /// Encodes only the fields that the schema of `kind` has.
    pub(crate) fn to_stored_json(&self, kind: QuotaKind) -> Value {
        match self {
            Self::Standard(status) => json!(status),
            Self::Custom(status) if kind == QuotaKind::Custom => json!(status.quota),
            Self::Custom(status) => json!(status),
        }
    }
}

/// A status whose usage fields are replaced by a hash. They take kilobytes, and are only compared.
#[derive(Clone, PartialEq)]
pub(crate) struct StatusDigest {
    other_fields: Box<QuotaStatus>,
    usage_hash: u64,
}

impl StatusDigest {
    pub(crate) fn new(mut status: QuotaStatus) -> Self {
        let mut usage_hash = 0;
        if let QuotaStatus::Standard(status) = &mut status {
            let Totals { hard, used, available } = mem::take(&mut status.total);
            let usage = mem::take(&mut status.namespace_usage).into_iter();
            let usage = Vec::from_iter(usage.map(|(namespace, it)| (namespace, it.used)));
            let names = mem::take(&mut status.namespaces);
            usage_hash = FixedState::default().hash_one((hard, used, available, usage, names));
        }
        Self { other_fields: Box::new(status), usage_hash }
    }
}

impl Deref for StatusDigest {
    type Target = QuotaStatus;

    fn deref(&self) -> &QuotaStatus {
        &self.other_fields
    }
}
