//! Erases the type of a sink, so that each subscriber of an informer decodes the same bytes into its
//! own type.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::decode::decode_watch_lines;
use super::list_parser::ItemBatch;
use super::sink::Sink;
use super::source::WatchSource;
use crate::ResourceVersion;
use crate::client::discovery::ResourceError;
use crate::client::{ApiError, ResourceEndpoint};

pub(super) trait Subscriber: Send + Sync {
    fn source(&self) -> &WatchSource;
    fn start_list(self: Arc<Self>, endpoint: &ResourceEndpoint) -> Box<dyn PendingList>;
    /// Skips the events up to `delivered_version`. Sets `last_version` to that of the last line.
    fn deliver_lines(
        &self,
        text: &[u8],
        delivered_version: ResourceVersion,
        last_version: &mut Option<ResourceVersion>,
    ) -> Result<(), ApiError>;
    fn on_synced(&self, sent_at: Instant);
    fn on_error(&self, error: &ResourceError, sent_at: Instant);
    /// The resource's optional CRD did not exist at `resource_version`.
    fn on_crd_absent(&self, resource_version: ResourceVersion, sent_at: Instant);
    fn close(&self);
}

/// One subscriber's state during a list.
pub(super) trait PendingList: Send {
    /// Returns `None` if the subscriber has been closed.
    fn add_items(&mut self, items: &ItemBatch) -> Option<Result<(), ApiError>>;
    fn finish_list(self: Box<Self>, resource_version: ResourceVersion, sent_at: Instant);
}

pub(super) struct SubscriberAdapter<S> {
    source: WatchSource,
    /// `None` once closed.
    sink: Mutex<Option<S>>,
}

impl<S: Sink> SubscriberAdapter<S> {
    pub(super) fn new(source: WatchSource, sink: S) -> Self {
        Self { source, sink: Mutex::new(Some(sink)) }
    }

    fn with_sink<R>(&self, action: impl FnOnce(&S) -> R) -> Option<R> {
        self.sink.lock().as_ref().map(action)
    }
}

impl<S: Sink> PendingList for (Arc<SubscriberAdapter<S>>, S::Batch) {
    fn add_items(&mut self, items: &ItemBatch) -> Option<Result<(), ApiError>> {
        let (adapter, batch) = self;
        adapter.with_sink(|sink| items.visit_items(|item| sink.on_list_item(batch, item)))
    }

    fn finish_list(self: Box<Self>, resource_version: ResourceVersion, sent_at: Instant) {
        let (adapter, batch) = *self;
        adapter.with_sink(|sink| sink.on_list_done(batch, resource_version, sent_at));
    }
}

impl<S: Sink> Subscriber for SubscriberAdapter<S> {
    fn source(&self) -> &WatchSource {
        &self.source
    }

    fn start_list(self: Arc<Self>, endpoint: &ResourceEndpoint) -> Box<dyn PendingList> {
        self.with_sink(|sink| sink.on_discovered(endpoint));
        Box::new((self, S::Batch::default()))
    }

    fn deliver_lines(
        &self,
        text: &[u8],
        delivered_version: ResourceVersion,
        last_version: &mut Option<ResourceVersion>,
    ) -> Result<(), ApiError> {
        let result = self.with_sink(|sink| {
            let mut events = Vec::new();
            let result = decode_watch_lines(text, &mut events);
            *last_version = events.last().map(|(version, _)| *version).or(*last_version);
            events.retain(|(version, _)| *version > delivered_version);
            sink.on_events(events);
            result
        });
        result.unwrap_or(Ok(()))
    }

    fn on_synced(&self, sent_at: Instant) {
        self.with_sink(|sink| sink.on_synced(sent_at));
    }

    fn on_error(&self, error: &ResourceError, sent_at: Instant) {
        self.with_sink(|sink| sink.on_error(error, sent_at));
    }

    fn on_crd_absent(&self, resource_version: ResourceVersion, sent_at: Instant) {
        match self.source {
            // Deleting a CRD deletes its objects, so this equals an empty list.
            WatchSource::All(_) | WatchSource::Named(..) => {
                self.with_sink(|it| {
                    it.on_list_done(S::Batch::default(), resource_version, sent_at)
                });
            }
            _ => self.on_error(&ResourceError::NotFound, sent_at),
        }
    }

    fn close(&self) {
        self.sink.lock().take();
    }
}
