//! The desired state of one pool in one namespace, and the writes that reach it.

use std::collections::BTreeMap;

use plimsoll_api::Retained;
use plimsoll_quantity::{Quantity, ResourceList};

use super::amounts::add_amounts;
use super::{ClaimState, DesiredQuota, NativeQuota, Pool};

/// The limit of a quota that only measures usage. Kubernetes compares counts as 64-bit thousandths,
/// so it cannot be much higher.
const UNLIMITED: i64 = 1_000_000_000_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceAllocation {
    /// The state of each of the namespace's claims, by claim UID.
    pub claims: BTreeMap<String, ClaimState>,
    /// Whether the pool's allocations or readiness depend on a change of this namespace's quota.
    pub is_awaited: bool,
    pub(super) action: QuotaAction,
    pub(super) defaults: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum QuotaAction {
    Enforce(DesiredQuota),
    /// The namespace left the pool with running workloads. This quota limits nothing, and reports
    /// their usage until they end.
    Measure(DesiredQuota),
    Delete,
    #[default]
    Unchanged,
}

impl QuotaAction {
    pub(super) fn enforce(
        pool: &Pool,
        mut granted: ResourceList,
        retained: Option<&Retained>,
    ) -> Self {
        let is_retained = |key| retained.is_some_and(|it| it.amounts.contains_key(key));
        granted.retain(|key, amount| amount.is_positive() && pool.hard.contains_key(key));
        for key in pool.hard.keys().filter(|key| pool.config.defaults_zero || is_retained(*key)) {
            granted.entry(key.clone()).or_default();
        }
        add_amounts(&mut granted, &pool.defaults);
        Self::Enforce(DesiredQuota::new(pool, granted, retained.map_or(0, |it| it.since)))
    }

    pub(super) fn measure(pool: &Pool, Retained { amounts, since }: &Retained) -> Self {
        let hard = amounts.keys().map(|key| (key.clone(), Quantity::from(UNLIMITED))).collect();
        Self::Measure(DesiredQuota::new(pool, hard, *since))
    }

    /// Returns the element of `quotas` that matches the desired quota, if Kubernetes enforces it.
    pub(super) fn find_enforced_quota<'a>(
        &self,
        quotas: &[&'a NativeQuota],
    ) -> Option<&'a NativeQuota> {
        let (Self::Enforce(desired) | Self::Measure(desired)) = self else { return None };
        quotas.iter().copied().find(|quota| desired.is_enforced_by(quota))
    }
}

/// The writes to a pool's ResourceQuotas in one namespace.
#[derive(Debug, Default)]
pub struct QuotaWrites<'a> {
    pub apply: Option<&'a DesiredQuota>,
    pub prune: Vec<&'a NativeQuota>,
}

impl NamespaceAllocation {
    /// The allocation of a namespace that the pool no longer selects or tracks. Its quotas are
    /// deleted.
    pub fn empty() -> Self {
        Self { action: QuotaAction::Delete, ..Self::default() }
    }

    /// Returns `None` if a quota was written from a status later than `revision`, which means that
    /// this allocation is stale.
    pub fn plan_writes<'a>(
        &'a self,
        pool_uid: &str,
        revision: i64,
        quotas: &[&'a NativeQuota],
    ) -> Option<QuotaWrites<'a>> {
        if quotas.iter().any(|quota| quota.get_trusted_revision(pool_uid, revision) > revision) {
            return None;
        }
        let owned = quotas.iter().copied().filter(|quota| quota.owner.as_deref() == Some(pool_uid));
        Some(match &self.action {
            QuotaAction::Unchanged => QuotaWrites::default(),
            QuotaAction::Delete => QuotaWrites { apply: None, prune: owned.collect() },
            // An administrator frees retained capacity by deleting the measuring quota, so do not
            // recreate it.
            QuotaAction::Measure(_) if quotas.is_empty() => QuotaWrites::default(),
            QuotaAction::Enforce(desired) | QuotaAction::Measure(desired) => {
                let is_replaced = self.action.find_enforced_quota(quotas).is_some();
                let prune =
                    owned.filter(|quota| is_replaced && quota.name != desired.name).collect();
                QuotaWrites { apply: Some(desired), prune }
            }
        })
    }

    /// Whether the desired quota is not enforced yet. A claim's status reports a grant only after
    /// it is.
    pub fn is_grant_pending(&self, quotas: &[&NativeQuota]) -> bool {
        matches!(self.action, QuotaAction::Enforce(_))
            && self.action.find_enforced_quota(quotas).is_none()
    }
}
