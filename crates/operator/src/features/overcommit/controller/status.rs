//! Writes the status of an OvercommitClass.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_policy::common::condition::NotReadyReason;
use plimsoll_policy::overcommit::build_status;
use plimsoll_runtime::Name;
use plimsoll_runtime::controller::status_writer::{StatusUpdate, StatusWrite, StatusWriter};
use plimsoll_runtime::controller::work_queue::ReconcileResult;
use serde::de::IgnoredAny;

use crate::features::overcommit::cache::{
    self, CLASSES_VERSION_KEY, ClassSnapshot, Overcommit, StoredClass,
};
use crate::webhook_configuration::WebhookType;

/// How often a `Reconciling` status is recomputed, since peers send no event to this controller.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MIN_WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// How long `Reconciling` is not written. Most edits and restarts finish sooner.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct StatusReconciler {
    overcommit: Arc<Overcommit>,
    writer: StatusWriter,
}

impl StatusReconciler {
    pub(super) fn new(overcommit: Arc<Overcommit>) -> Self {
        let (client, message) =
            (overcommit.context.client.clone(), "failed to update OvercommitClass status");
        Self { overcommit, writer: StatusWriter::new(client, message, MIN_WRITE_INTERVAL) }
    }

    pub(super) async fn reconcile(&self, name: Name) -> ReconcileResult {
        let Some(stored) = self.overcommit.store.read().get("", &name).cloned() else {
            return ReconcileResult::done();
        };
        let (classes, current) = (self.overcommit.get_classes(), stored.status.as_ref());
        let reason = find_not_ready_reason(&self.overcommit, &classes, &stored);
        let is_reconciling = matches!(reason, Some(NotReadyReason::Reconciling(_)));
        let (class, now) = ((&*stored.class, stored.generation), Timestamp::now());
        let status = build_status(&classes.class_set, class, reason.as_ref(), current, now);
        let update = StatusUpdate::new(cache::get_endpoint(), &name, &stored.uid, &status, current)
            .with_grace_period(if is_reconciling { GRACE_PERIOD } else { Duration::ZERO });
        // The response is not cached, since its version would be published as observed before the
        // watch has delivered the other classes up to that version.
        match self.writer.write::<IgnoredAny, _>(update).await {
            StatusWrite::Unchanged | StatusWrite::Deferred(_) if is_reconciling => {
                ReconcileResult::requeue_after(POLL_INTERVAL)
            }
            write => self.writer.to_reconcile_result(&write),
        }
    }
}

pub(super) fn find_not_ready_reason(
    overcommit: &Overcommit,
    classes: &ClassSnapshot,
    stored: &StoredClass,
) -> Option<NotReadyReason> {
    let registration = overcommit.registration.get(WebhookType::Mutating).unwrap_or_default();
    let is_compiled = classes.class_set.classes().any(|compiled| *compiled == stored.class);
    let is_registered = is_compiled && registration.revision >= classes.revision;
    if let Some(reason) = registration.find_not_ready_reason(is_registered) {
        return Some(reason);
    }
    if let Some(resource) = overcommit.find_unsynced_for_pods() {
        return Some(NotReadyReason::Reconciling(format!("listing {resource}")));
    }
    // Only Events need the pods, so a Ready class stays Ready while a new leader lists them.
    if stored.is_ready() {
        return None;
    }
    if overcommit.pod_records.lock().is_none() {
        return Some(NotReadyReason::Reconciling("listing pods".into()));
    }
    let required = [(CLASSES_VERSION_KEY, stored.version)];
    let lagging = overcommit.context.membership.find_lagging_replicas(&required)?;
    Some(NotReadyReason::Reconciling(format!("waiting for {lagging}")))
}
