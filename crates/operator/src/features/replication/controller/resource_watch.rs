//! One metadata watch that runs as a replication's service account.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::client::{ApiClient, ListParams, ResourceEndpoint};
use plimsoll_runtime::informer::{
    InformerFactory, InformerOptions, Sink, Subscription, WatchSource,
};
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::timeout;

use super::limits::TenantLimits;
use super::memory::Reservation;
use super::worker_handle::{PendingChanges, WorkerHandle};
use crate::resource_discovery::{build_informer_options, describe_watch_error};

/// The reconcile continues without a watch whose list takes longer.
const LIST_WAIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Connects the sink of a watch to its worker.
pub(super) struct WatchNotifier {
    worker: Arc<WorkerHandle>,
    /// False until the worker has waited for the first list, since it reads the objects afterwards.
    reports_changes: AtomicBool,
    has_failed: AtomicBool,
    list_failed: Notify,
}

impl WatchNotifier {
    pub(super) fn new(worker: Arc<WorkerHandle>) -> Arc<Self> {
        let (reports_changes, has_failed, list_failed) = Default::default();
        Arc::new(Self { worker, reports_changes, has_failed, list_failed })
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub(super) fn report_change(&self, update: impl FnOnce(&mut PendingChanges)) {
        if self.reports_changes.load(Relaxed) {
            self.worker.record_change(update);
        }
    }

    /// Only the first of consecutive failures notifies the worker, which then schedules retries.
    pub(super) fn report_failure(&self) {
        self.list_failed.notify_waiters();
        if !self.has_failed.swap(true, Relaxed) {
            self.worker.notify();
        }
    }
}

pub(super) struct ResourceWatch {
    subscription: Subscription,
    notifier: Arc<WatchNotifier>,
    /// Set from the request of a list until the worker has waited for it.
    list_requested_at: Option<Instant>,
    /// The resource and its namespace, for messages.
    description: String,
    _permit: Option<(OwnedSemaphorePermit, Reservation)>,
}

impl ResourceWatch {
    /// Fails if the Tenant has reached its limit of watches or memory.
    pub(super) fn start(
        client: &ApiClient,
        tenant_limits: Option<&TenantLimits>,
        (endpoint, selectors): (ResourceEndpoint, ListParams),
        sink: impl Sink,
        notifier: Arc<WatchNotifier>,
    ) -> Result<Self, String> {
        let _permit = tenant_limits.map(TenantLimits::reserve_watch).transpose()?;
        let description = endpoint.display_name().replace('@', " in ");
        let list_requested_at = Some(Instant::now());
        let buffer_permits = tenant_limits.map(|limits| limits.watch_buffer_permits.clone());
        let options =
            InformerOptions { describe_error, buffer_permits, ..build_informer_options() };
        // Each watch has its own factory, so that no account receives another account's objects.
        let source = WatchSource::Selected(endpoint.metadata_only(), selectors);
        let subscription = InformerFactory::new(client.clone(), options).subscribe(source, sink);
        Ok(Self { subscription, notifier, list_requested_at, description, _permit })
    }

    pub(super) fn is_healthy(&self) -> bool {
        let handle = &self.subscription.handle;
        handle.has_synced() && handle.get_error_message().is_none()
    }

    pub(super) async fn wait_for_list(&mut self) {
        let Some(requested_at) = self.list_requested_at.take() else { return };
        let list_or_failure = async {
            tokio::select! {
                () = self.subscription.handle.wait_for_list_since(requested_at) => {}
                () = self.notifier.list_failed.notified() => {}
            }
        };
        let _ = timeout(LIST_WAIT_TIMEOUT, list_or_failure).await;
        self.notifier.reports_changes.store(true, Relaxed);
    }

    pub(super) fn retry_if_failed(&mut self) {
        if self.is_healthy() {
            self.notifier.has_failed.store(false, Relaxed);
        } else {
            self.list_requested_at = Some(Instant::now());
            self.subscription.handle.request_relist();
        }
    }

    pub(super) fn describe_failure(&self) -> Option<String> {
        let handle = &self.subscription.handle;
        let message = handle.get_permanent_error().or_else(|| handle.get_stall_reason())?;
        Some(format!("watching {}: {message}", self.description))
    }
}

fn describe_error(group_resource: &str, error: &ResourceError) -> String {
    match error {
        ResourceError::Forbidden => {
            format!("the service account lacks the right to list and watch {group_resource}")
        }
        error => describe_watch_error(group_resource, error),
    }
}
