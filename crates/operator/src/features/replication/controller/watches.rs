//! The watches of one replication's sources and copies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use plimsoll_api::InventoryEntry;
use plimsoll_policy::replication::ownership_metadata::{
    build_field_manager, build_owner_key, hash_managed_fields,
};
use plimsoll_policy::replication::{GroupVersionKind, ObjectKey, SourceWatch};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::{ApiClient, ListParams};
use plimsoll_runtime::informer::store::{self, Change, Projection, Store, build_object_key};

use super::impersonating_client::build_endpoint;
use super::limits::TenantLimits;
use super::resource_watch::{ResourceWatch, WatchNotifier};
use super::source_sink::SourceSink;
use super::worker_handle::WorkerHandle;
use crate::features::replication::cache::PartialObject;

/// Real objects are shared by one or two replications.
const MAX_FIELD_MANAGERS: usize = 64;

/// Has only the fields that replications own, so that a status update notifies no worker.
#[derive(PartialEq)]
struct ObservedObject {
    uid: String,
    /// The field manager of each replication that has applied the object, and a hash of its fields.
    field_hashes: Box<[(String, String)]>,
}

impl Projection for ObservedObject {
    type Object = PartialObject;

    fn key(object: &PartialObject) -> store::ObjectKey {
        build_object_key(&object.metadata)
    }

    fn project(PartialObject { metadata, .. }: PartialObject) -> Option<Self> {
        let field_hashes = hash_managed_fields(&metadata).take(MAX_FIELD_MANAGERS).collect();
        Some(Self { uid: metadata.uid?, field_hashes })
    }
}

/// How an inventory entry compares with the watched object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DriftState {
    /// The object has no healthy watch.
    Unknown,
    /// The object was deleted or recreated, or its owner label was removed.
    Missing,
    Drifted,
    InSync,
}

/// The kind of the copies, and their namespace unless one watch covers all namespaces.
type WatchKey = (GroupVersionKind, Name);

struct CopyWatch {
    watch: ResourceWatch,
    store: Store<ObservedObject>,
}

pub(super) struct ReplicationWatches {
    handle: Arc<WorkerHandle>,
    tenant_limits: Option<Arc<TenantLimits>>,
    /// Impersonates the replication's service account.
    client: ApiClient,
    field_manager: String,
    sources: BTreeMap<SourceWatch, ResourceWatch>,
    copies: BTreeMap<WatchKey, CopyWatch>,
}

impl ReplicationWatches {
    pub(super) fn new(
        handle: Arc<WorkerHandle>,
        client: ApiClient,
        tenant_limits: Option<Arc<TenantLimits>>,
    ) -> Self {
        let (field_manager, (sources, copies)) =
            (build_field_manager(&handle.id), Default::default());
        Self { handle, tenant_limits, client, field_manager, sources, copies }
    }

    pub(super) fn watch_source(
        &mut self,
        source: &SourceWatch,
        plural: &str,
        is_namespaced: bool,
    ) -> Result<(), String> {
        if self.sources.contains_key(source) {
            return Ok(());
        }
        let namespace = if is_namespaced { source.namespace.as_str() } else { "" };
        let selectors = match source.name.as_str() {
            "" => ListParams::default().labels(&source.format_label_selector()),
            name => ListParams::default().fields(&format!("metadata.name={name}")),
        };
        let request = (build_endpoint(&source.kind, plural, namespace), selectors);
        let notifier = WatchNotifier::new(self.handle.clone());
        let sink = SourceSink { kind: source.kind.clone(), notifier: notifier.clone() };
        let limits = self.tenant_limits.as_deref();
        let watch = ResourceWatch::start(&self.client, limits, request, sink, notifier)?;
        self.sources.insert(source.clone(), watch);
        Ok(())
    }

    pub(super) fn watch_copies(
        &mut self,
        kind: GroupVersionKind,
        plural: &str,
        namespace: &str,
    ) -> Result<(), String> {
        let watch_key = self.build_watch_key(kind.clone(), namespace);
        if self.copies.contains_key(&watch_key) {
            return Ok(());
        }
        let selectors = ListParams::default().labels(&build_owner_key(&self.handle.id));
        let request = (build_endpoint(&kind, plural, &watch_key.1), selectors);
        let (store, notifier) = (Store::default(), WatchNotifier::new(self.handle.clone()));
        let (handler_store, change_notifier) = (store.clone(), notifier.clone());
        let sink = store.sink(move |changes: &[Change<ObservedObject>]| {
            // The response to the worker's own apply needs no reconcile.
            if !handler_store.read().is_from_response() {
                let keys = changes.iter().map(|it| ObjectKey::new(&kind, &it.key.0, &it.key.1));
                change_notifier.report_change(|pending| pending.copies.extend(keys));
            }
        });
        let failure_notifier = notifier.clone();
        let sink = sink.on_failure(move || failure_notifier.report_failure());
        let limits = self.tenant_limits.as_deref();
        let watch = ResourceWatch::start(&self.client, limits, request, sink, notifier)?;
        self.copies.insert(watch_key, CopyWatch { watch, store });
        Ok(())
    }

    /// The service account of a TenantResource has permissions only in individual namespaces.
    fn get_watch_namespace<'a>(&self, namespace: &'a str) -> &'a str {
        if self.handle.id.is_global() { "" } else { namespace }
    }

    fn build_watch_key(&self, kind: GroupVersionKind, namespace: &str) -> WatchKey {
        (kind, self.get_watch_namespace(namespace).into())
    }

    fn iter(&self) -> impl Iterator<Item = &ResourceWatch> {
        self.sources.values().chain(self.copies.values().map(|it| &it.watch))
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut ResourceWatch> {
        self.sources.values_mut().chain(self.copies.values_mut().map(|it| &mut it.watch))
    }

    /// Waits for the requested lists, so that no change after a following read is missed.
    pub(super) async fn wait_for_lists(&mut self) {
        let lists = Vec::from_iter(self.iter_mut().map(ResourceWatch::wait_for_list));
        join_all(lists).await;
    }

    pub(super) fn retry_failed_watches(&mut self) {
        self.iter_mut().for_each(ResourceWatch::retry_if_failed);
    }

    pub(super) fn count_failed_watches(&self) -> usize {
        self.iter().filter(|watch| !watch.is_healthy()).count()
    }

    pub(super) fn describe_failures(&self) -> impl Iterator<Item = String> {
        self.iter().filter_map(ResourceWatch::describe_failure)
    }

    /// Stops the watches that neither `sources` nor `copies` need.
    pub(super) fn retain_watches<'a>(
        &mut self,
        sources: BTreeSet<&SourceWatch>,
        copies: impl Iterator<Item = &'a ObjectKey>,
    ) {
        let watch_keys: BTreeSet<_> = copies
            .map(|key| (key.group.as_str(), &key.kind, self.get_watch_namespace(&key.namespace)))
            .collect();
        self.sources.retain(|source, _| sources.contains(source));
        self.copies.retain(|(kind, namespace), _| {
            watch_keys.contains(&(kind.group(), &kind.kind, namespace.as_str()))
        });
    }

    fn find_copy_watch(&self, entry: &InventoryEntry) -> Option<&CopyWatch> {
        self.copies.get(&self.build_watch_key(entry.into(), &entry.namespace))
    }

    pub(super) fn get_drift_state(&self, entry: &InventoryEntry) -> DriftState {
        let Some(copy_watch) = self.find_copy_watch(entry).filter(|it| it.watch.is_healthy())
        else {
            return DriftState::Unknown;
        };
        let is_recorded = |(manager, hash): &(String, String)| {
            *manager == self.field_manager && *hash == entry.fields
        };
        let store = copy_watch.store.read();
        match store.get(&entry.namespace, &entry.name).filter(|it| it.uid == entry.uid) {
            None => DriftState::Missing,
            Some(observed) if observed.field_hashes.iter().any(is_recorded) => DriftState::InSync,
            Some(_) => DriftState::Drifted,
        }
    }

    /// Copies the UID and the field hash from `response` into `entry`, and caches the response.
    pub(super) fn record_apply_response(
        &self,
        entry: &mut InventoryEntry,
        response: PartialObject,
    ) {
        let own_hash =
            hash_managed_fields(&response.metadata).find(|it| it.0 == self.field_manager);
        entry.fields = own_hash.map(|(_, hash)| hash).unwrap_or_default();
        entry.uid = response.metadata.uid.clone().unwrap_or_default();
        if let Some(copy_watch) = self.find_copy_watch(entry) {
            copy_watch.store.upsert_from_response(response);
        }
    }
}
