//! Converts the protocol's quotas into the form that a forecast reads.

use std::sync::Arc;

use plimsoll_ledger::{QuotaDefinition, Usage};
use plimsoll_policy::forecast::{CostFunction, CustomCostFunction, QuotaSource, QuotaUsage};

use crate::features::quota::CompiledQuota;

/// The cost limit of a custom quota for one object. Warnings share their threads with pod reviews.
const CUSTOM_QUOTA_COST_LIMIT: usize = 2_000;

/// Returns None for a quota that limits no workload.
pub(super) fn build_cost_function(quota: &CompiledQuota) -> Option<(QuotaSource, CostFunction)> {
    if let Some(standard) = quota.as_standard() {
        return Some((
            QuotaSource::GlobalResourceQuota,
            CostFunction::Standard(Arc::new(standard.clone())),
        ));
    }
    let custom = quota.as_custom().filter(|custom| !custom.resolved.is_over_count_limit)?;
    let find_plural = |group: &str, kind: &str| {
        let target = custom.resolved.targets.iter().find(|it| it.group == group && it.kind == kind);
        Some(target?.resource.clone())
    };
    let source = match custom.quota.is_global() {
        true => QuotaSource::GlobalCustomQuota,
        false => QuotaSource::CustomQuota,
    };
    let cost_function =
        CustomCostFunction::new(custom.quota.clone(), find_plural, CUSTOM_QUOTA_COST_LIMIT);
    Some((source, CostFunction::Custom(Arc::new(cost_function))))
}

pub(super) fn build_quota_usage(usage: &Usage<'_, CompiledQuota>) -> Option<QuotaUsage> {
    let (quota, (source, cost_function)) =
        (usage.definition, build_cost_function(usage.definition)?);
    let get_used =
        |key: &str| Some(*quota.limits().iter().zip(usage.used).find(|it| it.0.key == key)?.1);
    Some(QuotaUsage::new(source, cost_function, quota.is_enforced(), get_used))
}
