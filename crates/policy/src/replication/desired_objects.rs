//! Tracks which targets render which objects. Several targets may render the same object, such as a
//! cluster-scoped one.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;

use super::ObjectKey;

#[derive(Default)]
pub struct DesiredObjects {
    /// The first target that rendered an object writes it.
    writers: BTreeMap<ObjectKey, TargetContent>,
    /// For the few objects that several targets render: the other targets, each with its content
    /// digest.
    other_targets: BTreeMap<ObjectKey, BTreeMap<CompactString, CompactString>>,
    by_target: BTreeMap<CompactString, Vec<ObjectKey>>,
    /// The sum of the lengths in `by_target`.
    object_count: usize,
}

/// A target name, and a digest of the content that it renders.
type TargetContent = (CompactString, CompactString);

impl DesiredObjects {
    /// Replaces the objects of `target`. Returns the targets that become the writers of objects
    /// that `target` dropped.
    pub fn set_target_objects(
        &mut self,
        target: &str,
        desired: BTreeMap<ObjectKey, CompactString>,
    ) -> BTreeSet<CompactString> {
        self.object_count = self.object_count + desired.len() - self.count_objects(target);
        let old_keys = self.by_target.remove(target).into_iter().flatten();
        let dropped = old_keys.filter(|key| !desired.contains_key(key));
        let next_writers = dropped.filter_map(|key| self.remove_target(target, key)).collect();
        if !desired.is_empty() {
            self.by_target.insert(target.into(), desired.keys().cloned().collect());
        }
        for (key, content) in desired {
            if self.get_writer(&key).is_none_or(|writer| writer == target) {
                self.writers.insert(key, (target.into(), content));
            } else {
                self.other_targets.entry(key).or_default().insert(target.into(), content);
            }
        }
        next_writers
    }

    /// Returns the next writer of `key`, if `target` was its writer and another target renders it.
    fn remove_target(&mut self, target: &str, key: ObjectKey) -> Option<CompactString> {
        let mut other_targets = self.other_targets.remove(&key).unwrap_or_default();
        let mut next_writer = None;
        if other_targets.remove(target).is_none() {
            self.writers.remove(&key);
            next_writer = other_targets.pop_first();
        }
        if !other_targets.is_empty() {
            self.other_targets.insert(key.clone(), other_targets);
        }
        let (next_writer, content) = next_writer?;
        self.writers.insert(key, (next_writer.clone(), content));
        Some(next_writer)
    }

    pub fn objects(&self) -> impl Iterator<Item = &ObjectKey> {
        self.writers.keys()
    }

    pub fn count_objects(&self, target: &str) -> usize {
        self.by_target.get(target).map_or(0, Vec::len)
    }

    /// An object counts once for each target that renders it.
    pub fn count_all_objects(&self) -> usize {
        self.object_count
    }

    pub fn get_writer(&self, key: &ObjectKey) -> Option<&str> {
        Some(&self.writers.get(key)?.0)
    }

    /// Describes each object for which some target renders different content than the writer.
    pub fn list_conflicts(&self) -> impl Iterator<Item = String> {
        self.other_targets.iter().filter_map(|(key, other_targets)| {
            let (writer, content) = self.writers.get(key)?;
            let (other, _) = other_targets.iter().find(|(_, desired)| *desired != content)?;
            Some(format!(
                "{key}: {writer} and {other} render different content; give each target's object its own name"
            ))
        })
    }
}
