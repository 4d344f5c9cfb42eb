//! The status of a quota. Its size is bounded, whatever the number of namespaces.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::repeat;

use jiff::Timestamp;
use plimsoll_api::{GlobalResourceQuotaStatus, NamespaceUsage, Totals, UnenforcedKey};
use plimsoll_quantity::{Quantity, ResourceList};

use super::{Quota, QuotaKey};
use crate::FieldError;
use crate::common::condition::{ConditionBuilder, MAX_MESSAGE_CHARS, NotReadyReason, Readiness};
use crate::common::status_limits::{
    MAX_NAMES_IN_MESSAGE, MAX_STATUS_NAMESPACES, MAX_STATUS_USAGES,
};
use crate::common::text::{format_list, truncate_text};
use crate::quota::readiness::{check_ready, describe_enforcement};

/// Limits the number of namespaces with a reported usage when there are many long keys.
const MAX_USAGE_BYTES: usize = 256 * 1024;

/// The inputs of one quota's status. Amounts are in the order of [`Quota::keys`].
#[derive(Clone, Debug)]
pub struct StatusInput<'a> {
    pub quota: &'a Quota,
    pub generation: i64,
    pub errors: &'a [FieldError],
    /// Whether the quota's own mode or the configuration's is Audit.
    pub is_audit: bool,
    pub used: &'a [Quantity],
    /// Every selected namespace that is not exempt, with its usage, in any order.
    pub namespaces: Vec<(&'a str, &'a [Quantity])>,
    /// Namespaces that the selectors match, but that are never intercepted.
    pub exempt_selected: Vec<String>,
    pub unenforced: Vec<UnenforcedKey>,
    pub not_ready_reason: Option<NotReadyReason>,
    pub ledger: Option<String>,
}

/// Builds the status to store. It equals `previous` when nothing has changed.
pub fn build_status(
    input: &StatusInput<'_>,
    previous: Option<&GlobalResourceQuotaStatus>,
    now: Timestamp,
) -> GlobalResourceQuotaStatus {
    let keys = input.quota.keys();
    let mut names: Vec<_> = input.namespaces.iter().map(|(name, _)| *name).collect();
    names.sort_unstable();
    let mut unenforced_keys: Vec<_> = (input.unenforced.iter())
        .map(|it| UnenforcedKey {
            key: it.key.clone(),
            reason: truncate_text(&it.reason, MAX_MESSAGE_CHARS),
        })
        .collect();
    unenforced_keys.sort_by(|a, b| a.key.cmp(&b.key));

    let readiness = compute_readiness(input, &unenforced_keys);
    let previous = previous.map_or(&[][..], |previous| &previous.conditions);
    GlobalResourceQuotaStatus {
        observed_generation: input.generation,
        conditions: vec![
            ConditionBuilder { previous, generation: input.generation, now }.build_ready(readiness),
        ],
        namespace_count: names.len().try_into().unwrap_or(u32::MAX),
        namespaces: names.into_iter().take(MAX_STATUS_NAMESPACES).map(str::to_owned).collect(),
        total: Totals {
            hard: build_resource_list(keys, input.used, |key, _| key.hard),
            used: build_resource_list(keys, input.used, |_, used| used),
            available: build_resource_list(keys, input.used, |key, used| {
                (key.hard - used).max(Quantity::ZERO)
            }),
        },
        namespace_usage: select_fullest_namespaces(input),
        held: BTreeMap::new(),
        fullest: describe_fullest_key(input),
        unenforced_keys,
        ledger: input.ledger.clone(),
    }
}

fn zip_usage<'a>(
    keys: &'a [QuotaKey],
    used: &'a [Quantity],
) -> impl Iterator<Item = (&'a QuotaKey, Quantity)> {
    keys.iter().zip(used.iter().copied().chain(repeat(Quantity::ZERO)))
}

/// Amounts are clamped to their values after a round trip through the API, or the status would be
/// rewritten forever.
fn build_resource_list(
    keys: &[QuotaKey],
    used: &[Quantity],
    amount: fn(&QuotaKey, Quantity) -> Quantity,
) -> ResourceList {
    zip_usage(keys, used)
        .map(|(key, used)| (key.name.clone(), amount(key, used).clamped().formatted_like(key.hard)))
        .collect()
}

/// Returns `used` in millionths of the limit. An unused limit of zero forbids a resource, and
/// counts as empty.
fn compute_utilization(key: &QuotaKey, used: Quantity) -> i128 {
    let millionths = used.clamped().nanos() * 1_000_000;
    millionths.checked_div(key.hard.nanos()).unwrap_or(if used.is_positive() {
        i128::MAX
    } else {
        0
    })
}

fn describe_fullest_key(input: &StatusInput<'_>) -> String {
    let fullest = zip_usage(input.quota.keys(), input.used)
        .filter(|(key, _)| input.unenforced.iter().all(|unenforced| unenforced.key != key.name))
        .min_by_key(|&(key, used)| (Reverse(compute_utilization(key, used)), key.hard.is_zero()));
    let Some((key, used)) = fullest else { return String::new() };
    let summary = format!("{} {}/{}", key.name, used.formatted_like(key.hard), key.hard);
    if key.hard.is_zero() {
        summary
    } else {
        format!("{summary} ({}%)", compute_utilization(key, used) / 10_000)
    }
}

fn select_fullest_namespaces(input: &StatusInput<'_>) -> BTreeMap<String, NamespaceUsage> {
    const MAX_AMOUNT_BYTES: usize = 40;
    let keys = input.quota.keys();
    let bytes_per_namespace: usize = keys.iter().map(|key| key.name.len() + MAX_AMOUNT_BYTES).sum();
    let namespace_limit =
        MAX_USAGE_BYTES.checked_div(bytes_per_namespace).unwrap_or(0).min(MAX_STATUS_USAGES);

    let mut ranked: Vec<_> = (input.namespaces.iter())
        .map(|&(name, used)| {
            (
                Reverse(
                    zip_usage(keys, used).map(|(key, used)| compute_utilization(key, used)).max(),
                ),
                name,
                used,
            )
        })
        .collect();
    ranked.sort_unstable();
    (ranked.into_iter().take(namespace_limit))
        .map(|(_, name, used)| {
            (
                name.to_owned(),
                NamespaceUsage { used: build_resource_list(keys, used, |_, used| used) },
            )
        })
        .collect()
}

fn compute_readiness(input: &StatusInput<'_>, unenforced: &[UnenforcedKey]) -> Readiness {
    check_ready(input.not_ready_reason.as_ref(), input.errors)?;
    if let [first, ..] = unenforced {
        let names = format_list(unenforced.iter().map(|it| it.key.as_str()), MAX_NAMES_IN_MESSAGE);
        let has_others = input.quota.keys().len() > unenforced.len();
        let others = if has_others { "; the other keys are enforced" } else { "" };
        return Err((
            "KeysNotEnforced",
            format!("Not counted: {names} ({}){others}", first.reason),
        ));
    }
    let exceeded = zip_usage(input.quota.keys(), input.used).filter(|(key, used)| *used > key.hard);
    let exceeded = format_list(exceeded.map(|(key, _)| key.name.as_str()), MAX_NAMES_IN_MESSAGE);
    let detail = (!exceeded.is_empty()).then(|| format!("over the limit on {exceeded}"));
    describe_enforcement(
        input.is_audit,
        !input.namespaces.is_empty(),
        &input.exempt_selected,
        detail,
    )
}
