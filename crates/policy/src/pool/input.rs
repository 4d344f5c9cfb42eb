//! The input of the planner, for all pools and for each one.

use std::collections::{BTreeMap, BTreeSet};

use super::{Claim, Namespace, NativeQuota, Pool};
use crate::ClusterSettings;
use crate::common::condition::NotReadyReason;

/// Everything that a plan depends on. The order of each list is irrelevant.
#[derive(Clone, Debug)]
pub struct PlanInput<'a> {
    pub(super) settings: &'a ClusterSettings,
    pub(super) pools: Vec<&'a Pool>,
    pub(super) claims: Vec<&'a Claim>,
    pub(super) quotas: Vec<&'a NativeQuota>,
    pub(super) namespaces: BTreeMap<&'a str, &'a Namespace>,
    /// Why a pool's webhooks are not registered, by pool name.
    pub not_ready_reasons: BTreeMap<&'a str, NotReadyReason>,
    /// The error from writing a ResourceQuota, by pool name and namespace.
    pub failures: BTreeMap<(&'a str, &'a str), &'a str>,
}

impl<'a> PlanInput<'a> {
    /// `quotas` may include ResourceQuotas that belong to no pool.
    pub fn new(
        settings: &'a ClusterSettings,
        pools: impl IntoIterator<Item = &'a Pool>,
        claims: impl IntoIterator<Item = &'a Claim>,
        quotas: impl IntoIterator<Item = &'a NativeQuota>,
        namespaces: impl IntoIterator<Item = (&'a str, &'a Namespace)>,
    ) -> Self {
        Self {
            settings,
            pools: pools.into_iter().collect(),
            claims: claims.into_iter().collect(),
            quotas: quotas.into_iter().collect(),
            namespaces: namespaces.into_iter().collect(),
            not_ready_reasons: BTreeMap::new(),
            failures: BTreeMap::new(),
        }
    }
}

/// One pool with the namespaces, quotas and claims that belong to it.
pub(super) struct PoolInput<'a> {
    pub pool: &'a Pool,
    pub enforces: bool,
    /// The namespaces that may claim.
    pub selected: BTreeSet<&'a str>,
    pub exempt_selected: Vec<&'a str>,
    pub(super) quotas: BTreeMap<&'a str, Vec<&'a NativeQuota>>,
    /// Sorted by [`Claim::creation_order`].
    pub(super) claims: Vec<&'a Claim>,
}

impl<'a> PoolInput<'a> {
    pub(super) fn new(input: &PlanInput<'a>, pool: &'a Pool) -> Self {
        let matching = (input.namespaces.iter()).filter(|(_, namespace)| {
            !namespace.is_terminating && pool.quota.selects(&namespace.labels)
        });
        let (exempt_selected, selected): (Vec<_>, Vec<_>) =
            matching.map(|(name, _)| *name).partition(|name| input.settings.is_exempt(name));
        Self {
            pool,
            enforces: pool.is_enforced(input.settings.mode),
            selected: selected.into_iter().collect(),
            exempt_selected,
            quotas: BTreeMap::new(),
            claims: Vec::new(),
        }
    }

    pub(super) fn get_namespace_quotas(&self, namespace: &str) -> &[&'a NativeQuota] {
        self.quotas.get(namespace).map_or(&[], Vec::as_slice)
    }
}
