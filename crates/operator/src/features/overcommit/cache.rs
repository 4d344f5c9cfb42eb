//! The cache of OvercommitClasses, compiled with the overcommit settings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use kube::ResourceExt;
use parking_lot::{Mutex, RwLock};
use plimsoll_api::{
    CONFIGURATION_NAME, Mode, OvercommitClass, OvercommitClassStatus, PlimsollConfigurationSpec,
};
use plimsoll_policy::common::condition::{READY, is_true};
use plimsoll_policy::namespace_labels::PolicySelector;
use plimsoll_policy::overcommit::{Class, ClassSet, Settings};
use plimsoll_runtime::client::{ApiError, ResourceEndpoint, parse_resource_version};
use plimsoll_runtime::informer::store::{Change, ObjectKey, Projection, Store};
use plimsoll_runtime::informer::{ListPager, Sink, Versioned};
use plimsoll_runtime::{Name, ResourceVersion};
use tokio::sync::{Semaphore, watch};

use super::counters::{CallCounters, PodRecord};
use crate::context::Context;
use crate::features::autoscaler::{Autoscalers, OVERCOMMIT_CLASSES};
use crate::features::namespace_labels::PolicySelectors;
use crate::membership::VersionKey;
use crate::webhook_configuration::WebhookRegistration;

pub(super) const CLASSES_VERSION_KEY: VersionKey =
    VersionKey { annotation: "plimsoll.dev/seen-classes", index: 0 };
const MAX_CONCURRENT_LIVE_READS: usize = 4;
const PAGE_SIZE: usize = 500;

#[derive(PartialEq)]
pub(super) struct StoredClass {
    pub class: Arc<Class>,
    pub uid: String,
    pub generation: i64,
    pub version: ResourceVersion,
    pub status: Option<OvercommitClassStatus>,
}

impl StoredClass {
    pub(super) fn is_ready(&self) -> bool {
        let current = self.status.as_ref().filter(|it| it.observed_generation == self.generation);
        current.is_some_and(|status| is_true(&status.conditions, READY))
    }
}

impl Projection for StoredClass {
    type Object = OvercommitClass;

    fn key(object: &OvercommitClass) -> ObjectKey {
        (Name::default(), object.name_any().into())
    }

    fn project(object: OvercommitClass) -> Option<Self> {
        object.metadata.deletion_timestamp.is_none().then(|| Self {
            class: Arc::new(Class::compile(&object)),
            uid: object.uid().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or_default(),
            version: parse_resource_version(object.raw_resource_version()).unwrap_or_default(),
            status: object.status,
        })
    }
}

/// An immutable view of all classes, so that one request sees one state.
#[derive(Default)]
pub(crate) struct ClassSnapshot {
    pub class_set: Arc<ClassSet>,
    pub(super) has_synced: bool,
    /// Incremented when the classes or their settings change.
    pub(super) revision: u64,
    /// By class name. The empty name counts the calls that match no class.
    pub(super) call_counters: BTreeMap<Name, Arc<CallCounters>>,
}

impl PolicySelectors for Arc<ClassSnapshot> {
    fn list_namespace_selectors(&self, _mode: Mode) -> Vec<PolicySelector<'_>> {
        Vec::from_iter(PolicySelector::from_restrictions(&self.class_set, CONFIGURATION_NAME))
    }
}

pub(crate) struct Overcommit {
    pub(super) context: Arc<Context>,
    pub autoscalers: Arc<Autoscalers>,
    pub(super) store: Store<StoredClass>,
    classes: RwLock<Arc<ClassSnapshot>>,
    has_list_failed: AtomicBool,
    /// The highest resourceVersion of a class that the watch has delivered.
    observed_version: Mutex<ResourceVersion>,
    /// Signalled when a class, its status or the settings change.
    pub(super) changed: watch::Sender<()>,
    pub(super) registration: WebhookRegistration,
    /// Separate from the shared limit: any pod's label can cause these reads, and they must not
    /// starve quota admission, which fails closed.
    pub(super) live_read_permits: Semaphore,
    /// By a hash of the pod's UID. None unless this replica is the leader and has listed the pods.
    pub(super) pod_records: Mutex<Option<HashMap<u64, PodRecord>>>,
}

impl Overcommit {
    pub(crate) fn new(autoscalers: Arc<Autoscalers>) -> Self {
        Self {
            context: autoscalers.context.clone(),
            autoscalers,
            store: Store::default(),
            classes: RwLock::default(),
            has_list_failed: AtomicBool::new(false),
            observed_version: Mutex::default(),
            changed: watch::Sender::default(),
            registration: WebhookRegistration::default(),
            live_read_permits: Semaphore::new(MAX_CONCURRENT_LIVE_READS),
            pod_records: Mutex::default(),
        }
    }

    pub(crate) fn get_classes(&self) -> Arc<ClassSnapshot> {
        self.classes.read().clone()
    }

    pub(super) fn has_classes(&self) -> bool {
        !self.classes.read().class_set.is_empty()
    }

    pub(super) fn has_list_failed(&self) -> bool {
        self.has_list_failed.load(Relaxed)
    }

    /// Returns a resource without which no pod may be scaled. Ignoring a LimitRange could make a
    /// valid pod invalid.
    pub(super) fn find_unsynced_for_pods(&self) -> Option<&'static str> {
        self.autoscalers.find_syncing_for_pods().or_else(|| {
            if !self.classes.read().has_synced {
                return Some(OVERCOMMIT_CLASSES);
            }
            let has_limit_ranges = self.autoscalers.limit_ranges.read().has_synced();
            (self.has_classes() && !has_limit_ranges).then_some("limitranges")
        })
    }

    /// Lists the classes from the API server, and compiles them with the cached settings.
    pub(super) async fn fetch_classes(&self) -> Result<ClassSet, ApiError> {
        let mut pager = ListPager::new(&self.context.client, get_endpoint(), PAGE_SIZE);
        let mut classes = Vec::new();
        while let Some(batch) = pager.read_batch().await? {
            classes.extend(batch.into_iter().filter_map(StoredClass::project).map(|it| it.class));
        }
        Ok(ClassSet::new(classes, self.get_classes().class_set.settings().clone()))
    }

    pub(super) fn configure(&self, spec: &PlimsollConfigurationSpec) {
        if self.rebuild_snapshot(Some(Settings::compile(spec))) {
            self.context.notify_policies_changed();
            self.changed.send_replace(());
        }
    }

    /// Keeps the current settings if `settings` is None. Returns whether the snapshot changed.
    fn rebuild_snapshot(&self, settings: Option<Settings>) -> bool {
        let mut current = self.classes.write();
        let settings = settings.unwrap_or_else(|| current.class_set.settings().clone());
        let stored = self.store.read();
        let class_set = ClassSet::new(stored.iter().map(|(_, it)| it.class.clone()), settings);
        let (class_set, has_synced) = (Arc::new(class_set), stored.has_synced());
        if class_set == current.class_set && has_synced == current.has_synced {
            return false;
        }
        if has_synced {
            self.autoscalers.set_overcommit_classes(class_set.clone());
        }
        let names = class_set.classes().map(|class| class.name()).chain([""]);
        let call_counters = names.map(|name| {
            (name.into(), current.call_counters.get(name).cloned().unwrap_or_default())
        });
        *current = Arc::new(ClassSnapshot {
            call_counters: call_counters.collect(),
            class_set,
            has_synced,
            revision: current.revision + 1,
        });
        true
    }

    fn handle_changes(&self, changes: &[Change<StoredClass>]) {
        let has_changed = self.rebuild_snapshot(None);
        let versions = changes.iter().flat_map(|change| &change.new).map(|new| new.version);
        let mut observed = self.observed_version.lock();
        *observed = versions.fold(*observed, Ord::max);
        self.context.membership.observe_version(CLASSES_VERSION_KEY, *observed);
        // The signal also makes this replica publish the observed version in its Lease.
        if has_changed
            || changes.iter().any(|it| it.differs(|old, new| old.generation == new.generation))
        {
            self.context.notify_policies_changed();
        }
        self.changed.send_replace(());
    }

    /// Releases everything that waits for the first list, since the failure may be permanent.
    fn handle_list_failure(&self) {
        let classes = self.classes.read();
        if !classes.has_synced && !self.has_list_failed.swap(true, Relaxed) {
            self.autoscalers.set_overcommit_classes(classes.class_set.clone());
            self.context.notify_policies_changed();
        }
    }
}

pub(super) fn get_endpoint() -> ResourceEndpoint {
    ResourceEndpoint::for_type::<OvercommitClass>()
}

pub(super) fn build_sink(
    overcommit: &Arc<Overcommit>,
) -> impl Sink<Object = OvercommitClass> + use<> {
    let (for_changes, for_failures) = (overcommit.clone(), overcommit.clone());
    let sink = overcommit.store.sink(move |changes| for_changes.handle_changes(changes));
    sink.on_failure(move || for_failures.handle_list_failure())
}
