//! The state that the Tenant controller's event handlers and reconcilers share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use plimsoll_policy::tenant::{MetadataTarget, ResolvedTenant};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::ApiClient;
use plimsoll_runtime::controller::status_writer::StatusWriter;
use plimsoll_runtime::controller::work_queue::WorkQueue;
use plimsoll_runtime::informer::store::Store;
use tokio::sync::Notify;

use super::stores::{ManagedObjectStores, MetadataHash, StoredRole, TenantNamespace};
use crate::features::quota::Quotas;
use crate::features::tenant::cache::snapshot::TenantSnapshot;
use crate::features::tenant::cache::state::Tenants;
use crate::features::tenant::metrics::ReconcileScope;
use crate::features::tenant::rbac::OWNER_ROLES;

pub(super) const MIN_STATUS_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct TenantController {
    pub cache: Arc<Tenants>,
    pub quotas: Arc<Quotas>,
    pub client: ApiClient,
    pub status_writer: StatusWriter,

    pub namespaces: Store<TenantNamespace>,
    pub stores: ManagedObjectStores,
    /// Indexed by `WorkloadKind`, whose first three variants receive propagated metadata.
    pub metadata_hashes: [Store<MetadataHash>; 3],
    /// In the order of [`OWNER_ROLES`].
    pub roles: [Store<StoredRole>; OWNER_ROLES.len()],
    /// Whether the namespaces and managed objects have been listed. Nothing is reconciled before
    /// that.
    pub has_synced: AtomicBool,
    /// Notified when a watch may no longer be required.
    pub required_watches_changed: Notify,

    /// A `(tenant, namespace)` pair for each namespace that has `TENANT_LABEL`.
    pub members: Mutex<BTreeSet<(Name, Name)>>,
    /// The outcome of the last reconcile of each namespace that has a Tenant.
    pub outcomes: Mutex<BTreeMap<Name, ReconcileOutcome>>,
    /// The last errors of other operations, by Tenant. The empty name applies to all Tenants.
    pub failures: Mutex<BTreeMap<(Name, Operation), String>>,
    /// The Tenants whose computed status is `Reconciling`.
    pub reconciling_tenants: Mutex<BTreeSet<Name>>,
    /// When a namespace reconcile last made progress.
    pub last_progress_at: Mutex<Option<Instant>>,

    pub namespace_queue: WorkQueue,
    pub propagation_queues: [WorkQueue; MetadataTarget::ALL.len()],
    pub budget_queue: WorkQueue,
    pub creator_binding_queue: WorkQueue,
    pub status_queue: WorkQueue,
    pub owner_status_queue: WorkQueue,
}

/// An operation whose failure is reported in a Tenant's status. The first failed one is shown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    WriteBudgets,
    WriteCreatorBinding,
    List,
    WriteOwnerRoles,
    /// Holds the name of the namespace.
    PropagateMetadata(MetadataTarget, Name),
}

pub(super) struct ReconcileOutcome {
    pub resolved_tenant: Arc<ResolvedTenant>,
    pub state: NamespaceState,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum NamespaceState {
    Done,
    AwaitsWebhooks,
    AwaitsQuotas,
    /// A write failed with a transient error, and will be retried.
    Retrying,
    Failed(String),
}

impl TenantController {
    pub(super) fn new(cache: Arc<Tenants>, quotas: Arc<Quotas>) -> Self {
        let client = cache.context.client.clone();
        let failure_message = "failed to update the status of a Tenant or TenantOwner";
        Self {
            cache,
            quotas,
            status_writer: StatusWriter::new(client.clone(), failure_message, MIN_STATUS_INTERVAL),
            client,
            namespaces: Store::default(),
            stores: ManagedObjectStores::default(),
            metadata_hashes: Default::default(),
            roles: Default::default(),
            has_synced: AtomicBool::new(false),
            required_watches_changed: Notify::new(),
            members: Mutex::default(),
            outcomes: Mutex::default(),
            failures: Mutex::default(),
            reconciling_tenants: Mutex::default(),
            last_progress_at: Mutex::default(),
            namespace_queue: WorkQueue::default(),
            propagation_queues: Default::default(),
            budget_queue: WorkQueue::default(),
            creator_binding_queue: WorkQueue::default(),
            status_queue: WorkQueue::default(),
            owner_status_queue: WorkQueue::default(),
        }
    }

    /// Returns None while tenancy is inactive or the caches have not synced.
    pub(super) fn get_active_snapshot(&self) -> Option<Arc<TenantSnapshot>> {
        self.cache.current_snapshot().filter(|it| it.is_active && self.has_synced.load(Relaxed))
    }

    pub(super) fn list_members(&self, tenant: &str) -> Vec<Name> {
        let members = self.members.lock();
        let range = members.range((Name::from(tenant), Name::default())..);
        range.take_while(|member| member.0 == tenant).map(|member| member.1.clone()).collect()
    }

    pub(super) fn enqueue_members(&self, tenant: &str, queue: &WorkQueue) {
        self.list_members(tenant).iter().for_each(|namespace| queue.add(namespace));
    }

    pub(super) fn count_reconcile(&self, scope: ReconcileScope) {
        self.cache.metrics.reconciles.increment(scope);
    }

    /// Records or clears the error of `operation`, and enqueues the affected statuses if it
    /// changed.
    pub(super) fn record_failure(&self, tenant: &str, operation: Operation, error: Option<String>) {
        let (key, mut failures) = ((Name::from(tenant), operation), self.failures.lock());
        let previous = match error.clone() {
            Some(error) => failures.insert(key, error),
            None => failures.remove(&key),
        };
        if previous == error {
            return;
        }
        match self.cache.current_snapshot() {
            Some(snapshot) if tenant.is_empty() => {
                snapshot.registry.tenants.keys().for_each(|name| self.status_queue.add(name));
            }
            _ => self.status_queue.add(tenant),
        }
    }
}
