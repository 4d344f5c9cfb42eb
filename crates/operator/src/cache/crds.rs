//! The names of all CustomResourceDefinitions. A CRD's name is its resource's `plural.group`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::RwLock;
use plimsoll_ledger::Name;
use plimsoll_runtime::ResourceVersion;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::informer::{
    InformerFactory, Item, MetadataObject, Sink, WatchEvent, WatchSource,
};
use tokio::sync::watch;

use super::listeners::{Listener, Listeners};

type ChangeHandler = dyn Fn(Option<&str>) + Send + Sync;

pub(crate) fn build_source() -> WatchSource {
    WatchSource::All(ResourceEndpoint::for_type::<CustomResourceDefinition>().metadata_only())
}

#[derive(Default)]
pub(crate) struct CrdCache {
    /// None until the first list.
    names: RwLock<Option<BTreeSet<Name>>>,
    has_failed: AtomicBool,
    listeners: Listeners<ChangeHandler>,
}

impl CrdCache {
    pub(crate) fn list_names(&self) -> Vec<Name> {
        self.names.read().iter().flatten().cloned().collect()
    }

    /// Returns None until the CRDs have been listed.
    pub(crate) fn contains(&self, name: &str) -> Option<bool> {
        Some(self.names.read().as_ref()?.contains(name))
    }

    /// Returns None until the CRDs have been listed.
    pub(crate) fn any(&self, is_match: impl Fn(&str) -> bool) -> Option<bool> {
        Some(self.names.read().as_ref()?.iter().any(|name| is_match(name)))
    }

    /// Whether the first list has neither succeeded nor failed.
    pub(crate) fn is_pending(&self) -> bool {
        self.names.read().is_none() && !self.has_failed.load(Relaxed)
    }

    /// Calls `handler` with the name of each CRD that changes, and with None after each list and
    /// after the first failed list.
    pub(crate) fn subscribe(
        &self,
        handler: impl Fn(Option<&str>) + Send + Sync + 'static,
    ) -> Listener {
        self.listeners.subscribe(Arc::new(handler), |_| {})
    }
}

pub(crate) struct CrdSink {
    pub cache: Arc<CrdCache>,
    /// A new CRD retries the failed lists of its resource at once.
    pub informers: InformerFactory,
    pub policies_changed: watch::Sender<()>,
}

impl CrdSink {
    fn notify(&self, name: Option<&str>, has_new_names: bool) {
        self.cache.listeners.notify(|handler| handler(name));
        if has_new_names {
            self.policies_changed.send_replace(());
        }
    }
}

impl Sink for CrdSink {
    type Object = MetadataObject;
    type Batch = BTreeSet<Name>;

    fn on_list_item(&self, names: &mut Self::Batch, item: Item<MetadataObject>) {
        names.extend(item.into_decoded().map(|crd| crd.metadata.name));
    }

    fn on_list_done(&self, names: Self::Batch, _version: ResourceVersion, _sent_at: Instant) {
        names.iter().for_each(|name| self.informers.retry_failed_lists(name));
        let previous_names = self.cache.names.write().replace(names);
        let has_new_names = previous_names != *self.cache.names.read();
        self.notify(None, has_new_names);
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<MetadataObject>)>) {
        for (_, event) in events {
            let (name, exists) = match event {
                WatchEvent::Changed(Item::Decoded(crd)) => (crd.metadata.name, true),
                WatchEvent::Deleted(Item::Decoded(crd)) => (crd.metadata.name, false),
                _ => continue,
            };
            let has_new_names = if exists {
                self.informers.retry_failed_lists(&name);
                self.cache.names.write().get_or_insert_default().insert(name.clone())
            } else {
                self.cache.names.write().get_or_insert_default().remove(&name)
            };
            self.notify(Some(&name), has_new_names);
        }
    }

    fn on_error(&self, error: &ResourceError, _sent_at: Instant) {
        // Without the permission no list will succeed, so the cluster counts as having no CRDs.
        if *error == ResourceError::Forbidden {
            self.cache.names.write().get_or_insert_default();
        }
        if !self.cache.has_failed.swap(true, Relaxed) {
            self.notify(None, true);
        }
    }
}
