//! Writes Kubernetes Events in the background, at a bounded rate.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use serde::de::IgnoredAny;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep_until};

use crate::client::{ApiClient, ResourceEndpoint};
use crate::throttled_log::log_failure;

const MAX_MESSAGE_BYTES: usize = 1024;

/// The object that an Event is about.
pub struct EventSubject(ObjectReference);

impl EventSubject {
    /// `namespace` is empty for a cluster-scoped object.
    pub fn new(api_version: &str, kind: &str, [namespace, name, uid]: [&str; 3]) -> Self {
        let [api_version, kind, namespace, name, uid] =
            [api_version, kind, namespace, name, uid].map(|field| Some(field.into()));
        Self(ObjectReference { api_version, kind, namespace, name, uid, ..Default::default() })
    }

    /// `identity` is the namespace, the name and the UID.
    pub fn for_type<K: kube::Resource<DynamicType = ()>>(identity: [&str; 3]) -> Self {
        Self::new(&K::api_version(&()), &K::kind(&()), identity)
    }

    /// The Events of cluster-scoped objects are stored in `default`.
    fn event_namespace(&self) -> &str {
        self.0.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or("default")
    }
}

pub struct PendingEvent {
    pub subject: EventSubject,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl PendingEvent {
    /// Returns the prefix of `message` that fits in an Event's `note`.
    pub fn truncate_message(message: &str) -> &str {
        &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]
    }

    fn into_event(self, instance: &str) -> Event {
        Event {
            metadata: ObjectMeta { generate_name: Some("plimsoll-".into()), ..Default::default() },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(if self.is_warning { "Warning" } else { "Normal" }.into()),
            action: Some(self.reason.into()),
            reason: Some(self.reason.into()),
            note: Some(Self::truncate_message(&self.message).into()),
            regarding: Some(self.subject.0),
            reporting_controller: Some("plimsoll.dev/operator".into()),
            reporting_instance: Some(instance.into()),
            ..Event::default()
        }
    }
}

/// A bounded queue with a token bucket. Events that do not fit are dropped, since status and
/// metrics hold the same information.
struct EventQueue {
    sender: mpsc::Sender<PendingEvent>,
    receiver: Mutex<mpsc::Receiver<PendingEvent>>,
    burst: u32,
    interval: Duration,
}

impl EventQueue {
    fn new(capacity: usize, burst: u32, events_per_second: u32) -> Self {
        let (sender, receiver) = mpsc::channel(capacity);
        let interval = Duration::from_secs(1) / events_per_second;
        Self { sender, receiver: Mutex::new(receiver), burst, interval }
    }

    async fn write_events(&self, client: &ApiClient, instance: &str) {
        let mut receiver = self.receiver.lock().await;
        let mut bucket_full_at = Instant::now();
        while let Some(pending) = receiver.recv().await {
            bucket_full_at = bucket_full_at.max(Instant::now()) + self.interval;
            let token_available_at = bucket_full_at.checked_sub(self.interval * self.burst);
            sleep_until(token_available_at.unwrap_or(bucket_full_at)).await;
            let namespace = pending.subject.event_namespace();
            let endpoint = ResourceEndpoint::for_type::<Event>().in_namespace(namespace);
            let event = pending.into_event(instance);
            if let Err(error) = client.create_as::<IgnoredAny>(&endpoint, &event).await
                && !(error.is_not_found() || error.is_namespace_terminating())
            {
                log_failure("failed to create an Event", &error);
            }
        }
    }
}

pub struct EventRecorder {
    priority_queue: EventQueue,
    routine_queue: EventQueue,
}

impl Default for EventRecorder {
    fn default() -> Self {
        // The rates are low because an Event costs the API server about as much as a pod.
        Self {
            priority_queue: EventQueue::new(256, 50, 5),
            routine_queue: EventQueue::new(64, 5, 3),
        }
    }
}

impl EventRecorder {
    /// Never blocks. Returns false if the queue is full and `event` was dropped.
    pub fn emit(&self, event: PendingEvent) -> bool {
        self.priority_queue.sender.try_send(event).is_ok()
    }

    /// For Events that any pod or user can cause. They have a separate queue and rate limit.
    pub fn emit_routine(&self, event: PendingEvent) -> bool {
        self.routine_queue.sender.try_send(event).is_ok()
    }

    /// Writes the queued Events with `instance` as their `reportingInstance`. Never returns.
    pub async fn run(&self, client: &ApiClient, instance: &str) {
        tokio::join!(
            self.priority_queue.write_events(client, instance),
            self.routine_queue.write_events(client, instance),
        );
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;

    fn build_pending_event(message: String) -> PendingEvent {
        let subject = EventSubject::for_type::<Node>(["", "node-1", "1"]);
        PendingEvent { subject, is_warning: false, reason: "Test", message }
    }

    #[test]
    fn routine_events_do_not_fill_the_priority_queue() {
        let (recorder, build) = (EventRecorder::default(), || build_pending_event(String::new()));
        assert_eq!((0..1000).filter(|_| recorder.emit_routine(build())).count(), 64);
        assert_eq!((0..1000).filter(|_| recorder.emit(build())).count(), 256);
    }

    #[test]
    fn a_long_message_is_truncated_at_a_character_boundary() {
        let event = build_pending_event("€".repeat(1000)).into_event("replica");
        assert_eq!(event.note, Some("€".repeat(MAX_MESSAGE_BYTES / 3)));
    }
}
