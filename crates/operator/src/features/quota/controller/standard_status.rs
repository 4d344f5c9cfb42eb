//! The status of a GlobalResourceQuota.

use jiff::Timestamp;
use plimsoll_api::UnenforcedKey;
use plimsoll_ledger::{CLUSTER_SCOPE, QuotaDefinition, QuotaId};
use plimsoll_policy::quota::standard::{Quota, QuotaKey, StatusInput, build_status};
use plimsoll_runtime::client::discovery::NOT_NAMESPACED;

use super::status_input::{ComputedStatus, QuotaStatusInput};
use crate::features::quota::cache::QuotaStatus;
use crate::features::quota::state::ProtocolState;
use crate::resource_discovery::DescribeResourceError;

/// Returns None if no status is to be written now.
pub(super) fn compute_status(
    state: &ProtocolState,
    uid: &QuotaId,
    quota: &Quota,
    input: &QuotaStatusInput,
) -> Option<ComputedStatus> {
    let is_transient = input.is_reconciling();
    let usage = state.replica.get_usage(uid).filter(|usage| *usage.definition == input.quota)?;
    if is_transient && input.is_in_grace_period {
        return None;
    }
    let status_input = StatusInput {
        quota,
        generation: input.generation,
        errors: &input.errors,
        is_audit: !input.quota.is_enforced(),
        used: usage.used,
        namespaces: usage.namespaces().collect(),
        exempt_selected: input.exempt_selected.clone(),
        unenforced: quota.keys().iter().filter_map(|key| find_unenforced_key(state, key)).collect(),
        not_ready_reason: input.not_ready_reason.clone(),
        ledger: input.ledger.clone(),
    };
    let previous = input.stored.as_deref().and_then(QuotaStatus::as_standard);
    let status = QuotaStatus::Standard(build_status(&status_input, previous, Timestamp::now()));
    Some(ComputedStatus { status, is_transient })
}

fn find_unenforced_key(state: &ProtocolState, key: &QuotaKey) -> Option<UnenforcedKey> {
    let group_resource = &key.group_resource;
    // While a GlobalCustomQuota counts a cluster-scoped resource, its watch reports no error.
    let (cluster_quotas, _) = state.replica.get_selecting_quotas(CLUSTER_SCOPE)?;
    let mut evaluators = cluster_quotas.filter_map(|quota| quota.find_evaluator(group_resource));
    let error = match evaluators.any(|evaluator| evaluator.target.is_cluster_scoped()) {
        true => &NOT_NAMESPACED,
        false => state.get_watch_error(group_resource)?,
    };
    let reason = error.describe_for_quota_author(group_resource);
    Some(UnenforcedKey { key: key.name.clone(), reason })
}
