//! The health of one informer, and requests to relist it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, SemaphorePermit, watch};
use tracing::{info, warn};

use super::options::InformerOptions;
use super::source::WatchSource;
use crate::client::discovery::ResourceError;

/// Longer than a restart of the API server takes.
const STALL_GRACE_PERIOD: Duration = Duration::from_secs(10);
/// The API server is asked to close a watch this long after its last event. A clean close proves
/// that an idle watch still works.
const WATCH_TIMEOUT: Duration = Duration::from_secs(40);
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(WATCH_TIMEOUT.as_secs() + 5);

pub struct WatchHandle {
    name: String,
    pub(super) group_resource: String,
    pub(super) options: InformerOptions,
    health: Mutex<WatchHealth>,
    /// When the request of the last complete list was sent.
    last_list_sent_at: watch::Sender<Option<Instant>>,
    relist_requested: Notify,
    refresh_requested: Notify,
}

struct WatchHealth {
    last_activity_at: Instant,
    /// The time of the first of consecutive failures, and the latest error.
    failure: Option<(Instant, ResourceError)>,
    /// Since when open watches have delivered nothing. A list does not reset it, because a lagging
    /// cache is relisted repeatedly.
    idle_since: Option<Instant>,
}

impl WatchHealth {
    fn idle_duration(&self) -> Duration {
        self.idle_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn is_idle_timeout_exceeded(&self) -> bool {
        self.idle_duration() >= IDLE_TIMEOUT
    }
}

impl WatchHandle {
    pub(super) fn new(source: &WatchSource, options: InformerOptions) -> Self {
        let health =
            WatchHealth { last_activity_at: Instant::now(), failure: None, idle_since: None };
        Self {
            name: source.name(),
            group_resource: source.group_resource(),
            options,
            health: Mutex::new(health),
            last_list_sent_at: watch::Sender::new(None),
            relist_requested: Notify::new(),
            refresh_requested: Notify::new(),
        }
    }

    pub fn has_synced(&self) -> bool {
        self.last_list_sent_at.borrow().is_some()
    }

    pub fn is_failing(&self) -> bool {
        let health = self.health.lock();
        health.is_idle_timeout_exceeded() || health.failure.is_some()
    }

    pub fn get_error_message(&self) -> Option<String> {
        self.health.lock().failure.as_ref().map(|(_, error)| self.describe_error(error))
    }

    /// Like [`Self::get_error_message`], but `None` for a transient error.
    pub fn get_permanent_error(&self) -> Option<String> {
        match &self.health.lock().failure {
            None | Some((_, ResourceError::Transient(_))) => None,
            Some((_, error)) => Some(self.describe_error(error)),
        }
    }

    /// Returns why a watch without a permanent error has delivered nothing for too long.
    pub fn get_stall_reason(&self) -> Option<String> {
        let health = self.health.lock();
        match &health.failure {
            Some((since, ResourceError::Transient(message)))
                if since.elapsed() > STALL_GRACE_PERIOD =>
            {
                Some(message.clone())
            }
            _ => {
                health.is_idle_timeout_exceeded().then(|| "it is open, but delivers nothing".into())
            }
        }
    }

    /// The time since the last list, event or clean close of a watch.
    pub fn staleness(&self) -> Duration {
        self.health.lock().last_activity_at.elapsed()
    }

    pub fn request_relist(&self) {
        self.relist_requested.notify_one();
    }

    /// Requests confirmation that the watch is up to date, or else a relist.
    pub fn request_refresh(&self) {
        self.refresh_requested.notify_one();
    }

    /// Waits for a complete list whose request was sent at or after `since`.
    pub async fn wait_for_list_since(&self, since: Instant) {
        let _ = self.last_list_sent_at.subscribe().wait_for(|time| *time >= Some(since)).await;
    }

    pub(super) async fn wait_for_relist_request(&self) {
        self.relist_requested.notified().await;
    }

    pub(super) async fn wait_for_refresh_request(&self) {
        self.refresh_requested.notified().await;
    }

    pub(super) async fn acquire_buffer_permit(&self) -> Option<SemaphorePermit<'_>> {
        self.options.buffer_permits.as_ref()?.acquire().await.ok()
    }

    /// Returns `timeoutSeconds` for the next watch request.
    pub(super) fn compute_timeout_seconds(&self) -> u32 {
        let idle_seconds = self.health.lock().idle_duration().as_secs();
        WATCH_TIMEOUT.as_secs().saturating_sub(idle_seconds).max(1) as u32
    }

    pub(super) fn record_activity(&self) {
        let mut health = self.health.lock();
        health.last_activity_at = Instant::now();
        health.idle_since = Some(health.last_activity_at);
    }

    /// A transient failure stays recorded until a watch opens.
    pub(super) fn record_list(&self, sent_at: Instant) {
        let mut health = self.health.lock();
        health.last_activity_at = Instant::now();
        health.failure.take_if(|(_, error)| !matches!(error, ResourceError::Transient(_)));
        drop(health);
        self.last_list_sent_at.send_replace(Some(sent_at));
    }

    /// Counts as a list. It also counts as a failure, so that it is reported and retried.
    pub(super) fn record_crd_absence(&self, sent_at: Instant) {
        self.record_failure(ResourceError::NotFound);
        self.health.lock().last_activity_at = Instant::now();
        self.last_list_sent_at.send_replace(Some(sent_at));
    }

    pub(super) fn record_watch_opened(&self) {
        let mut health = self.health.lock();
        health.idle_since.get_or_insert_with(Instant::now);
        if health.failure.take().is_some() {
            info!(watch = self.name, "the watch has recovered");
        }
    }

    pub(super) fn record_failure(&self, error: ResourceError) {
        let mut health = self.health.lock();
        if health.failure.as_ref().is_none_or(|(_, previous)| *previous != error) {
            warn!(watch = self.name, "{}", self.describe_error(&error));
        }
        // Time without an open watch is not idle time.
        if !(health.is_idle_timeout_exceeded() && matches!(error, ResourceError::Transient(_))) {
            health.idle_since = None;
        }
        let since = health.failure.take().map_or_else(Instant::now, |(since, _)| since);
        health.failure = Some((since, error));
    }

    fn describe_error(&self, error: &ResourceError) -> String {
        (self.options.describe_error)(&self.group_resource, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_without_a_crd_is_synced_and_fresh() {
        let source = WatchSource::CustomResource("widgets.example.test");
        let handle = WatchHandle::new(&source, InformerOptions::default());
        let sent_at = Instant::now();
        handle.record_crd_absence(sent_at);
        assert!(handle.has_synced() && handle.health.lock().last_activity_at >= sent_at);
        assert_eq!((handle.is_failing(), handle.get_stall_reason()), (true, None));
    }
}
