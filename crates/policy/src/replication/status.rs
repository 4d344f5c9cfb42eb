//! The status of a replication.

use std::collections::BTreeSet;

use jiff::Timestamp;
use plimsoll_api::{AccountReference, ReplicationStatus};

use super::Replication;
use super::status_summary::{MAX_LINES, StatusSummary};
use crate::FieldError;
use crate::common::condition::{
    ConditionBuilder, READY, Readiness, describe_invalid_spec as invalid_spec,
};
use crate::common::count_limit::{TENANT_RESOURCES, TOO_MANY};
use crate::common::text::truncate_text;

const MAX_TENANTS: usize = 100;

const MAX_LINE_CHARS: usize = 500;

/// The condition reason and message of an inactive replication.
pub type NotReadyReason = (&'static str, String);

pub fn describe_disabled() -> NotReadyReason {
    let message = "replication is disabled; set the chart value replication.enabled";
    ("ReplicationOff", message.into())
}

pub fn describe_missing_account() -> NotReadyReason {
    let message = "there is no account to act as; set spec.serviceAccount, or a default under \
                   impersonation in the PlimsollConfiguration";
    ("NoServiceAccount", message.into())
}

pub fn describe_cordon() -> NotReadyReason {
    ("Cordoned", "nothing is applied or pruned until spec.cordoned is false".into())
}

/// The reason of a TenantResource that waits for memory.
pub const MEMORY_LIMIT_REASON: &str = "MemoryLimit";

pub fn describe_invalid_spec(errors: &[FieldError]) -> NotReadyReason {
    truncate_message(invalid_spec(errors).unwrap_or_default())
}

/// A message can quote a spec, and a worker retains it.
fn truncate_message((reason, message): NotReadyReason) -> NotReadyReason {
    (reason, truncate_text(&message, MAX_LINE_CHARS))
}

/// The result of the last reconcile.
#[derive(Clone, Debug, Default)]
pub struct StatusInput {
    pub not_ready_reason: Option<NotReadyReason>,
    pub account: Option<AccountReference>,
    pub is_audit: bool,
    /// Whether the webhook that protects the objects is not registered yet.
    pub awaits_webhook: bool,
    pub size: usize,
    pub tenants: Vec<String>,
    pub failures: BTreeSet<String>,
    pub missing: BTreeSet<String>,
    pub pending: BTreeSet<String>,
}

impl StatusInput {
    pub fn not_ready(not_ready_reason: NotReadyReason) -> Self {
        Self { not_ready_reason: Some(truncate_message(not_ready_reason)), ..Self::default() }
    }

    fn compute_readiness(&self, replication: &Replication) -> Readiness {
        let format_object_count =
            |count| format!("{count} object{}", if count == 1 { "" } else { "s" });
        if let Some(not_ready_reason) = &self.not_ready_reason {
            return Err(not_ready_reason.clone());
        }
        if let Some(first) = self.failures.first() {
            return Err(match self.failures.len() {
                1 => ("Failed", first.clone()),
                count => ("Failed", format!("{count} failures, first {first}")),
            });
        }
        if !replication.id.is_global() && self.tenants.is_empty() {
            let namespace = &replication.id.namespace;
            return Err(("NotInTenant", format!("namespace {namespace} belongs to no Tenant")));
        }
        if self.awaits_webhook {
            return Err((
                "NotGuarded",
                "the webhook configuration does not guard the objects yet".into(),
            ));
        }
        let summary = match self.is_audit {
            true => format!("Audit: would change {}", format_object_count(self.pending.len())),
            false => format!("{} in step", format_object_count(self.size)),
        };
        Ok(match self.missing.first() {
            None => summary,
            Some(first) => format!("{summary}; {first} is missing, and its copies are kept"),
        })
    }

    pub fn build_status(&self, replication: &Replication, now: Timestamp) -> ReplicationStatus {
        let generation = replication.generation;
        let conditions =
            ConditionBuilder { previous: &replication.status.conditions, generation, now };
        let cordon = match replication.spec.cordoned {
            true => conditions.build("Cordoned", true, "Cordoned", "the replication is paused"),
            false => conditions.build("Cordoned", false, "Active", "the replication is not paused"),
        };
        let truncate_lines = |lines: &BTreeSet<String>| {
            lines.iter().take(MAX_LINES).map(|line| truncate_text(line, MAX_LINE_CHARS)).collect()
        };
        ReplicationStatus {
            observed_generation: generation,
            conditions: vec![conditions.build_ready(self.compute_readiness(replication)), cordon],
            service_account: self.account.clone(),
            size: self.size as i64,
            tenant_count: self.tenants.len() as i64,
            selected_tenants: self.tenants.iter().take(MAX_TENANTS).cloned().collect(),
            failure_count: self.failures.len() as i64,
            failures: truncate_lines(&self.failures),
            missing_source_count: self.missing.len() as i64,
            missing_sources: truncate_lines(&self.missing),
            pending_count: self.pending.len() as i64,
            pending: truncate_lines(&self.pending),
        }
    }
}

/// Returns the Events for the change from `old` to `new`, each as `(is_warning, reason, message)`.
pub fn list_transition_events(
    old: &StatusSummary,
    new: &ReplicationStatus,
) -> Vec<(bool, &'static str, String)> {
    let before = old.find_ready_condition();
    let after = new.conditions.iter().find(|it| it.type_ == READY);
    let transition =
        after.filter(|after| before.is_none_or(|before| before.reason != after.reason));
    let transition = transition.map(|it| match it.status.as_str() {
        "True" => (false, "Ready", it.message.clone()),
        _ => (true, "NotReady", it.message.clone()),
    });
    let newly_missing = new.missing_sources.iter().find(|source| !old.has_missing_source(source));
    let missing_event = newly_missing
        .map(|it| (true, "SourceMissing", format!("{it} is missing, and its copies are kept")));
    transition.into_iter().chain(missing_event).collect()
}

impl Replication {
    /// Returns why the replication is inactive, if it is over the per-namespace limit. `siblings`
    /// are the TenantResources of its namespace.
    pub fn check_count_limit<'a>(
        &'a self,
        siblings: impl Iterator<Item = &'a Self>,
    ) -> Option<NotReadyReason> {
        let get_creation_order = |it: &'a Self| (it.created_at, it.id.name.as_str());
        let siblings = siblings.map(get_creation_order);
        Some((TOO_MANY, TENANT_RESOURCES.check_position(get_creation_order(self), siblings)?))
    }
}
