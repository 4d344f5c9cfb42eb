//! Runs the watches that Tenants require, and publishes a new snapshot after each relevant change.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleBinding};
use plimsoll_api::{Tenant, TenantOwner};
use plimsoll_policy::tenant::pod_security::DefaultLevel;
use plimsoll_policy::tenant::{CREATOR_ROLE, ClassKind};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::controller::work_queue::ReconcileResult;
use plimsoll_runtime::informer::store::{Change, Projection, Store, StoreSink};
use plimsoll_runtime::informer::{
    InformerSet, InformerStarter, Subscription, SyncState, WatchSource,
};

use super::membership::NamespaceMembership;
use super::snapshot::SnapshotInput;
use super::state::{RequiredWatch, Tenants, get_class_endpoint};
use crate::cache::namespaces::CachedNamespace;
use crate::features::tenant::projections::StoredTenant;

/// Limits snapshot building to a small fraction of a core when there are many Tenants.
const IDLE_TO_WORK_RATIO: u32 = 10;
const MAX_SNAPSHOT_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) async fn run(cache: Arc<Tenants>, informers: InformerSet<RequiredWatch>) {
    let shared = cache.clone();
    let _namespace_listener = cache.is_enabled().then(|| {
        cache
            .context
            .namespaces
            .subscribe(move |changes| handle_namespace_changes(&shared, changes))
    });
    let mut watch_states = informers.subscribe();
    let invalidate_on_sync = async {
        loop {
            cache.invalidate_snapshot();
            let _ = watch_states.changed().await;
        }
    };
    let reconcile = |_| {
        let started_at = Instant::now();
        update_watches(&cache, &informers);
        if has_inputs(&cache) {
            publish_snapshot(&cache);
        }
        let cooldown = MAX_SNAPSHOT_INTERVAL.min(started_at.elapsed() * IDLE_TO_WORK_RATIO);
        std::future::ready(ReconcileResult::done().with_cooldown(cooldown))
    };
    tokio::select! {
        () = invalidate_on_sync => {}
        () = cache.snapshot_queue.run(1, reconcile) => {}
    }
}

fn update_watches(cache: &Arc<Tenants>, informers: &InformerSet<RequiredWatch>) {
    informers.update(list_required_watches(cache), |&watch, it| start_watch(cache, watch, it));
    let ownership_watches = informers.list_handles().into_iter().filter(|(watch, _)| {
        matches!(
            watch,
            RequiredWatch::Tenants | RequiredWatch::Owners | RequiredWatch::PromotedAccounts
        )
    });
    *cache.ownership_watches.lock() = ownership_watches.map(|(_, handle)| handle).collect();
}

pub(super) fn list_required_watches(cache: &Tenants) -> BTreeSet<RequiredWatch> {
    let mut watches = BTreeSet::from([RequiredWatch::Tenants, RequiredWatch::Owners]);
    if !cache.is_enabled() {
        return watches;
    }
    watches.insert(RequiredWatch::CreatorBinding);
    let allows_promotion = cache.settings.lock().as_ref().is_some_and(|it| it.allows_promotion);
    for (_, stored) in cache.tenants.read().iter() {
        let restricted = ClassKind::ALL.into_iter().filter(|&kind| stored.tenant.restricts(kind));
        watches.extend(restricted.map(RequiredWatch::Classes).chain([RequiredWatch::RoleBindings]));
        if allows_promotion && stored.tenant.allows_promotion() {
            watches.insert(RequiredWatch::PromotedAccounts);
        }
    }
    watches
}

/// Whether every list that a snapshot depends on has finished.
fn has_inputs(cache: &Tenants) -> bool {
    let has_namespaces = !cache.is_enabled() || cache.context.namespaces.store.read().has_synced();
    // The Tenants can sync after `update_watches` has read them, and require another watch.
    let states = cache.watch_states.borrow().clone();
    has_namespaces
        && list_required_watches(cache).iter().all(|watch| match (watch, states.get(watch)) {
            // Admission reads an uncached class from the API server.
            (RequiredWatch::Classes(_), _) => true,
            // Only an owner's namespace create waits for RoleBindings.
            (RequiredWatch::RoleBindings, _) => true,
            // Revoking an owner must not wait for a list that keeps failing.
            (RequiredWatch::PromotedAccounts, Some(SyncState::Failed(_))) => true,
            (_, state) => state == Some(&SyncState::Synced),
        })
}

fn start_watch(
    cache: &Arc<Tenants>,
    watch: RequiredWatch,
    starter: InformerStarter<RequiredWatch>,
) -> Subscription {
    match watch {
        RequiredWatch::Tenants => starter.subscribe(
            WatchSource::All(ResourceEndpoint::for_type::<Tenant>()),
            build_sink(cache, &cache.tenants, |it| it.differs(StoredTenant::has_same_spec)),
        ),
        RequiredWatch::Owners => starter.subscribe(
            WatchSource::All(ResourceEndpoint::for_type::<TenantOwner>()),
            build_sink(cache, &cache.owners, |it| it.differs(|old, new| old.owner == new.owner)),
        ),
        RequiredWatch::CreatorBinding => starter.subscribe(
            WatchSource::Named(ResourceEndpoint::for_type::<ClusterRoleBinding>(), CREATOR_ROLE),
            build_sink(cache, &cache.creator_binding, |_| true),
        ),
        RequiredWatch::PromotedAccounts => starter.subscribe(
            WatchSource::All(ResourceEndpoint::for_type::<ServiceAccount>().metadata_only()),
            build_sink(cache, &cache.promoted_accounts, |_| true),
        ),
        RequiredWatch::RoleBindings => starter.subscribe(
            WatchSource::All(ResourceEndpoint::for_type::<RoleBinding>()),
            cache.role_bindings.sink(|_| ()),
        ),
        RequiredWatch::Classes(kind) => {
            let class_changes = cache.class_changes.clone();
            let sink = cache.classes[kind as usize]
                .sink(move |_| class_changes.send_modify(|counts| counts[kind as usize] += 1));
            starter.subscribe(WatchSource::All(get_class_endpoint(kind)), sink)
        }
    }
}

/// Returns a sink that invalidates the snapshot after each change that satisfies `is_relevant`.
fn build_sink<V: PartialEq + Projection>(
    cache: &Arc<Tenants>,
    store: &Store<V>,
    is_relevant: fn(&Change<V>) -> bool,
) -> StoreSink<V> {
    let cache = cache.clone();
    store.sink(move |changes| {
        if changes.iter().any(is_relevant) {
            cache.invalidate_snapshot();
        }
    })
}

fn handle_namespace_changes(cache: &Tenants, changes: &[Change<CachedNamespace>]) {
    cache.memberships_changed.notify_waiters();
    if cache.current_snapshot().is_none() || changes.iter().any(|it| affects_snapshot(cache, it)) {
        cache.invalidate_snapshot();
    }
}

pub(super) fn affects_snapshot(cache: &Tenants, change: &Change<CachedNamespace>) -> bool {
    let [old, new] = [&change.old, &change.new]
        .map(|namespace| namespace.as_ref().and_then(NamespaceMembership::from_namespace));
    let is_cordoned = |it: &Option<NamespaceMembership>| it.iter().any(|it| it.is_cordoned);
    let has_moved = old.as_ref().map(|it| &it.tenant) != new.as_ref().map(|it| &it.tenant);
    let is_orphan = |it: &NamespaceMembership| cache.tenants.read().get("", &it.tenant).is_none();
    is_cordoned(&old) != is_cordoned(&new)
        || old.iter().chain(&new).any(is_orphan)
        || (has_moved
            && cache.promoted_accounts.read().iter_namespace(&change.key.1).next().is_some())
}

pub(crate) fn publish_snapshot(cache: &Tenants) {
    let Some(settings) = cache.settings.lock().clone() else { return };
    let mut memberships = Vec::new();
    if cache.is_enabled() {
        let namespaces = cache.context.namespaces.store.read();
        memberships.extend(namespaces.iter().filter_map(|((_, name), namespace)| {
            NamespaceMembership::from_namespace(namespace).map(|it| (name.clone(), it))
        }));
    }
    let default_level = cache.default_level.lock().clone();
    let default_level = default_level
        .unwrap_or_else(|| DefaultLevel::Unknown("the first probe is in progress".into()));
    let tenants = cache.tenants.read().iter().map(|(_, stored)| stored.clone()).collect();
    let tenant_owners = cache.owners.read().iter().map(|(_, it)| it.owner.clone()).collect();
    let promoted_accounts = cache.promoted_accounts.read().iter().map(|it| it.0.clone()).collect();
    let input = SnapshotInput {
        is_enabled: cache.is_enabled(),
        settings,
        default_level,
        tenants,
        tenant_owners,
        promoted_accounts,
        memberships,
        has_creators: cache.get_creator_binding().is_some_and(|it| !it.subjects.is_empty()),
    };
    let (snapshot, has_changed) = cache.current_snapshot().unwrap_or_default().build_next(input);
    cache.snapshot.send_replace(Some(Arc::new(snapshot)));
    // The signal also makes this replica publish its observed versions in its Lease.
    if has_changed {
        cache.context.notify_policies_changed();
    }
}
