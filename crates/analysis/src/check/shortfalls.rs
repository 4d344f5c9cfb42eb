//! Finds the objects and namespaces that exceed one limit.

use plimsoll_policy::forecast::{
    Diagnostic, Finding, FindingKind, KeyDelta, QuotaUsage, UsageDelta, diagnose_excess,
};
use plimsoll_quantity::Quantity;

use super::charge::Charge;
use super::helm_hooks::HookLifetime;
use super::report::KeyUsage;
use crate::cluster_model::{ClusterModel, Diagnostics, Entry, Limit, NamespaceCost, Severity};

/// Once a limit is exceeded, every later object exceeds it too, and the report has the total.
const MAX_DIAGNOSTICS_PER_LIMIT: usize = 10;

/// Each vector has one amount for each key of the quota, in the same order.
pub(super) struct ShortfallFinder<'a> {
    limit: &'a Limit,
    /// The current usage that the input does not free.
    retained: Vec<Quantity>,
    /// `retained`, plus the usage of the objects that were added so far.
    running_total: Vec<Quantity>,
    steady_total: Vec<Quantity>,
    errors: Vec<(&'a Entry, Diagnostic)>,
    warnings: Vec<(&'a Entry, Diagnostic)>,
    finding_count: usize,
}

impl<'a> ShortfallFinder<'a> {
    pub(super) fn new(limit: &'a Limit, key_usages: &[KeyUsage], retained: Vec<Quantity>) -> Self {
        Self {
            limit,
            running_total: retained.clone(),
            retained,
            steady_total: key_usages.iter().map(|it| it.after).collect(),
            errors: Vec::new(),
            warnings: Vec::new(),
            finding_count: 0,
        }
    }

    pub(super) fn add_charge(&mut self, entry: &'a Entry, charge: &Charge) {
        let (quota, delta) = (&self.limit.quota, &charge.delta);
        let key_deltas = delta.compute_key_deltas(quota);
        if charge.lifetime != HookLifetime::Permanent {
            let current_usage: Vec<_> = quota.keys.iter().map(|key_usage| key_usage.used).collect();
            let other_usage = if charge.lifetime == HookLifetime::BeforeApply {
                &current_usage
            } else {
                &self.steady_total
            };
            if let Some(finding) = delta.find_violation(quota, &key_deltas, other_usage) {
                self.record_finding(
                    entry,
                    ", a Helm hook,",
                    finding.is_blocking(),
                    &finding,
                    delta,
                );
            }
            return;
        }
        let other_usage: Vec<_> = self
            .steady_total
            .iter()
            .zip(&key_deltas)
            .map(|(total, it)| *total - it.added)
            .collect();
        let is_steady_state = |it: &Finding| it.kind < FindingKind::RolloutStalls;
        let finding = (delta
            .find_violation(quota, &key_deltas, &self.running_total)
            .filter(is_steady_state))
        .or_else(|| {
            delta.find_violation(quota, &key_deltas, &other_usage).filter(|it| !is_steady_state(it))
        });
        let at_maximum = charge
            .autoscaled
            .as_deref()
            .and_then(|it| Some((it, find_at_maximum(quota, it, &key_deltas, &other_usage)?)));
        match (finding, at_maximum) {
            (Some(finding), at_maximum)
                if at_maximum.is_none() || finding.kind != FindingKind::NextRolloutStalls =>
            {
                self.record_finding(
                    entry,
                    "",
                    finding.is_blocking() && !entry.is_assumed(),
                    &finding,
                    delta,
                );
            }
            (_, Some((delta, finding))) => {
                self.record_finding(
                    entry,
                    ", at its autoscaler's maximum,",
                    false,
                    &finding,
                    delta,
                );
            }
            _ => {}
        }
        self.running_total
            .iter_mut()
            .zip(&key_deltas)
            .for_each(|(total, key_delta)| *total += key_delta.added);
    }

    /// `qualifier` follows the name of `entry` in the message.
    fn record_finding(
        &mut self,
        entry: &'a Entry,
        qualifier: &str,
        is_error: bool,
        finding: &Finding<'_>,
        delta: &UsageDelta,
    ) {
        self.finding_count += 1;
        let findings = if is_error { &mut self.errors } else { &mut self.warnings };
        if findings.len() < MAX_DIAGNOSTICS_PER_LIMIT {
            findings.push((entry, finding.diagnose(&format!("{entry}{qualifier}"), delta)));
        }
    }

    pub(super) fn report_findings(self, model: &ClusterModel, diagnostics: &mut Diagnostics) {
        self.report_existing_usage(model, diagnostics);
        let errors = self.errors.into_iter().map(|it| (Severity::Error, it));
        let findings = errors.chain(self.warnings.into_iter().map(|it| (Severity::Warning, it)));
        let omitted_count = self.finding_count.saturating_sub(MAX_DIAGNOSTICS_PER_LIMIT);
        for (number, (severity, (entry, mut diagnostic))) in
            (1..=MAX_DIAGNOSTICS_PER_LIMIT).zip(findings)
        {
            if number == MAX_DIAGNOSTICS_PER_LIMIT && omitted_count > 0 {
                diagnostic.message +=
                    &format!(". {omitted_count} more objects do not fit {}", self.limit.quota);
            }
            diagnostics.add_for_object(severity, entry, diagnostic);
        }
    }

    /// Reports stored objects that the limit starts to count, or that exceed a changed limit.
    fn report_existing_usage(&self, model: &ClusterModel, diagnostics: &mut Diagnostics) {
        let Limit { quota, namespace, joining, is_changed, .. } = self.limit;
        let severity = if quota.is_enforced { Severity::Error } else { Severity::Warning };
        let (mut other_usage, mut has_reported) = (self.retained.clone(), false);
        for cost in joining {
            other_usage.iter_mut().zip(&cost.amounts).for_each(|(total, amount)| *total -= *amount);
        }
        for NamespaceCost { namespace, amounts } in joining {
            let diagnostic =
                diagnose_excess(&format!("Namespace {namespace}"), quota, amounts, &other_usage);
            if let Some((diagnostic, entry)) =
                diagnostic.zip(model.objects.get("", "Namespace", "", namespace))
            {
                diagnostics.add_for_object(severity, entry, diagnostic);
                has_reported = true;
            }
            other_usage.iter_mut().zip(amounts).for_each(|(total, amount)| *total += *amount);
        }
        let zeros = vec![Quantity::ZERO; other_usage.len()];
        if *is_changed
            && !has_reported
            && let Some(diagnostic) =
                diagnose_excess("The present usage", quota, &self.retained, &zeros)
            && let Some(entry) = model.objects.get_quota(quota, namespace)
        {
            diagnostics.add_for_object(Severity::Warning, entry, diagnostic);
        }
    }
}

/// Returns the shortfall of a workload at its autoscaler's maximum (`autoscaled`), if its steady
/// state (`steady_deltas`) fits beside the usage `other_usage`.
fn find_at_maximum<'a>(
    quota: &'a QuotaUsage,
    autoscaled: &UsageDelta,
    steady_deltas: &[KeyDelta],
    other_usage: &[Quantity],
) -> Option<Finding<'a>> {
    let key_deltas = autoscaled.compute_key_deltas(quota);
    // At the maximum, pods remain that the steady state would have deleted.
    let retained =
        steady_deltas.iter().zip(&key_deltas).map(|(steady, maximum)| steady.freed - maximum.freed);
    let other_usage: Vec<_> = other_usage
        .iter()
        .zip(retained)
        .map(|(other_usage, retained)| *other_usage + retained)
        .collect();
    let finding = autoscaled.find_violation(quota, &key_deltas, &other_usage)?;
    let fits_now = other_usage.iter().zip(steady_deltas).zip(&quota.keys).all(
        |((other_usage, key_delta), key_usage)| {
            !key_delta.added.is_positive() || *other_usage + key_delta.added <= key_usage.hard
        },
    );
    (fits_now && matches!(finding.kind, FindingKind::InsufficientQuota(_))).then_some(finding)
}
