//! Computes the next status of every pool, and the resulting desired state of each namespace.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use plimsoll_api::{Grant, Mode, ResourcePoolStatus, Retained};
use plimsoll_quantity::{Quantity, ResourceList};

use super::allocations::Allocations;
use super::amounts::{add_amounts, compute_excess, get_amount, sum_grants};
use super::assignment::{assign_pool, find_block_reason, find_granting_pool};
use super::claim_state::ClaimPhase;
use super::claim_status::select_claims_in_use;
use super::input::PoolInput;
use super::namespace_allocation::QuotaAction;
use super::queue::{Queue, process_claims};
use super::{Claim, ClaimState, NamespaceAllocation, PlanInput, Pool, parse_pool_name, status};

#[derive(Debug, PartialEq)]
pub struct Plan<'a> {
    pub pools: Vec<PoolPlan<'a>>,
    /// The claims that no pool accepts, by namespace.
    pub unassigned_claims: BTreeMap<String, NamespaceAllocation>,
}

#[derive(Debug, PartialEq)]
pub struct PoolPlan<'a> {
    pub pool: &'a Pool,
    pub status: ResourcePoolStatus,
    pub status_change: StatusChange,
    /// The desired state, by namespace name.
    pub namespace_allocations: BTreeMap<String, NamespaceAllocation>,
}

/// How the planned status differs from the stored one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusChange {
    Unchanged,
    /// Only informational fields differ.
    Informational,
    /// Grants, retained capacity or namespaces differ. The namespace allocations must not be
    /// applied until the status is stored.
    Allocation,
}

pub fn plan_pools<'a>(input: &PlanInput<'a>, now: Timestamp) -> Plan<'a> {
    let mut pool_inputs: Vec<_> =
        input.pools.iter().map(|pool| PoolInput::new(input, pool)).collect();
    pool_inputs.sort_unstable_by_key(|pool_input| pool_input.pool.name());
    let mut quotas = input.quotas.clone();
    quotas.sort_unstable_by_key(|quota| &quota.name);
    for quota in quotas {
        let pool = parse_pool_name(&quota.name).unwrap_or_default();
        if let Ok(index) =
            pool_inputs.binary_search_by_key(&pool, |pool_input| pool_input.pool.name())
        {
            pool_inputs[index].quotas.entry(&quota.namespace).or_default().push(quota);
        }
    }
    let (mut claims, mut unassigned_claims) =
        (input.claims.clone(), BTreeMap::<_, NamespaceAllocation>::new());
    claims.sort_unstable_by_key(|claim| claim.creation_order());
    let granting_pools: Vec<_> =
        claims.iter().map(|claim| find_granting_pool(claim, &pool_inputs)).collect();
    let open_allocations = |(index, pool_input): (usize, &PoolInput<'a>)| {
        let claims_with_grants = claims
            .iter()
            .zip(&granting_pools)
            .filter(|(_, granting_pool)| **granting_pool == Some(index));
        pool_input.reclaim_capacity(input, claims_with_grants.map(|(claim, _)| *claim))
    };
    let allocations_by_pool: Vec<_> =
        pool_inputs.iter().enumerate().map(open_allocations).collect();
    // Simulate granting older claims first. Otherwise a claim's pool would depend on which claims
    // arrive in the same batch.
    let mut simulations: Vec<_> = allocations_by_pool
        .iter()
        .map(|allocations| (allocations.clone(), Queue::default()))
        .collect();
    for (claim, granting_pool) in claims.into_iter().zip(granting_pools) {
        let has_capacity = |index: usize| {
            let (allocations, queue) = &simulations[index];
            queue.would_grant(pool_inputs[index].pool, allocations, claim)
        };
        match granting_pool.map_or_else(|| assign_pool(claim, &pool_inputs, has_capacity), Ok) {
            Ok(index) => {
                let (pool_input, (allocations, queue)) =
                    (&mut pool_inputs[index], &mut simulations[index]);
                if input.pools.len() > 1
                    && pool_input.find_blocked_phase(claim, allocations).is_none()
                {
                    queue.process_claim(pool_input.pool, allocations, claim);
                }
                pool_input.claims.push(claim);
            }
            Err(reason) => {
                let (generation, phase) = (claim.generation, ClaimPhase::Blocked(reason));
                let is_enforced = input.settings.mode == Mode::Enforce;
                let claim_state =
                    ClaimState { generation, is_enforced, pool: None, granted: None, phase };
                unassigned_claims
                    .entry(claim.namespace.clone())
                    .or_default()
                    .claims
                    .insert(claim.uid.clone(), claim_state);
            }
        }
    }
    let pools = pool_inputs.iter().zip(allocations_by_pool).map(|(pool_input, allocations)| {
        pool_input.plan_pool(input, &pool_inputs, allocations, now)
    });
    Plan { pools: pools.collect(), unassigned_claims }
}

impl<'a> PoolInput<'a> {
    /// Returns the revision for the next status write.
    fn compute_next_revision(&self) -> i64 {
        let Pool { uid, status, .. } = self.pool;
        // A quota has a later revision if the cached pool is stale, in which case the status write
        // fails, or if the status was reset.
        let revisions =
            self.quotas.values().flatten().map(|it| it.get_trusted_revision(uid, status.revision));
        revisions.fold(status.revision, i64::max).saturating_add(1)
    }

    fn plan_pool(
        &self,
        input: &PlanInput<'a>,
        all_pools: &[Self],
        mut allocations: Allocations<'a>,
        now: Timestamp,
    ) -> PoolPlan<'a> {
        let (pool, stored, revision) = (self.pool, &self.pool.status, self.compute_next_revision());
        let is_served = |claim: &&Claim| self.find_blocked_phase(claim, &allocations).is_none();
        let served: Vec<_> = self.claims.iter().copied().filter(is_served).collect();
        let queue = process_claims(pool, &mut allocations, &served);
        let mut namespace_allocations =
            self.build_namespace_allocations(input, &allocations, &queue);

        let status_input =
            status::StatusInput { pool_input: self, all_pools, input, allocations, queue };
        let mut status = status_input.build_status(&mut namespace_allocations, now);
        let status_change =
            if revision - 1 > stored.revision || !has_same_allocations(&status, stored) {
                StatusChange::Allocation
            } else if status == *stored {
                StatusChange::Unchanged
            } else {
                StatusChange::Informational
            };
        if status_change != StatusChange::Unchanged {
            status.revision = revision;
        }
        PoolPlan { pool, status, status_change, namespace_allocations }
    }

    /// Returns [`ClaimPhase::Blocked`] if `claim` can be neither granted nor queued.
    fn find_blocked_phase(
        &self,
        claim: &Claim,
        allocations: &Allocations<'_>,
    ) -> Option<ClaimPhase> {
        let is_released =
            self.enforces && claim.requests_release && allocations.find_grant(claim).is_none();
        let released = || ("Released", "Released; the claim will be queued again".into());
        find_block_reason(claim, self.pool)
            .or_else(|| is_released.then(released))
            .map(ClaimPhase::Blocked)
    }

    /// Returns the stored allocations, with capacity that claims released moved to `retained`, and
    /// with retained capacity that workloads no longer use freed.
    fn reclaim_capacity(
        &self,
        input: &PlanInput<'a>,
        claims_with_grants: impl Iterator<Item = &'a Claim>,
    ) -> Allocations<'a> {
        if !self.pool.errors.is_empty() {
            return Allocations::from_status(self.pool);
        }
        let claims: BTreeMap<_, _> =
            claims_with_grants.map(|claim| (claim.uid.as_str(), claim)).collect();
        let (stored, revision) = (&self.pool.status, self.compute_next_revision());
        let (mut grants, mut retained) = (BTreeMap::new(), stored.retained.clone());
        for (namespace, before) in &stored.claims {
            let grants_by_claim =
                before.iter().filter_map(|grant| Some((*claims.get(&*grant.uid)?, &grant.claims)));
            let remaining_grants =
                self.compute_remaining_grants(namespace, grants_by_claim.collect());
            let released = compute_excess(&sum_grants(before), &sum_grants(&remaining_grants));
            if !released.is_empty() {
                let entry = retained.entry(namespace.clone()).or_default();
                add_amounts(&mut entry.amounts, &released);
                entry.since = revision;
            }
            if !remaining_grants.is_empty() {
                grants.insert(namespace.clone(), remaining_grants);
            }
        }
        let mut measured = BTreeSet::new();
        retained.retain(|namespace, retained| {
            retained.amounts.retain(|key, _| self.pool.hard.contains_key(key));
            let granted = sum_grants(grants.get(namespace).into_iter().flatten());
            if let Some(needed) = self.compute_retained_in_use(input, namespace, granted, retained)
            {
                retained.amounts = needed;
                measured.insert(namespace.clone());
            }
            !retained.amounts.is_empty()
        });
        let mut allocations = Allocations::new(self.pool, grants, retained);
        allocations.measured = measured;
        allocations
    }

    /// Returns the grants that the claims of `namespace` keep after shrinking and releases.
    fn compute_remaining_grants(
        &self,
        namespace: &str,
        mut grants_by_claim: Vec<(&Claim, &ResourceList)>,
    ) -> Vec<Grant> {
        if let Some(quota) = self.get_namespace_quotas(namespace).first()
            && self.enforces
            && grants_by_claim.iter().any(|(claim, _)| claim.requests_release)
        {
            let in_use =
                select_claims_in_use(&quota.used, &self.pool.defaults, grants_by_claim.clone());
            grants_by_claim
                .retain(|(claim, _)| !(claim.requests_release && in_use.contains(&*claim.uid)));
        }
        let clamp_grant = |(claim, granted): (&Claim, &ResourceList)| {
            let is_valid = find_block_reason(claim, self.pool).is_none();
            let claims = if is_valid { claim.clamp_grant(granted) } else { granted.clone() };
            Grant { name: claim.name.clone(), uid: claim.uid.clone(), claims }
        };
        grants_by_claim.into_iter().map(clamp_grant).collect()
    }

    /// Returns the part of `retained` that the namespace's workloads use, or `None` until a counted
    /// ResourceQuota shows the usage.
    fn compute_retained_in_use(
        &self,
        input: &PlanInput<'a>,
        namespace: &str,
        granted: ResourceList,
        retained: &Retained,
    ) -> Option<ResourceList> {
        let quotas = self.get_namespace_quotas(namespace);
        let counted_quota =
            match self.decide_quota_action(input, namespace, granted.clone(), Some(retained)) {
                _ if !input.namespaces.contains_key(namespace) => return Some(ResourceList::new()),
                QuotaAction::Delete => return Some(ResourceList::new()),
                QuotaAction::Measure(_) if quotas.is_empty() => return Some(ResourceList::new()),
                // A terminating namespace admits no new workloads, and its quota may be deleted
                // before its workloads.
                QuotaAction::Unchanged => quotas.iter().copied().find(|quota| quota.is_counted()),
                action => action.find_enforced_quota(quotas),
            }?;
        let needed = |(key, amount): (&String, &Quantity)| {
            let used = counted_quota.get_usage(key);
            let covered = get_amount(&granted, key) + get_amount(&self.pool.defaults, key);
            let needed = used.map_or(*amount, |used| (used - covered).min(*amount));
            needed.is_positive().then(|| (key.clone(), needed.formatted_like(*amount)))
        };
        Some(retained.amounts.iter().filter_map(needed).collect())
    }

    fn decide_quota_action(
        &self,
        input: &PlanInput<'a>,
        namespace: &str,
        granted: ResourceList,
        retained: Option<&Retained>,
    ) -> QuotaAction {
        let is_active = input.namespaces.get(namespace).is_some_and(|it| !it.is_terminating);
        match retained {
            _ if !self.enforces || input.settings.is_exempt(namespace) => QuotaAction::Delete,
            _ if !is_active || !self.pool.errors.is_empty() => QuotaAction::Unchanged,
            _ if self.selected.contains(namespace) => {
                QuotaAction::enforce(self.pool, granted, retained)
            }
            Some(retained) => QuotaAction::measure(self.pool, retained),
            None => QuotaAction::Delete,
        }
    }

    fn build_namespace_allocations(
        &self,
        input: &PlanInput<'a>,
        allocations: &Allocations<'_>,
        queue: &Queue<'_>,
    ) -> BTreeMap<String, NamespaceAllocation> {
        let recorded =
            allocations.grants.keys().chain(allocations.retained.keys()).map(String::as_str);
        let involved: BTreeSet<_> =
            self.selected.iter().chain(self.quotas.keys()).copied().chain(recorded).collect();
        let build_allocation = |namespace: &str| {
            let retained = allocations.retained.get(namespace);
            let action = self.decide_quota_action(
                input,
                namespace,
                sum_grants(allocations.get_namespace_grants(namespace)),
                retained,
            );
            let (defaults, is_awaited) = (self.pool.defaults.clone(), retained.is_some());
            (
                namespace.to_owned(),
                NamespaceAllocation { claims: BTreeMap::new(), is_awaited, action, defaults },
            )
        };
        let mut namespace_allocations: BTreeMap<_, _> =
            involved.into_iter().map(build_allocation).collect();
        for claim in &self.claims {
            let wait = || queue.pending.get(&*claim.uid).cloned().map(ClaimPhase::Waiting);
            let claim_state = ClaimState {
                generation: claim.generation,
                is_enforced: self.enforces,
                pool: Some(self.pool.reference()),
                granted: allocations.find_grant(claim).cloned(),
                phase: self
                    .find_blocked_phase(claim, allocations)
                    .or_else(wait)
                    .unwrap_or(ClaimPhase::Granted),
            };
            let allocation = namespace_allocations.entry(claim.namespace.clone()).or_default();
            allocation.claims.insert(claim.uid.clone(), claim_state);
            // Whether a release takes effect depends on the usage.
            allocation.is_awaited |= claim.requests_release;
        }
        namespace_allocations
    }
}

fn has_same_allocations(planned: &ResourcePoolStatus, stored: &ResourcePoolStatus) -> bool {
    (planned.observed_generation, planned.namespace_count)
        == (stored.observed_generation, stored.namespace_count)
        && (&planned.claims, &planned.retained, &planned.namespaces)
            == (&stored.claims, &stored.retained, &stored.namespaces)
}
