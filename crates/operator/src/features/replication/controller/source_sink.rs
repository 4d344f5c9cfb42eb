//! Reports changes of a replication's sources. It caches nothing for each object, since many watches
//! may select the same objects.

use std::sync::Arc;
use std::time::Instant;

use plimsoll_policy::replication::{GroupVersionKind, ObjectKey};
use plimsoll_runtime::ResourceVersion;
use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::informer::{Item, MetadataObject, Sink, WatchEvent};

use super::resource_watch::WatchNotifier;

/// With more changed sources than this, the worker renders every target.
const MAX_PENDING_CHANGES: usize = 1000;

pub(super) struct SourceSink {
    pub kind: GroupVersionKind,
    pub notifier: Arc<WatchNotifier>,
}

impl Sink for SourceSink {
    type Object = MetadataObject;
    type Batch = ();

    fn on_list_item(&self, (): &mut (), _item: Item<MetadataObject>) {}

    fn on_list_done(&self, (): (), _resource_version: ResourceVersion, _sent_at: Instant) {
        self.notifier.report_change(|pending| pending.has_unknown_source_changes = true);
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<MetadataObject>)>) {
        let keys = events.into_iter().filter_map(|(_, event)| {
            let (WatchEvent::Changed(item) | WatchEvent::Deleted(item)) = event else {
                return None;
            };
            let (Item::Decoded(MetadataObject { metadata }) | Item::Undecodable(metadata)) = item;
            Some(ObjectKey::new(&self.kind, &metadata.namespace, &metadata.name))
        });
        let keys: Vec<_> = keys.collect();
        if !keys.is_empty() {
            self.notifier.report_change(|pending| {
                pending.sources.extend(keys);
                if pending.sources.len() > MAX_PENDING_CHANGES {
                    pending.sources.clear();
                    pending.has_unknown_source_changes = true;
                }
            });
        }
    }

    fn on_error(&self, error: &ResourceError, _sent_at: Instant) {
        // Deleting a CRD deletes its objects.
        if *error == ResourceError::NotFound && !self.notifier.has_failed() {
            self.notifier.report_change(|pending| pending.has_unknown_source_changes = true);
        }
        self.notifier.report_failure();
    }
}
