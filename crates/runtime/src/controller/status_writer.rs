//! Writes the status of an object only when it has changed, at a limited rate for each object.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::work_queue::ReconcileResult;
use crate::Name;
use crate::client::{ApiClient, ApiError, Precondition, ResourceEndpoint};
use crate::throttled_log::log_object_failure;

/// The history of an object without updates for this long is dropped. It must exceed every grace
/// period and minimum interval.
const HISTORY_TTL: Duration = Duration::from_secs(300);

pub struct StatusUpdate<'a, S> {
    endpoint: ResourceEndpoint,
    name: &'a str,
    uid: &'a str,
    desired: &'a S,
    is_unchanged: bool,
    resource_version: Option<&'a str>,
    grace_period: Duration,
    min_interval: Option<Duration>,
}

impl<'a, S> StatusUpdate<'a, S> {
    pub fn new(
        endpoint: ResourceEndpoint,
        name: &'a str,
        uid: &'a str,
        desired: &'a S,
        current: Option<&S>,
    ) -> Self
    where
        S: PartialEq,
    {
        Self::with_comparison(endpoint, name, uid, desired, current == Some(desired))
    }

    /// For a caller that caches only a digest of the stored status.
    pub fn with_comparison(
        endpoint: ResourceEndpoint,
        name: &'a str,
        uid: &'a str,
        desired: &'a S,
        is_unchanged: bool,
    ) -> Self {
        let (resource_version, grace_period, min_interval) = Default::default();
        Self {
            endpoint,
            name,
            uid,
            desired,
            is_unchanged,
            resource_version,
            grace_period,
            min_interval,
        }
    }

    /// Marks the status as transient. It is written only once the object's updates have been
    /// transient for `grace_period`, so that a short reconcile costs one write instead of two.
    pub fn with_grace_period(self, grace_period: Duration) -> Self {
        Self { grace_period, ..self }
    }

    /// Overrides the writer's minimum interval for this update.
    pub fn with_min_interval(self, min_interval: Duration) -> Self {
        Self { min_interval: Some(min_interval), ..self }
    }

    /// Makes the write a compare-and-swap. By default only the UID must match.
    pub fn with_resource_version(self, resource_version: &'a str) -> Self {
        Self { resource_version: Some(resource_version), ..self }
    }
}

#[derive(Debug)]
#[must_use]
pub enum StatusWrite<T> {
    Unchanged,
    /// The caller must repeat the update after this delay.
    Deferred(Duration),
    /// Holds the stored object.
    Written(T),
    NotFound,
    /// The error has been logged, unless it is a conflict.
    Failed(ApiError),
}

impl<T> StatusWrite<T> {
    pub fn map<U>(self, convert_response: impl FnOnce(T) -> U) -> StatusWrite<U> {
        match self {
            Self::Unchanged => StatusWrite::Unchanged,
            Self::Deferred(delay) => StatusWrite::Deferred(delay),
            Self::Written(response) => StatusWrite::Written(convert_response(response)),
            Self::NotFound => StatusWrite::NotFound,
            Self::Failed(error) => StatusWrite::Failed(error),
        }
    }
}

struct ObjectHistory {
    updated_at: Instant,
    /// The end of the last write, whether or not it succeeded.
    written_at: Option<Instant>,
    transient_since: Option<Instant>,
}

struct RateLimiter {
    histories_by_uid: BTreeMap<Name, ObjectHistory>,
    pruned_at: Instant,
}

impl RateLimiter {
    fn new(now: Instant) -> Self {
        Self { histories_by_uid: BTreeMap::new(), pruned_at: now }
    }

    /// Records an update of the object `uid`, and returns the time until it may be written.
    fn record_update(
        &mut self,
        uid: &str,
        min_interval: Duration,
        grace_period: Duration,
        now: Instant,
    ) -> Duration {
        if now >= self.pruned_at + HISTORY_TTL {
            self.histories_by_uid.retain(|_, history| now < history.updated_at + HISTORY_TTL);
            self.pruned_at = now;
        }
        let empty = ObjectHistory { updated_at: now, written_at: None, transient_since: None };
        let history = self.histories_by_uid.entry(uid.into()).or_insert(empty);
        history.updated_at = now;
        history.transient_since =
            (!grace_period.is_zero()).then(|| history.transient_since.unwrap_or(now));
        let interval_end = history.written_at.map(|time| time + min_interval);
        let grace_end = history.transient_since.map(|time| time + grace_period);
        interval_end.max(grace_end).unwrap_or(now).saturating_duration_since(now)
    }

    fn record_write(&mut self, uid: &str, now: Instant) {
        if let Some(history) = self.histories_by_uid.get_mut(uid) {
            history.written_at = Some(now);
        }
    }
}

pub struct StatusWriter {
    client: ApiClient,
    failure_message: &'static str,
    min_interval: Duration,
    rate_limiter: Mutex<RateLimiter>,
}

impl StatusWriter {
    /// `min_interval` is the time from the end of one write of an object to the start of the next.
    pub fn new(client: ApiClient, failure_message: &'static str, min_interval: Duration) -> Self {
        let rate_limiter = Mutex::new(RateLimiter::new(Instant::now()));
        Self { client, failure_message, min_interval, rate_limiter }
    }

    /// Never sleeps. Calls for one object must not overlap, which a work queue guarantees.
    pub async fn write<T: DeserializeOwned, S: Serialize>(
        &self,
        update: StatusUpdate<'_, S>,
    ) -> StatusWrite<T> {
        let StatusUpdate { endpoint, name, uid, desired, grace_period, .. } = update;
        let min_interval = update.min_interval.unwrap_or(self.min_interval);
        let delay =
            self.rate_limiter.lock().record_update(uid, min_interval, grace_period, Instant::now());
        if update.is_unchanged {
            return StatusWrite::Unchanged;
        }
        if !delay.is_zero() {
            return StatusWrite::Deferred(delay);
        }
        let precondition =
            update.resource_version.map_or(Precondition::Uid(uid), Precondition::ResourceVersion);
        let result = self.client.replace_status_if(&endpoint, name, precondition, desired).await;
        self.rate_limiter.lock().record_write(uid, Instant::now());
        match result {
            Ok(object) => StatusWrite::Written(object),
            Err(error) if error.is_not_found() => StatusWrite::NotFound,
            Err(error) => {
                if !error.is_conflict() {
                    let object = format!("{}/{name}", endpoint.display_name());
                    log_object_failure(self.failure_message, Some(&object), &error);
                }
                StatusWrite::Failed(error)
            }
        }
    }

    /// After a write, the cooldown avoids computing a status that could not be written yet.
    pub fn to_reconcile_result<T>(&self, write: &StatusWrite<T>) -> ReconcileResult {
        match write {
            StatusWrite::Unchanged | StatusWrite::NotFound => ReconcileResult::done(),
            StatusWrite::Deferred(delay) => ReconcileResult::requeue_after(*delay),
            StatusWrite::Written(_) => ReconcileResult::done().with_cooldown(self.min_interval),
            StatusWrite::Failed(_) => ReconcileResult::retry().with_cooldown(self.min_interval),
        }
    }
}
