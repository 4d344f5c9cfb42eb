//! Fills in a UsageReview. RBAC has already allowed the caller to create one in the namespace.

use std::time::Duration;

use plimsoll_api::{PolicyReference, PolicyUsage, UsageReviewSpec};
use plimsoll_ledger::QuotaDefinition;
use plimsoll_policy::Labels;
use plimsoll_policy::cluster_view::{build_namespace_limit_usage, resolve_class_defaults};
use plimsoll_policy::forecast::export_tenant_rules;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::timeout;

use super::live_reads::get_namespace_labels;
use crate::admission::{
    AdmissionRequest, AdmissionResponse, HttpError, Mutation, Review, ReviewResult, Route,
    UnverifiedCaller,
};
use crate::features::forecast::quota_usage::build_quota_usage;
use crate::features::forecast::state::Forecast;

pub(crate) const USAGE_ROUTE: Route = Route {
    path: "/usage",
    fail_open_timeout_seconds: 2,
    unverified_caller: UnverifiedCaller::Retry,
};
const SYNC_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn review_usage(forecast: &Forecast, review: Review<'_>) -> ReviewResult {
    let AdmissionRequest { uid, namespace, dry_run, .. } =
        AdmissionRequest::<IgnoredAny>::decode(review.body)?;
    if dry_run != Some(true) {
        let message =
            "a UsageReview is never stored; add --dry-run=server, or run `plimsoll usage`";
        return AdmissionResponse::forbid(message).encode(&uid);
    }
    let synced_labels = async {
        // Without a policy that limits pods there are no watches, and the review is still answered.
        forecast.cache.wait_for_sync(false).await;
        get_namespace_labels(forecast, &namespace).await
    };
    let labels = timeout(SYNC_TIMEOUT, synced_labels).await.ok().flatten();
    let labels = labels
        .ok_or_else(|| HttpError::service_unavailable("the cluster is still being listed"))?;
    if let Some(plural) = forecast.cache.find_failed_list(false) {
        let reason = format!("the list of {plural} failed; its log has the error");
        return Err(HttpError::service_unavailable(&reason));
    }
    let spec = build_usage_spec(forecast, &namespace, &labels);
    let patch = json!([{"op": "add", "path": "/spec", "value": spec}]).to_string();
    AdmissionResponse::default()
        .encode_with_mutation(&uid, Some(Mutation { patch: &patch, class: "" }))
}

fn build_usage_spec(forecast: &Forecast, namespace: &str, labels: &Labels) -> UsageReviewSpec {
    let (context, tenant) = (&forecast.context, forecast.find_tenant(namespace, labels));
    let settings = context.configuration.get_settings();
    let mut policies = list_quota_usages(forecast, namespace);
    if let Some(tenant) = &tenant {
        for policy in policies.iter_mut().filter(|policy| policy.quota.is_some()) {
            let is_budget = tenant.budgets.iter().any(|(_, budget)| budget.name == policy.name);
            policy.tenant = is_budget.then(|| tenant.name.clone());
        }
        let stored = forecast.tenants.tenants.read().get("", &tenant.name).cloned();
        let namespace_count =
            stored.and_then(|it| Some(it.status.as_ref()?.size)).unwrap_or_default();
        policies.insert(0, build_namespace_limit_usage(&settings, tenant, namespace_count));
    }
    let mut overcommit = None;
    if !settings.is_exempt(namespace) {
        let pools = forecast.pools.list_all().into_iter().filter(|pool| pool.selects(labels));
        policies.extend(pools.map(|pool| pool.build_usage(Some(namespace), settings.mode)));
        overcommit =
            forecast.overcommit.get_classes().class_set.summarize_for_namespace(namespace, labels);
    }
    UsageReviewSpec {
        answered: true,
        plimsoll_namespace: settings.own_namespace.clone(),
        tenancy: context.options.tenancy,
        policies,
        overcommit,
        defaults: resolve_class_defaults(tenant.as_deref(), &forecast.cache.get_cluster_defaults())
            .into_owned(),
        unready_policies: list_unready_quotas(forecast, namespace),
        tenant_rules: tenant
            .map(|it| export_tenant_rules(&it, &forecast.list_restricted_classes())),
        workload_kinds: context.configuration.get_workload_kinds().to_vec(),
    }
}

fn list_quota_usages(forecast: &Forecast, namespace: &str) -> Vec<PolicyUsage> {
    forecast.quotas.read(|state| {
        let policies = state.replica.list_usages_in_namespace(namespace).filter_map(|usage| {
            let mut policy = build_quota_usage(&usage)?.to_policy_usage();
            policy.namespace_count = usage.namespace_count().try_into().unwrap_or(u32::MAX);
            for (index, limit) in policy.limits.iter_mut().enumerate() {
                limit.held = usage.get_known_held(index).formatted_like(limit.hard);
                limit.own = Some(usage.get_namespace_usage(namespace, index));
            }
            Some(policy)
        });
        policies.collect()
    })
}

fn list_unready_quotas(forecast: &Forecast, namespace: &str) -> Vec<PolicyReference> {
    let (unready_names, quotas) =
        (forecast.quotas.list_unready_names(), forecast.quotas.list_covering(namespace));
    let unready =
        quotas.iter().filter(|quota| unready_names.iter().any(|name| name == quota.name()));
    let references = unready.map(|quota| quota.reference());
    references
        .map(|it| PolicyReference { kind: it.kind.name().into(), name: it.name.into() })
        .collect()
}
