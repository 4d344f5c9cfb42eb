//! Validates writes of pools, claims and the ResourceQuotas that pools manage.

use std::cmp::Reverse;

use plimsoll_api::ResourcePoolSpec;
use plimsoll_quantity::{Quantity, ResourceList, Unit};

use super::allocations::Allocations;
use super::amounts::{add_amounts, compute_excess, get_amount, sum_grants};
use super::assignment::find_block_reason;
use super::{Claim, NativeQuota, Pool, RELEASE_ANNOTATION, SELECTORS_PATH};
use crate::common::field_error::list_added_errors;
use crate::common::selector::list_selector_warnings;
use crate::common::status_limits::MAX_NAMES_IN_MESSAGE;
use crate::common::text::format_list;
use crate::{ClusterSettings, FieldError};

/// The result of validating a create or update of a pool.
#[derive(Debug, Default)]
pub struct PoolValidation {
    /// The field errors that the write adds. If there are any, the other fields are empty.
    pub errors: Vec<FieldError>,
    /// The message of a denied shrink, and whether the denial is enforced or only a warning.
    pub denial: Option<(String, bool)>,
    pub warnings: Vec<String>,
}

/// Validates the pool `new`, compiled from `spec`, against the stored pool `old`. `others` are the
/// cluster's pools, and may include this one.
pub fn validate_pool_update(
    settings: &ClusterSettings,
    old: Option<&Pool>,
    (spec, new): (&ResourcePoolSpec, &Pool),
    others: &[&Pool],
) -> PoolValidation {
    let errors = validate_pool(old, new);
    if !errors.is_empty() {
        return PoolValidation { errors, ..PoolValidation::default() };
    }
    let denial = old.and_then(|old| {
        let is_enforced = old.is_enforced(settings.mode) || new.is_enforced(settings.mode);
        Some((check_shrink(old, new)?, is_enforced))
    });
    PoolValidation { errors, denial, warnings: collect_warnings(spec, new, others) }
}

/// Returns the errors that `new` has and `old` did not.
pub(super) fn validate_pool(old: Option<&Pool>, new: &Pool) -> Vec<FieldError> {
    list_added_errors(old.map_or(&[], |old| &old.errors), &new.errors)
}

/// Returns the errors that `new` has and `old` did not.
pub fn validate_claim(old: Option<&Claim>, new: &Claim) -> Vec<FieldError> {
    list_added_errors(old.map_or(&[], |old| &old.errors), &new.errors)
}

/// Returns a denial if `new` lowers or removes a limit below the capacity allocated in `old`.
///
/// The API server stores the update only if `old` is still current, and a grant changes the status
/// of the same object. Therefore no grant can be added between this check and the write.
pub(super) fn check_shrink(old: &Pool, new: &Pool) -> Option<String> {
    let allocations = Allocations::from_status(old);
    let violations = old.hard.iter().filter_map(|(key, before)| {
        let allocated = get_amount(&allocations.allocated, key).formatted_like(*before);
        let holders = find_largest_holders(&allocations, key);
        let mut amounts = vec![allocated, get_amount(&new.hard, key)];
        amounts.extend(holders.iter().take(MAX_NAMES_IN_MESSAGE).map(|(amount, _)| *amount));
        let unit = Unit::find_common(*before, &amounts);
        let change = match new.hard.get(key) {
            Some(after) if after < before && *after < allocated => {
                format!("lowered from {} to {}", unit.format(*before), unit.format(*after))
            }
            None if allocated.is_positive() && !new.quota_spec.hard.contains_key(key) => {
                "removed".into()
            }
            _ => return None,
        };
        let format_holder =
            |(amount, holder): &(_, String)| format!("{holder} {}", unit.format(*amount));
        let holders: Vec<_> = holders.iter().map(format_holder).collect();
        Some(format!(
            "{key} cannot be {change} while {} is claimed (largest: {})",
            unit.format(allocated),
            format_list(holders.iter().map(String::as_str), MAX_NAMES_IN_MESSAGE)
        ))
    });
    let violations: Vec<_> = violations.collect();
    (!violations.is_empty()).then(|| {
        let (name, violations) = (old.name(), violations.join("; "));
        format!("pool {name}: {violations}. Shrink or delete claims first; the pool's status.claims lists them.")
    })
}

fn find_largest_holders(allocations: &Allocations<'_>, key: &str) -> Vec<(Quantity, String)> {
    let grants = allocations.grants.iter().flat_map(|(namespace, grants)| {
        grants.iter().map(move |grant| {
            (get_amount(&grant.claims, key), format!("{namespace}/{}", grant.name))
        })
    });
    let retained = (allocations.retained.iter())
        .map(|(namespace, it)| (get_amount(&it.amounts, key), format!("workloads in {namespace}")));
    let mut holders: Vec<_> =
        grants.chain(retained).filter(|(amount, _)| amount.is_positive()).collect();
    holders.sort_by_key(|(amount, _)| Reverse(*amount));
    holders
}

/// Returns warnings for settings that are valid but probably unintended. `pool` is compiled from
/// `spec`.
pub(super) fn collect_warnings(
    spec: &ResourcePoolSpec,
    pool: &Pool,
    others: &[&Pool],
) -> Vec<String> {
    let mut warnings = list_selector_warnings("pool", SELECTORS_PATH, &spec.selectors);
    let unlimited_keys = pool
        .hard
        .keys()
        .filter(|key| !pool.config.defaults_zero && !pool.defaults.contains_key(*key));
    let unlimited_keys = format_list(unlimited_keys.map(String::as_str), MAX_NAMES_IN_MESSAGE);
    if !unlimited_keys.is_empty() {
        warnings.push(format!(
            "spec.config.defaultsZero is false, so a namespace that claims no {unlimited_keys} may use any amount"
        ));
    }
    let overlaps = others.iter().filter_map(|other| {
        let (key, other_selectors) = (pool.find_shared_key(other)?, other.quota.selectors());
        let can_overlap = pool
            .quota
            .selectors()
            .iter()
            .any(|selector| other_selectors.iter().any(|it| selector.overlaps(it)));
        can_overlap.then(|| {
            format!(
                "pool {} also limits {key}; in a namespace that both select, the lower limit wins \
                 and grants do not add up",
                other.name()
            )
        })
    });
    warnings.extend(overlaps.take(MAX_NAMES_IN_MESSAGE));
    warnings
}

/// Returns a denial if changing `old` to `new`, or deleting it if `new` is `None`, would leave less
/// capacity than workloads use.
///
/// This check only protects the team from a mistake: the pool never reallocates capacity that is in
/// use.
pub fn check_claim_in_use(
    pool: &Pool,
    old: &Claim,
    new: Option<&Claim>,
    quota: &NativeQuota,
) -> Option<String> {
    let granted_amounts = pool.find_grant(old)?;
    let (change, remaining_grant) = match new {
        None => ("be deleted", ResourceList::new()),
        Some(new) if new.requests_release => return None,
        Some(new) if !new.may_use(pool.name()) => ("move to another pool", ResourceList::new()),
        Some(new) if find_block_reason(new, pool).is_some() => return None,
        Some(new) => ("shrink", new.clamp_grant(granted_amounts)),
    };
    let others = pool.status.claims.get(&old.namespace).into_iter().flatten();
    let mut remaining = sum_grants(others.filter(|grant| grant.uid != old.uid));
    add_amounts(&mut remaining, &remaining_grant);
    add_amounts(&mut remaining, &pool.defaults);
    let shortfalls =
        compute_excess(granted_amounts, &remaining_grant).into_keys().filter_map(|key| {
            let (used, remaining): (Quantity, _) =
                (get_amount(&quota.used, &key), get_amount(&remaining, &key));
            (used > remaining).then(|| {
                let [used, remaining] = Unit::format_all([used, remaining]);
                format!("{key}: used={used}, left={remaining}")
            })
        });
    let shortfalls: Vec<_> = shortfalls.collect();
    (!shortfalls.is_empty()).then(|| {
        format!(
            "claim {} is in use and cannot {change}: what pool {} would leave this namespace does \
             not cover its workloads, {}. Stop some first, or lower the claim and set the \
             annotation {RELEASE_ANNOTATION}=true in one edit.",
            old.name,
            pool.name(),
            shortfalls.join("; ")
        )
    })
}

/// The denial for a write to the pool's ResourceQuota by a caller who may not update the pool.
pub fn describe_managed_quota_denial(quota: &str, pool: &str) -> String {
    format!(
        "the ResourceQuota {quota} is managed by pool {pool}, and only those who may update that \
         pool may write it. For more capacity, create or raise a ResourcePoolClaim."
    )
}
