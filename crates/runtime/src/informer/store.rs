//! A cache that keeps a projection of each object, and calls a handler when a projection changes.

mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};
use std::time::Instant;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

pub use self::state::{Change, ObjectKey, StoreState};
use self::state::{DEDUPLICATION_WINDOW, deduplicate_projection};
use super::sink::{Item, Sink, Versioned, WatchEvent};
use crate::ResourceVersion;
use crate::client::discovery::ResourceError;
use crate::client::parse_resource_version;

pub fn build_object_key(ObjectMeta { namespace, name, .. }: &ObjectMeta) -> ObjectKey {
    (namespace.as_deref().unwrap_or_default().into(), name.as_deref().unwrap_or_default().into())
}

/// Reduces an object to the value `V` that one consumer reads. If `V` belongs to another crate,
/// implement `Projection<V>` for a marker type.
pub trait Projection<V = Self>: 'static {
    type Object: Versioned;

    fn key(object: &Self::Object) -> ObjectKey;

    /// Returns `None` for an object that the consumer ignores.
    fn project(object: Self::Object) -> Option<V>;
}

type ChangeHandler<V> = dyn Fn(&[Change<V>]) + Send + Sync;

struct SharedState<V> {
    state: RwLock<StoreState<V>>,
    /// Locked from an update until its handler returns, so that the handler sees updates in order.
    /// The sink owns the handler, which often refers back to the store's owner.
    handler: Mutex<Option<Weak<ChangeHandler<V>>>>,
}

pub struct Store<V, P = V> {
    shared: Arc<SharedState<V>>,
    projection: PhantomData<fn() -> P>,
}

impl<V, P> Default for Store<V, P> {
    fn default() -> Self {
        let shared = SharedState { state: RwLock::default(), handler: Mutex::default() };
        Self { shared: Arc::new(shared), projection: PhantomData }
    }
}

/// A clone refers to the same cache.
impl<V, P> Clone for Store<V, P> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), projection: PhantomData }
    }
}

impl<V: PartialEq, P: Projection<V>> Store<V, P> {
    pub fn read(&self) -> RwLockReadGuard<'_, StoreState<V>> {
        self.shared.state.read()
    }

    /// Caches the response to a write or a live read, unless the store has a later version, and
    /// returns its projection. If that changes the store, the change handler is called now and not
    /// for the later watch event. The caller must hold no lock that the handler takes.
    pub fn upsert_from_response(&self, object: P::Object) -> Option<Arc<V>> {
        let version = parse_resource_version(object.raw_resource_version()).unwrap_or_default();
        let (key, value) = (P::key(&object), P::project(object).map(Arc::new));
        let handler_guard = self.shared.handler.lock();
        let change = self.shared.state.write().apply_response(key, value.clone(), version);
        if let Some((change, handler)) = change.zip(handler_guard.as_ref().and_then(Weak::upgrade))
        {
            handler(&[change]);
        }
        value
    }

    /// Returns the sink that fills this store. `on_change` is called for each batch of changes, and
    /// for the first list even if that is empty. Dropping the sink empties the store.
    pub fn sink(
        &self,
        on_change: impl Fn(&[Change<V>]) + Send + Sync + 'static,
    ) -> StoreSink<V, P> {
        let handler: Arc<ChangeHandler<V>> = Arc::new(on_change);
        *self.shared.handler.lock() = Some(Arc::downgrade(&handler));
        let shared = self.shared.clone();
        StoreSink { shared, handler, failure_handler: None, projection: PhantomData }
    }
}

pub struct StoreSink<V, P = V> {
    shared: Arc<SharedState<V>>,
    handler: Arc<ChangeHandler<V>>,
    failure_handler: Option<Box<dyn Fn() + Send + Sync>>,
    projection: PhantomData<fn() -> P>,
}

impl<V, P> StoreSink<V, P> {
    /// `failure_handler` is called after each failed list, unless the resource is not served.
    pub fn on_failure(mut self, failure_handler: impl Fn() + Send + Sync + 'static) -> Self {
        self.failure_handler = Some(Box::new(failure_handler));
        self
    }
}

impl<V, P> Drop for StoreSink<V, P> {
    fn drop(&mut self) {
        let _handler_guard = self.shared.handler.lock();
        *self.shared.state.write() = StoreState::default();
    }
}

/// The outer `None` is for an undecodable object, which keeps its cached projection.
fn project_item<V, P: Projection<V>>(item: Item<P::Object>) -> (ObjectKey, Option<Option<V>>) {
    match item {
        Item::Decoded(object) => (P::key(&object), Some(P::project(object))),
        Item::Undecodable(metadata) => ((metadata.namespace, metadata.name), None),
    }
}

impl<V: PartialEq + Send + Sync + 'static, P: Projection<V>> Sink for StoreSink<V, P> {
    type Object = P::Object;
    type Batch = Vec<(ObjectKey, Arc<V>)>;

    fn on_list_item(&self, batch: &mut Self::Batch, item: Item<P::Object>) {
        let (key, projection) = project_item::<V, P>(item);
        let cached = self.shared.state.read().get(&key.0, &key.1).cloned();
        let value = match projection {
            None => cached,
            Some(None) => None,
            // Most objects of a relist equal their cached projection.
            Some(Some(value)) => {
                let previous = batch.iter().rev().take(DEDUPLICATION_WINDOW).map(|(_, it)| it);
                Some(deduplicate_projection(value, cached.iter().chain(previous)))
            }
        };
        batch.extend(value.map(|value| (key, value)));
    }

    fn on_list_done(&self, batch: Self::Batch, version: ResourceVersion, _sent_at: Instant) {
        let objects = BTreeMap::from_iter(batch);
        let _handler_guard = self.shared.handler.lock();
        let mut state = self.shared.state.write();
        let (had_synced, changes) = (state.has_synced(), state.apply_list(objects, version));
        drop(state);
        if !had_synced || !changes.is_empty() {
            (self.handler)(&changes);
        }
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<P::Object>)>) {
        let Some(&(last_version, _)) = events.last() else { return };
        let updates = events.into_iter().filter_map(|(version, event)| match event {
            WatchEvent::Changed(item) => {
                let (key, projection) = project_item::<V, P>(item);
                Some((key, projection?, version))
            }
            WatchEvent::Deleted(item) => Some((project_item::<V, P>(item).0, None, version)),
            WatchEvent::Bookmark => None,
        });
        // Projections are computed before the locks are taken.
        let updates = Vec::from_iter(updates).into_iter();
        let _handler_guard = self.shared.handler.lock();
        let mut state = self.shared.state.write();
        let changes =
            updates.filter_map(|(key, value, version)| state.apply_event(key, value, version));
        let changes = Vec::from_iter(changes);
        state.advance_to_version(last_version);
        drop(state);
        if !changes.is_empty() {
            (self.handler)(&changes);
        }
    }

    fn on_error(&self, error: &ResourceError, sent_at: Instant) {
        // Deleting a CRD deletes its objects. After any other failure the cache is kept.
        if *error == ResourceError::NotFound {
            self.shared.state.write().discard_unconfirmed_versions();
            self.on_list_done(Vec::new(), 0, sent_at);
        } else if let Some(failure_handler) = &self.failure_handler {
            failure_handler();
        }
    }
}
