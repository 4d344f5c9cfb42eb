//! The metadata of every namespace.

use std::sync::Arc;
use std::time::Instant;

use plimsoll_api::TENANT_LABEL;
use plimsoll_ledger::Name;
use plimsoll_policy::Labels;
use plimsoll_policy::tenant::ORPHAN_ANNOTATIONS;
use plimsoll_runtime::ResourceVersion;
use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::client::{ApiClient, ApiError, ResourceEndpoint};
use plimsoll_runtime::informer::store::{Change, ObjectKey, Projection, Store};
use plimsoll_runtime::informer::{
    InformerFactory, Item, Sink, Versioned, WatchEvent, WatchHandle, WatchSource,
};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::listeners::{Listener, Listeners};

pub(crate) const RESOURCE: &str = "namespaces";
const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

type ChangeHandler = dyn Fn(&[Change<CachedNamespace>]) + Send + Sync;

pub(crate) fn endpoint() -> ResourceEndpoint {
    ResourceEndpoint::new("", "v1", RESOURCE).metadata_only()
}

pub(crate) fn build_source() -> WatchSource {
    WatchSource::All(endpoint())
}

#[derive(Deserialize)]
pub(crate) struct PartialNamespace {
    pub metadata: NamespaceMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NamespaceMetadata {
    pub name: Name,
    uid: Name,
    resource_version: Name,
    pub labels: Labels,
    annotations: Labels,
    pub deletion_timestamp: Option<IgnoredAny>,
}

impl Versioned for PartialNamespace {
    fn raw_resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct CachedNamespace {
    pub uid: Name,
    pub labels: Labels,
    /// Empty unless the namespace has the Tenant label. Any but the [`ORPHAN_ANNOTATIONS`] are
    /// cached only with `--replication`, whose templates read them.
    pub annotations: Labels,
    pub is_terminating: bool,
}

impl Projection for CachedNamespace {
    type Object = PartialNamespace;

    fn key(namespace: &PartialNamespace) -> ObjectKey {
        (Name::default(), namespace.metadata.name.clone())
    }

    fn project(PartialNamespace { metadata }: PartialNamespace) -> Option<Self> {
        let NamespaceMetadata { uid, labels, annotations, deletion_timestamp, .. } = metadata;
        Some(Self { uid, labels, annotations, is_terminating: deletion_timestamp.is_some() })
    }
}

pub(crate) struct NamespaceCache {
    pub store: Store<CachedNamespace>,
    pub handle: Arc<WatchHandle>,
    keeps_all_annotations: bool,
    listeners: Listeners<ChangeHandler>,
}

impl NamespaceCache {
    pub(crate) fn new(informers: &InformerFactory, keeps_all_annotations: bool) -> Self {
        Self {
            store: Store::default(),
            handle: informers.get_or_create_handle(&build_source()),
            keeps_all_annotations,
            listeners: Listeners::default(),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<CachedNamespace>> {
        self.store.read().get("", name).cloned()
    }

    /// Reads a namespace from the API server, and caches it ahead of the watch.
    pub(crate) async fn fetch(
        &self,
        client: &ApiClient,
        name: &str,
    ) -> Result<Option<Arc<CachedNamespace>>, ApiError> {
        let Some(mut namespace) = client.get(&endpoint(), name).await? else { return Ok(None) };
        self.trim_annotations(&mut namespace);
        Ok(self.store.upsert_from_response(namespace))
    }

    /// Calls `handler` with every cached namespace as an addition, and then with each change.
    pub(crate) fn subscribe(
        &self,
        handler: impl Fn(&[Change<CachedNamespace>]) + Send + Sync + 'static,
    ) -> Listener {
        self.listeners.subscribe(Arc::new(handler), |handler| {
            let state = self.store.read();
            if state.has_synced() {
                let additions = Vec::from_iter(state.iter().map(|(key, namespace)| Change {
                    key: key.clone(),
                    old: None,
                    new: Some(namespace.clone()),
                }));
                drop(state);
                handler(&additions);
            }
        })
    }

    pub(crate) fn build_sink(self: &Arc<Self>) -> impl Sink<Object = PartialNamespace> + use<> {
        let cache = self.clone();
        let store_sink = self.store.sink(move |changes: &[Change<CachedNamespace>]| {
            cache.listeners.notify(|handler| handler(changes));
        });
        TrimmingSink { cache: self.clone(), store_sink }
    }

    /// An owner can put 256 KiB of annotations on each namespace, so unread ones are not cached.
    fn trim_annotations(&self, PartialNamespace { metadata }: &mut PartialNamespace) {
        let has_tenant = metadata.labels.contains_key(TENANT_LABEL);
        let is_read = |key: &str| {
            ORPHAN_ANNOTATIONS.contains(&key)
                || (self.keeps_all_annotations && key != LAST_APPLIED_ANNOTATION)
        };
        let annotations = metadata.annotations.iter();
        metadata.annotations = annotations.filter(|(key, _)| has_tenant && is_read(key)).collect();
    }
}

/// Trims each namespace's annotations before the store receives it.
struct TrimmingSink<S> {
    cache: Arc<NamespaceCache>,
    store_sink: S,
}

impl<S: Sink<Object = PartialNamespace>> Sink for TrimmingSink<S> {
    type Object = PartialNamespace;
    type Batch = S::Batch;

    fn on_list_item(&self, batch: &mut S::Batch, mut item: Item<PartialNamespace>) {
        if let Item::Decoded(namespace) = &mut item {
            self.cache.trim_annotations(namespace);
        }
        self.store_sink.on_list_item(batch, item);
    }

    fn on_list_done(&self, batch: S::Batch, version: ResourceVersion, sent_at: Instant) {
        self.store_sink.on_list_done(batch, version, sent_at);
    }

    fn on_events(&self, mut events: Vec<(ResourceVersion, WatchEvent<PartialNamespace>)>) {
        for (_, event) in &mut events {
            if let WatchEvent::Changed(Item::Decoded(namespace)) = event {
                self.cache.trim_annotations(namespace);
            }
        }
        self.store_sink.on_events(events);
    }

    fn on_error(&self, error: &ResourceError, sent_at: Instant) {
        self.store_sink.on_error(error, sent_at);
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use serde_json::{Value, json};

    use super::*;
    use crate::context::Context;

    fn build_item(name: &str, version: u64, labels: Value) -> Item<PartialNamespace> {
        let annotations = json!({ORPHAN_ANNOTATIONS[0]: "1", "plimsoll.dev/unknown": "2"});
        let metadata = json!({
            "name": name, "resourceVersion": version.to_string(),
            "labels": labels, "annotations": annotations,
        });
        Item::Decoded(serde_json::from_value(json!({"metadata": metadata})).unwrap())
    }

    /// Returns a cache that has listed the namespaces `shop`, of a Tenant, and `other`.
    fn build_cache(
        keeps_all_annotations: bool,
    ) -> (Arc<NamespaceCache>, impl Sink<Object = PartialNamespace>) {
        let informers = &Context::for_test().informers;
        let cache = Arc::new(NamespaceCache::new(informers, keeps_all_annotations));
        let (sink, mut batch) = (cache.build_sink(), Default::default());
        sink.on_list_item(&mut batch, build_item("shop", 1, json!({TENANT_LABEL: "a"})));
        sink.on_list_item(&mut batch, build_item("other", 1, json!({})));
        sink.on_list_done(batch, 1, Instant::now());
        (cache, sink)
    }

    #[tokio::test]
    async fn only_annotations_that_a_feature_reads_are_cached() {
        for (keeps_all_annotations, expected_count) in [(false, 1), (true, 2)] {
            let (cache, _sink) = build_cache(keeps_all_annotations);
            assert_eq!(cache.get("shop").unwrap().annotations.iter().count(), expected_count);
            assert!(cache.get("other").unwrap().annotations.is_empty());
        }
    }

    #[tokio::test]
    async fn a_listener_receives_the_cached_namespaces_and_later_changes_until_it_is_dropped() {
        let (cache, sink) = build_cache(false);
        let names = Arc::new(Mutex::new(Vec::new()));
        let received = names.clone();
        let listener = cache.subscribe(move |changes| {
            received.lock().extend(changes.iter().map(|change| change.key.1.clone()));
        });
        sink.on_events(vec![(2, WatchEvent::Changed(build_item("new", 2, json!({}))))]);
        drop(listener);
        sink.on_events(vec![(3, WatchEvent::Changed(build_item("late", 3, json!({}))))]);
        assert_eq!(*names.lock(), ["other", "shop", "new"]);
    }
}
