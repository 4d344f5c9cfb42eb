//! One replica's object cache, and the resource version of each of its watches.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::types::{Name, ResourceVersion, Time};

/// A 128-bit hash of an object's UID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Uid([u64; 2]);

impl Uid {
    pub fn new(text: &str) -> Self {
        // FNV-1a. The API server generates UIDs, so a client cannot choose a collision.
        const BASIS: u128 = 0x6c62_272e_07bb_0142_62b8_2175_6295_c58d;
        const PRIME: u128 = (1 << 88) + 0x13b;
        let hash =
            text.bytes().fold(BASIS, |hash, byte| (hash ^ u128::from(byte)).wrapping_mul(PRIME));
        Self([(hash >> 64) as u64, hash as u64])
    }

    /// Returns a 64-bit hash, for tables of all pods that no limit depends on. Among a million
    /// UIDs, the probability of a collision is 1 in 30 million.
    pub fn to_short_hash(self) -> u64 {
        self.0[0] ^ self.0[1]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    pub group_resource: Name,
    pub namespace: Name,
    pub name: Name,
}

/// An object from a list or a watch.
#[derive(Clone, Debug)]
pub struct ObservedObject<O> {
    pub key: ObjectKey,
    pub uid: Uid,
    pub version: ResourceVersion,
    pub object: O,
    /// A time, and the projection that replaces `object` then without a watch event.
    pub expiry: Option<(Time, O)>,
}

#[derive(Clone, Debug)]
pub struct Namespace<L> {
    pub name: Name,
    pub version: ResourceVersion,
    pub labels: L,
}

#[derive(PartialEq)]
pub(crate) struct ObjectEntry<O> {
    /// Not a [`Name`], since pod names are too long for its inline storage.
    name: Box<str>,
    pub uid: Uid,
    pub version: ResourceVersion,
    pub object: O,
}

/// An entry that is hashed and compared by name. A relist shares unchanged entries with the
/// previous table.
struct EntryByName<O>(Arc<ObjectEntry<O>>);

impl<O> Borrow<str> for EntryByName<O> {
    fn borrow(&self) -> &str {
        &self.0.name
    }
}

impl<O> Hash for EntryByName<O> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}

impl<O> PartialEq for EntryByName<O> {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl<O> Eq for EntryByName<O> {}

/// All objects of one resource. A relist fills a new table, which then replaces the old one.
pub struct ObjectTable<O> {
    namespaces: HashMap<Name, HashSet<EntryByName<O>>>,
    expiring: HashMap<ObjectKey, (Time, O)>,
}

impl<O> Default for ObjectTable<O> {
    fn default() -> Self {
        Self { namespaces: HashMap::default(), expiring: HashMap::default() }
    }
}

impl<O: PartialEq> ObjectTable<O> {
    pub fn insert(&mut self, observed: ObservedObject<O>) {
        self.insert_deduplicated(observed, None);
    }

    /// Inserts `observed`, reusing the entry in `previous` if it is equal.
    pub(crate) fn insert_deduplicated(
        &mut self,
        observed: ObservedObject<O>,
        previous: Option<&Self>,
    ) {
        let ObservedObject { key, uid, version, object, expiry } = observed;
        match expiry {
            Some(expiry) => self.expiring.insert(key.clone(), expiry),
            None => self.expiring.remove(&key),
        };
        let existing = previous.and_then(|previous| previous.get_shared(&key));
        let entry = ObjectEntry { name: key.name.as_str().into(), uid, version, object };
        let entry = existing
            .filter(|existing| ***existing == entry)
            .cloned()
            .unwrap_or_else(|| entry.into());
        self.namespaces.entry(key.namespace).or_default().replace(EntryByName(entry));
    }

    fn get_shared(&self, key: &ObjectKey) -> Option<&Arc<ObjectEntry<O>>> {
        Some(&self.namespaces.get(&key.namespace)?.get(key.name.as_str())?.0)
    }

    pub(crate) fn remove(&mut self, key: &ObjectKey) {
        self.expiring.remove(key);
        if let Some(objects) = self.namespaces.get_mut(&key.namespace) {
            objects.remove(key.name.as_str());
            if objects.is_empty() {
                self.namespaces.remove(&key.namespace);
            }
        }
    }

    pub(crate) fn get(&self, key: &ObjectKey) -> Option<&ObjectEntry<O>> {
        self.get_shared(key).map(Arc::as_ref)
    }

    pub(crate) fn get_expiry(&self, key: &ObjectKey) -> Option<&(Time, O)> {
        self.expiring.get(key)
    }

    pub(crate) fn iter_namespace(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = (&str, &ObjectEntry<O>)> + use<'_, O> {
        self.namespaces
            .get(namespace)
            .into_iter()
            .flatten()
            .map(|EntryByName(entry)| (&*entry.name, &**entry))
    }

    /// Removes the expiries that are before `now`, and returns their objects with the replacement
    /// projection.
    pub(crate) fn take_expired(&mut self, now: Time) -> Vec<ObservedObject<O>> {
        let expired: Vec<_> =
            self.expiring.extract_if(|_, (expires_at, _)| *expires_at < now).collect();
        let to_observed = |(key, (_, object))| {
            let &ObjectEntry { uid, version, .. } = self.get(&key)?;
            Some(ObservedObject { key, uid, version, object, expiry: None })
        };
        expired.into_iter().filter_map(to_observed).collect()
    }
}

/// The progress of each watch, including the namespace watch.
#[derive(Default)]
pub(crate) struct WatchVersions(HashMap<Name, WatchProgress>);

#[derive(Default)]
struct WatchProgress {
    /// `None` while the resource is not counted.
    watch_version: Option<ResourceVersion>,
    advanced_at: Time,
    /// The send time of the last list that was reported.
    listed_at: Option<Time>,
    relist_requested_at: Option<Time>,
}

impl WatchVersions {
    pub(crate) fn get(&self, group_resource: &str) -> Option<ResourceVersion> {
        self.0.get(group_resource)?.watch_version
    }

    pub(crate) fn advance(&mut self, now: Time, group_resource: &str, version: ResourceVersion) {
        if let Some(WatchProgress { watch_version: Some(watch_version), advanced_at, .. }) =
            self.0.get_mut(group_resource)
        {
            *watch_version = version.max(*watch_version);
            *advanced_at = now;
        }
    }

    pub(crate) fn record_list(
        &mut self,
        group_resource: &str,
        watch_version: Option<ResourceVersion>,
        sent_at: Time,
    ) {
        let progress = self.0.entry(group_resource.into()).or_default();
        progress.watch_version = watch_version;
        progress.listed_at = Some(sent_at);
    }

    pub(crate) fn remove(&mut self, group_resource: &str) {
        self.0.remove(group_resource);
    }

    pub(crate) fn has_advanced_since(&self, group_resource: &str, since: Time) -> bool {
        self.0.get(group_resource).is_some_and(|progress| progress.advanced_at > since)
    }

    pub(crate) fn has_listed_since(&self, group_resource: &str, since: Time) -> bool {
        self.0.get(group_resource).is_some_and(|progress| progress.listed_at >= Some(since))
    }

    /// Records that a list sent after `since` is required. Returns false if one was already
    /// requested.
    pub(crate) fn try_request_relist(
        &mut self,
        now: Time,
        group_resource: &str,
        since: Time,
    ) -> bool {
        let progress = self.0.entry(group_resource.into()).or_default();
        let is_new = progress.relist_requested_at < Some(since);
        if is_new {
            progress.relist_requested_at = Some(now);
        }
        is_new
    }
}
