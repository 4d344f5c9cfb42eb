//! The warnings for a change of a namespace's labels.

use std::collections::BTreeSet;

use plimsoll_api::TENANT_LABEL;
use plimsoll_ledger::QuotaDefinition;
use plimsoll_policy::Labels;
use plimsoll_policy::forecast::{QuotaUsage, StoredCost, diagnose_excess};
use plimsoll_policy::tenant::{ManagedKind, Namespace, ProvisioningState, Tenant};
use plimsoll_quantity::Quantity;
use plimsoll_runtime::client::ResourceEndpoint;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::live_reads::visit_resource;
use crate::features::forecast::quota_usage::build_quota_usage;
use crate::features::forecast::state::Forecast;

pub(super) async fn list_namespace_warnings(
    forecast: &Forecast,
    object: &Value,
    stored: Option<&Value>,
) -> Option<Vec<String>> {
    let decode_namespace = |object: &Value| Namespace::deserialize(&object["metadata"]).ok();
    let (new, old) = (decode_namespace(object)?, stored.and_then(decode_namespace));
    let is_joining = new.tenant() != old.as_ref().and_then(Namespace::tenant);
    let tenant = forecast.find_tenant(&new.name, &new.meta.labels);
    let mut warnings = Vec::new();
    if let Some(name) = new.tenant().filter(|_| is_joining && tenant.is_none()) {
        // The Tenant may be newer than the cache.
        let endpoint = ResourceEndpoint::for_type::<plimsoll_api::Tenant>().metadata_only();
        if name.is_empty()
            || forecast.context.client.get::<IgnoredAny>(&endpoint, name).await.ok()?.is_none()
        {
            warnings.push(format!(
                "Tenant {name:?} does not exist, so no Tenant limits namespace {}; check the label {TENANT_LABEL}",
                new.name
            ));
        }
    }
    let Some(old) = old else { return Some(warnings) };
    let labels =
        new.build_desired_metadata(tenant.as_deref(), ProvisioningState::default()).meta.labels;
    let mut quotas = list_joined_quotas(forecast, &new.name, &old.meta.labels, &labels);
    quotas.extend(tenant.iter().filter(|_| is_joining).flat_map(|it| list_native_quotas(it)));
    let added_usages = compute_namespace_usage(forecast, &new.name, &quotas).await;
    let subject = format!("Namespace {}", new.name);
    warnings.extend(quotas.iter().zip(added_usages).filter_map(|(quota, added)| {
        let used: Vec<_> = quota.keys.iter().map(|key| key.used).collect();
        Some(diagnose_excess(&subject, quota, &added, &used)?.message)
    }));
    Some(warnings)
}

/// Returns the shared quotas that select the `new` labels and not the `old` ones.
fn list_joined_quotas(
    forecast: &Forecast,
    namespace: &str,
    old: &Labels,
    new: &Labels,
) -> Vec<QuotaUsage> {
    let uids = forecast.quotas.list_uids(|quota| {
        quota.selects_namespace(namespace, new) && !quota.selects_namespace(namespace, old)
    });
    forecast.quotas.read(|state| {
        uids.iter().filter_map(|uid| build_quota_usage(&state.replica.get_usage(uid)?)).collect()
    })
}

/// Returns the ResourceQuotas that `tenant` gives each of its namespaces.
fn list_native_quotas(tenant: &Tenant) -> Vec<QuotaUsage> {
    let policies =
        tenant.policies.iter().filter(|policy| policy.kind == ManagedKind::ResourceQuota);
    let objects =
        policies.filter_map(|policy| Deserialize::deserialize(policy.build_manifest(tenant)).ok());
    objects.map(|object| QuotaUsage::from_resource_quota(&object)).collect()
}

/// Returns the usage of the objects in `namespace`, for each key of each of `quotas`.
async fn compute_namespace_usage(
    forecast: &Forecast,
    namespace: &str,
    quotas: &[QuotaUsage],
) -> Vec<Vec<Quantity>> {
    let resources: BTreeSet<String> = quotas
        .iter()
        .flat_map(|it| it.cost_function.list_group_resources())
        .map(Into::into)
        .collect();
    let mut cost = StoredCost::new(quotas);
    for resource in &resources {
        let needs_objects = cost.needs_objects(resource);
        let add_object = |object: &Value| drop(cost.add_object(resource, object));
        // If a list fails, the other resources still give a lower bound.
        visit_resource(forecast, resource, namespace, needs_objects, add_object).await;
    }
    cost.into_totals()
}
