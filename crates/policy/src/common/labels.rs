//! A map of labels or annotations that takes a quarter of the memory of a `BTreeMap`. Several
//! caches of a replica store one for every namespace.

use std::collections::BTreeMap;
use std::{fmt, mem};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A map of strings, sorted by key. Every modification rebuilds the whole map.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Labels {
    /// Each key followed by its value, concatenated.
    text: Box<str>,
    /// The offsets in `text` of each entry's key, value and end.
    spans: Box<[[u32; 3]]>,
}

impl Labels {
    fn get_entry(&self, span: &[u32; 3]) -> (&str, &str) {
        let [start, middle, end] = span.map(|offset| offset as usize);
        let get_part = |range| self.text.get(range).unwrap_or_default();
        (get_part(start..middle), get_part(middle..end))
    }

    fn find_index(&self, key: &str) -> Result<usize, usize> {
        self.spans.binary_search_by(|span| self.get_entry(span).0.cmp(key))
    }

    fn from_sorted<'a>(entries: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Self {
        let byte_count = entries.clone().map(|(key, value)| key.len() + value.len()).sum();
        let mut text = String::with_capacity(byte_count);
        let mut append = |part| {
            text.push_str(part);
            u32::try_from(text.len()).unwrap_or(u32::MAX)
        };
        let spans = entries.map(|(key, value)| ["", key, value].map(&mut append)).collect();
        Self { text: text.into(), spans }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        Some(self.get_entry(&self.spans[self.find_index(key).ok()?]).1)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.find_index(key).is_ok()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.spans.iter().map(|span| self.get_entry(span))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.iter().map(|(key, _)| key)
    }

    /// Removes `key` if `value` is None.
    pub fn set(&mut self, key: &str, value: Option<&str>) {
        if self.get(key) != value {
            let (before, after) = self
                .find_index(key)
                .map_or_else(|index| (index, index), |index| (index, index + 1));
            let (old, new) = (mem::take(self), value.map(|value| (key, value)));
            *self =
                Self::from_sorted(old.iter().take(before).chain(new).chain(old.iter().skip(after)));
        }
    }

    pub fn retain(&mut self, predicate: impl Fn(&str, &str) -> bool) {
        let old = mem::take(self);
        *self = Self::from_sorted(old.iter().filter(|(key, value)| predicate(key, value)));
    }
}

/// If several entries have the same key, the last one is kept.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        entries.reverse();
        entries.sort_by(|(left, _), (right, _)| left.as_ref().cmp(right.as_ref()));
        entries.dedup_by(|(left, _), (right, _)| left.as_ref() == right.as_ref());
        Self::from_sorted(entries.iter().map(|(key, value)| (key.as_ref(), value.as_ref())))
    }
}

impl<K: AsRef<str>, V: AsRef<str>> Extend<(K, V)> for Labels {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        let new = Self::from_iter(entries);
        if !new.is_empty() {
            *self = self.iter().chain(new.iter()).collect();
        }
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<CompactString, CompactString>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::build_proptest_config;

    /// Includes prefixes of each other, since keys and values are stored without separators.
    const SAMPLES: &[&str] = &["", "a", "ab", "b", "é", "\0", "a\0"];

    #[derive(Clone, Debug)]
    enum Edit {
        Set(&'static str, Option<&'static str>),
        RemoveValue(&'static str),
    }

    fn generate_edit() -> impl Strategy<Value = Edit> {
        let entry = (select(SAMPLES), prop::option::weighted(0.7, select(SAMPLES)));
        prop_oneof![
            7 => entry.prop_map(|(key, value)| Edit::Set(key, value)),
            1 => select(SAMPLES).prop_map(Edit::RemoveValue),
        ]
    }

    proptest! {
        #![proptest_config(build_proptest_config(250))]

        #[test]
        fn edits_match_a_btree_map(edits in vec(generate_edit(), 0..40)) {
            let (mut labels, mut expected) = (Labels::default(), BTreeMap::new());
            for edit in edits {
                match edit {
                    Edit::Set(key, value) => {
                        labels.set(key, value);
                        expected.remove(key);
                        expected.extend(value.map(|value| (key, value)));
                    }
                    Edit::RemoveValue(removed) => {
                        labels.retain(|_, value| value != removed);
                        expected.retain(|_, value| *value != removed);
                    }
                }
                prop_assert!(labels.iter().eq(expected.clone()));
                for key in SAMPLES {
                    prop_assert_eq!(labels.get(key), expected.get(key).copied());
                }
                let decoded: Labels = serde_json::from_value(serde_json::json!(labels))?;
                prop_assert_eq!(&decoded, &labels);
            }
        }

        #[test]
        fn collecting_keeps_the_last_value_of_a_key(
            entries in vec((select(SAMPLES), select(SAMPLES)), 0..20),
        ) {
            prop_assert!(Labels::from_iter(entries.clone()).iter().eq(BTreeMap::from_iter(entries)));
        }
    }
}
