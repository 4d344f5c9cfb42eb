//! The limits that a usage delta violates, and their descriptions.

use plimsoll_quantity::{Quantity, Unit};

use super::{
    Diagnostic, KeyDelta, KeyShortfall, KeyUsage, PodCounts, QuotaUsage, Reason, UsageDelta,
};
use crate::AUDIT_PREFIX;
use crate::common::text::format_list;

/// Ordered from the most severe to the least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    /// The object or its pods are denied regardless of free capacity.
    Denied(String),
    /// Only this many pods of the steady state fit.
    InsufficientQuota(u64),
    /// The steady state fits, but the rollout to it cannot progress.
    RolloutStalls,
    /// The rollout will complete, but cannot use its whole surge.
    SurgeExceedsQuota,
    /// The steady state fits, but the next rollout will be unable to start.
    NextRolloutStalls,
}

/// One key that has too little free capacity.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyDeficit {
    /// The index in [`QuotaUsage::keys`].
    pub key_index: usize,
    pub needed: Quantity,
    /// Includes what the delta itself frees. Negative if the key is over its limit.
    pub free: Quantity,
    pub per_pod: Quantity,
}

impl KeyDeficit {
    pub fn shortfall(&self) -> Quantity {
        self.needed - self.free
    }
}

#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub kind: FindingKind,
    /// None for a denial that precedes the quotas.
    pub quota: Option<&'a QuotaUsage>,
    pub deficits: Vec<KeyDeficit>,
}

impl UsageDelta {
    /// Returns at most one finding for each quota, the most severe first.
    pub fn list_findings<'a>(
        &self,
        quotas: impl IntoIterator<Item = &'a QuotaUsage>,
    ) -> Vec<Finding<'a>> {
        if let Some(denial) = self.find_denial() {
            let kind = FindingKind::Denied(denial.message.clone());
            return vec![Finding { kind, quota: None, deficits: Vec::new() }];
        }
        let check_quota = |quota: &'a QuotaUsage| {
            let key_deltas = self.compute_key_deltas(quota);
            let compute_other_usage = |(key_usage, key_delta): (&KeyUsage, &KeyDelta)| {
                (key_usage.used - key_delta.freed).max(Quantity::ZERO)
            };
            self.find_violation(
                quota,
                &key_deltas,
                &quota.keys.iter().zip(&key_deltas).map(compute_other_usage).collect::<Vec<_>>(),
            )
        };
        let mut findings: Vec<_> = quotas.into_iter().filter_map(check_quota).collect();
        findings.sort_by(|a, b| (!a.is_enforced(), &a.kind).cmp(&(!b.is_enforced(), &b.kind)));
        findings
    }

    /// `other_usage` is the usage of each key after this delta has freed its part, and before it
    /// adds any.
    pub fn find_violation<'a>(
        &self,
        quota: &'a QuotaUsage,
        key_deltas: &[KeyDelta],
        other_usage: &[Quantity],
    ) -> Option<Finding<'a>> {
        let build_finding = |kind, deficits| Some(Finding { kind, quota: Some(quota), deficits });
        if let Some(reason) = self
            .list_new_items()
            .find_map(|item| quota.cost_function.find_denial(item, self.replaced.as_ref()))
        {
            return build_finding(FindingKind::Denied(reason), Vec::new());
        }
        let compute_free = |key_index: usize| quota.keys[key_index].hard - other_usage[key_index];
        // Like admission, this checks only the keys whose usage grows.
        let find_deficits =
            |growth: fn(&KeyDelta) -> Quantity, before: fn(&KeyDelta) -> Quantity| -> Vec<_> {
                let find_deficit = |(key_index, key_delta): (usize, &KeyDelta)| {
                    let format_like_limit =
                        |amount: Quantity| amount.formatted_like(quota.keys[key_index].hard);
                    let (needed, free) = (
                        format_like_limit(growth(key_delta)),
                        format_like_limit(compute_free(key_index) - before(key_delta)),
                    );
                    let per_pod = format_like_limit(key_delta.per_pod);
                    (needed.is_positive() && needed > free).then_some(KeyDeficit {
                        key_index,
                        needed,
                        free,
                        per_pod,
                    })
                };
                key_deltas.iter().enumerate().filter_map(find_deficit).collect()
            };
        let exceeded = find_deficits(|key_delta| key_delta.added, |_| Quantity::ZERO);
        if !exceeded.is_empty() {
            let fits = |pods| {
                let needed = quota.compute_total_cost(self.list_item_counts(pods));
                exceeded
                    .iter()
                    .all(|deficit| needed[deficit.key_index] <= deficit.free.max(Quantity::ZERO))
            };
            let (mut fitting, mut too_many) = (0, self.new_pod_count);
            while fitting + 1 < too_many {
                let middle = fitting.midpoint(too_many);
                *if fits(middle) { &mut fitting } else { &mut too_many } = middle;
            }
            return build_finding(
                FindingKind::InsufficientQuota(self.desired_pods - self.new_pod_count + fitting),
                exceeded,
            );
        }
        let required_surge_deficits =
            find_deficits(|key_delta| key_delta.required_surge, |key_delta| key_delta.added);
        let surge_deficits =
            find_deficits(|key_delta| key_delta.surge, |key_delta| key_delta.added);
        match self.is_rolling() {
            true if !required_surge_deficits.is_empty() => {
                build_finding(FindingKind::RolloutStalls, required_surge_deficits)
            }
            true if !surge_deficits.is_empty() => {
                build_finding(FindingKind::SurgeExceedsQuota, surge_deficits)
            }
            false if !required_surge_deficits.is_empty() => {
                build_finding(FindingKind::NextRolloutStalls, required_surge_deficits)
            }
            _ => None,
        }
    }
}

impl Finding<'_> {
    /// False if the quota is in Audit mode.
    pub fn is_enforced(&self) -> bool {
        self.quota.is_none_or(|quota| quota.is_enforced)
    }

    /// Whether a requested object or pod will not be created.
    pub fn is_blocking(&self) -> bool {
        self.is_enforced() && self.kind < FindingKind::SurgeExceedsQuota
    }

    /// Returns one line. It gives totals, and does not reveal other users of the quota.
    pub fn describe(&self, subject: &str, delta: &UsageDelta) -> String {
        let prefix = if self.is_enforced() { "" } else { AUDIT_PREFIX };
        let shortfall_text =
            self.quota.map(|it| describe_deficits(it, &self.deficits)).unwrap_or_default();
        let desired = delta.desired_pods;
        let message = match &self.kind {
            FindingKind::Denied(reason) if desired == 0 => {
                format!("{subject} will be refused: {reason}")
            }
            FindingKind::Denied(reason) => format!("{subject} will get no new pods: {reason}"),
            FindingKind::InsufficientQuota(_) if delta.new_pod_count == 0 => {
                format!("{subject} does not fit: {shortfall_text}")
            }
            FindingKind::InsufficientQuota(fitting) => {
                format!("{subject} has room for {fitting} of {desired} pods: {shortfall_text}")
            }
            FindingKind::RolloutStalls => format!(
                "{subject} fits, but its rollout will stall, as a new pod must start before an old one \
                 is deleted: {shortfall_text}"
            ),
            FindingKind::SurgeExceedsQuota => {
                format!(
                    "{subject} fits, but its rollout's surge does not, which slows it: {shortfall_text}"
                )
            }
            FindingKind::NextRolloutStalls => format!(
                "{subject} fits, but its next rollout will stall, with no capacity for a surge: {shortfall_text}"
            ),
        };
        format!("{prefix}{message}")
    }

    /// [`Self::describe`], with the structured fields.
    pub fn diagnose(&self, subject: &str, delta: &UsageDelta) -> Diagnostic {
        let desired = delta.desired_pods;
        let (reason, fitting) = match self.kind {
            FindingKind::Denied(_) => (Reason::Denied, desired - delta.new_pod_count),
            FindingKind::InsufficientQuota(fitting) => (Reason::InsufficientQuota, fitting),
            FindingKind::RolloutStalls => (Reason::RolloutStalls, desired),
            FindingKind::SurgeExceedsQuota => (Reason::SurgeExceedsQuota, desired),
            FindingKind::NextRolloutStalls => (Reason::NextRolloutStalls, desired),
        };
        let pods = (desired > 0).then_some(PodCounts { desired, fitting });
        let diagnostic =
            Diagnostic { pods, ..Diagnostic::new(reason, self.describe(subject, delta)) };
        match self.quota {
            Some(quota) => attach_deficits(diagnostic, quota, &self.deficits),
            None => Diagnostic {
                policy: delta.find_denial().and_then(|it| it.policy.clone()),
                ..diagnostic
            },
        }
    }
}

/// Reports existing objects that exceed `quota` once it starts to count them. They cost `added`,
/// and all other objects cost `other_usage`. Returns None if they fit.
pub fn diagnose_excess(
    subject: &str,
    quota: &QuotaUsage,
    added: &[Quantity],
    other_usage: &[Quantity],
) -> Option<Diagnostic> {
    let amounts = quota.keys.iter().zip(added.iter().zip(other_usage)).enumerate();
    let deficits =
        amounts.filter_map(|(key_index, (KeyUsage { hard, .. }, (&needed, &other_usage)))| {
            let deficit = KeyDeficit {
                key_index,
                needed,
                free: *hard - other_usage,
                per_pod: Quantity::ZERO,
            };
            (needed.is_positive() && needed > deficit.free).then_some(deficit)
        });
    let deficits = Some(Vec::from_iter(deficits)).filter(|deficits| !deficits.is_empty())?;
    let prefix = if quota.is_enforced { "" } else { AUDIT_PREFIX };
    let message = format!(
        "{prefix}{subject} does not fit: {}. Its objects stay, but new ones and replacements are denied",
        describe_deficits(quota, &deficits)
    );
    Some(attach_deficits(Diagnostic::new(Reason::UsageExceedsQuota, message), quota, &deficits))
}

fn list_shortfalls(quota: &QuotaUsage, deficits: &[KeyDeficit]) -> Vec<KeyShortfall> {
    let convert = |deficit: &KeyDeficit| {
        let KeyUsage { key, hard, .. } = quota.keys.get(deficit.key_index)?;
        let [needed, free, short] =
            [deficit.needed, deficit.free.max(Quantity::ZERO), deficit.shortfall()]
                .map(|amount| amount.formatted_like(*hard));
        Some(KeyShortfall { key: key.clone(), hard: *hard, needed, free, short })
    };
    deficits.iter().filter_map(convert).collect()
}

fn attach_deficits(
    diagnostic: Diagnostic,
    quota: &QuotaUsage,
    deficits: &[KeyDeficit],
) -> Diagnostic {
    Diagnostic { shortfalls: list_shortfalls(quota, deficits), ..diagnostic }
        .with_policy(quota.source.kind(), &quota.name)
}

fn describe_deficits(quota: &QuotaUsage, deficits: &[KeyDeficit]) -> String {
    const MAX_KEYS: usize = 4;
    let describe = |KeyShortfall { key, hard, needed, free, short }| {
        let [hard, needed, free, short] = Unit::format_all([hard, needed, free, short]);
        format!("{short} {key} (needs {needed}, {free} of {hard} free)")
    };
    let descriptions: Vec<_> = list_shortfalls(quota, deficits).into_iter().map(describe).collect();
    format!(
        "{quota} is short of {}",
        format_list(descriptions.iter().map(String::as_str), MAX_KEYS)
    )
}
