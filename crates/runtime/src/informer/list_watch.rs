//! One list, and the watch that follows it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use kube::core::params::WatchParams;
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::health::{IDLE_TIMEOUT, WatchHandle};
use super::list_parser::ItemBatch;
use super::list_reader::{LARGE_BATCH_BYTES, ListReader};
use super::list_response::{SMALL_BATCH_BYTES, visit_list};
use super::subscriber::{PendingList, Subscriber};
use crate::client::discovery::ResourceError;
use crate::client::{ApiClient, ApiError, ListParams, ResourceEndpoint, parse_resource_version};
use crate::{ResourceVersion, backoff};

/// The buffer capacity that a watch keeps between events.
const IDLE_BUFFER_BYTES: usize = 256 << 10;

pub(super) struct ListWatch<'a> {
    client: &'a ApiClient,
    handle: &'a WatchHandle,
    /// Each with the version up to which it skips the events of a rewound watch.
    subscribers: Vec<(Arc<dyn Subscriber>, ResourceVersion)>,
    /// Subscribers that cannot use the resource, for example because it is cluster-scoped.
    unsupported_subscribers: Vec<(Arc<dyn Subscriber>, ResourceError)>,
    selectors: ListParams,
}

impl<'a> ListWatch<'a> {
    pub(super) fn new(
        client: &'a ApiClient,
        handle: &'a WatchHandle,
        subscribers: Vec<Arc<dyn Subscriber>>,
    ) -> Self {
        // Sources that share an informer have the same selectors.
        let selectors = subscribers.first().map(|it| it.source().build_selectors());
        Self {
            client,
            handle,
            subscribers: subscribers.into_iter().map(|it| (it, 0)).collect(),
            unsupported_subscribers: Vec::new(),
            selectors: selectors.unwrap_or_default(),
        }
    }

    pub(super) fn iter_subscribers(&self) -> impl Iterator<Item = &Arc<dyn Subscriber>> {
        self.subscribers.iter().map(|(subscriber, _)| subscriber)
    }

    pub(super) fn has_subscriber(&self, subscriber: &Arc<dyn Subscriber>) -> bool {
        let unsupported = self.unsupported_subscribers.iter().map(|(subscriber, _)| subscriber);
        self.iter_subscribers().chain(unsupported).any(|other| Arc::ptr_eq(other, subscriber))
    }

    pub(super) fn record_delivered_version(&mut self, resource_version: ResourceVersion) {
        for (_, delivered_version) in &mut self.subscribers {
            *delivered_version = resource_version.max(*delivered_version);
        }
    }

    /// Takes the subscribers of `other`, and removes those that are not in `current`.
    pub(super) fn merge_subscribers(&mut self, other: Self, current: &[Arc<dyn Subscriber>]) {
        self.subscribers.extend(other.subscribers);
        self.unsupported_subscribers.extend(other.unsupported_subscribers);
        self.subscribers.retain(|(it, _)| current.iter().any(|other| Arc::ptr_eq(it, other)));
    }

    /// The endpoint has full objects if any subscriber needs them. `None` if there is no subscriber.
    async fn select_endpoint(&mut self) -> Result<Option<ResourceEndpoint>, ResourceError> {
        let (mut endpoints, mut unsupported) = (Vec::new(), Vec::new());
        for (subscriber, _) in &self.subscribers {
            match subscriber.source().resolve_endpoint(self.client).await {
                Err(error @ ResourceError::Unsupported(_)) => {
                    unsupported.push((subscriber.clone(), error));
                }
                result => endpoints.push(result?),
            }
        }
        let Some(endpoint) = endpoints.into_iter().min_by_key(|it| it.is_metadata_only) else {
            return unsupported.pop().map_or(Ok(None), |(_, error)| Err(error));
        };
        self.subscribers
            .retain(|(it, _)| !unsupported.iter().any(|(other, _)| Arc::ptr_eq(it, other)));
        self.unsupported_subscribers = unsupported;
        Ok(Some(endpoint))
    }

    fn notify_unsupported_subscribers(&self, sent_at: Instant) {
        for (subscriber, error) in &self.unsupported_subscribers {
            subscriber.on_error(error, sent_at);
        }
    }

    /// The request has no resource version, so the list is consistent. Returns `None` if every
    /// subscriber has been closed.
    pub(super) async fn run_list(
        &mut self,
        sent_at: Instant,
    ) -> Result<Option<(ResourceEndpoint, ResourceVersion)>, ResourceError> {
        let Some(endpoint) = self.select_endpoint().await? else { return Ok(None) };
        self.notify_unsupported_subscribers(sent_at);
        let mut lists =
            Vec::from_iter(self.iter_subscribers().map(|it| it.clone().start_list(&endpoint)));
        let _permit = self.handle.acquire_buffer_permit().await;
        // Impersonating clients can have thousands of informers, so their buffers are small.
        let batch_bytes =
            if self.client.is_impersonating() { SMALL_BATCH_BYTES } else { LARGE_BATCH_BYTES };
        let mut reader =
            ListReader::new(self.client, &endpoint, self.selectors.clone(), batch_bytes);
        let (mut items, mut list_version) = reader.read_batch().await?;
        loop {
            if let Some(list_version) = list_version {
                let version = parse_resource_version(&list_version)
                    .ok_or(ResourceError::Unsupported("its resource versions have no order"))?;
                add_items(lists, &items)?
                    .into_iter()
                    .for_each(|it| it.finish_list(version, sent_at));
                return Ok(Some((endpoint, version)));
            }
            // The next batch is received while this one is decoded.
            let decode_task = spawn_blocking(move || add_items(lists, &items));
            (items, list_version) = reader.read_batch().await?;
            lists = decode_task.await.map_err(ApiError::from_transport_error)??;
            if lists.is_empty() {
                return Ok(None);
            }
        }
    }

    /// Waits until the watch reaches the resource's latest version. Returns false if the watch makes
    /// no progress for `sync_timeout`, in which case only a relist can confirm freshness.
    ///
    /// A consistent list of one object returns the latest version. The watch of a busy resource,
    /// whose relist would be slow, reaches that version quickly. That of an idle one does not.
    pub(super) async fn confirm_freshness(
        &self,
        endpoint: &ResourceEndpoint,
        watch_version: &watch::Sender<ResourceVersion>,
        sync_timeout: Duration,
    ) -> bool {
        let (mut version_updates, sent_at) = (watch_version.subscribe(), Instant::now());
        let Some(latest_version) = self.fetch_latest_version(endpoint).await else { return false };
        while *version_updates.borrow_and_update() < latest_version {
            if timeout(sync_timeout, version_updates.changed()).await.is_err() {
                return false;
            }
        }
        self.iter_subscribers().for_each(|subscriber| subscriber.on_synced(sent_at));
        self.notify_unsupported_subscribers(sent_at);
        true
    }

    async fn fetch_latest_version(&self, endpoint: &ResourceEndpoint) -> Option<ResourceVersion> {
        let (endpoint, params) = (endpoint.clone().metadata_only(), ListParams::default().limit(1));
        let page = visit_list::<IgnoredAny>(self.client, &endpoint, &params, drop).await.ok()?;
        parse_resource_version(&page.resource_version)
    }

    /// Reopens the watch until it cannot be resumed from `watch_version`.
    pub(super) async fn watch_until_relist(
        &self,
        endpoint: &ResourceEndpoint,
        watch_version: &watch::Sender<ResourceVersion>,
    ) {
        let mut backoff = backoff::WATCH.start();
        loop {
            let opened_at = Instant::now();
            match self.stream_events(endpoint, watch_version).await {
                Ok(()) if opened_at.elapsed() > backoff::WATCH.max_delay => {
                    backoff.reset();
                    continue;
                }
                Ok(()) => {}
                Err(error) if error.code() == Some(410) => return,
                Err(error) => {
                    let is_resumable = error.is_resumable();
                    self.handle.record_failure(error.into());
                    if !is_resumable {
                        return;
                    }
                }
            }
            backoff.wait().await;
        }
    }

    async fn stream_events(
        &self,
        endpoint: &ResourceEndpoint,
        watch_version: &watch::Sender<ResourceVersion>,
    ) -> Result<(), ApiError> {
        let params = WatchParams {
            label_selector: self.selectors.label_selector.clone(),
            field_selector: self.selectors.field_selector.clone(),
            timeout: Some(self.handle.compute_timeout_seconds()),
            ..WatchParams::default()
        };
        let start_version = *watch_version.borrow();
        let mut body = self.client.open_watch(endpoint, &params, start_version).await?;
        self.handle.record_watch_opened();
        let (mut buffer, mut large_event_permit) = (Vec::new(), None);
        let idle_capacity = if self.client.is_impersonating() { 0 } else { IDLE_BUFFER_BYTES };
        loop {
            if buffer.len() <= SMALL_BATCH_BYTES {
                large_event_permit = None;
            } else if large_event_permit.is_none() {
                large_event_permit = self.handle.acquire_buffer_permit().await;
            }
            let frame = timeout(IDLE_TIMEOUT, body.frame()).await.map_err(|_| ApiError::Timeout)?;
            let Some(frame) = frame.transpose().map_err(ApiError::from_transport_error)? else {
                self.handle.record_activity();
                return Ok(());
            };
            let Ok(chunk) = frame.into_data() else { continue };
            let end = memchr::memrchr(b'\n', &chunk).map(|index| buffer.len() + index + 1);
            buffer.extend_from_slice(&chunk);
            let Some(end) = end else { continue };
            // Every subscriber gets the events that precede an error, so that a resumed watch
            // repeats none.
            let (lines, mut last_version, mut result) = (&buffer[..end], None, Ok(()));
            for (subscriber, version) in &self.subscribers {
                result = result.and(subscriber.deliver_lines(lines, *version, &mut last_version));
            }
            if let Some(last_version) = last_version {
                watch_version.send_replace(last_version);
            }
            result?;
            self.handle.record_activity();
            buffer.drain(..end);
            buffer.shrink_to(idle_capacity);
        }
    }
}

/// Returns the lists whose subscribers are still open.
fn add_items(
    lists: Vec<Box<dyn PendingList>>,
    items: &ItemBatch,
) -> Result<Vec<Box<dyn PendingList>>, ApiError> {
    lists.into_iter().filter_map(|mut list| Some(list.add_items(items)?.map(|()| list))).collect()
}
