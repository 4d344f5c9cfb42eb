//! The objects of the model. Each appears once: from the input, or else derived from the input, or
//! else as stored.

use std::collections::BTreeMap;

use plimsoll_manifest::{Manifest, SourceLocation};
use plimsoll_policy::forecast::{Diagnostic, QuotaSource, QuotaUsage, Reason};
use plimsoll_policy::objects::Target;

use serde_json::Value;

use super::definitions::get_group;
use super::entry::{Entry, Origin};
use super::kinds::{self, Kind};
use super::{Diagnostics, KindDefinitions, Severity};

/// Sorts as the pair of `namespace` and `name` does, in a third of the memory.
fn build_key(namespace: &str, name: &str) -> Box<str> {
    [namespace, "\0", name].concat().into()
}

#[derive(Default)]
pub(crate) struct ObjectSet {
    /// The input objects come first, in input order.
    entries: Vec<Entry>,
    /// Indexes into `entries`, by group and kind, and then by [`build_key`].
    indexes: BTreeMap<(String, String), BTreeMap<Box<str>, u32>>,
    pub definitions: KindDefinitions,
}

impl ObjectSet {
    pub(super) fn new(
        manifests: Vec<Manifest>,
        definitions: KindDefinitions,
        namespace: &str,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        // Growing would hold two copies of `entries`, and each new namespace may derive two objects.
        let namespace_count =
            manifests.iter().filter(|it| it.kind() == kinds::NAMESPACE.name).count();
        let entries = Vec::with_capacity(manifests.len() + 2 * namespace_count);
        let mut objects = Self { definitions, entries, ..Self::default() };
        for manifest in manifests {
            let mut entry = objects.create_entry(manifest, Origin::Input, namespace);
            // An export has these fields, and the API server ignores them in a write.
            const SERVER_FIELDS: &[&[&str]] =
                &[&["status"], &["metadata", "uid"], &["metadata", "creationTimestamp"]];
            let skipped_count = usize::from(entry.is_kind(kinds::NODE));
            entry.manifest.object.remove_fields(&SERVER_FIELDS[skipped_count..]);
            if !entry.namespace.is_empty() {
                entry.manifest.object.set_namespace(&entry.namespace);
            }
            if let Some((earlier, entry)) = objects.insert(entry) {
                let location = earlier.manifest.location();
                let message = format!("{entry} is also at {location}, and only this one counts");
                diagnostics.add_for_field(
                    Severity::Warning,
                    &entry,
                    "",
                    Diagnostic::new(Reason::Other, message),
                );
                *earlier = entry;
            }
        }
        objects
    }

    fn create_entry(&self, manifest: Manifest, origin: Origin, default_namespace: &str) -> Entry {
        let is_namespaced = self.definitions.is_namespaced(&manifest);
        let namespace =
            if is_namespaced { manifest.namespace().unwrap_or(default_namespace) } else { "" };
        let (namespace, group_resource) =
            (namespace.into(), self.definitions.get_group_resource(&manifest));
        Entry::new(manifest, origin, namespace, group_resource)
    }

    /// If an entry with the same key exists, inserts nothing, and returns that entry and `entry`.
    fn insert(&mut self, entry: Entry) -> Option<(&mut Entry, Entry)> {
        let (manifest, next_index) = (&entry.manifest, self.entries.len());
        // Each object with `generateName` is a distinct object.
        let key = match manifest.name() {
            "" => build_key(&entry.namespace, &format!("/{next_index}")),
            name => build_key(&entry.namespace, name),
        };
        let kind_indexes = self.indexes.entry((manifest.group().into(), manifest.kind().into()));
        let index = *kind_indexes.or_default().entry(key).or_insert(next_index as u32) as usize;
        if index < next_index {
            return Some((&mut self.entries[index], entry));
        }
        self.entries.push(entry);
        None
    }

    pub(super) fn add_stored(&mut self, object: Value) {
        let entry =
            self.create_entry(Manifest::without_lines(object, "the cluster"), Origin::Stored, "");
        if let Some((existing, stored)) =
            self.insert(entry).filter(|it| it.0.origin != Origin::Stored)
        {
            existing.merge_stored(stored.manifest.object.into());
        }
    }

    /// Adds an object that a controller will write.
    pub(super) fn add_derived(&mut self, object: Value) {
        self.add_derived_manifest(Manifest::without_lines(object, "a policy"));
    }

    pub(super) fn add_derived_manifest(&mut self, manifest: Manifest) {
        let entry = self.create_entry(manifest, Origin::Derived, "");
        if let Some((existing, derived)) =
            self.insert(entry).filter(|it| it.0.origin == Origin::Stored)
        {
            let stored = std::mem::replace(existing, derived).manifest.object;
            existing.merge_stored(stored.into());
        }
    }

    pub(super) fn add_assumed(&mut self, object: Value) {
        self.insert(self.create_entry(
            Manifest::without_lines(object, "a tool"),
            Origin::Assumed,
            "",
        ));
    }

    /// Adds a stored workload to [`Self::changes`], because of the input object at `location`.
    pub(super) fn mark_affected(
        &mut self,
        namespace: &str,
        target: &Target,
        location: SourceLocation,
    ) {
        let index = self.find_index(get_group(target), &target.kind, namespace, &target.name);
        if let Some(entry) =
            index.map(|index| &mut self.entries[index]).filter(|it| it.origin == Origin::Stored)
        {
            entry.changed_by.get_or_insert(location.into());
        }
    }

    /// Removes the stored objects of `kind` that a controller will delete.
    pub(super) fn prune(&mut self, kind: Kind, is_pruned: impl Fn(&Entry) -> bool) {
        if let Some(indexes) = self.indexes.get_mut(&(kind.group().into(), kind.name.into())) {
            let should_remove = |entry: &Entry| entry.origin == Origin::Stored && is_pruned(entry);
            indexes.retain(|_, index| !should_remove(&self.entries[*index as usize]));
        }
    }

    pub(crate) fn input(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().take_while(|entry| entry.is_input())
    }

    /// The objects that will be written. Derived objects come first, since controllers write them
    /// regardless of the input's order.
    pub(crate) fn changes(&self) -> impl Iterator<Item = &Entry> {
        let filter_entries = |predicate: fn(&&Entry) -> bool| self.entries.iter().filter(predicate);
        (filter_entries(|it| it.origin == Origin::Derived).chain(self.input()))
            .chain(filter_entries(|it| it.is_affected()))
            .chain(filter_entries(|it| it.is_assumed()))
    }

    /// In order of namespace and name.
    pub(super) fn list_kind(
        &self,
        group: &str,
        kind: &str,
    ) -> impl Iterator<Item = &Entry> + use<'_> {
        let indexes = self.indexes.get(&(group.into(), kind.into()));
        indexes.into_iter().flat_map(BTreeMap::values).map(|&index| &self.entries[index as usize])
    }

    /// The stored objects first, and then the new ones in input order.
    pub(super) fn list_by_age(&self, group: &str, kind: &str) -> Vec<&Entry> {
        let indexes = self.indexes.get(&(group.into(), kind.into()));
        let mut indexes: Vec<_> =
            indexes.into_iter().flat_map(BTreeMap::values).map(|&it| it as usize).collect();
        indexes.sort_by_key(|&index| (self.entries[index].stored().is_none(), index));
        indexes.into_iter().map(|index| &self.entries[index]).collect()
    }

    pub(super) fn list(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.list_kind(kind.group(), kind.name)
    }

    fn find_index(&self, group: &str, kind: &str, namespace: &str, name: &str) -> Option<usize> {
        let indexes = self.indexes.get(&(group.into(), kind.into()))?;
        indexes.get(&build_key(namespace, name)).map(|&index| index as usize)
    }

    pub(crate) fn get(
        &self,
        group: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Option<&Entry> {
        self.entries.get(self.find_index(group, kind, namespace, name)?)
    }

    pub(crate) fn find_target(&self, namespace: &str, target: &Target) -> Option<&Entry> {
        self.get(get_group(target), &target.kind, namespace, &target.name)
    }

    /// Returns the object that defines the quota. `namespace` is empty for a cluster-scoped quota.
    pub(crate) fn get_quota(&self, quota: &QuotaUsage, namespace: &str) -> Option<&Entry> {
        let group =
            if quota.source == QuotaSource::ResourceQuota { "" } else { plimsoll_api::GROUP };
        self.get(group, quota.source.kind(), namespace, &quota.name)
    }

    pub(super) fn has_input(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.list(*kind).any(Entry::is_input))
    }
}
