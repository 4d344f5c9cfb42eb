//! Limits the number of TenantResources in a namespace, in a Tenant and in the cluster.

use plimsoll_api::TENANT_LABEL;
use plimsoll_policy::common::count_limit::TENANT_RESOURCES;
use plimsoll_policy::replication::Id;

use crate::admission::{AdmissionResponse, HttpError};
use crate::features::replication::cache::build_replication_endpoint;
use crate::features::replication::fair_share::{ExceededLimit, WATCH_BYTES, check_fair_share};
use crate::features::replication::state::Replications;

/// Returns the denial for a create of the TenantResource `id`, if that exceeds a limit.
pub(super) async fn check_count_limits(
    replications: &Replications,
    id: &Id,
) -> Result<Option<AdmissionResponse>, HttpError> {
    let context = &replications.context;
    if replications.is_enabled() {
        let (tenant_count, total_count) = count_tenant_resources(replications, &id.namespace)?;
        let limit_bytes = context.options.get_replication_memory_bytes();
        if let Some(message) = describe_exceeded_limit(limit_bytes, tenant_count, total_count) {
            return Ok(Some(AdmissionResponse::forbid(&message)));
        }
    }
    context
        .check_count_limit(&TENANT_RESOURCES, build_replication_endpoint(id), &id.namespace)
        .await
}

/// Returns the cached counts for the Tenant of `namespace` and for the cluster. Namespaces without
/// a Tenant count as one Tenant.
fn count_tenant_resources(
    replications: &Replications,
    namespace: &str,
) -> Result<(usize, usize), HttpError> {
    let keys = replications.tenant_resource_keys.read();
    if !keys.has_synced() {
        return Err(HttpError::service_unavailable("the TenantResources are still being listed"));
    }
    let namespaces = replications.context.namespaces.store.read();
    let get_tenant = |namespace| namespaces.get("", namespace)?.labels.get(TENANT_LABEL);
    let tenant = get_tenant(namespace);
    let tenant_count = keys.iter().filter(|(key, _)| get_tenant(&key.0) == tenant).count();
    Ok((tenant_count, keys.iter().count()))
}

/// A TenantResource needs at least one watch to do anything, so the limits are the numbers of
/// watches that fit in `limit_bytes`. The counts exclude the new object.
pub(super) fn describe_exceeded_limit(
    limit_bytes: usize,
    tenant_count: usize,
    total_count: usize,
) -> Option<String> {
    let [tenant_bytes, total_bytes] = [tenant_count, total_count].map(|it| (it + 1) * WATCH_BYTES);
    let reason = match check_fair_share(limit_bytes, tenant_bytes, total_bytes).err()? {
        ExceededLimit::Tenant(bytes) => format!(
            "this Tenant has {tenant_count} TenantResources, and the limit is {}",
            bytes / WATCH_BYTES
        ),
        ExceededLimit::Total(bytes) => format!(
            "too few of the cluster's {} TenantResources are left for this Tenant",
            bytes / WATCH_BYTES
        ),
    };
    Some(format!(
        "{reason}; delete one, or ask an administrator to raise the chart value \
         replication.memoryMiB"
    ))
}
