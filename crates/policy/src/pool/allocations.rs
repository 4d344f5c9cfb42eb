//! A pool's grants and retained capacity during planning, with running totals.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_api::{Grant, Retained};
use plimsoll_quantity::{Quantity, ResourceList};

use super::amounts::{self, add_amounts, compute_excess, get_amount};
use super::{Claim, Pool};

/// All grants are in the pool's status, and etcd limits an object to 1.5 MiB by default.
pub(super) const MAX_GRANTS: usize = 4_000;
pub(super) const MAX_STATUS_BYTES: usize = 768 * 1024;
/// Prevents one team from filling the status with zero-sized claims.
pub(super) const MAX_GRANTS_PER_NAMESPACE: usize = 100;

#[derive(Clone)]
pub(super) struct Allocations<'a> {
    pool: &'a Pool,
    pub grants: BTreeMap<String, Vec<Grant>>,
    pub retained: BTreeMap<String, Retained>,
    /// The namespaces whose workloads are known to use all of their retained capacity.
    pub measured: BTreeSet<String>,
    /// The sum of granted and retained capacity.
    pub allocated: ResourceList,
    pub grant_count: usize,
    estimated_bytes: usize,
}

/// Why a claim cannot be granted.
pub(super) enum AllocationError {
    /// Holds the amounts by which the namespace would exceed `maxPerNamespace`.
    NamespaceLimit(ResourceList),
    StatusFull,
    /// Holds the required amount of each exhausted key.
    InsufficientCapacity(ResourceList),
}

impl<'a> Allocations<'a> {
    pub(super) fn from_status(pool: &'a Pool) -> Self {
        Self::new(pool, pool.status.claims.clone(), pool.status.retained.clone())
    }

    pub(super) fn new(
        pool: &'a Pool,
        grants: BTreeMap<String, Vec<Grant>>,
        retained: BTreeMap<String, Retained>,
    ) -> Self {
        let mut allocated = amounts::sum_grants(grants.values().flatten());
        retained.values().for_each(|it| add_amounts(&mut allocated, &it.amounts));
        let grant_sizes = grants.iter().flat_map(|(namespace, grants)| {
            grants.iter().map(|grant| estimate_entry_bytes(namespace, &grant.name, &grant.claims))
        });
        let retained_sizes =
            retained.iter().map(|(namespace, it)| estimate_entry_bytes(namespace, "", &it.amounts));
        let (grant_count, estimated_bytes) =
            (grants.values().map(Vec::len).sum(), grant_sizes.chain(retained_sizes).sum());
        Self {
            pool,
            grants,
            retained,
            measured: BTreeSet::new(),
            allocated,
            grant_count,
            estimated_bytes,
        }
    }

    pub(super) fn compute_available(&self, key: &str) -> Quantity {
        let hard = get_amount(&self.pool.hard, key);
        (hard - get_amount(&self.allocated, key)).max(Quantity::ZERO).formatted_like(hard)
    }

    pub(super) fn get_namespace_grants(&self, namespace: &str) -> &[Grant] {
        self.grants.get(namespace).map_or(&[], Vec::as_slice)
    }

    pub(super) fn find_grant(&self, claim: &Claim) -> Option<&ResourceList> {
        let grant =
            self.get_namespace_grants(&claim.namespace).iter().find(|grant| grant.uid == claim.uid);
        grant.map(|grant| &grant.claims)
    }

    fn compute_increase(&self, claim: &Claim) -> ResourceList {
        compute_excess(&claim.requested, self.find_grant(claim).unwrap_or(&ResourceList::new()))
    }

    /// Returns the capacity that `claim` would take from the pool, after reusing what its namespace
    /// retains. Unmeasured retained capacity is not reused, because it may be idle and due to an
    /// older claim in another namespace.
    pub(super) fn compute_required(&self, claim: &Claim) -> ResourceList {
        match self.retained.get(&claim.namespace) {
            Some(retained) if self.measured.contains(&claim.namespace) => {
                compute_excess(&self.compute_increase(claim), &retained.amounts)
            }
            _ => self.compute_increase(claim),
        }
    }

    fn estimate_bytes_with(&self, claim: &Claim) -> usize {
        let size = |amounts| estimate_entry_bytes(&claim.namespace, &claim.name, amounts);
        (self.estimated_bytes + size(&claim.requested))
            .saturating_sub(self.find_grant(claim).map_or(0, size))
    }

    pub(super) fn check_allocation(&self, claim: &Claim) -> Option<AllocationError> {
        let namespace_grants = self.get_namespace_grants(&claim.namespace);
        let mut namespace_totals = self.compute_increase(claim);
        namespace_totals.retain(|key, _| self.pool.namespace_limits.contains_key(key));
        for (key, total) in &mut namespace_totals {
            *total += namespace_grants.iter().map(|grant| get_amount(&grant.claims, key)).sum();
        }
        let excess_amounts = compute_excess(&namespace_totals, &self.pool.namespace_limits);
        if !excess_amounts.is_empty() {
            return Some(AllocationError::NamespaceLimit(excess_amounts));
        }
        let is_full =
            self.grant_count >= MAX_GRANTS || namespace_grants.len() >= MAX_GRANTS_PER_NAMESPACE;
        if (is_full && self.find_grant(claim).is_none())
            || self.estimate_bytes_with(claim) > MAX_STATUS_BYTES.max(self.estimated_bytes)
        {
            return Some(AllocationError::StatusFull);
        }
        let mut shortfall = self.compute_required(claim);
        shortfall.retain(|key, required| *required > self.compute_available(key));
        (!shortfall.is_empty()).then_some(AllocationError::InsufficientCapacity(shortfall))
    }

    /// Grants `claim` its requested amounts. Its current grant must not exceed them for any key.
    pub(super) fn grant_claim(&mut self, claim: &Claim) {
        let required = self.compute_required(claim);
        let reused = compute_excess(&self.compute_increase(claim), &required);
        add_amounts(&mut self.allocated, &required);
        self.estimated_bytes = self.estimate_bytes_with(claim);
        if let Some(retained) = self.retained.get_mut(&claim.namespace) {
            retained.amounts = compute_excess(&retained.amounts, &reused);
            if retained.amounts.is_empty() {
                self.retained.remove(&claim.namespace);
            }
        }
        let grants = self.grants.entry(claim.namespace.clone()).or_default();
        let grant = Grant {
            name: claim.name.clone(),
            uid: claim.uid.clone(),
            claims: claim.requested.clone(),
        };
        match grants.iter_mut().find(|existing| existing.uid == claim.uid) {
            Some(existing) => *existing = grant,
            None => {
                grants.insert(grants.partition_point(|existing| existing.name < grant.name), grant);
                self.grant_count += 1;
            }
        }
    }
}

/// Estimates the JSON size of one status entry.
fn estimate_entry_bytes(namespace: &str, name: &str, amounts: &ResourceList) -> usize {
    80 + namespace.len() + name.len() + amounts.keys().map(|key| key.len() + 24).sum::<usize>()
}
