//! An index by label that finds the objects that a selector may match without testing every object.

use std::collections::{BTreeMap, BTreeSet};

use super::Selector;
use crate::Labels;

pub struct LabelIndex<'a, Id> {
    all_ids: Vec<Id>,
    by_label: BTreeMap<&'a str, BTreeMap<&'a str, Vec<Id>>>,
}

impl<'a, Id: Copy + Ord> LabelIndex<'a, Id> {
    pub fn new(objects: impl IntoIterator<Item = (Id, &'a Labels)>) -> Self {
        let mut index = Self { all_ids: Vec::new(), by_label: BTreeMap::new() };
        for (id, labels) in objects {
            index.all_ids.push(id);
            for (key, value) in labels.iter() {
                index.by_label.entry(key).or_default().entry(value).or_default().push(id);
            }
        }
        index
    }

    /// Returns a superset of the objects that any of `selectors` matches.
    pub fn find_candidates(&self, selectors: &[Selector]) -> BTreeSet<Id> {
        let mut candidates = BTreeSet::new();
        for selector in selectors {
            let finite = selector.terms().filter(|(_, set)| set.is_finite());
            let id_lists = finite.map(|(key, set)| {
                let values = self.by_label.get(key);
                set.listed().filter_map(|value| values?.get(value)).collect::<Vec<_>>()
            });
            match id_lists.min_by_key(|lists| lists.iter().map(|it| it.len()).sum::<usize>()) {
                Some(fewest) => candidates.extend(fewest.into_iter().flatten()),
                None => return self.all_ids.iter().copied().collect(),
            }
        }
        candidates
    }
}
