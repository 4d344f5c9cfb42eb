//! Denial messages: one line with the quota, the amounts and advice.
//!
//! They start like those of Kubernetes' ResourceQuota. Tools such as Airflow look for "exceeded
//! quota" to decide that a retry may succeed. A message names no namespace but the request's own,
//! and no command that needs more than the role `view` there.

use std::time::Duration;

use plimsoll_quantity::{Quantity, Shortfall, Unit};

use crate::common::text::format_list;
use crate::common::well_known::parse_pool_name;
use crate::quota::{QuotaKind, QuotaReference};

/// For a request that does not fit. `namespace` is empty for a cluster-scoped object.
pub fn describe_over_limit(quota: &str, namespace: &str, shortfalls: &[Shortfall]) -> String {
    let can_ever_fit = shortfalls.iter().all(|shortfall| shortfall.requested <= shortfall.hard);
    let fits_without_holds = shortfalls.iter().all(|it| it.requested + it.used <= it.hard);
    let advice = if QuotaReference::parse(quota).kind == QuotaKind::Tenant {
        "Delete one of its namespaces, or have namespaceOptions.quota raised"
    } else if fits_without_holds {
        "It fits if the held requests are not stored, so try again in 45 s, ask for less, or have the limit raised"
    } else if can_ever_fit {
        "Ask for less, free some in the quota's namespaces, or have the limit raised"
    } else {
        "The request alone is over the limit: ask for less, or have the limit raised"
    };
    format!(
        "exceeded quota: {quota}, {}. {}{advice}{}.",
        format_shortfalls(shortfalls),
        describe_holders(namespace, shortfalls),
        format_usage_hint(namespace)
    )
}

/// For a request that would fit without the holds of other requests and the reservations of other
/// replicas.
pub fn describe_held_in_flight(quota: &str, namespace: &str, shortfalls: &[Shortfall]) -> String {
    format!(
        "exceeded quota: {quota}, {}. {}The remaining capacity is held by requests in flight or \
         reserved by another replica: try again shortly.",
        format_shortfalls(shortfalls),
        describe_holders(namespace, shortfalls)
    )
}

/// For a request that fits the limit, but would let its namespace hold more than half of the free
/// capacity.
pub fn describe_hold_limit(quota: &str, namespace: &str, shortfalls: &[Shortfall]) -> String {
    format!(
        "exceeded quota: {quota}, {}. {}At most half of the free capacity may be held by requests \
         in flight from one namespace. If a later admission check denied earlier requests, correct \
         that and try again in 45 s.",
        format_shortfalls(shortfalls),
        describe_holders(namespace, shortfalls)
    )
}

/// For a request of more than half of the free capacity, from a namespace in backoff.
pub fn describe_backoff(quota: &str, remaining: Duration, shortfalls: &[Shortfall]) -> String {
    format!(
        "exceeded quota: {quota}, {}. The request needs more than half of the free capacity, and an \
         earlier one of that size from this namespace was admitted but never stored. Correct what \
         denied it and try again in {} s, or ask for less.",
        format_shortfalls(shortfalls),
        remaining.as_secs() + 1
    )
}

/// For a request that a native ResourceQuota denies. The amounts are in Kubernetes' own format.
pub(super) fn describe_native_excess(
    quota: &str,
    namespace: &str,
    shortfalls: &[Shortfall],
) -> String {
    let [limited, requested, used] = [0, 1, 2].map(|column| {
        let format_key = |it: &Shortfall| {
            format!("{}={}", it.key, Unit::format_all([it.hard, it.requested, it.used])[column])
        };
        shortfalls.iter().map(format_key).collect::<Vec<_>>().join(",")
    });
    let advice = match parse_pool_name(quota) {
        Some(pool) => format!("claim more from ResourcePool {pool}"),
        None => "have this ResourceQuota raised".into(),
    };
    format!(
        "exceeded quota: {quota}, requested: {requested}, used: {used}, limited: {limited}. Ask for \
         less, free some in this namespace, or {advice} (kubectl describe resourcequota {quota} -n {namespace})."
    )
}

/// For a request that would have to wait while the replica's queue is full.
pub fn describe_full_queue(quota: &str, shortfalls: &[Shortfall]) -> String {
    format!(
        "status unknown for quota: {quota}, {}. Too many requests are waiting for capacity: try \
         again shortly.",
        format_shortfalls(shortfalls)
    )
}

/// For a request that fits, while the quota's ledger is being rebuilt.
pub fn describe_rebuilding(quota: &str, shortfalls: &[Shortfall]) -> String {
    format!(
        "status unknown for quota: {quota}, {}. Its ledger was deleted, and a replica has yet to \
         say what it holds: try again within 90 s.",
        format_shortfalls(shortfalls)
    )
}

/// For a request that fits, when the API server did not confirm the claim in time.
pub fn describe_unconfirmed(quota: &str, shortfalls: &[Shortfall]) -> String {
    format!(
        "status unknown for quota: {quota}, {}. It fits, but the API server did not confirm that \
         in time: try again shortly.",
        format_shortfalls(shortfalls)
    )
}

/// For a request on a resource whose usage is unknown.
pub fn describe_not_counted(quota: &str, reason: &str) -> String {
    format!("status unknown for quota: {quota}: {reason}.")
}

/// For an object whose cost cannot be evaluated.
pub fn describe_evaluation_error(quota: &str, error: impl std::fmt::Display) -> String {
    format!("failed quota: {quota}: {error}. Correct the object, or have the quota changed.")
}

/// Teams may not read cluster-scoped quotas, but may create a UsageReview in their namespace.
fn format_usage_hint(namespace: &str) -> String {
    if namespace.is_empty() { String::new() } else { format!(" (plimsoll usage -n {namespace})") }
}

/// A sentence that says which namespaces have holds, or an empty string if none has.
fn describe_holders(namespace: &str, shortfalls: &[Shortfall]) -> String {
    let is_here = shortfalls.iter().any(|it| it.held_in_namespace.is_positive());
    let is_elsewhere = shortfalls.iter().any(|it| it.held > it.held_in_namespace);
    let location = match (is_here, is_elsewhere) {
        (true, false) if !namespace.is_empty() => "this namespace",
        (true, true) if !namespace.is_empty() => {
            "this and other namespaces, which the quota's status names"
        }
        (false, true) => "other namespaces, which the quota's status names",
        _ => return String::new(),
    };
    format!("The held requests are in {location}. ")
}

fn format_shortfalls(shortfalls: &[Shortfall]) -> String {
    let mut shortfalls: Vec<_> = shortfalls.iter().collect();
    shortfalls.sort_unstable_by_key(|shortfall| &shortfall.key);
    let per_key = shortfalls.into_iter().map(|shortfall| {
        let &Shortfall { ref key, requested, used, held, reserved, hard, .. } = shortfall;
        let excess = (requested + used + held + reserved - hard).max(Quantity::ZERO);
        let [hard, requested, used, held, reserved, excess] =
            Unit::format_all([hard, requested, used, held, reserved, excess]);
        let reserved =
            if shortfall.reserved.is_zero() { String::new() } else { format!(", reserved={reserved}") };
        format!(
            "{key}: requested={requested}, used={used}, held={held}{reserved}, hard={hard}, excess={excess}"
        )
    });
    per_key.collect::<Vec<_>>().join("; ")
}

/// For a pod that does not specify required amounts. Each omission is a key and the containers that
/// lack it.
pub(super) fn describe_unspecified_resources<'a>(
    quota: &str,
    omissions: impl Iterator<Item = (&'a str, impl Iterator<Item = &'a str>)>,
) -> String {
    const MAX_CONTAINERS: usize = 10;
    let per_key: Vec<_> = omissions
        .map(|(key, containers)| format!("{key} for: {}", format_list(containers, MAX_CONTAINERS)))
        .collect();
    format!(
        "failed quota: {quota}: must specify {}. Set these in each container's resources, \
         or give the namespace a LimitRange with defaults.",
        per_key.join("; ")
    )
}
