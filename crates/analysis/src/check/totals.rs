//! Sums the usage deltas of each limit, in apply order.
//!
//! A first pass sums the deltas. A second pass, only for the limits that may be exceeded, finds the
//! objects that do not fit. A delta is several times the size of its manifest, so only a bounded
//! number are kept for the second pass, which computes the others again.

use plimsoll_api::{Mode, PolicyUsage};
use plimsoll_policy::forecast::KeyDelta;
use plimsoll_quantity::Quantity;

use super::charge::{Charge, TimedForecast};
use super::coverage::CoverageChecker;
use super::helm_hooks::HookLifetime;
use super::report::{KeyUsage, Policy};
use super::shortfalls::ShortfallFinder;
use super::unknown_fields::FieldChecker;
use crate::cluster_model::{ClusterModel, Diagnostics, Entry, Limit, Severity};

/// A workload's charge takes 2 to 3 KiB, unless it holds a whole object for a custom quota.
const MAX_CACHED_CHARGES: usize = 12_288;

/// The charges of the first changes of a model, in apply order.
#[derive(Default)]
struct ChargeCache<'a> {
    charges: Vec<(&'a Entry, Charge)>,
    /// The index of the first change whose charges are not in `charges`.
    first_uncached_index: Option<usize>,
}

/// The sums of all deltas of one key.
#[derive(Clone, Default)]
pub(super) struct KeyTotals {
    added: Quantity,
    freed: Quantity,
    surge: Quantity,
    /// Hooks run one at a time, so only the largest counts.
    largest_pre_hook: Quantity,
    largest_post_hook: Quantity,
    /// An upper bound for what any one workload adds in a rollout or at its autoscaler's maximum.
    largest_growth: Quantity,
}

pub(super) struct LimitTotals {
    keys: Vec<KeyTotals>,
    has_charges: bool,
    /// Whether some object is denied, or exceeds the limit even with no other usage.
    has_finding: bool,
}

/// Returns the usage of each policy, and the number of workloads.
pub(super) fn compute_totals(
    model: &ClusterModel,
    diagnostics: &mut Diagnostics,
) -> (Vec<Policy>, usize) {
    let mut totals: Vec<_> = model.limits.iter().map(LimitTotals::new).collect();
    let (mut field_checker, mut coverage, mut workload_count) =
        (FieldChecker::default(), CoverageChecker::new(model), 0);
    let mut cache = ChargeCache::default();
    for (change_index, entry) in model.objects.changes().enumerate() {
        let object = entry.decode();
        field_checker.check_entry(model, entry, &object, diagnostics);
        let timed =
            diagnostics.record_read_result(entry, TimedForecast::compute(model, entry, &object));
        let Some(timed) = timed.filter(TimedForecast::is_applied) else { continue };
        workload_count += usize::from(timed.forecast.pods.is_some());
        coverage.check_entry(entry, &timed.forecast, diagnostics);
        if cache.charges.len() >= MAX_CACHED_CHARGES || model.reads_objects_in(&entry.namespace) {
            cache.first_uncached_index.get_or_insert(change_index);
        }
        for charge in timed.into_charges() {
            report_admission_results(entry, &charge, diagnostics);
            let mut is_limited = false;
            for (index, limit) in charge.list_limits(model, &entry.namespace) {
                totals[index].add_charge(limit, &charge);
                is_limited = true;
            }
            if is_limited && cache.first_uncached_index.is_none() {
                cache.charges.push((entry, charge));
            }
        }
    }
    coverage.report_groups(diagnostics);

    let limits = || model.limits.iter().zip(&totals);
    let mut policies: Vec<_> = limits().map(|(limit, totals)| totals.to_policy(limit)).collect();
    let create_finder = |((limit, totals), policy): ((_, &LimitTotals), &Policy)| {
        totals
            .may_exceed(limit)
            .then(|| ShortfallFinder::new(limit, &policy.limits, totals.list_retained(limit)))
    };
    let mut shortfalls: Vec<_> = limits().zip(&policies).map(create_finder).collect();
    if shortfalls.iter().any(Option::is_some) {
        find_shortfalls(model, cache, &mut shortfalls);
    }
    shortfalls.into_iter().flatten().for_each(|it| it.report_findings(model, diagnostics));
    policies.extend(
        model
            .allocation_changes
            .iter()
            .map(|(before, after)| convert_allocation_change(before, after)),
    );
    (policies, workload_count)
}

/// `shortfalls` has one item for each limit of `model`, which is `None` if the limit cannot be
/// exceeded.
fn find_shortfalls<'a>(
    model: &'a ClusterModel,
    cache: ChargeCache<'a>,
    shortfalls: &mut [Option<ShortfallFinder<'a>>],
) {
    let may_exceed = Vec::from_iter(shortfalls.iter().map(Option::is_some));
    let recomputed =
        (model.objects.changes().skip(cache.first_uncached_index.unwrap_or(usize::MAX)))
            .filter(|entry| {
                model.iter_namespace_quotas(&entry.namespace).any(|(index, _)| may_exceed[index])
            })
            .flat_map(|entry| {
                // The first pass has reported any error.
                let timed = TimedForecast::compute(model, entry, &entry.decode()).ok();
                timed.into_iter().flat_map(TimedForecast::into_charges).map(move |it| (entry, it))
            });
    for (entry, charge) in cache.charges.into_iter().chain(recomputed) {
        for (index, _) in charge.list_limits(model, &entry.namespace) {
            shortfalls[index].iter_mut().for_each(|finder| finder.add_charge(entry, &charge));
        }
    }
}

/// Reports the denials and warnings of the admission checks that precede the quotas.
fn report_admission_results(entry: &Entry, charge: &Charge, diagnostics: &mut Diagnostics) {
    for denial in charge.delta.list_findings([]) {
        let diagnostic = denial.diagnose(&entry.to_string(), &charge.delta);
        diagnostics.add_for_object(Severity::Error, entry, diagnostic);
    }
    if let Some(warning) = charge.delta.find_warning(entry) {
        diagnostics.add_for_object(Severity::Warning, entry, warning);
    }
}

impl KeyTotals {
    fn add_delta(&mut self, key_delta: &KeyDelta, lifetime: HookLifetime) {
        self.largest_growth = self.largest_growth.max(key_delta.surge);
        match lifetime {
            HookLifetime::Permanent => {
                self.added += key_delta.added;
                self.freed += key_delta.freed;
                self.surge += key_delta.surge;
            }
            HookLifetime::BeforeApply => {
                self.largest_pre_hook = self.largest_pre_hook.max(key_delta.added)
            }
            HookLifetime::AfterApply => {
                self.largest_post_hook = self.largest_post_hook.max(key_delta.added)
            }
            HookLifetime::Never => {}
        }
    }

    /// The part of `used` that the input does not free.
    fn get_retained(&self, used: Quantity) -> Quantity {
        used - self.freed.min(used.max(Quantity::ZERO))
    }
}

impl LimitTotals {
    fn new(limit: &Limit) -> Self {
        let keys = vec![KeyTotals::default(); limit.quota.keys.len()];
        Self { keys, has_charges: false, has_finding: false }
    }

    fn add_charge(&mut self, Limit { quota, .. }: &Limit, charge: &Charge) {
        let key_deltas = charge.delta.compute_key_deltas(quota);
        self.keys
            .iter_mut()
            .zip(&key_deltas)
            .for_each(|(key, key_delta)| key.add_delta(key_delta, charge.lifetime));
        if let Some(autoscaled) = &charge.autoscaled {
            for ((key, steady), maximum) in
                self.keys.iter_mut().zip(&key_deltas).zip(autoscaled.compute_key_deltas(quota))
            {
                key.largest_growth = key.largest_growth.max(maximum.added + steady.freed);
            }
        }
        self.has_charges = true;
        self.has_finding = self.has_finding
            || charge
                .delta
                .find_violation(quota, &key_deltas, &vec![Quantity::ZERO; key_deltas.len()])
                .is_some();
    }

    fn list_retained(&self, limit: &Limit) -> Vec<Quantity> {
        self.keys
            .iter()
            .zip(&limit.quota.keys)
            .map(|(key, key_usage)| key.get_retained(key_usage.used))
            .collect()
    }

    fn may_exceed(&self, limit: &Limit) -> bool {
        self.has_finding
            || self.keys.iter().zip(&limit.quota.keys).any(|(key, key_usage)| {
                let after = key.get_retained(key_usage.used) + key.added;
                let maximum =
                    (key_usage.used + key.largest_pre_hook).max(after + key.largest_post_hook);
                maximum + key.largest_growth > key_usage.hard
            })
    }

    fn to_policy(
        &self,
        Limit { quota, namespace, before, joining, is_changed, .. }: &Limit,
    ) -> Policy {
        let key_usages =
            self.keys.iter().zip(&quota.keys).enumerate().map(|(index, (key, key_usage))| {
                let after = key.get_retained(key_usage.used) + key.added;
                let grows = key.added.is_positive()
                    || joining.iter().any(|it| it.amounts[index].is_positive());
                let candidates = [
                    (key.largest_pre_hook.is_positive(), key_usage.used + key.largest_pre_hook),
                    (key.largest_post_hook.is_positive(), after + key.largest_post_hook),
                    (grows || *is_changed, after),
                ];
                let maximum = candidates
                    .into_iter()
                    .filter(|it| it.0)
                    .map(|it| it.1)
                    .max()
                    .unwrap_or_default();
                let (peak, shortfall) = (
                    maximum.max(after + key.surge),
                    (maximum - key_usage.hard).max(Quantity::ZERO),
                );
                let [before, after, peak, shortfall] = [before[index], after, peak, shortfall]
                    .map(|it| it.formatted_like(key_usage.hard));
                KeyUsage {
                    key: key_usage.key.clone(),
                    hard: key_usage.hard,
                    before,
                    after,
                    peak,
                    shortfall,
                }
            });
        let limits: Vec<_> = key_usages.collect();
        Policy {
            kind: quota.source.kind().into(),
            name: quota.name.clone(),
            namespace: namespace.clone(),
            mode: if quota.is_enforced { Mode::Enforce } else { Mode::Audit },
            has_usage_change: self.has_charges
                || limits.iter().any(|it| it.before != it.after || it.shortfall.is_positive()),
            limits,
        }
    }
}

fn convert_allocation_change(before: &PolicyUsage, after: &PolicyUsage) -> Policy {
    let limits = before.limits.iter().zip(&after.limits).map(|(before, after)| {
        let (key, hard, granted) = (after.key.clone(), after.hard, after.sum_committed());
        let (before, shortfall) = (before.sum_committed(), Quantity::ZERO);
        KeyUsage { key, hard, before, after: granted, peak: granted, shortfall }
    });
    let (limits, PolicyUsage { kind, name, mode, .. }) = (Vec::from_iter(limits), after.clone());
    let has_usage_change = kind != "Tenant" && limits.iter().any(|it| it.before != it.after);
    Policy { kind, name, namespace: String::new(), mode, has_usage_change, limits }
}
