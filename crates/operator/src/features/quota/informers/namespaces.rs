//! The sink of namespaces. The protocol cannot use the namespace cache instead: it needs the version
//! of every event and bookmark, and must apply a label change atomically with the recount.

use std::sync::Arc;
use std::time::Instant;

use plimsoll_ledger::{NAMESPACE_LABELS_RESOURCE, Namespace, ResourceVersion};
use plimsoll_policy::Labels;
use plimsoll_runtime::informer::{Item, Sink, WatchEvent};

use crate::features::quota::cache::{NamespaceObject, to_ledger_namespace};
use crate::features::quota::state::Quotas;

pub(crate) struct NamespaceSink(pub Arc<Quotas>);

impl Sink for NamespaceSink {
    type Object = NamespaceObject;
    type Batch = Vec<Namespace<Labels>>;

    fn on_list_item(&self, namespaces: &mut Self::Batch, item: Item<NamespaceObject>) {
        namespaces.extend(item.into_decoded().map(to_ledger_namespace));
    }

    fn on_list_done(&self, namespaces: Self::Batch, version: ResourceVersion, sent_at: Instant) {
        let sent_at = self.0.to_time(sent_at);
        self.0.update(|state, _| state.replica.on_namespaces_listed(sent_at, version, namespaces));
        self.0.invalidate_statuses();
    }

    fn on_synced(&self, sent_at: Instant) {
        let sent_at = self.0.to_time(sent_at);
        self.0.update(|state, _| {
            state.replica.on_watch_caught_up(sent_at, NAMESPACE_LABELS_RESOURCE)
        });
    }

    fn on_events(&self, events: Vec<(ResourceVersion, WatchEvent<NamespaceObject>)>) {
        let (settings, mut has_exempt_change) =
            (self.0.context.configuration.get_settings(), false);
        self.0.update(|state, now| {
            for (version, event) in events {
                match event {
                    WatchEvent::Changed(Item::Decoded(namespace)) => {
                        has_exempt_change |= settings.is_exempt(&namespace.metadata.name);
                        state.replica.on_namespace_changed(now, to_ledger_namespace(namespace));
                    }
                    WatchEvent::Deleted(Item::Decoded(namespace)) => {
                        has_exempt_change |= settings.is_exempt(&namespace.metadata.name);
                        state.replica.on_namespace_deleted(now, &namespace.metadata.name, version);
                    }
                    _ => state.replica.on_bookmark(now, NAMESPACE_LABELS_RESOURCE, version),
                }
            }
        });
        // A status names the exempt namespaces that its quota matches, and those change no usage.
        if has_exempt_change {
            self.0.invalidate_statuses();
        }
    }
}
