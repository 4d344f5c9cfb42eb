//! Shares one informer among all subscribers of a resource.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::health::WatchHandle;
use super::options::InformerOptions;
use super::shared_informer::SharedInformer;
use super::sink::Sink;
use super::source::WatchSource;
use super::subscriber::{Subscriber, SubscriberAdapter};
use crate::client::ApiClient;

#[derive(Clone)]
pub struct InformerFactory {
    client: ApiClient,
    options: InformerOptions,
    /// By [`WatchSource::name`].
    informers: Arc<Mutex<BTreeMap<String, InformerEntry>>>,
}

struct InformerEntry {
    informer: Arc<SharedInformer>,
    /// `None` until the first subscription.
    task: Option<AbortOnDropHandle<()>>,
}

/// Dropping a subscription drops its sink. The drop waits for a delivery in progress, so it must
/// not happen under a lock that the sink takes.
pub struct Subscription {
    pub handle: Arc<WatchHandle>,
    factory: InformerFactory,
    subscriber: Arc<dyn Subscriber>,
}

impl InformerFactory {
    pub fn new(client: ApiClient, options: InformerOptions) -> Self {
        Self { client, options, informers: Arc::default() }
    }

    /// Does not start the informer. The caller is expected to subscribe to `source` later.
    pub fn get_or_create_handle(&self, source: &WatchSource) -> Arc<WatchHandle> {
        self.with_informer(source, |entry| entry.informer.handle.clone())
    }

    /// `sink` receives a list, and then every change. The first subscription spawns the informer.
    pub fn subscribe<S: Sink>(&self, source: WatchSource, sink: S) -> Subscription {
        let subscriber: Arc<dyn Subscriber> = Arc::new(SubscriberAdapter::new(source, sink));
        let handle = self.with_informer(subscriber.source(), |InformerEntry { informer, task }| {
            informer.subscribers.lock().push(subscriber.clone());
            match task {
                Some(_) => informer.subscriber_added.notify_one(),
                None => *task = Some(AbortOnDropHandle::new(tokio::spawn(informer.clone().run()))),
            }
            informer.handle.clone()
        });
        Subscription { handle, factory: self.clone(), subscriber }
    }

    /// Ends the backoff delay of each failing informer of `group_resource`.
    pub fn retry_failed_lists(&self, group_resource: &str) {
        for InformerEntry { informer, .. } in self.informers.lock().values() {
            if informer.handle.group_resource == group_resource && informer.handle.is_failing() {
                informer.handle.request_relist();
            }
        }
    }

    /// Returns the name and the handle of each informer.
    pub fn list_handles(&self) -> Vec<(String, Arc<WatchHandle>)> {
        let informers = self.informers.lock();
        informers
            .iter()
            .map(|(name, entry)| (name.clone(), entry.informer.handle.clone()))
            .collect()
    }

    fn with_informer<R>(
        &self,
        source: &WatchSource,
        action: impl FnOnce(&mut InformerEntry) -> R,
    ) -> R {
        action(self.informers.lock().entry(source.name()).or_insert_with(|| {
            let handle = WatchHandle::new(source, self.options.clone());
            let informer = Arc::new(SharedInformer::new(self.client.clone(), Arc::new(handle)));
            InformerEntry { informer, task: None }
        }))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.subscriber.close();
        let (name, mut informers) =
            (self.subscriber.source().name(), self.factory.informers.lock());
        let has_no_subscribers = informers.get(&name).is_some_and(|entry| {
            let mut subscribers = entry.informer.subscribers.lock();
            subscribers.retain(|other| !Arc::ptr_eq(other, &self.subscriber));
            subscribers.is_empty()
        });
        if has_no_subscribers {
            informers.remove(&name);
        }
    }
}
