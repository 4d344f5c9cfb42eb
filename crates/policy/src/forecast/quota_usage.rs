//! A quota of any kind, with its current usage.

use std::fmt;
use std::sync::Arc;

use plimsoll_api::{
    GlobalCustomQuotaSpec, GlobalResourceQuotaSpec, LimitUsage, Mode, PolicyUsage, QuotaSpec,
};
use plimsoll_quantity::{Quantity, ResourceList};
use serde::Deserialize;

use super::{CostFunction, CostedObject, CustomCostFunction};
use crate::autoscaler::NativeQuota;
use crate::common::well_known::parse_pool_name;
use crate::objects::PartialObject;
use crate::objects::cost::Nullable;
use crate::quota::custom;
use crate::quota::custom::MAX_STEPS;
use crate::quota::standard::Quota;

/// The usage of a Tenant that has `namespace_count` namespaces. Its budgets are separate quotas.
pub fn build_tenant_usage(
    name: &str,
    mode: Mode,
    max_namespaces: Option<u32>,
    namespace_count: u32,
) -> PolicyUsage {
    let build_limit_usage = |max_namespaces: u32| LimitUsage {
        key: "namespaces".into(),
        hard: i64::from(max_namespaces).into(),
        used: i64::from(namespace_count).into(),
        ..LimitUsage::default()
    };
    let (kind, name, limits) =
        ("Tenant".into(), name.into(), max_namespaces.map(build_limit_usage).into_iter().collect());
    PolicyUsage { kind, name, mode, namespace_count, limits, ..PolicyUsage::default() }
}

/// The kind of object that defines a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QuotaSource {
    GlobalResourceQuota,
    GlobalCustomQuota,
    CustomQuota,
    ResourceQuota,
}

impl QuotaSource {
    pub const ALL: [Self; 4] = [
        Self::GlobalResourceQuota,
        Self::GlobalCustomQuota,
        Self::CustomQuota,
        Self::ResourceQuota,
    ];

    pub fn kind(self) -> &'static str {
        match self {
            Self::GlobalResourceQuota => "GlobalResourceQuota",
            Self::GlobalCustomQuota => "GlobalCustomQuota",
            Self::CustomQuota => "CustomQuota",
            Self::ResourceQuota => "ResourceQuota",
        }
    }

    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::CustomQuota | Self::ResourceQuota)
    }
}

/// The status of a ResourceQuota.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NativeStatus {
    used: Nullable<ResourceList>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyUsage {
    pub key: String,
    pub hard: Quantity,
    pub used: Quantity,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaUsage {
    pub source: QuotaSource,
    pub name: String,
    /// The Tenant whose rules define the quota, if known.
    pub tenant: Option<String>,
    /// False in Audit mode.
    pub is_enforced: bool,
    pub cost_function: CostFunction,
    pub keys: Vec<KeyUsage>,
}

impl QuotaUsage {
    /// `get_used` returns the usage of a key.
    pub fn new(
        source: QuotaSource,
        cost_function: CostFunction,
        is_enforced: bool,
        get_used: impl Fn(&str) -> Option<Quantity>,
    ) -> Self {
        let build_key_usage = |(key, hard): (&str, _)| KeyUsage {
            key: key.into(),
            hard,
            used: get_used(key).unwrap_or_default(),
        };
        let (name, keys) = (
            cost_function.name().into(),
            cost_function.list_limits().into_iter().map(build_key_usage).collect(),
        );
        Self { source, name, tenant: None, is_enforced, cost_function, keys }
    }

    pub fn from_resource_quota(quota: &PartialObject<QuotaSpec, NativeStatus>) -> Self {
        let get_used = |key: &str| quota.status.used.get(key).copied();
        let cost_function = CostFunction::Standard(Arc::new(NativeQuota::from_object(quota).0));
        Self::new(QuotaSource::ResourceQuota, cost_function, true, get_used)
    }

    /// The inverse of [`Self::to_policy_usage`]. Returns None for a policy that charges for no
    /// objects.
    pub fn from_policy_usage(usage: &PolicyUsage) -> Option<Self> {
        Self::from_policy_usage_with_plurals(usage, |_, _| None)
    }

    /// `find_plural` is as for [`CustomCostFunction::new`].
    pub fn from_policy_usage_with_plurals(
        usage: &PolicyUsage,
        find_plural: impl Fn(&str, &str) -> Option<String>,
    ) -> Option<Self> {
        let source = QuotaSource::ALL.into_iter().find(|source| source.kind() == usage.kind)?;
        let cost_function = if let Some(quota) = usage.custom.clone() {
            let spec = GlobalCustomQuotaSpec { quota, ..Default::default() };
            let quota = custom::Quota::compile("", &usage.name, &spec).0;
            CostFunction::Custom(Arc::new(CustomCostFunction::new(quota, find_plural, MAX_STEPS)))
        } else {
            let spec =
                GlobalResourceQuotaSpec { quota: usage.quota.clone()?, ..Default::default() };
            CostFunction::Standard(Arc::new(Quota::compile(&usage.name, &spec).0))
        };
        let get_used = |key: &str| Some(usage.limits.iter().find(|limit| limit.key == key)?.used);
        let quota_usage = Self::new(source, cost_function, usage.mode == Mode::Enforce, get_used);
        Some(Self { tenant: usage.tenant.clone(), ..quota_usage })
    }

    /// The limits and usage, reported as those of a single namespace.
    pub fn to_policy_usage(&self) -> PolicyUsage {
        let build_limit_usage = |KeyUsage { key, hard, used }: &KeyUsage| LimitUsage {
            key: key.clone(),
            hard: *hard,
            used: *used,
            ..LimitUsage::default()
        };
        let (quota, custom) = match &self.cost_function {
            CostFunction::Standard(quota) => (Some(quota.to_spec()), None),
            CostFunction::Custom(custom) => (None, Some(custom.quota.spec().clone())),
        };
        PolicyUsage {
            kind: self.source.kind().into(),
            name: self.name.clone(),
            tenant: self.tenant.clone(),
            mode: if self.is_enforced { Mode::Enforce } else { Mode::Audit },
            namespace_count: 1,
            limits: self.keys.iter().map(build_limit_usage).collect(),
            quota,
            custom,
        }
    }

    pub fn counts_resource(&self, group_resource: &str) -> bool {
        self.cost_function.list_group_resources().any(|counted| counted == group_resource)
    }

    /// The ResourcePool that manages this ResourceQuota, if any.
    pub fn pool_name(&self) -> Option<&str> {
        parse_pool_name(&self.name).filter(|_| self.source == QuotaSource::ResourceQuota)
    }

    /// Adds the cost of `item` to `totals`, which has an amount for each key.
    pub fn add_cost(&self, item: &CostedObject, totals: &mut [Quantity]) {
        self.cost_function.charge_item(item, |key_index, cost| totals[key_index] += cost);
    }

    /// The total cost, for each key, of `items`, which are pairs of a count and an object.
    pub fn compute_total_cost<'a>(
        &self,
        items: impl IntoIterator<Item = (u64, &'a CostedObject)>,
    ) -> Vec<Quantity> {
        let mut totals = vec![Quantity::ZERO; self.keys.len()];
        for (count, item) in items {
            self.cost_function.charge_item(item, |key_index, cost| {
                totals[key_index] += multiply_quantity(cost, count)
            });
        }
        totals
    }
}

impl fmt::Display for QuotaUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.source.kind(), self.name)
    }
}

pub(super) fn multiply_quantity(amount: Quantity, count: u64) -> Quantity {
    Quantity::from_nanos(amount.nanos().saturating_mul(count.into())).formatted_like(amount)
}
