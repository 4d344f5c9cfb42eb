//! Starts and stops informers to match a desired set, and tracks their first lists.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::factory::{InformerFactory, Subscription};
use super::health::WatchHandle;
use super::sink::{Item, Sink, WatchEvent};
use super::source::WatchSource;
use crate::ResourceVersion;
use crate::client::ResourceEndpoint;
use crate::client::discovery::ResourceError;

#[derive(Clone, Debug, PartialEq)]
pub enum SyncState {
    /// The first list is in progress.
    Pending,
    /// The sink has received a list, or the resource is not served. Later failures do not undo this.
    Synced,
    /// Every list so far has failed. The informer retries.
    Failed(ResourceError),
}

type SyncStates<K> = watch::Sender<BTreeMap<K, SyncState>>;

/// A [`super::store::Store`] must belong to one key only, since stopping a key empties its store.
pub struct InformerSet<K> {
    factory: InformerFactory,
    subscriptions: Mutex<BTreeMap<K, Subscription>>,
    /// Separate from `subscriptions`, so that a sink can read it while an update waits for that sink.
    states: SyncStates<K>,
}

impl<K: Ord + Clone + Send + Sync + 'static> InformerSet<K> {
    pub fn new(factory: InformerFactory) -> Self {
        Self { factory, subscriptions: Mutex::default(), states: watch::Sender::default() }
    }

    /// Calls `start` for each key of `desired` that is not running. Then stops the other keys, and
    /// returns them. In this order, an informer that an old and a new key share keeps running.
    ///
    /// The caller must hold no lock that a sink takes.
    pub fn update(
        &self,
        desired: impl IntoIterator<Item = K>,
        mut start: impl FnMut(&K, InformerStarter<K>) -> Subscription,
    ) -> Vec<K> {
        let desired = BTreeSet::from_iter(desired);
        let mut subscriptions = self.subscriptions.lock();
        for key in &desired {
            subscriptions.entry(key.clone()).or_insert_with(|| {
                self.states
                    .send_modify(|states| _ = states.insert(key.clone(), SyncState::Pending));
                let (factory, states) = (self.factory.clone(), self.states.clone());
                start(key, InformerStarter { factory, key: key.clone(), states })
            });
        }
        self.states.send_if_modified(|states| {
            states.extract_if(.., |key, _| !desired.contains(key)).count() > 0
        });
        subscriptions.extract_if(.., |key, _| !desired.contains(key)).map(|(key, _)| key).collect()
    }

    /// Returns `None` if `key` is not running.
    pub fn get_state(&self, key: &K) -> Option<SyncState> {
        self.states.borrow().get(key).cloned()
    }

    pub fn is_running(&self, key: &K) -> bool {
        self.states.borrow().contains_key(key)
    }

    pub fn has_synced(&self, key: &K) -> bool {
        self.states.borrow().get(key) == Some(&SyncState::Synced)
    }

    pub fn have_all_synced(&self) -> bool {
        self.states.borrow().values().all(|state| *state == SyncState::Synced)
    }

    pub fn find_pending(&self, filter: impl Fn(&K) -> bool) -> Option<K> {
        find_pending_key(&self.states.borrow(), filter).cloned()
    }

    pub fn find_failed(&self, filter: impl Fn(&K) -> bool) -> Option<(K, ResourceError)> {
        self.states.borrow().iter().find_map(|(key, state)| match state {
            SyncState::Failed(error) if filter(key) => Some((key.clone(), error.clone())),
            _ => None,
        })
    }

    /// Waits until each key that passes `filter` has synced, failed or been stopped.
    pub async fn wait_for_first_lists(&self, filter: impl Fn(&K) -> bool) {
        let _ = self.subscribe().wait_for(|it| find_pending_key(it, &filter).is_none()).await;
    }

    pub fn subscribe(&self) -> watch::Receiver<BTreeMap<K, SyncState>> {
        self.states.subscribe()
    }

    /// Must not be called from a sink.
    pub fn list_handles(&self) -> Vec<(K, Arc<WatchHandle>)> {
        self.subscriptions.lock().iter().map(|(key, it)| (key.clone(), it.handle.clone())).collect()
    }
}

fn find_pending_key<K>(states: &BTreeMap<K, SyncState>, filter: impl Fn(&K) -> bool) -> Option<&K> {
    states.iter().find(|(key, state)| **state == SyncState::Pending && filter(key)).map(|it| it.0)
}

/// Subscribes the sink of one key of an [`InformerSet`].
pub struct InformerStarter<K> {
    factory: InformerFactory,
    key: K,
    states: SyncStates<K>,
}

impl<K: Ord + Send + Sync + 'static> InformerStarter<K> {
    pub fn subscribe(self, source: WatchSource, sink: impl Sink) -> Subscription {
        self.factory.subscribe(source, TrackedSink { sink, key: self.key, states: self.states })
    }
}

/// Records the result of a list after `sink` has processed it.
struct TrackedSink<K, S> {
    sink: S,
    key: K,
    states: SyncStates<K>,
}

impl<K: Ord, S> TrackedSink<K, S> {
    fn record_state(&self, new: SyncState) {
        self.states.send_if_modified(|states| {
            let state = states.get_mut(&self.key);
            let state = state.filter(|state| **state != SyncState::Synced && **state != new);
            state.map(|state| *state = new).is_some()
        });
    }
}

impl<K: Ord + Send + Sync + 'static, S: Sink> Sink for TrackedSink<K, S> {
    type Object = S::Object;
    type Batch = S::Batch;

    fn on_list_item(&self, batch: &mut S::Batch, item: Item<S::Object>) {
        self.sink.on_list_item(batch, item);
    }

    fn on_list_done(&self, batch: S::Batch, resource_version: ResourceVersion, sent_at: Instant) {
        self.sink.on_list_done(batch, resource_version, sent_at);
        self.record_state(SyncState::Synced);
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<S::Object>)>) {
        self.sink.on_events(events);
    }

    fn on_synced(&self, sent_at: Instant) {
        self.sink.on_synced(sent_at);
    }

    fn on_discovered(&self, endpoint: &ResourceEndpoint) {
        self.sink.on_discovered(endpoint);
    }

    fn on_error(&self, error: &ResourceError, sent_at: Instant) {
        self.sink.on_error(error, sent_at);
        self.record_state(match error {
            ResourceError::NotFound => SyncState::Synced,
            error => SyncState::Failed(error.clone()),
        });
    }
}
