//! Turns many overlapping selectors into a few disjoint ones that match at least as much.

use std::collections::{BTreeMap, BTreeSet};

use crate::common::selector::{Selector, ValueSet, merge_selectors};

/// The API server tests every webhook's selector on every request, so precision is not worth more
/// selectors than this.
pub(crate) const MAX_SELECTORS: usize = 64;
/// Fragments often merge again, so intermediate results may exceed [`MAX_SELECTORS`].
const MAX_FRAGMENTS: usize = 4 * MAX_SELECTORS;

/// Selectors of which no two match the same namespace.
pub(crate) struct SelectorPartition {
    pub(crate) enforced: Vec<Selector>,
    pub(crate) audited: Vec<Selector>,
}

#[derive(Clone, Copy)]
enum Precision {
    Exact,
    OneTerm,
    OneLabelExists,
    Everything,
}

const DESCENDING_PRECISIONS: [Precision; 4] =
    [Precision::Exact, Precision::OneTerm, Precision::OneLabelExists, Precision::Everything];

/// The most precise partition within the limits. The audited part is widened first, as it fails
/// open.
pub(crate) fn partition_selectors(
    enforced: &[&Selector],
    audited: &[&Selector],
    max_bytes: usize,
) -> SelectorPartition {
    let within_limits = DESCENDING_PRECISIONS.into_iter().find_map(|precision| {
        let covered = widen_selectors(enforced, precision);
        let enforced = make_disjoint(&covered, &[], max_bytes)?;
        let audited = (DESCENDING_PRECISIONS.into_iter()).find_map(|precision| {
            make_disjoint(&widen_selectors(audited, precision), &covered, max_bytes)
        })?;
        Some(SelectorPartition { enforced, audited })
    });
    within_limits.unwrap_or_else(|| SelectorPartition {
        enforced: vec![Selector::default()],
        audited: Vec::new(),
    })
}

/// The approximate size of `selector` as JSON.
pub(crate) fn estimate_bytes(selector: &Selector) -> usize {
    let estimate_term_bytes = |(key, set): (&str, &ValueSet)| {
        key.len() + 50 + set.listed().map(|value| value.len() + 3).sum::<usize>()
    };
    selector.terms().map(estimate_term_bytes).sum()
}

/// Disjoint selectors for what `required` matches and `covered` does not. Returns None if they
/// exceed a limit.
fn make_disjoint(
    required: &[Selector],
    covered: &[Selector],
    max_bytes: usize,
) -> Option<Vec<Selector>> {
    let mut covered: Vec<_> = covered.iter().collect();
    let mut disjoint = Vec::new();
    let mut total_bytes = 0;
    for selector in required {
        let mut fragments = vec![selector.clone()];
        for earlier in &covered {
            fragments =
                fragments.into_iter().flat_map(|fragment| fragment.subtract(earlier)).collect();
            if fragments.len() > MAX_FRAGMENTS {
                return None;
            }
            if fragments.is_empty() {
                break;
            }
        }
        if !fragments.is_empty() {
            covered.push(selector);
        }
        total_bytes += fragments.iter().map(estimate_bytes).sum::<usize>();
        disjoint.extend(fragments);
        if disjoint.len() > MAX_FRAGMENTS || total_bytes > max_bytes {
            return None;
        }
    }
    Some(merge_selectors(disjoint)).filter(|merged| merged.len() <= MAX_SELECTORS)
}

fn widen_selectors(selectors: &[&Selector], precision: Precision) -> Vec<Selector> {
    merge_selectors(match precision {
        Precision::Exact => selectors.iter().copied().cloned().collect(),
        Precision::OneTerm => reduce_to_one_term(selectors, |set| set.clone()),
        Precision::OneLabelExists => {
            reduce_to_one_term(selectors, |set| set.clone().union(&ValueSet::EXISTS))
        }
        Precision::Everything => selectors.iter().map(|_| Selector::default()).collect(),
    })
}

/// Reduces each selector to one term. It prefers a term that requires its label to exist, then the
/// label that most selectors use, so that they merge, and then the label with the most distinct
/// values.
fn reduce_to_one_term(selectors: &[&Selector], loosen: fn(&ValueSet) -> ValueSet) -> Vec<Selector> {
    let mut label_stats = BTreeMap::<&str, (usize, BTreeSet<&str>)>::new();
    for (key, set) in selectors.iter().flat_map(|selector| selector.terms()) {
        let (count, values) = label_stats.entry(key).or_default();
        *count += 1;
        values.extend(set.listed());
    }
    let rank_term = |&(key, set): &(&str, &ValueSet)| {
        (!set.contains(None), label_stats.get(key).map(|(count, values)| (*count, values.len())))
    };
    let keep_best_term = |selector: &&Selector| {
        let mut widened = Selector::default();
        if let Some((key, set)) = selector.terms().max_by_key(rank_term) {
            widened.require(key, &loosen(set));
        }
        widened
    };
    selectors.iter().map(keep_best_term).collect()
}
