//! Watches stored pods, to emit Events about their scaling and to count those that the webhook
//! missed.
//!
//! Admission cannot do this: a pod has no UID during mutation, may be a dry run and may still be
//! denied, and a missed pod caused no webhook call.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use k8s_openapi::api::core::v1;
use plimsoll_ledger::Uid;
use plimsoll_policy::objects::Pod;
use plimsoll_policy::overcommit::{PodScalingState, inspect_pod};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::event_recorder::{EventSubject, PendingEvent};
use plimsoll_runtime::informer::{Item, Sink, WatchEvent, WatchSource};
use plimsoll_runtime::{Name, ResourceVersion};

use crate::features::autoscaler::{CacheView, Watched};
use crate::features::overcommit::cache::Overcommit;
use crate::features::overcommit::counters::PodRecord;

/// Fills `Overcommit::pod_records` until it is dropped.
pub(crate) struct PodMonitor(pub Arc<Overcommit>);

impl Drop for PodMonitor {
    fn drop(&mut self) {
        *self.0.pod_records.lock() = None;
    }
}

pub(crate) fn build_source() -> WatchSource {
    WatchSource::All(ResourceEndpoint::for_type::<v1::Pod>())
}

fn get_pod_id(pod: &Pod) -> u64 {
    Uid::new(&pod.metadata.uid).to_short_hash()
}

impl PodMonitor {
    /// Returns the pod's class and scaling state.
    fn inspect_pod(&self, pod: &Pod) -> Option<(Name, PodScalingState)> {
        let (classes, namespace) = (self.0.get_classes(), &pod.metadata.namespace);
        let view = CacheView::new(&self.0.autoscalers, &classes.class_set);
        let selection = view.select_class(namespace, &pod.metadata.labels)?;
        let class = selection.class.as_ref()?.name().into();
        Some((class, inspect_pod(&selection, pod, &view.build_pod_context(namespace, pod))?))
    }

    /// Builds the pod's record. If `emits_events`, also emits Events for a new or resized pod.
    fn build_record(
        &self,
        pod: &Pod,
        previous: Option<PodRecord>,
        emits_events: bool,
    ) -> PodRecord {
        let size = PodRecord::compute_digest(pod.compute_size());
        let Some((class, scaling_state)) = self.inspect_pod(pod) else {
            return PodRecord { size, missed_by: None };
        };
        let is_missed = matches!(scaling_state, PodScalingState::Missed(_)) && !pod.has_finished();
        if emits_events && previous.is_none_or(|previous| previous.size != size) {
            self.emit_events(pod, scaling_state, previous.is_some());
        }
        PodRecord { size, missed_by: is_missed.then(|| PodRecord::compute_digest(class.as_str())) }
    }

    fn emit_events(&self, pod: &Pod, scaling_state: PodScalingState, is_resize: bool) {
        let metadata = &pod.metadata;
        let emit = |is_warning, reason, message| {
            let subject = EventSubject::for_type::<v1::Pod>([
                &metadata.namespace,
                &metadata.name,
                &metadata.uid,
            ]);
            let (events, event) =
                (&self.0.context.events, PendingEvent { subject, is_warning, reason, message });
            if is_warning {
                events.emit(event);
            } else {
                events.emit_routine(event);
            }
        };
        match scaling_state {
            PodScalingState::Scaled(message, _) if is_resize => {
                emit(false, "OvercommitAppliedOnResize", message)
            }
            PodScalingState::Scaled(message, warnings) => {
                emit(false, "OvercommitApplied", message);
                warnings
                    .into_iter()
                    .for_each(|message| emit(true, "OvercommitMisleadsAutoscaler", message));
            }
            PodScalingState::Missed(message) => emit(true, "OvercommitMissed", message),
            PodScalingState::Audited(message) => emit(false, "OvercommitAudited", message),
        }
    }
}

#[derive(Default)]
pub(crate) struct ListBatch {
    initial_records: HashMap<u64, PodRecord>,
    /// A relist updates the records in place, so that a failed relist does not repeat Events.
    relisted: Vec<u64>,
}

impl Sink for PodMonitor {
    type Object = Watched<Pod>;
    type Batch = ListBatch;

    fn on_list_item(&self, batch: &mut Self::Batch, item: Item<Watched<Pod>>) {
        let Item::Decoded(Watched(pod)) = item else { return };
        let (id, records) = (get_pod_id(&pod), &self.0.pod_records);
        // The initial list emits no Events, so a restart writes nothing.
        let previous = records.lock().as_ref().map(|records| records.get(&id).copied());
        let record = self.build_record(&pod, previous.flatten(), previous.is_some());
        let mut records = records.lock();
        batch.relisted.extend(records.as_ref().map(|_| id));
        records.as_mut().unwrap_or(&mut batch.initial_records).insert(id, record);
    }

    fn on_list_done(&self, batch: Self::Batch, _version: ResourceVersion, _sent_at: Instant) {
        let ListBatch { initial_records, mut relisted } = batch;
        relisted.sort_unstable();
        match &mut *self.0.pod_records.lock() {
            Some(records) => records.retain(|id, _| relisted.binary_search(id).is_ok()),
            unsynced => *unsynced = Some(initial_records),
        }
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<Watched<Pod>>)>) {
        let records = &self.0.pod_records;
        for (_, event) in events {
            match event {
                WatchEvent::Changed(Item::Decoded(Watched(pod))) => {
                    let id = get_pod_id(&pod);
                    let previous =
                        records.lock().as_ref().and_then(|records| records.get(&id).copied());
                    let has_same_size = |previous: PodRecord| {
                        previous.size == PodRecord::compute_digest(pod.compute_size())
                    };
                    if !previous.is_some_and(has_same_size) || pod.has_finished() {
                        let record = self.build_record(&pod, previous, true);
                        records.lock().get_or_insert_default().insert(id, record);
                    }
                }
                WatchEvent::Deleted(Item::Decoded(Watched(pod))) => {
                    records.lock().get_or_insert_default().remove(&get_pod_id(&pod));
                }
                _ => {}
            }
        }
    }
}
