//! The status of a claim, and which claims workloads use.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;
use plimsoll_api::ResourcePoolClaimStatus;
use plimsoll_quantity::{Quantity, ResourceList};

use super::amounts::{compute_excess, format_amounts, get_amount};
use super::claim_state::ClaimPhase;
use super::queue::PendingReason;
use super::{Claim, ClaimState, NamespaceAllocation, NativeQuota};
use crate::common::condition::ConditionBuilder;

pub const EXHAUSTED: &str = "Exhausted";
pub const BOUND: &str = "Bound";

/// Greedily selects the claims that cover `used` beyond `defaults`, and returns their UIDs.
pub(super) fn select_claims_in_use<'a>(
    used: &ResourceList,
    defaults: &ResourceList,
    mut grants: Vec<(&'a Claim, &ResourceList)>,
) -> BTreeSet<&'a str> {
    let (mut uncovered, mut selected) = (compute_excess(used, defaults), BTreeSet::new());
    loop {
        // The score is in millionths of each key's uncovered amount, so that bytes and cores have
        // equal weight.
        let score_coverage = |granted: &ResourceList| -> i128 {
            let score_key = |(key, remaining): (&String, &Quantity)| {
                let covered = get_amount(granted, key).min(*remaining).nanos().max(0);
                (covered.saturating_mul(1_000_000) / remaining.nanos()).max(covered.signum())
            };
            uncovered.iter().map(score_key).sum()
        };
        let ranked = grants.iter().enumerate().map(|(index, (claim, granted))| {
            (Reverse(score_coverage(granted)), claim.creation_order(), index)
        });
        let Some((Reverse(1..), _, index)) = ranked.min() else { return selected };
        let (claim, granted) = grants.swap_remove(index);
        uncovered = compute_excess(&uncovered, granted);
        selected.insert(claim.uid.as_str());
    }
}

impl NamespaceAllocation {
    /// The UIDs of the claims that the namespace's workloads use.
    pub fn find_claims_in_use<'a>(
        &self,
        claims: &[&'a Claim],
        quotas: &[&NativeQuota],
    ) -> BTreeSet<&'a str> {
        let grant =
            |claim: &&'a Claim| Some((*claim, self.claims.get(&claim.uid)?.granted.as_ref()?));
        let Some(quota) = self.action.find_enforced_quota(quotas).or(quotas.first().copied())
        else {
            return BTreeSet::new();
        };
        select_claims_in_use(&quota.used, &self.defaults, claims.iter().filter_map(grant).collect())
    }
}

/// Builds the desired status of `claim`. `failure` is the error from writing the namespace's
/// ResourceQuota.
pub fn build_claim_status(
    claim: &Claim,
    claim_state: &ClaimState,
    is_in_use: bool,
    failure: Option<&str>,
    now: Timestamp,
) -> ResourcePoolClaimStatus {
    let ClaimState { generation, is_enforced, pool, granted, phase } = claim_state;
    let previous = claim.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let builder = ConditionBuilder { previous, generation: *generation, now };
    let audit_prefix = if *is_enforced { "" } else { "Audit, no quota is written. " };
    let granted_text = granted.as_ref().map(format_amounts);
    let readiness = match (phase, failure) {
        (ClaimPhase::Blocked(reason), _) => Err(reason.clone()),
        (_, Some(error_message)) => Err((
            "QuotaFailed",
            format!("The namespace's quota cannot be written: {error_message}"),
        )),
        (ClaimPhase::Granted, None) => {
            Ok(format!("{audit_prefix}Granted {}", granted_text.unwrap_or_default()))
        }
        (ClaimPhase::Waiting(PendingReason { message, .. }), None) => Ok(match granted_text {
            Some(_) => format!("{audit_prefix}The increase waits: {message}"),
            None => format!("{audit_prefix}Waiting: {message}"),
        }),
    };
    let mut conditions = vec![builder.build_ready(readiness)];
    conditions.extend(match phase {
        // Scripts wait for `Exhausted=False` before creating pods, so omit it until the quota is
        // written.
        ClaimPhase::Granted if failure.is_some() => None,
        ClaimPhase::Granted => {
            Some(builder.build(EXHAUSTED, false, "NoExhaustions", "Granted in full"))
        }
        ClaimPhase::Waiting(wait) => {
            Some(builder.build(EXHAUSTED, true, wait.reason, &format!("Waiting: {}", wait.message)))
        }
        ClaimPhase::Blocked(_) => None,
    });
    conditions.push(match granted {
        Some(_) if is_in_use => builder.build(BOUND, true, "InUse", "Workloads use it"),
        Some(_) => builder.build(BOUND, false, "Unused", "No workload needs it"),
        None => builder.build(BOUND, false, "Failed", "It holds nothing"),
    });
    ResourcePoolClaimStatus {
        observed_generation: *generation,
        conditions,
        pool: pool.clone(),
        granted: granted
            .iter()
            .flatten()
            .map(|(key, amount)| (key.clone(), amount.to_string()))
            .collect(),
        queue_position: match phase {
            ClaimPhase::Waiting(wait) => wait.position,
            _ => None,
        },
    }
}
