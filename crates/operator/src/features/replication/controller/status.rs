//! Writes the status and the Events of a replication.

use std::time::Duration;

use jiff::Timestamp;
use plimsoll_api::{GROUP, ReplicationStatus, VERSION};
use plimsoll_policy::common::condition::{READY, is_true};
use plimsoll_policy::replication::status::{StatusInput, list_transition_events};
use plimsoll_policy::replication::{Id, Replication};
use plimsoll_runtime::client::ApiClient;
use plimsoll_runtime::controller::status_writer::{StatusUpdate, StatusWrite, StatusWriter};
use plimsoll_runtime::event_recorder::{EventSubject, PendingEvent};

use super::context::ReplicationContext;
use crate::features::replication::cache::build_replication_endpoint;

const MIN_WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// The time that the webhook configuration gets to cover a new resource before `NotGuarded` is written.
const GUARD_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// The API server decodes and validates the whole spec for a status write, which takes over a second
/// of CPU time at the size limit. A retry after a short timeout would only add to that load.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn create_status_writer(client: &ApiClient) -> StatusWriter {
    let client = client.clone().with_request_timeout(WRITE_TIMEOUT);
    StatusWriter::new(client, "failed to update the status of a replication", MIN_WRITE_INTERVAL)
}

pub(super) struct DesiredStatus {
    status: ReplicationStatus,
    pub is_unchanged: bool,
    grace_period: Duration,
}

impl DesiredStatus {
    pub(super) fn new(replication: &Replication, input: &StatusInput) -> Self {
        let status = input.build_status(replication, Timestamp::now());
        let grace_period = if input.awaits_webhook { GUARD_GRACE_PERIOD } else { Duration::ZERO };
        Self { is_unchanged: replication.status.matches(&status), status, grace_period }
    }

    pub(super) fn is_ready(&self) -> bool {
        is_true(&self.status.conditions, READY)
    }

    pub(super) async fn write(
        &self,
        context: &ReplicationContext,
        replication: &Replication,
    ) -> StatusWrite<()> {
        let Replication { id, uid, .. } = replication;
        let endpoint = build_replication_endpoint(id);
        let update =
            StatusUpdate::with_comparison(endpoint, &id.name, uid, &self.status, self.is_unchanged);
        let write = context.status_writer.write(update.with_grace_period(self.grace_period)).await;
        write.map(|response| {
            context.get_store(id).upsert_from_response(response);
            for event in list_transition_events(&replication.status, &self.status) {
                emit_event(context, id, uid, event);
            }
        })
    }
}

pub(super) fn emit_event(
    context: &ReplicationContext,
    id: &Id,
    uid: &str,
    (is_warning, reason, message): (bool, &'static str, String),
) {
    let identity = [&id.namespace, &id.name, uid];
    let subject = EventSubject::new(&format!("{GROUP}/{VERSION}"), id.kind(), identity);
    let event = PendingEvent { subject, is_warning, reason, message };
    // The Events of teams must not displace those of the platform.
    let recorder = &context.replications.context.events;
    if id.is_global() {
        recorder.emit(event);
    } else {
        recorder.emit_routine(event);
    }
}
