//! Union and difference of selectors, as sets of label maps.

use std::collections::BTreeMap;

use compact_str::CompactString;

use super::{Selector, ValueSet};

impl Selector {
    /// Disjoint selectors for what `self` matches and `other` does not.
    pub(crate) fn subtract(mut self, other: &Self) -> Vec<Self> {
        if !self.overlaps(other) {
            return vec![self];
        }
        // Each fragment fails one term of `other`, and matches the terms before that one.
        let mut fragments = Vec::new();
        for (key, other_values) in other.terms() {
            let own_values = self.remove_term(key);
            fragments.extend(
                self.split_by_expressible_parts(key, own_values.clone().difference(other_values)),
            );
            self.set_term(key, own_values.intersection(other_values));
        }
        fragments
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.terms().all(|(key, own_values)| {
            let other_values = other.allowed.get(key);
            other_values.is_none_or(|other_values| {
                own_values.clone().intersection(other_values) != ValueSet::NONE
            })
        })
    }

    fn split_by_expressible_parts(&self, key: &str, set: ValueSet) -> impl Iterator<Item = Self> {
        set.into_expressible_parts().map(move |part| {
            let mut selector = self.clone();
            selector.set_term(key, part);
            selector
        })
    }
}

/// Merges selectors that differ in one label, and sorts them with the fewest terms first.
///
/// Their union is unchanged, and disjoint selectors stay disjoint. The result does not depend on
/// the order of the input.
pub(crate) fn merge_selectors(mut selectors: Vec<Selector>) -> Vec<Selector> {
    loop {
        let previous_count = selectors.len();
        let mut by_keys = BTreeMap::<Vec<CompactString>, Vec<Selector>>::new();
        for selector in selectors {
            by_keys.entry(selector.allowed.keys().cloned().collect()).or_default().push(selector);
        }
        selectors = by_keys
            .into_iter()
            .flat_map(|(keys, group)| {
                keys.iter().fold(group, |group, key| merge_on_key(key, group))
            })
            .collect();
        selectors.sort_unstable_by(|a, b| (a.allowed.len(), a).cmp(&(b.allowed.len(), b)));
        selectors.dedup();
        if selectors.len() >= previous_count {
            return selectors;
        }
    }
}

fn merge_on_key(key: &str, selectors: Vec<Selector>) -> Vec<Selector> {
    let mut by_rest = BTreeMap::<Selector, ValueSet>::new();
    for mut selector in selectors {
        let set = selector.remove_term(key);
        let joined = by_rest.entry(selector).or_insert(ValueSet::NONE);
        *joined = std::mem::replace(joined, ValueSet::NONE).union(&set);
    }
    let mut merged = Vec::new();
    for (rest, joined) in by_rest {
        merged.extend(rest.split_by_expressible_parts(key, joined));
    }
    merged
}
