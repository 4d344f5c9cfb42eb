//! The status of a custom quota, through which the leader also publishes the quota's targets.

use std::sync::Arc;

use jiff::Timestamp;
use plimsoll_api::CustomTarget;
use plimsoll_ledger::{Name, QuotaDefinition, QuotaId};
use plimsoll_policy::common::condition::NotReadyReason;
use plimsoll_policy::common::count_limit::{CUSTOM_QUOTAS, CreationOrder};
use plimsoll_policy::quota::QuotaReference;
use plimsoll_policy::quota::custom::{StatusInput, UsageEvaluator, UsageSummary, build_status};
use plimsoll_runtime::client::discovery::ResourceError;
use tokio::task::coop::consume_budget;

use super::status_input::{ComputedStatus, QuotaStatusInput};
use crate::features::quota::cache::{CompiledCustomQuota, QuotaStatus, list_custom_quotas};
use crate::features::quota::custom::{
    DiscoveryResult, build_discovery_key, describe_discovery_error,
};
use crate::features::quota::state::{ProtocolState, Quotas};
use crate::resource_discovery::DescribeResourceError;

const CLUSTER_SCOPED: ResourceError =
    ResourceError::Unsupported("its objects belong to no namespace; use a GlobalCustomQuota");

#[derive(Default)]
struct TargetResolution {
    targets: Vec<CustomTarget>,
    /// A message for each source that is not enforced.
    unenforced: Vec<String>,
    /// Whether a kind has neither a target nor a discovery result yet.
    is_discovering: bool,
    /// Whether a stored target has no discovery result yet, or the namespace is not cached.
    is_unverified: bool,
    /// Whether a stored target names another resource than discovery found for its kind.
    is_forged: bool,
    /// Set if the namespace has too many CustomQuotas. The quota then gets no targets.
    count_limit_error: Option<String>,
}

fn get_creation_order(custom: &CompiledCustomQuota) -> CreationOrder<'_> {
    (custom.created_at, QuotaReference::parse(custom.quota.name()).name)
}

impl TargetResolution {
    fn new(quotas: &Quotas, state: &ProtocolState, custom: &CompiledCustomQuota) -> Self {
        let mut resolution = Self::default();
        if !custom.quota.is_global() {
            let namespace = QuotaReference::parse(custom.quota.name()).namespace;
            let Some(siblings) = list_custom_quotas(&state.replica, namespace) else {
                return Self { is_unverified: true, ..resolution };
            };
            let error = CUSTOM_QUOTAS
                .check_position(get_creation_order(custom), siblings.map(get_creation_order));
            if error.is_some() {
                return Self { count_limit_error: error, ..resolution };
            }
        }
        for evaluator in custom.quota.evaluators() {
            let discovered = quotas.discovery.lock().get(&build_discovery_key(evaluator)).cloned();
            resolution.add_evaluator(state, custom, evaluator, discovered);
        }
        resolution
    }

    fn add_evaluator(
        &mut self,
        state: &ProtocolState,
        custom: &CompiledCustomQuota,
        evaluator: &Arc<UsageEvaluator>,
        discovered: Option<DiscoveryResult>,
    ) {
        let bound = custom.evaluators.iter().find(|it| Arc::ptr_eq(&it.evaluator, evaluator));
        let resource = bound.and_then(|bound| state.resources.get(&bound.group_resource));
        let watch_error = resource.and_then(|resource| resource.error.as_ref());
        match (&discovered, bound) {
            (None, Some(_)) => self.is_unverified = true,
            (None, None) => self.is_discovering = true,
            (Some(Ok(target)), Some(bound)) => {
                self.is_forged |= target.resource != bound.target.resource
            }
            _ => {}
        }
        let (target, discovery_error) = match discovered {
            Some(Ok(target)) if target.is_cluster_scoped() && !custom.quota.is_global() => {
                (None, Some(CLUSTER_SCOPED))
            }
            Some(Ok(target)) => (Some(target), None),
            // A failed discovery removes a target only if the watch has lost the resource too.
            Some(Err(error))
                if bound.is_none() || watch_error == Some(&ResourceError::NotFound) =>
            {
                (None, Some(error))
            }
            _ => (bound.map(|bound| bound.target.clone()), None),
        };
        let message = discovery_error
            .map(|error| describe_discovery_error(evaluator, &error))
            .or_else(|| Some(watch_error?.describe_for_quota_author(&bound?.group_resource)))
            .or_else(|| evaluator.check_version(&resource?.endpoint.as_ref()?.version));
        self.unenforced.extend(message.map(|message| format!("{}: {message}", evaluator.path())));
        self.targets.extend(target);
    }
}

/// Returns None if no status is to be written now.
pub(super) async fn compute_status(
    quotas: &Quotas,
    uid: &QuotaId,
    custom: &CompiledCustomQuota,
    input: &QuotaStatusInput,
) -> Option<ComputedStatus> {
    let resolution = quotas.read(|state| TargetResolution::new(quotas, state, custom));
    let TargetResolution { is_discovering, is_forged, .. } = resolution;
    let has_new_targets = resolution.targets != custom.resolved.targets
        || resolution.count_limit_error.is_some() != custom.resolved.is_over_count_limit;
    let is_transient = has_new_targets || is_discovering || input.is_reconciling();
    // Replicas read the targets from the status, so new ones are written within the grace period.
    let is_withheld =
        is_transient && input.is_in_grace_period && (is_discovering || !has_new_targets);
    if resolution.is_unverified || is_withheld {
        quotas.cache.lock().invalidate_status(uid);
        return None;
    }
    let discovering = NotReadyReason::Reconciling("finding the kinds".into());
    let not_ready_reason = match &input.not_ready_reason {
        None | Some(NotReadyReason::Reconciling(_)) if has_new_targets || is_discovering => {
            Some(&discovering)
        }
        other => other.as_ref(),
    };
    let namespaces: Vec<(Name, _)> = quotas.read(|state| {
        // The author may lack the permission to list a forged target, so its usage is not reported.
        let namespaces = state.replica.get_usage(uid)?.namespaces().filter(|_| !is_forged);
        Some(namespaces.map(|(name, used)| (name.into(), used.iter().sum())).collect())
    })?;
    // The lock is released after each namespace, so that no review waits long for it.
    let mut summary = UsageSummary::default();
    for (namespace, _) in &namespaces {
        quotas.read(|state| summarize_namespace(state, custom, namespace, &mut summary));
        consume_budget().await;
    }
    let status_input = StatusInput {
        quota: &custom.quota,
        generation: input.generation,
        errors: &input.errors,
        is_audit: !input.quota.is_enforced(),
        namespaces: &namespaces,
        exempt_selected: &input.exempt_selected,
        summary: &summary,
        targets: resolution.targets,
        unenforced: &resolution.unenforced,
        count_limit_error: resolution.count_limit_error,
        not_ready_reason,
        ledger: input.ledger.clone(),
    };
    let previous = input.stored.as_deref().and_then(QuotaStatus::as_custom);
    let status = QuotaStatus::Custom(build_status(status_input, previous, Timestamp::now()));
    Some(ComputedStatus { status, is_transient })
}

fn summarize_namespace(
    state: &ProtocolState,
    custom: &CompiledCustomQuota,
    namespace: &Name,
    summary: &mut UsageSummary,
) {
    for bound in &custom.evaluators {
        for (name, object) in state.replica.list_objects(&bound.group_resource, namespace) {
            summary.add(
                &bound.evaluator,
                namespace,
                name,
                bound.get_evaluation(object).unwrap_or_default(),
            );
        }
    }
}
