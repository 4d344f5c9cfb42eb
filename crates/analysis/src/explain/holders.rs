//! Finds the consumers of the keys for which a workload lacks capacity.

use anyhow::Result;
use plimsoll_api::{GROUP, VERSION};
use plimsoll_policy::forecast::{Finding, QuotaSource, QuotaUsage};
use plimsoll_policy::quota::custom::KEY as CUSTOM_KEY;
use plimsoll_quantity::{Quantity, ResourceList};
use plimsoll_runtime::client::ResourceEndpoint;
use serde::Deserialize;
use serde_json::{Value, json};

use super::report::Cause;
use crate::cluster_model::ClusterModel;
use crate::consumer::Consumer;
use crate::session::{Session, ignore_forbidden};

pub(super) async fn add_holders(
    session: &Session,
    model: &ClusterModel,
    finding: &Finding<'_>,
    cause: Cause,
) -> Result<Cause> {
    let Some(quota) = finding.quota.filter(|_| !finding.deficits.is_empty()) else {
        return Ok(cause);
    };
    let (name, namespace) = (&session.namespace, &model.namespaces[&session.namespace]);
    let all_limits = quota.to_policy_usage().limits;
    let limits: Vec<_> =
        finding.deficits.iter().map(|shortfall| all_limits[shortfall.key_index].clone()).collect();
    let workloads = Consumer::group_pods(quota, &namespace.contents().pods);
    let mut usages = ignore_forbidden(list_namespace_usages(session, quota).await)?;
    let reported = usages.iter().position(|it| it.0 == *name).map(|index| usages.remove(index).1);
    let mut policies = namespace.review.iter().flat_map(|it| &it.0.policies);
    let reviewed = policies.find(|it| it.kind == quota.source.kind() && it.name == quota.name);
    let get_own_usage = |key: &str, total: Quantity| match (&reported, reviewed) {
        _ if quota.source.is_namespaced() => total,
        (Some(reported), _) => reported.get(key).copied().unwrap_or_default(),
        (_, Some(reviewed)) => {
            reviewed.limits.iter().filter(|it| it.key == key).filter_map(|it| it.own).sum()
        }
        _ => workloads.iter().filter_map(|it| it.used.get(key)).sum(),
    };
    let own_usage: ResourceList =
        limits.iter().map(|it| (it.key.clone(), get_own_usage(&it.key, it.used))).collect();
    let other_usage =
        limits.iter().map(|it| (it.key.clone(), it.used - own_usage[&it.key])).collect();

    let mut cause = Cause { limits, ..cause };
    cause.add_holders(workloads, own_usage, &format!("the rest of namespace {name}"));
    let namespaces =
        usages.into_iter().map(|(name, used)| Consumer { name: format!("namespace {name}"), used });
    let scope =
        quota.tenant.as_ref().map_or("that share the quota".into(), |it| format!("of Tenant {it}"));
    cause.add_holders(namespaces.collect(), other_usage, &format!("other namespaces {scope}"));
    Ok(cause)
}

/// Reads the usage of each namespace from the status of `quota`, which needs permission to get that
/// object.
async fn list_namespace_usages(
    session: &Session,
    quota: &QuotaUsage,
) -> Result<Vec<(String, ResourceList)>> {
    let plural = match quota.source {
        QuotaSource::GlobalResourceQuota => "globalresourcequotas",
        QuotaSource::GlobalCustomQuota => "globalcustomquotas",
        QuotaSource::CustomQuota | QuotaSource::ResourceQuota => return Ok(Vec::new()),
    };
    let endpoint = ResourceEndpoint::new(GROUP, VERSION, plural);
    let stored_quota: Value = session.get(&endpoint, &quota.name).await?.unwrap_or_default();
    let usages = stored_quota["status"]["namespaceUsage"].as_object().into_iter().flatten();
    let parse_usage = |(name, usage): (&String, &Value)| {
        let list = usage.get("used").cloned().unwrap_or_else(|| json!({CUSTOM_KEY: usage}));
        Some((name.clone(), Deserialize::deserialize(list).ok()?))
    };
    Ok(usages.filter_map(parse_usage).collect())
}
