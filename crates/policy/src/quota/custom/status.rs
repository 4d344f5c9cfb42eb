//! The status of a custom quota. Its size is bounded, whatever the number of objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use compact_str::CompactString;
use jiff::Timestamp;
use plimsoll_api::{
    CountedObject, CustomClaim, CustomQuotaStatus, CustomTarget, CustomUsage,
    GlobalCustomQuotaStatus, UnreadableObject,
};
use plimsoll_quantity::Quantity;

use super::{Evaluation, Quota, SourceError, UsageEvaluator};
use crate::FieldError;
use crate::common::condition::{ConditionBuilder, NotReadyReason, Readiness};
use crate::common::count_limit::TOO_MANY;
use crate::common::selector::Selector;
use crate::common::status_limits::{MAX_STATUS_NAMESPACES, MAX_STATUS_USAGES};
use crate::quota::readiness::{check_ready, describe_enforcement};

const MAX_CLAIMS: usize = 50;
const MAX_UNREADABLE: usize = 10;

/// Namespace, kind, name and group.
type ObjectKey = [CompactString; 4];

/// The objects that a status lists. The result does not depend on the order in which they are
/// added.
#[derive(Debug, Default)]
pub struct UsageSummary {
    matched_count: u32,
    has_value: bool,
    /// Sorted by absolute amount, largest first.
    largest: BTreeMap<(Reverse<Quantity>, ObjectKey), Quantity>,
    unreadable_count: u32,
    unreadable: BTreeMap<ObjectKey, SourceError>,
}

impl UsageSummary {
    pub fn add(
        &mut self,
        evaluator: &UsageEvaluator,
        namespace: &str,
        name: &str,
        evaluation: Evaluation,
    ) {
        let get_key_parts = || [namespace, evaluator.kind(), name, evaluator.group()];
        // A user who may view the namespace can read this status, but must not learn the names of
        // its Secrets.
        let may_be_named = (evaluator.group(), evaluator.kind()) != ("", "Secret");
        self.unreadable_count += u32::from(evaluation.error.is_some());
        if let Some(error) = evaluation.error.filter(|_| may_be_named) {
            insert_bounded(
                &mut self.unreadable,
                MAX_UNREADABLE,
                get_key_parts().map(Into::into),
                error,
            );
        }
        if !evaluation.is_matched {
            return;
        }
        self.matched_count += 1;
        self.has_value |= evaluation.has_value;
        if !may_be_named {
            return;
        }
        let size = Reverse(evaluation.amount.max(-evaluation.amount));
        let ranks_before = |(last_size, object_key): &(_, ObjectKey)| {
            (size, get_key_parts()) < (*last_size, object_key.each_ref().map(CompactString::as_str))
        };
        if self.largest.len() < MAX_CLAIMS
            || self.largest.keys().next_back().is_some_and(ranks_before)
        {
            insert_bounded(
                &mut self.largest,
                MAX_CLAIMS,
                (size, get_key_parts().map(Into::into)),
                evaluation.amount,
            );
        }
    }
}

fn insert_bounded<K: Ord, V>(entries: &mut BTreeMap<K, V>, max_entries: usize, key: K, value: V) {
    entries.insert(key, value);
    if entries.len() > max_entries {
        entries.pop_last();
    }
}

fn to_counted_object(object_key: &ObjectKey) -> CountedObject {
    let [namespace, kind, name, group] = object_key.each_ref().map(ToString::to_string);
    CountedObject { group, kind, namespace, name }
}

/// The inputs of one quota's status.
pub struct StatusInput<'a> {
    pub quota: &'a Quota,
    pub generation: i64,
    pub errors: &'a [FieldError],
    /// Whether the quota's own mode or the configuration's is Audit.
    pub is_audit: bool,
    /// Every selected namespace with its signed usage, in any order. Cluster-scoped objects have an
    /// empty namespace.
    pub namespaces: &'a [(CompactString, Quantity)],
    pub exempt_selected: &'a [String],
    pub summary: &'a UsageSummary,
    pub targets: Vec<CustomTarget>,
    /// An error message for each kind that is not counted as its sources specify.
    pub unenforced: &'a [String],
    /// Set if the quota is over the limit on CustomQuotas in its namespace.
    pub count_limit_error: Option<String>,
    pub not_ready_reason: Option<&'a NotReadyReason>,
    pub ledger: Option<String>,
}

/// Builds the status to store. It equals `previous` when nothing has changed. For a CustomQuota,
/// only the field `quota` is set.
pub fn build_status(
    input: StatusInput<'_>,
    previous: Option<&GlobalCustomQuotaStatus>,
    now: Timestamp,
) -> GlobalCustomQuotaStatus {
    let (limit, summary) = (input.quota.limit(), input.summary);
    // Amounts must equal their values after a round trip through the API, or the status would be
    // rewritten forever.
    let normalize = |amount: Quantity| amount.clamped().formatted_like(limit);
    let used: Quantity = input.namespaces.iter().map(|(_, used)| used).sum();
    let claims: BTreeMap<_, _> =
        summary.largest.iter().map(|((_, object_key), it)| (object_key, *it)).collect();
    let previous = previous.map_or(&[][..], |previous| &previous.quota.conditions);
    let conditions = ConditionBuilder { previous, generation: input.generation, now };
    let quota = CustomQuotaStatus {
        observed_generation: input.generation,
        conditions: vec![conditions.build_ready(compute_readiness(&input, used))],
        usage: CustomUsage {
            limit,
            used: normalize(used.max(Quantity::ZERO)),
            available: normalize((limit - used).max(Quantity::ZERO)),
        },
        held: BTreeMap::new(),
        claim_count: summary.matched_count,
        claims: (claims.into_iter())
            .map(|(object_key, usage)| CustomClaim {
                object: to_counted_object(object_key),
                usage: normalize(usage),
            })
            .collect(),
        unreadable_count: summary.unreadable_count,
        unreadable: (summary.unreadable.iter())
            .map(|(object_key, error)| UnreadableObject {
                object: to_counted_object(object_key),
                reason: error.to_string(),
            })
            .collect(),
        targets: input.targets,
        ledger: input.ledger,
    };
    if !input.quota.is_global() {
        return GlobalCustomQuotaStatus { quota, ..Default::default() };
    }

    let mut ranked: Vec<_> = input.namespaces.iter().filter(|(name, _)| !name.is_empty()).collect();
    ranked.sort_unstable();
    let namespaces = match input.quota.selectors().contains(&Selector::default()) {
        true => vec!["*".into()],
        false => {
            ranked.iter().take(MAX_STATUS_NAMESPACES).map(|(name, _)| name.to_string()).collect()
        }
    };
    let namespace_count = ranked.len().try_into().unwrap_or(u32::MAX);
    ranked.retain(|(_, used)| !used.is_zero());
    ranked.sort_by_key(|(_, used)| Reverse(*used));
    let usages = ranked
        .iter()
        .take(MAX_STATUS_USAGES)
        .map(|(name, used)| (name.to_string(), normalize(*used)));
    GlobalCustomQuotaStatus {
        quota,
        namespace_count,
        namespaces,
        namespace_usage: usages.collect(),
    }
}

fn compute_readiness(input: &StatusInput<'_>, used: Quantity) -> Readiness {
    input.count_limit_error.clone().map_or(Ok(()), |message| Err((TOO_MANY, message)))?;
    check_ready(input.not_ready_reason, input.errors)?;
    if let [first, others @ ..] = input.unenforced {
        let more =
            if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
        return Err(("SourcesNotEnforced", format!("{first}{more}")));
    }
    let UsageSummary { matched_count, has_value, unreadable_count, .. } = *input.summary;
    let details = [
        (used > input.quota.limit()).then(|| "over the limit".into()),
        (unreadable_count > 0).then(|| format!("unreadable objects: {unreadable_count}")),
        // Without this detail, a misspelled field would silently count as zero.
        (matched_count > 0 && !has_value)
            .then(|| "no object has the fields that the sources read".into()),
    ];
    let covers_any = input.namespaces.iter().any(|(name, _)| !name.is_empty())
        || input.targets.iter().any(CustomTarget::is_cluster_scoped);
    describe_enforcement(
        input.is_audit,
        covers_any,
        input.exempt_selected,
        details.into_iter().flatten(),
    )
}
