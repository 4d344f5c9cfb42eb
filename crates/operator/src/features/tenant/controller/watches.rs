//! Runs the Tenant controller's watches, and passes each change to its event handler.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use k8s_openapi::api::rbac::v1::ClusterRole;
use plimsoll_policy::tenant::{ClassKind, ManagedKind, MetadataTarget, WorkloadKind};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::{InformerSet, InformerStarter, Subscription, WatchSource};

use super::state::{Operation, TenantController};
use super::stores::StoredNamespace;
use super::{event_handler, metadata_propagation};
use crate::features::tenant::cache::snapshot::TenantSnapshot;
use crate::features::tenant::rbac::OWNER_ROLES;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RequiredWatch {
    Namespaces,
    ManagedObjects(ManagedKind),
    /// An index into [`OWNER_ROLES`].
    OwnerRole(usize),
    PropagatedMetadata(MetadataTarget, WorkloadKind),
}

struct Supervisor<'a> {
    controller: &'a Arc<TenantController>,
    informers: InformerSet<RequiredWatch>,
    /// The last snapshot whose changes were enqueued.
    snapshot: Arc<TenantSnapshot>,
    /// The targets whose watches had all synced at the last update.
    synced_targets: BTreeSet<MetadataTarget>,
}

pub(super) async fn run(controller: &Arc<TenantController>) {
    let cache = &controller.cache;
    let mut supervisor = Supervisor {
        controller,
        informers: InformerSet::new(cache.context.informers.clone()),
        snapshot: Arc::default(),
        synced_targets: BTreeSet::new(),
    };
    let mut watch_states = supervisor.informers.subscribe();
    let (mut snapshots, mut registration) =
        (cache.snapshot.subscribe(), cache.registration.subscribe());
    let mut class_changes = cache.class_changes.subscribe();
    let mut class_counts = *class_changes.borrow();
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        if let Some(snapshot) = snapshot {
            supervisor.update(snapshot);
        }
        tokio::select! {
            _ = snapshots.changed() => {}
            _ = watch_states.changed() => {}
            () = controller.required_watches_changed.notified() => {}
            _ = registration.changed() => {
                event_handler::handle_registration_change(controller, &supervisor.snapshot);
            }
            _ = class_changes.changed() => {
                let old = std::mem::replace(&mut class_counts, *class_changes.borrow_and_update());
                let has_changed = |kind: &ClassKind| old[*kind as usize] != class_counts[*kind as usize];
                for kind in ClassKind::ALL.into_iter().filter(has_changed) {
                    event_handler::handle_class_change(controller, &supervisor.snapshot, kind);
                }
            }
        }
    }
}

impl Supervisor<'_> {
    fn update(&mut self, snapshot: Arc<TenantSnapshot>) {
        let (controller, informers) = (self.controller, &self.informers);
        informers.update(list_required_watches(controller, &snapshot), |&watch, starter| {
            start_watch(controller, watch, starter)
        });
        if !snapshot.is_active {
            controller.has_synced.store(false, Relaxed);
            controller.members.lock().clear();
            controller.outcomes.lock().clear();
        }
        let mut unsynced = informers.list_handles().into_iter().filter(|it| !it.1.has_synced());
        let list_error = unsynced.find_map(|(_, handle)| handle.get_error_message());
        controller.record_failure("", Operation::List, list_error);

        let mut essential = ManagedKind::ALL.map(RequiredWatch::ManagedObjects).into_iter();
        let has_synced = informers.has_synced(&RequiredWatch::Namespaces)
            && essential.all(|watch| informers.has_synced(&watch));
        if has_synced && !controller.has_synced.swap(true, Relaxed) {
            event_handler::enqueue_all(controller, &snapshot);
        }
        for target in MetadataTarget::ALL {
            if !list_propagation_watches(target).all(|watch| informers.has_synced(&watch)) {
                self.synced_targets.remove(&target);
            } else if self.synced_targets.insert(target) {
                metadata_propagation::enqueue_recorded_namespaces(controller, target);
            }
        }
        event_handler::enqueue_snapshot_changes(controller, &self.snapshot, &snapshot);
        self.snapshot = snapshot;
    }
}

fn list_propagation_watches(target: MetadataTarget) -> impl Iterator<Item = RequiredWatch> {
    let kinds = metadata_propagation::list_kinds(target);
    kinds.map(move |kind| RequiredWatch::PropagatedMetadata(target, kind))
}

fn list_required_watches(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
) -> Vec<RequiredWatch> {
    if !snapshot.is_active {
        return Vec::new();
    }
    let mut watches = vec![RequiredWatch::Namespaces];
    watches.extend(ManagedKind::ALL.map(RequiredWatch::ManagedObjects));
    watches.extend((0..OWNER_ROLES.len()).map(RequiredWatch::OwnerRole));
    for target in MetadataTarget::ALL {
        if metadata_propagation::is_in_use(controller, snapshot, target) {
            watches.extend(list_propagation_watches(target));
        }
    }
    watches
}

fn start_watch(
    controller: &Arc<TenantController>,
    watch: RequiredWatch,
    starter: InformerStarter<RequiredWatch>,
) -> Subscription {
    let shared = controller.clone();
    match watch {
        RequiredWatch::Namespaces => {
            let sink = controller.namespaces.sink(move |changes| {
                changes.iter().for_each(|it| event_handler::handle_namespace_change(&shared, it));
            });
            starter.subscribe(WatchSource::All(StoredNamespace::get_endpoint()), sink)
        }
        RequiredWatch::ManagedObjects(kind) => {
            controller.stores.subscribe(starter, kind, move |changes| {
                for change in changes {
                    event_handler::handle_managed_object_change(&shared, kind, change);
                }
            })
        }
        RequiredWatch::OwnerRole(index) => starter.subscribe(
            WatchSource::Named(ResourceEndpoint::for_type::<ClusterRole>(), OWNER_ROLES[index]),
            controller.roles[index].sink(move |_| shared.creator_binding_queue.add("")),
        ),
        RequiredWatch::PropagatedMetadata(target, kind) => {
            let sink = controller.metadata_hashes[kind as usize].sink(move |changes| {
                metadata_propagation::handle_changes(&shared, target, changes)
            });
            starter.subscribe(WatchSource::All(metadata_propagation::get_endpoint(kind)), sink)
        }
    }
}
