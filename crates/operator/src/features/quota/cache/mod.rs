//! The cached forms of quotas, their ledgers and the objects that they count.

mod compiled_quota;
mod counted_usage;
mod counters;
mod ledger_codec;
mod native_quotas;
mod quota_cache;
mod raw_quota;
mod status_digest;

pub(crate) use compiled_quota::{CompiledCustomQuota, CompiledQuota, QuotaVariant};
pub(super) use counted_usage::{CountedUsage, Evaluations, ResourceEvaluator, ResourceEvaluators};
pub(super) use counters::{LedgerWriteResult, QuotaCounters};
pub(super) use ledger_codec::{
    NamespaceObject, build_ledger_endpoint, convert_keys, decode_ledger, encode_ledger,
    to_ledger_namespace,
};
pub(super) use native_quotas::NativeQuotaStore;
pub(crate) use quota_cache::get_version_key;
pub(super) use quota_cache::{QuotaCache, QuotaEntry, QuotaUpdate, list_custom_quotas};
pub(super) use raw_quota::{RawQuota, build_quota_endpoint};
pub(super) use status_digest::{QuotaStatus, StatusDigest};
