//! The part of a status that every kind of quota has, including whether it is `Ready`.

use std::time::Duration;

use plimsoll_ledger::{PendingReason, QuotaDefinition, QuotaId};
use plimsoll_policy::FieldError;
use plimsoll_policy::common::condition::NotReadyReason;

use crate::features::quota::cache::{CompiledQuota, QuotaEntry, QuotaStatus, StatusDigest};
use crate::features::quota::state::{ProtocolState, Quotas};
use crate::webhook_configuration::{RegistrationState, WebhookType};

/// `Reconciling` is not written this soon after an edit, so most edits cost one status write.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

pub(crate) struct QuotaStatusInput {
    pub(super) quota: CompiledQuota,
    pub(super) generation: i64,
    pub(super) errors: Vec<FieldError>,
    pub(super) stored: Option<StatusDigest>,
    pub not_ready_reason: Option<NotReadyReason>,
    /// Whether a `Reconciling` status is withheld.
    pub(super) is_in_grace_period: bool,
    /// The exempt namespaces that the selectors match.
    pub(super) exempt_selected: Vec<String>,
    /// The name of the ledger. The status records it, so that a deleted ledger is rebuilt instead of
    /// being created empty.
    pub ledger: Option<String>,
}

impl QuotaStatusInput {
    pub(super) fn is_reconciling(&self) -> bool {
        matches!(self.not_ready_reason, Some(NotReadyReason::Reconciling(_)))
    }
}

pub(super) struct ComputedStatus {
    pub status: QuotaStatus,
    /// Whether the status will change without an event that invalidates it.
    pub is_transient: bool,
}

impl Quotas {
    /// Returns None if the Tenant has no limit on namespaces.
    pub(crate) fn get_namespace_limit_status(&self, tenant_uid: &str) -> Option<QuotaStatusInput> {
        let registration = self.registration.get(WebhookType::Validating).unwrap_or_default();
        self.build_status_input(&tenant_uid.into(), &registration)
    }

    /// Also marks the current usage as reported, so that an invalidation during the computation of
    /// the status is not lost.
    pub(super) fn build_status_input(
        &self,
        uid: &QuotaId,
        registration: &RegistrationState,
    ) -> Option<QuotaStatusInput> {
        let mut cache = self.cache.lock();
        let settings = cache.settings.clone();
        let entry = cache.entries.get_mut(uid)?;
        self.read(|state| {
            let lagging_replicas = self.find_lagging_replicas(state, entry);
            if lagging_replicas.is_none() {
                entry.awaited_versions = Vec::new();
            }
            let (quota, stored) = (&entry.quota, entry.status.as_ref());
            let uncounted = find_uncounted_resource(state, uid, quota);
            let pending = state.replica.get_pending_reason(uid);
            let has_ledger = quota.is_enforced() && pending != Some(PendingReason::NoLedger);
            let is_covered = registration.revision >= entry.revision;
            let not_ready_reason = match uncounted {
                _ if registration.is_suspended => Some(NotReadyReason::Suspended),
                Some(resource) => Some(NotReadyReason::Reconciling(format!("counting {resource}"))),
                None if !is_covered => registration.find_not_ready_reason(false),
                None => describe_pending_replicas(pending, lagging_replicas),
            };
            let exempt_selected = settings.exempt_namespaces.iter().filter(|name| {
                let namespace = state.replica.get_selecting_quotas(name);
                namespace.is_some_and(|(_, labels)| quota.matches_selectors(name, labels))
            });
            let is_stored_current =
                stored.is_some_and(|it| it.observed_generation() == entry.generation);
            let input = QuotaStatusInput {
                quota: quota.clone(),
                generation: entry.generation,
                errors: entry.errors.clone(),
                stored: stored.cloned(),
                not_ready_reason,
                // A new leader that is still counting knows less than the stored status.
                is_in_grace_period: self.now() < entry.changed_at + GRACE_PERIOD
                    || (is_stored_current && uncounted.is_some()),
                exempt_selected: exempt_selected.cloned().collect(),
                ledger: has_ledger.then(|| uid.to_string()).or_else(|| stored?.ledger().cloned()),
            };
            let usage_revision = state.replica.get_usage(uid)?.revision;
            entry.reported_usage_revision = (!input.is_reconciling()).then_some(usage_revision);
            Some(input)
        })
    }

    /// Whether a replica may have joined before `entry` changed, and not be known yet.
    pub(super) fn needs_lease_list(&self, entry: &QuotaEntry) -> bool {
        !entry.awaited_versions.is_empty()
            && !self.context.membership.has_listed_since(self.context.started_at + entry.changed_at)
    }

    /// Names the live replicas that have not observed the current version of the quota.
    fn find_lagging_replicas(&self, state: &ProtocolState, entry: &QuotaEntry) -> Option<String> {
        if entry.awaited_versions.is_empty() {
            return None;
        }
        if self.needs_lease_list(entry) {
            return Some("the list of replicas".into());
        }
        self.context
            .membership
            .find_lagging_among(state.replica.live_peers(), &entry.awaited_versions)
    }
}

fn describe_pending_replicas(
    pending: Option<PendingReason>,
    lagging_replicas: Option<String>,
) -> Option<NotReadyReason> {
    let awaited = match pending {
        Some(PendingReason::AwaitingReplicas(replicas)) => replicas.join(", "),
        Some(PendingReason::NoLedger | PendingReason::GenerationMismatch) => "the ledger".into(),
        None => lagging_replicas?,
    };
    Some(NotReadyReason::Reconciling(format!("waiting for {awaited}")))
}

/// Names a resource whose first list is in progress, or `objects` during a reevaluation.
fn find_uncounted_resource<'a>(
    state: &ProtocolState,
    uid: &QuotaId,
    quota: &'a CompiledQuota,
) -> Option<&'a str> {
    let mut resources = quota.group_resources();
    let unlisted =
        resources.find(|it| !state.replica.is_counted(it) && state.get_watch_error(it).is_none());
    unlisted.or_else(|| {
        state.replica.get_usage(uid)?.unevaluated_namespaces().next().map(|_| "objects")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::features::quota::testing::{QUOTA_UID, build_quotas};

    fn find_reason(quotas: &Quotas, registration: &RegistrationState) -> Option<NotReadyReason> {
        quotas.build_status_input(&QUOTA_UID.into(), registration).unwrap().not_ready_reason
    }

    #[tokio::test]
    async fn a_quota_waits_for_its_objects_then_its_webhook_then_its_ledger() {
        let quotas = build_quotas("Enforce", json!({"pods": "1"}));
        let reconciling = |message: &str| Some(NotReadyReason::Reconciling(message.into()));
        let mut registration = RegistrationState::default();
        assert_eq!(find_reason(&quotas, &registration), reconciling("counting pods"));

        quotas.update(|state, now| {
            state.replica.on_objects_listed(now, "pods", 1, Default::default())
        });
        assert_eq!(find_reason(&quotas, &registration), reconciling("registering the webhook"));
        registration.error = Some("forbidden".into());
        let webhook_failed = Some(NotReadyReason::WebhookFailed("forbidden".into()));
        assert_eq!(find_reason(&quotas, &registration), webhook_failed);

        registration.revision = quotas.cache.lock().revision;
        assert_eq!(find_reason(&quotas, &registration), reconciling("waiting for the ledger"));
        registration.is_suspended = true;
        assert_eq!(find_reason(&quotas, &registration), Some(NotReadyReason::Suspended));
    }
}
