//! Writes the status of a Tenant or a TenantOwner when it changes, at most about once a second.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_api::{ENFORCE_LABEL, TenantOwner, TenantOwnerStatus, TenantStatus};
use plimsoll_policy::common::condition::{NotReadyReason, READY, is_true};
use plimsoll_policy::quota::QuotaKind;
use plimsoll_policy::tenant::pod_security::DefaultLevel;
use plimsoll_policy::tenant::{self, ClassKind, ResolvedTenant, StatusInput, Tenant};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::controller::status_writer::{StatusUpdate, StatusWrite};
use plimsoll_runtime::controller::work_queue::ReconcileResult;

use super::owner_roles;
use super::state::{MIN_STATUS_INTERVAL, NamespaceState, TenantController};
use crate::features::quota;
use crate::features::tenant::cache::snapshot::TenantSnapshot;
use crate::features::tenant::metrics::ReconcileScope;
use crate::features::tenant::projections::{StoredOwner, StoredTenant};

/// How long `Reconciling` is not written. Most edits take effect sooner, and so need one write
/// instead of two.
const SHORT_GRACE_PERIOD: Duration = Duration::from_secs(5);
/// The grace period if the stored status is still adequate, or while other namespaces make
/// progress.
const LONG_GRACE_PERIOD: Duration = Duration::from_secs(60);
/// How often a `Reconciling` status is recomputed, since ledgers and peers send no event to this
/// controller. The interval grows with the number of such Tenants.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(200);
const POLL_INTERVAL_PER_TENANT: Duration = Duration::from_millis(2);

fn is_reconciling(status: &TenantStatus) -> bool {
    status.conditions.iter().any(|condition| condition.reason == "Reconciling")
}

pub(super) async fn reconcile_tenant(controller: &TenantController, name: Name) -> ReconcileResult {
    controller.reconciling_tenants.lock().remove(&name);
    let Some((stored, status)) = build_tenant_status(controller, &name) else {
        return ReconcileResult::done();
    };
    let (endpoint, current) =
        (ResourceEndpoint::for_type::<plimsoll_api::Tenant>(), stored.status.as_ref());
    let mut update = StatusUpdate::new(endpoint, &name, &stored.tenant.uid, &status, current);
    let mut poll_interval = None;
    if is_reconciling(&status) {
        update = update.with_grace_period(select_grace_period(controller, current, &status));
        let mut tenants = controller.reconciling_tenants.lock();
        tenants.insert(name.clone());
        let tenant_count = u32::try_from(tenants.len()).unwrap_or(u32::MAX);
        poll_interval = Some(MIN_POLL_INTERVAL.max(POLL_INTERVAL_PER_TENANT * tenant_count));
    }
    let write = controller.status_writer.write(update).await;
    let result = match (&write, poll_interval) {
        (StatusWrite::Unchanged, Some(interval)) => ReconcileResult::requeue_after(interval),
        (StatusWrite::Deferred(delay), Some(interval)) => {
            ReconcileResult::requeue_after(interval.min(*delay))
        }
        // A registration change during the write enqueued only the Tenants whose cached status was
        // not Ready.
        (StatusWrite::Written(_), _) if !is_true(&status.conditions, READY) => {
            requeue_after_write()
        }
        _ => controller.status_writer.to_reconcile_result(&write),
    };
    if let StatusWrite::Written(response) = write {
        controller.cache.tenants.upsert_from_response(response);
    }
    result
}

fn requeue_after_write() -> ReconcileResult {
    ReconcileResult::requeue_after(Duration::ZERO).with_cooldown(MIN_STATUS_INTERVAL)
}

/// Returns None if Tenant `name` does not exist, or its spec is newer than the snapshot. The next
/// snapshot then enqueues it again.
pub(super) fn build_tenant_status(
    controller: &TenantController,
    name: &str,
) -> Option<(Arc<StoredTenant>, TenantStatus)> {
    let (cache, snapshot) = (&controller.cache, controller.cache.current_snapshot()?);
    let stored = cache.tenants.read().get("", name)?.clone();
    let resolved = snapshot.registry.tenants.get(name);
    let resolved = resolved.filter(|it| it.tenant.has_same_spec(&stored.tenant))?;
    controller.count_reconcile(ReconcileScope::Status);
    let input = cache.is_enabled().then(|| collect_input(controller, &snapshot, resolved, &stored));
    let (current, now) = (stored.status.as_ref(), Timestamp::now());
    let status = tenant::build_status(&snapshot.registry, resolved, input, current, now);
    Some((stored, status))
}

/// Returns how long the `Reconciling` status `desired` is not written.
fn select_grace_period(
    controller: &TenantController,
    current: Option<&TenantStatus>,
    desired: &TenantStatus,
) -> Duration {
    let current = current.filter(|it| it.observed_generation == desired.observed_generation);
    let is_current_adequate = current.is_some_and(|current| {
        is_reconciling(current)
            || current.size == desired.size
            || controller.get_active_snapshot().is_none()
    });
    let has_recent_progress =
        controller.last_progress_at.lock().is_some_and(|time| time.elapsed() < SHORT_GRACE_PERIOD);
    if is_current_adequate || has_recent_progress { LONG_GRACE_PERIOD } else { SHORT_GRACE_PERIOD }
}

fn collect_input(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
    resolved: &Arc<ResolvedTenant>,
    stored: &StoredTenant,
) -> StatusInput {
    let (cache, tenant, mut input) = (&controller.cache, &resolved.tenant, StatusInput::default());
    let pending_namespace = collect_namespaces(controller, snapshot, resolved, &mut input);
    let pending_classes = collect_classes(controller, tenant, &mut input);
    let failure = controller.failures.lock().iter().find_map(|((name, _), error)| {
        (name.is_empty() || *name == tenant.name).then(|| error.clone())
    });
    input.failure = failure.or(input.failure);
    let (ledger, pending_peers) = get_ledger_and_pending_peers(controller, snapshot, stored);
    input.ledger = ledger.or_else(|| stored.status.as_ref()?.ledger.clone());

    let pending = (find_pending_shared_work(controller, resolved).map(String::from))
        .or(pending_classes)
        .or_else(|| find_pending_budget(controller, tenant))
        .or(pending_namespace)
        .or(pending_peers);
    input.not_ready_reason = match cache.find_registration_error() {
        _ if cache.is_suspended() => Some(NotReadyReason::Suspended),
        _ if cache.is_tenant_registered(snapshot, &tenant.name) => {
            pending.map(NotReadyReason::Reconciling)
        }
        Some(error) => Some(NotReadyReason::WebhookFailed(error)),
        None => Some(NotReadyReason::Reconciling("registering the webhook".into())),
    };
    input
}

/// Adds the Tenant's namespaces to `input`, and describes the last one that is not provisioned.
fn collect_namespaces(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
    resolved: &Arc<ResolvedTenant>,
    input: &mut StatusInput,
) -> Option<String> {
    let (tenant, mut pending) = (&resolved.tenant, None);
    for name in controller.list_members(&tenant.name) {
        if snapshot.registry.settings.is_exempt(&name) {
            input.exempt.push(name.into());
            continue;
        }
        let stored = controller.namespaces.read().get("", &name).cloned();
        let namespace = stored.as_ref().map(|it| &it.namespace).filter(|it| !it.is_terminating());
        if namespace.is_some_and(|it| tenant.is_uncovered(&it.meta.labels)) {
            input.uncovered.push(name.to_string());
        }
        if let DefaultLevel::Unknown(reason) = &snapshot.registry.default_level
            && namespace.is_some_and(|it| tenant.relies_on_default_level(it))
        {
            input.failure = Some(format!(
                "namespace {name} needs a Pod Security level, and the cluster's default is unknown: {reason}. \
                 Correct that, or set the label {ENFORCE_LABEL} in additionalMetadataList"
            ));
        }
        if let Some(blocker) = stored.and_then(|stored| stored.deletion_blocker.clone()) {
            input.blocked_deletions.push((name.to_string(), blocker));
        }
        let outcomes = controller.outcomes.lock();
        let outcome = outcomes.get(&name).filter(|outcome| {
            Arc::ptr_eq(&outcome.resolved_tenant, resolved)
                || outcome.resolved_tenant.has_same_namespace_requirements(resolved)
        });
        match outcome.map(|outcome| &outcome.state) {
            Some(NamespaceState::Done) => {}
            Some(NamespaceState::Failed(error)) => {
                input.failed.push((name.to_string(), error.clone()));
            }
            Some(NamespaceState::AwaitsQuotas) => {
                pending = Some(format!("waiting for the quotas of namespace {name} to be counted"));
            }
            _ => pending = Some(format!("writing to namespace {name}")),
        }
        input.namespaces.push(name.into());
    }
    pending
}

/// Adds the classes that `tenant` allows to `input`, and describes a list that is in progress.
fn collect_classes(
    controller: &TenantController,
    tenant: &Tenant,
    input: &mut StatusInput,
) -> Option<String> {
    let mut pending = None;
    for kind in ClassKind::ALL.into_iter().filter(|&kind| tenant.restricts(kind)) {
        let classes = controller.cache.classes[kind as usize].read();
        let allowed =
            classes.iter().filter(|((_, name), it)| tenant.allows_class(kind, name, &it.0));
        input.classes[kind as usize] = allowed.map(|((_, name), _)| name.to_string()).collect();
        if !classes.has_synced() {
            pending = Some(format!("listing {}", kind.group_and_plural().1));
        }
    }
    pending
}

fn find_pending_budget(controller: &TenantController, tenant: &Tenant) -> Option<String> {
    tenant.budgets.iter().rev().find_map(|(_, desired)| {
        let observed = controller.stores.get(desired.kind, "", &desired.name);
        let reason = match observed.filter(|observed| desired.matches(tenant, observed)) {
            Some(observed) => observed.not_ready_message.clone()?,
            None => "it is being written".into(),
        };
        Some(format!("GlobalResourceQuota {}: {reason}", desired.name))
    })
}

/// Describes pending work on the objects that all Tenants share.
fn find_pending_shared_work(
    controller: &TenantController,
    resolved: &ResolvedTenant,
) -> Option<&'static str> {
    let binding = controller.cache.get_creator_binding();
    if controller.get_active_snapshot().is_none() {
        Some("listing namespaces and their policies")
    } else if !owner_roles::are_up_to_date(controller) {
        Some("writing the roles of owners")
    } else if !binding.is_some_and(|it| resolved.owners().all(|owner| it.subjects.contains(owner)))
    {
        Some("letting the owners create namespaces")
    } else {
        None
    }
}

/// Returns the name of the Tenant's ledger, if any, and a description of the pending ledger or
/// replicas.
fn get_ledger_and_pending_peers(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
    stored: &StoredTenant,
) -> (Option<String>, Option<String>) {
    if let Some(limit) = controller.quotas.get_namespace_limit_status(&stored.tenant.uid) {
        return match limit.not_ready_reason {
            Some(NotReadyReason::Reconciling(description)) => (limit.ledger, Some(description)),
            _ => (limit.ledger, None),
        };
    }
    if stored.is_ready() {
        return (None, None);
    }
    let version = snapshot.observed_revisions.get(&stored.tenant.name).map_or(0, |it| it.version);
    let required = [(quota::get_version_key(QuotaKind::Tenant), version)];
    let lagging = controller.cache.context.membership.find_lagging_replicas(&required);
    (None, lagging.map(|replicas| format!("waiting for {replicas}")))
}

pub(super) fn build_owner_status(
    controller: &TenantController,
    snapshot: &TenantSnapshot,
    stored: &StoredOwner,
) -> TenantOwnerStatus {
    let registry = controller.cache.is_enabled().then_some(&snapshot.registry);
    tenant::build_owner_status(registry, &stored.owner, stored.status.as_ref(), Timestamp::now())
}

pub(super) async fn reconcile_owner(controller: &TenantController, name: Name) -> ReconcileResult {
    let stored = controller.cache.owners.read().get("", &name).cloned();
    let Some((stored, snapshot)) = stored.zip(controller.cache.current_snapshot()) else {
        return ReconcileResult::done();
    };
    let status = build_owner_status(controller, &snapshot, &stored);
    let (endpoint, current) = (ResourceEndpoint::for_type::<TenantOwner>(), stored.status.as_ref());
    let update = StatusUpdate::new(endpoint, &name, &stored.owner.uid, &status, current);
    match controller.status_writer.write(update).await {
        StatusWrite::Written(response) => {
            controller.cache.owners.upsert_from_response(response);
            // A snapshot that arrived during the write was compared with the old status.
            requeue_after_write()
        }
        write => controller.status_writer.to_reconcile_result(&write),
    }
}
