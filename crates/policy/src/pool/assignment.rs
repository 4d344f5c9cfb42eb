//! Assigns claims to pools.

use super::input::PoolInput;
use super::{Claim, Pool};
use crate::common::condition::describe_invalid_spec;
use crate::common::status_limits::MAX_NAMES_IN_MESSAGE;
use crate::common::text::{format_list, quote_text};

/// A condition reason and message. The message reveals nothing about other namespaces, or about
/// pools that do not select the claim's namespace.
pub(super) type BlockReason = (&'static str, String);

/// Returns the index of the pool in which `claim` keeps a grant. `pool_inputs` is sorted by name.
pub(super) fn find_granting_pool(claim: &Claim, pool_inputs: &[PoolInput<'_>]) -> Option<usize> {
    pool_inputs.iter().position(|PoolInput { pool, selected, .. }| {
        claim.may_use(pool.name())
            && pool.find_grant(claim).is_some()
            && (selected.contains(claim.namespace.as_str()) || !pool.errors.is_empty())
    })
}

/// Returns the index of the pool for a claim that has no grant.
pub(super) fn assign_pool(
    claim: &Claim,
    pool_inputs: &[PoolInput<'_>],
    has_capacity: impl Fn(usize) -> bool,
) -> Result<usize, BlockReason> {
    let candidates =
        pool_inputs.iter().enumerate().filter(|(_, PoolInput { pool, selected, .. })| {
            claim.may_use(pool.name())
                && selected.contains(claim.namespace.as_str())
                && (claim.pool.is_some() || find_block_reason(claim, pool).is_none())
        });
    let chosen =
        candidates.min_by_key(|(index, pool_input)| (!pool_input.enforces, !has_capacity(*index)));
    chosen.map(|(index, _)| index).ok_or_else(|| {
        describe_invalid_spec(&claim.errors).unwrap_or_else(|| {
            let reason = match &claim.pool {
                Some(name) => format!("No pool named {} selects this namespace", quote_text(name)),
                None => format!(
                    "No pool selects this namespace and offers {}",
                    format_keys(claim.requested.keys())
                ),
            };
            ("NoPool", format!("{reason}; ask an administrator which pools it may use"))
        })
    })
}

/// Returns why `pool` cannot process `claim`. An existing grant is then left unchanged.
pub(super) fn find_block_reason(claim: &Claim, pool: &Pool) -> Option<BlockReason> {
    let name = pool.name();
    if !pool.errors.is_empty() {
        let message = format!(
            "Pool {name} is invalid, and grants nothing new until an administrator fixes it"
        );
        return Some(("InvalidPool", message));
    }
    describe_invalid_spec(&claim.errors).or_else(|| {
        let mut unknown =
            claim.requested.keys().filter(|key| !pool.hard.contains_key(*key)).peekable();
        unknown.peek()?;
        let (unknown, offered) = (format_keys(unknown), format_keys(pool.hard.keys()));
        Some((
            "KeyNotOffered",
            format!("Pool {name} does not offer {unknown}; it offers {offered}"),
        ))
    })
}

fn format_keys<'a>(keys: impl Iterator<Item = &'a String>) -> String {
    format_list(keys.map(String::as_str), 2 * MAX_NAMES_IN_MESSAGE)
}
