//! The cached projections of a store, and the resource versions that order their updates.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use crate::{Name, ResourceVersion};

/// How many adjacent keys are searched for an equal projection. Objects with similar names often
/// come from one template.
pub(super) const DEDUPLICATION_WINDOW: usize = 4;

/// The namespace and the name. The namespace of a cluster-scoped object is empty.
pub type ObjectKey = (Name, Name);

pub struct Change<V> {
    pub key: ObjectKey,
    pub old: Option<Arc<V>>,
    pub new: Option<Arc<V>>,
}

impl<V> Change<V> {
    /// Whether the object was created or deleted, or `is_same` rejects its old and new projection.
    pub fn differs(&self, is_same: impl FnOnce(&V, &V) -> bool) -> bool {
        !self.old.as_deref().zip(self.new.as_deref()).is_some_and(|(old, new)| is_same(old, new))
    }

    /// Returns the old projection if the object was deleted, or recreated with another UID.
    pub fn get_deleted_object(&self, get_uid: impl Fn(&V) -> &str) -> Option<&Arc<V>> {
        self.old.as_ref().filter(|_| self.differs(|old, new| get_uid(old) == get_uid(new)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ChangeOrigin {
    List,
    Watch,
    Response,
}

pub struct StoreState<V> {
    objects: BTreeMap<ObjectKey, Arc<V>>,
    /// `None` until the first list.
    last_origin: Option<ChangeOrigin>,
    watch_version: ResourceVersion,
    /// The versions of upserted responses that the watch has not reached.
    unconfirmed_versions: BTreeMap<ObjectKey, ResourceVersion>,
}

impl<V> Default for StoreState<V> {
    fn default() -> Self {
        let (objects, unconfirmed_versions) = Default::default();
        Self { objects, last_origin: None, watch_version: 0, unconfirmed_versions }
    }
}

impl<V> StoreState<V> {
    /// Until the first list, an object that is not in the store may exist.
    pub fn has_synced(&self) -> bool {
        self.last_origin.is_some()
    }

    /// Whether the latest changes came from a list, which skips intermediate states.
    pub fn is_from_relist(&self) -> bool {
        self.last_origin == Some(ChangeOrigin::List)
    }

    /// Whether the latest change came from [`super::Store::upsert_from_response`].
    pub fn is_from_response(&self) -> bool {
        self.last_origin == Some(ChangeOrigin::Response)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<V>> {
        self.objects.get(&(namespace.into(), name.into()))
    }

    /// Iterates in name order.
    pub fn iter_namespace(&self, namespace: &str) -> impl Iterator<Item = (&Name, &Arc<V>)> {
        let range = self.objects.range((Name::from(namespace), Name::default())..);
        range.map_while(move |(key, value)| (key.0 == namespace).then_some((&key.1, value)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &Arc<V>)> {
        self.objects.iter()
    }

    pub(super) fn advance_to_version(&mut self, watch_version: ResourceVersion) {
        self.watch_version = watch_version;
        self.unconfirmed_versions.retain(|_, version| *version > watch_version);
    }

    pub(super) fn discard_unconfirmed_versions(&mut self) {
        self.unconfirmed_versions.clear();
    }

    fn insert_or_remove(&mut self, key: &ObjectKey, value: Option<Arc<V>>) -> Option<Arc<V>> {
        match value {
            Some(value) => self.objects.insert(key.clone(), value),
            None => self.objects.remove(key),
        }
    }

    fn iter_adjacent_objects(&self, key: &ObjectKey) -> impl Iterator<Item = &Arc<V>> {
        let before = self.objects.range(..key.clone()).rev().take(DEDUPLICATION_WINDOW);
        let after = self.objects.range(key.clone()..).take(DEDUPLICATION_WINDOW);
        before.chain(after).map(|(_, value)| value)
    }
}

impl<V: PartialEq> StoreState<V> {
    /// Objects that were upserted at a version after that of the list are kept.
    pub(super) fn apply_list(
        &mut self,
        objects: BTreeMap<ObjectKey, Arc<V>>,
        version: ResourceVersion,
    ) -> Vec<Change<V>> {
        self.advance_to_version(version);
        self.last_origin = Some(ChangeOrigin::List);
        let previous = mem::replace(&mut self.objects, objects);
        for key in Vec::from_iter(self.unconfirmed_versions.keys().cloned()) {
            self.insert_or_remove(&key, previous.get(&key).cloned());
        }
        let deleted_keys = previous.keys().filter(|key| !self.objects.contains_key(key));
        let changes = deleted_keys.chain(self.objects.keys()).filter_map(|key| {
            let [old, new] = [&previous, &self.objects].map(|objects| objects.get(key).cloned());
            (old != new).then(|| Change { key: key.clone(), old, new })
        });
        changes.collect()
    }

    pub(super) fn apply_event(
        &mut self,
        key: ObjectKey,
        value: Option<V>,
        version: ResourceVersion,
    ) -> Option<Change<V>> {
        self.advance_to_version(version);
        self.last_origin = Some(ChangeOrigin::Watch);
        if self.unconfirmed_versions.contains_key(&key)
            || self.objects.get(&key).map(Arc::as_ref) == value.as_ref()
        {
            return None;
        }
        let new = value.map(|it| deduplicate_projection(it, self.iter_adjacent_objects(&key)));
        Some(Change { old: self.insert_or_remove(&key, new.clone()), key, new })
    }

    pub(super) fn apply_response(
        &mut self,
        key: ObjectKey,
        new: Option<Arc<V>>,
        version: ResourceVersion,
    ) -> Option<Change<V>> {
        let cached_version = self.unconfirmed_versions.get(&key).unwrap_or(&self.watch_version);
        if !self.has_synced() || version <= *cached_version {
            return None;
        }
        self.unconfirmed_versions.insert(key.clone(), version);
        if self.objects.get(&key) == new.as_ref() {
            return None;
        }
        self.last_origin = Some(ChangeOrigin::Response);
        Some(Change { old: self.insert_or_remove(&key, new.clone()), key, new })
    }
}

/// Shares the allocation of the first of `candidates` that equals `value`.
pub(super) fn deduplicate_projection<'a, V: PartialEq + 'a>(
    value: V,
    mut candidates: impl Iterator<Item = &'a Arc<V>>,
) -> Arc<V> {
    candidates.find(|it| ***it == value).cloned().unwrap_or_else(|| Arc::new(value))
}
