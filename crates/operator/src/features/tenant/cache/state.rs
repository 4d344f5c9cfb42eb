//! The state of the tenant feature that every replica keeps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_api::PlimsollConfigurationSpec;
use plimsoll_policy::pool::Pool;
use plimsoll_policy::tenant::pod_security::DefaultLevel;
use plimsoll_policy::tenant::{CREATOR_ROLE, ClassKind, Settings, Tenant};
use plimsoll_runtime::backoff;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::controller::work_queue::WorkQueue;
use plimsoll_runtime::event_recorder::{EventSubject, PendingEvent};
use plimsoll_runtime::informer::store::Store;
use plimsoll_runtime::informer::{SyncState, WatchHandle};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::membership::NamespaceMembership;
use super::snapshot::TenantSnapshot;
use crate::admission::HttpError;
use crate::context::Context;
use crate::features::namespace_labels::SharedTenantRegistry;
use crate::features::tenant::metrics::TenantMetrics;
use crate::features::tenant::projections::{
    BindingSubjects, PromotedAccount, StoredClass, StoredOwner, StoredTenant, TrustedNamespaces,
};
use crate::webhook_configuration::{RegistrationState, WebhookRegistration, WebhookType};

/// How long a request waits for the initial lists.
const SYNC_TIMEOUT: Duration = Duration::from_secs(3);
/// Batches a burst of edits into one snapshot.
const MIN_SNAPSHOT_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RequiredWatch {
    Tenants,
    Owners,
    CreatorBinding,
    PromotedAccounts,
    RoleBindings,
    Classes(ClassKind),
}

pub(crate) struct Tenants {
    pub context: Arc<Context>,
    pub tenants: Store<StoredTenant>,
    pub owners: Store<StoredOwner>,
    pub creator_binding: Store<BindingSubjects>,
    pub(super) promoted_accounts: Store<PromotedAccount>,
    pub role_bindings: Store<TrustedNamespaces>,
    pub classes: [Store<StoredClass>; ClassKind::ALL.len()],
    /// None until the configuration has been listed.
    pub(super) settings: Mutex<Option<Arc<Settings>>>,
    /// None until the first Pod Security probe has finished.
    pub(super) default_level: Mutex<Option<DefaultLevel>>,
    pub(super) watch_states: watch::Receiver<BTreeMap<RequiredWatch, SyncState>>,
    /// The watches that determine the owners of each Tenant.
    pub(super) ownership_watches: Mutex<Vec<Arc<WatchHandle>>>,

    /// Has only the empty key, which requests a new snapshot.
    pub(super) snapshot_queue: WorkQueue,
    /// None until all of its inputs have synced.
    pub snapshot: watch::Sender<Option<Arc<TenantSnapshot>>>,
    pub(super) memberships_changed: Notify,
    /// Counts the changes of each `ClassKind`.
    pub class_changes: watch::Sender<[u64; ClassKind::ALL.len()]>,
    /// Its revisions are those of the snapshots.
    pub registration: WebhookRegistration,
    pub(in crate::features::tenant) metrics: TenantMetrics,
}

impl Tenants {
    pub(crate) fn new(
        context: Arc<Context>,
        watch_states: watch::Receiver<BTreeMap<RequiredWatch, SyncState>>,
    ) -> Self {
        Self {
            context,
            tenants: Store::default(),
            owners: Store::default(),
            creator_binding: Store::default(),
            promoted_accounts: Store::default(),
            role_bindings: Store::default(),
            classes: Default::default(),
            settings: Mutex::default(),
            default_level: Mutex::default(),
            watch_states,
            ownership_watches: Mutex::default(),
            snapshot_queue: WorkQueue::new(MIN_SNAPSHOT_INTERVAL, backoff::RECONCILE),
            snapshot: watch::Sender::default(),
            memberships_changed: Notify::new(),
            class_changes: watch::Sender::default(),
            registration: WebhookRegistration::default(),
            metrics: TenantMetrics::default(),
        }
    }

    /// Whether the operator runs with `--tenancy`.
    pub(crate) fn is_enabled(&self) -> bool {
        self.context.options.tenancy
    }

    pub(crate) fn configure(&self, spec: &PlimsollConfigurationSpec) {
        let settings = Settings::compile(spec, &self.context.options.namespace);
        let mut current = self.settings.lock();
        if current.as_deref() != Some(&settings) {
            *current = Some(Arc::new(settings));
            self.invalidate_snapshot();
            self.context.notify_policies_changed();
        }
    }

    /// The result of a failed probe does not replace a known level.
    pub(crate) fn set_default_level(&self, level: DefaultLevel) {
        let mut stored = self.default_level.lock();
        let is_known = |level: &DefaultLevel| level.get_level().is_some();
        if stored.as_ref().is_none_or(|old| *old != level && (is_known(&level) || !is_known(old))) {
            *stored = Some(level);
            self.invalidate_snapshot();
        }
    }

    pub(super) fn invalidate_snapshot(&self) {
        self.snapshot_queue.add("");
    }

    pub(crate) fn current_snapshot(&self) -> Option<Arc<TenantSnapshot>> {
        self.snapshot.borrow().clone()
    }

    /// Waits up to `SYNC_TIMEOUT` for a snapshot that satisfies `predicate`.
    pub(crate) async fn wait_for_snapshot(
        &self,
        predicate: impl Fn(&TenantSnapshot) -> bool,
    ) -> Option<Arc<TenantSnapshot>> {
        if let Some(snapshot) = self.current_snapshot().filter(|it| predicate(it)) {
            return Some(snapshot);
        }
        let mut snapshots = self.snapshot.subscribe();
        let wait = snapshots.wait_for(|it| it.as_deref().is_some_and(&predicate));
        timeout(SYNC_TIMEOUT, wait).await.ok()?.ok()?.clone()
    }

    /// Waits for the first snapshot. Returns None if tenancy is inactive.
    pub(crate) async fn wait_for_active_registry(
        self: Arc<Self>,
    ) -> Result<Option<SharedTenantRegistry>, HttpError> {
        let snapshot = self.wait_for_snapshot(|_| true).await.ok_or_else(build_unsynced_error)?;
        Ok(if snapshot.is_active { Some(snapshot) } else { None })
    }

    pub(crate) fn get_membership(&self, namespace: &str) -> Option<NamespaceMembership> {
        NamespaceMembership::from_namespace(&self.context.namespaces.get(namespace)?)
    }

    /// Waits up to `max_wait` for the membership of `namespace` to satisfy `predicate`.
    pub(crate) async fn wait_for_membership(
        &self,
        namespace: &str,
        max_wait: Duration,
        predicate: impl Fn(&NamespaceMembership) -> bool,
    ) -> Option<NamespaceMembership> {
        let wait = async {
            loop {
                let changed = self.memberships_changed.notified();
                match self.get_membership(namespace).filter(&predicate) {
                    Some(membership) => return membership,
                    None => changed.await,
                }
            }
        };
        timeout(max_wait, wait).await.ok()
    }

    pub(crate) fn get_creator_binding(&self) -> Option<Arc<BindingSubjects>> {
        self.creator_binding.read().get("", CREATOR_ROLE).cloned()
    }

    pub(crate) fn is_active(&self) -> bool {
        self.snapshot.borrow().as_ref().is_some_and(|it| it.is_active)
    }

    /// Whether a watch of owners has stalled, so that the snapshot may include revoked owners.
    pub(crate) fn is_stalled(&self) -> bool {
        self.ownership_watches.lock().iter().any(|watch| watch.get_stall_reason().is_some())
    }

    /// Whether the initial lists are in progress and none has failed.
    pub(crate) fn is_syncing(&self) -> bool {
        self.current_snapshot().is_none()
            && !self.watch_states.borrow().values().any(|it| matches!(it, SyncState::Failed(_)))
    }

    fn get_registration_states(&self) -> [RegistrationState; WebhookType::ALL.len()] {
        WebhookType::ALL.map(|webhook_type| self.registration.get(webhook_type).unwrap_or_default())
    }

    /// Whether both webhook configurations have the entries of snapshot `revision` or a later one.
    pub(crate) fn is_registered(&self, revision: u64) -> bool {
        self.get_registration_states().iter().all(|it| it.revision >= revision && !it.is_suspended)
    }

    /// Whether the webhooks for the current spec of `tenant` are registered.
    pub(crate) fn is_tenant_registered(&self, snapshot: &TenantSnapshot, tenant: &str) -> bool {
        snapshot.observed_revisions.get(tenant).is_some_and(|it| self.is_registered(it.revision))
    }

    pub(crate) fn is_suspended(&self) -> bool {
        self.get_registration_states().iter().any(|state| state.is_suspended)
    }

    pub(crate) fn find_registration_error(&self) -> Option<String> {
        self.get_registration_states().into_iter().find_map(|state| state.error)
    }

    pub(crate) fn warn_about_pool(&self, pool: &Pool) -> Option<String> {
        let snapshot = self.current_snapshot().filter(|snapshot| snapshot.is_active)?;
        let mut tenants = snapshot.registry.tenants.values();
        tenants.find_map(|resolved| resolved.tenant.warn_about_unbounded_pool_defaults(pool))
    }

    pub(crate) fn emit_warning(&self, tenant: &Tenant, reason: &'static str, message: String) {
        let subject =
            EventSubject::for_type::<plimsoll_api::Tenant>(["", &tenant.name, &tenant.uid]);
        self.context.events.emit_routine(PendingEvent {
            subject,
            is_warning: true,
            reason,
            message,
        });
    }
}

pub(crate) fn build_unsynced_error() -> HttpError {
    HttpError::service_unavailable("the Tenants are still being listed")
}

pub(crate) fn get_class_endpoint(kind: ClassKind) -> ResourceEndpoint {
    let (group, plural) = kind.group_and_plural();
    ResourceEndpoint::new(group, "v1", plural)
}
