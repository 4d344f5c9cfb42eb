//! Denies a request that a native ResourceQuota would deny later in the admission chain, so that
//! the request takes no hold.

use k8s_openapi::api::core::v1::ResourceQuota;
use plimsoll_ledger::{Name, Operation, Request};
use plimsoll_policy::objects::cost::Pod;
use plimsoll_policy::quota::standard::{NativeLimits, ResourceQuotaObject};
use plimsoll_runtime::client::ResourceEndpoint;

use crate::features::quota::cache::CountedUsage;
use crate::features::quota::state::Quotas;

fn find_denial(
    limits: &NativeLimits,
    request: &Request<CountedUsage>,
    pod: Option<&Pod>,
) -> Option<String> {
    let old_usage = match &request.operation {
        Operation::Create { .. } => None,
        Operation::Update { old_object, .. } => Some(old_object.usage()),
    };
    let Request { key, object, .. } = request;
    limits.find_denial((&key.group_resource, &key.namespace), (old_usage, object.usage()), pod)
}

/// Returns the names of the cached ResourceQuotas that deny `request`.
pub(super) fn find_denying_quotas(
    quotas: &Quotas,
    request: &Request<CountedUsage>,
    pod: Option<&Pod>,
) -> Vec<Name> {
    let store = quotas.native_quotas.read();
    let native_quotas = store.iter_namespace(&request.key.namespace);
    let denying = native_quotas.filter(|(_, limits)| find_denial(limits, request, pod).is_some());
    denying.map(|(name, _)| name.clone()).collect()
}

/// Reads the ResourceQuotas in `names`, so that a stale cache denies nothing. If a read fails, the
/// request continues and takes a hold, which is always safe.
pub(super) async fn confirm_denial(
    quotas: &Quotas,
    names: &[Name],
    request: &Request<CountedUsage>,
    pod: Option<&Pod>,
) -> Option<String> {
    let endpoint =
        ResourceEndpoint::for_type::<ResourceQuota>().in_namespace(&request.key.namespace);
    let read = async {
        for name in names {
            let stored = quotas.context.client.get::<ResourceQuotaObject>(&endpoint, name).await?;
            let denial = stored.and_then(|it| find_denial(&NativeLimits::new(&it), request, pod));
            if denial.is_some() {
                return Ok(denial);
            }
        }
        Ok(None)
    };
    quotas.native_quota_reads.run(read).await.ok()?
}
