//! Turns a denial of the share protocol into a message and a status code.

use plimsoll_ledger::{Denial, DenialCause, Name, QuotaDefinition};
use plimsoll_policy::quota::denial;
use plimsoll_runtime::client::discovery::ResourceError;

use crate::admission::AdmissionResponse;
use crate::features::quota::cache::CompiledQuota;
use crate::features::quota::state::Quotas;
use crate::resource_discovery::DescribeResourceError;

/// Held capacity gives 403 `exceeded quota`, not 429: it can outlast a client's retries, and job
/// controllers requeue on that message.
pub(super) fn build_denial(
    quotas: &Quotas,
    matched_quotas: &[CompiledQuota],
    Denial { quota, namespace, cause, shortfalls }: &Denial,
) -> AdmissionResponse {
    let (forbid, retry_later) = (AdmissionResponse::forbid, AdmissionResponse::retry_later);
    match cause {
        DenialCause::OverLimit => {
            forbid(&denial::describe_over_limit(quota, namespace, shortfalls))
        }
        DenialCause::HeldInFlight => {
            forbid(&denial::describe_held_in_flight(quota, namespace, shortfalls))
        }
        DenialCause::HoldLimit => {
            forbid(&denial::describe_hold_limit(quota, namespace, shortfalls))
        }
        DenialCause::Backoff(remaining) => {
            forbid(&denial::describe_backoff(quota, *remaining, shortfalls))
        }
        DenialCause::QueueFull => retry_later(&denial::describe_full_queue(quota, shortfalls)),
        DenialCause::Rebuilding => retry_later(&denial::describe_rebuilding(quota, shortfalls)),
        DenialCause::Unconfirmed => retry_later(&denial::describe_unconfirmed(quota, shortfalls)),
        DenialCause::NotCounted | DenialCause::Unevaluated => {
            let limits =
                matched_quotas.iter().filter(|it| it.name() == *quota).flat_map(|it| it.limits());
            let uncounted = limits.filter(|limit| shortfalls.iter().any(|it| it.key == limit.key));
            let mut resources =
                Vec::from_iter(uncounted.flat_map(|it| &it.group_resources).map(Name::as_str));
            resources.dedup();
            build_uncounted_denial(quotas, quota, &resources)
        }
    }
}

fn build_uncounted_denial(
    quotas: &Quotas,
    quota_name: &str,
    resources: &[&str],
) -> AdmissionResponse {
    let failure = quotas.read(|state| {
        resources.iter().find_map(|it| Some((it, state.get_watch_error(it)?.clone())))
    });
    let reason = match &failure {
        Some((resource, error)) => error.describe(resource),
        None => format!("{} are still being counted", resources.join(" and ")),
    };
    let message = denial::describe_not_counted(quota_name, &reason);
    match failure {
        // No retry succeeds until an administrator grants the permission.
        Some((_, ResourceError::Forbidden)) => AdmissionResponse::forbid(&message),
        _ => AdmissionResponse::retry_later(&message),
    }
}
