//! Collects usage: for the cluster from the policies' status, and for a namespace from a
//! UsageReview.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ResourceQuota;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use plimsoll_api::{
    CustomQuota, CustomQuotaStatus, GlobalCustomQuota, GlobalResourceQuota, LimitUsage,
    PlimsollConfiguration, PolicyUsage, ResourcePool, TENANT_LABEL, Tenant,
};
use plimsoll_policy::ClusterSettings;
use plimsoll_policy::common::condition::{READY, is_true};
use plimsoll_policy::forecast::{QuotaUsage, build_tenant_usage};
use plimsoll_policy::pool::Pool;
use plimsoll_policy::quota::custom::KEY as CUSTOM_KEY;
use plimsoll_policy::quota::standard::Quota;
use plimsoll_quantity::{Quantity, ResourceList};
use plimsoll_runtime::client::{ListParams, ResourceEndpoint};
use serde::de::DeserializeOwned;

use super::orphans::{find_orphan, list_orphans};
use super::report::{Policy, Report};
use crate::cluster_model::live;
use crate::consumer::Consumer;
use crate::session::{Session, ignore_forbidden};
use crate::usage_review::request_usage_review;

/// A team may not read the policy's conditions, which can name other teams' namespaces.
const UNREADY_MESSAGE: &str = "its usage may be incomplete, and requests that it counts may be denied. \
    An administrator can see the reason with `plimsoll usage`.";

pub(super) async fn collect_namespace_usage(session: &Session) -> Result<Report> {
    let name = &session.namespace;
    let review = request_usage_review(session, name).await?;
    let review = review.with_context(|| {
        format!("namespace {name} does not exist, or Plimsoll is not installed")
    })?;
    let orphan = ignore_forbidden(find_orphan(session, &review).await)?;
    let endpoint = ResourceEndpoint::for_type::<ResourceQuota>().in_namespace(name);
    let native_quotas = ignore_forbidden(session.list(&endpoint, ListParams::default()).await)?;
    let native_quotas =
        native_quotas.iter().map(|quota| QuotaUsage::from_resource_quota(quota).to_policy_usage());
    let usages: Vec<_> = review.policies.into_iter().chain(native_quotas).collect();
    let quotas: Vec<_> = usages.iter().map(QuotaUsage::from_policy_usage).collect();
    let pods = match quotas.iter().flatten().map(|it| it.cost_function.reads_objects()).max() {
        Some(keeps_objects) => {
            ignore_forbidden(live::list_live_pods(session, name, keeps_objects).await)?
        }
        None => Vec::new(),
    };
    let create_policy = |(usage, quota_usage): (PolicyUsage, Option<QuotaUsage>)| {
        let is_namespaced =
            quota_usage.as_ref().is_some_and(|quota_usage| quota_usage.source.is_namespaced());
        let consumers = quota_usage
            .into_iter()
            .flat_map(|quota_usage| Consumer::group_pods(&quota_usage, &pods));
        let mut unready_policies = review.unready_policies.iter();
        let is_unready = unready_policies.any(|it| it.kind == usage.kind && it.name == usage.name);
        let policy = Policy::new(usage, consumers)
            .with_not_ready_message(is_unready.then(|| UNREADY_MESSAGE.into()));
        Policy { namespace: is_namespaced.then(|| name.clone()), ..policy }
    };
    Ok(Report {
        namespace: Some(name.clone()),
        outage_message: None,
        policies: usages.into_iter().zip(quotas).map(create_policy).collect(),
        orphaned_namespaces: Vec::from_iter(orphan),
    })
}

async fn list_policies<K: kube::Resource<DynamicType = ()> + DeserializeOwned>(
    session: &Session,
    selector: Option<&str>,
) -> Result<Vec<K>> {
    let filter = ListParams { label_selector: selector.map(Into::into), ..ListParams::default() };
    let (mut policies, endpoint) = (Vec::new(), ResourceEndpoint::for_type::<K>());
    let is_served = session.visit_list(&endpoint, filter, |it| policies.push(it)).await?;
    ensure!(is_served, "Plimsoll is not installed: the cluster has no kind {}", K::kind(&()));
    Ok(policies)
}

pub(super) async fn collect_cluster_usage(
    session: &Session,
    selector: Option<&str>,
) -> Result<Report> {
    let (
        tenants,
        mut quotas,
        pools,
        global_custom_quotas,
        custom_quotas,
        configurations,
        review_error,
    ) = tokio::try_join!(
        list_policies::<Tenant>(session, selector),
        list_policies::<GlobalResourceQuota>(session, selector),
        list_policies::<ResourcePool>(session, selector),
        list_policies::<GlobalCustomQuota>(session, selector),
        list_policies::<CustomQuota>(session, selector),
        async { ignore_forbidden(list_policies::<PlimsollConfiguration>(session, None).await) },
        // Each status stays unchanged while Plimsoll is down, suspended or uninstalled, so a review
        // probes for that.
        async { Ok(ignore_forbidden(request_usage_review(session, "default").await).err()) },
    )?;
    let settings = ClusterSettings {
        mode: configurations.first().map_or_default(|it| it.spec.mode),
        ..ClusterSettings::default()
    };

    let mut orphaned_namespaces = Vec::new();
    if selector.is_none() {
        orphaned_namespaces = ignore_forbidden(list_orphans(session, &tenants, &quotas).await)?;
    } else if !tenants.is_empty() {
        add_tenant_budgets(session, &tenants, &mut quotas).await?;
    }

    let mut policies: Vec<_> =
        tenants.into_iter().map(|tenant| convert_tenant(&settings, tenant)).collect();
    policies.extend(quotas.into_iter().map(|quota| convert_quota(&settings, quota)));
    policies.extend(global_custom_quotas.into_iter().map(
        |GlobalCustomQuota { metadata, spec, status }| {
            let status = status.unwrap_or_default();
            let consumers = status.namespace_usage.into_iter();
            let mut policy = convert_custom_quota(
                &settings,
                ("GlobalCustomQuota", metadata),
                &spec.quota,
                &status.quota,
                consumers,
            );
            policy.namespace_count = status.namespace_count;
            policy
        },
    ));
    policies.extend(custom_quotas.into_iter().map(|CustomQuota { metadata, spec, status }| {
        let status = status.unwrap_or_default();
        let consumers = status
            .claims
            .iter()
            .map(|it| (format!("{} {}", it.object.kind, it.object.name), it.usage));
        convert_custom_quota(&settings, ("CustomQuota", metadata), &spec, &status, consumers)
    }));
    policies.extend(pools.into_iter().map(|pool| convert_pool(&settings, pool)));
    let outage_message = review_error.map(|error| error.root_cause().to_string());
    Ok(Report { namespace: None, outage_message, policies, orphaned_namespaces })
}

/// Adds the budgets of `tenants` to `quotas`. A budget does not have its Tenant's labels.
async fn add_tenant_budgets(
    session: &Session,
    tenants: &[Tenant],
    quotas: &mut Vec<GlobalResourceQuota>,
) -> Result<()> {
    let names: BTreeSet<_> = tenants.iter().filter_map(|it| it.metadata.name.as_deref()).collect();
    let is_budget =
        |quota: &GlobalResourceQuota| quota.tenant().is_some_and(|it| names.contains(it));
    quotas.retain(|quota| !is_budget(quota));
    quotas.extend(list_policies(session, Some(TENANT_LABEL)).await?.into_iter().filter(is_budget));
    Ok(())
}

/// Returns why the status is stale or the policy is not Ready.
fn find_not_ready_message(
    metadata: &ObjectMeta,
    observed_generation: i64,
    conditions: &[Condition],
) -> Option<String> {
    if metadata.generation != Some(observed_generation) {
        return Some("Plimsoll has not reported on its present spec yet".into());
    }
    let ready = conditions.iter().find(|condition| condition.type_ == READY);
    ready.filter(|_| !is_true(conditions, READY)).map(|ready| ready.message.clone())
}

fn convert_tenant(settings: &ClusterSettings, object: Tenant) -> Policy {
    let status = object.status.clone().unwrap_or_default();
    let not_ready_message =
        find_not_ready_message(&object.metadata, status.observed_generation, &status.conditions);
    let namespace_limit = object.spec.namespace_options.and_then(|it| it.quota?.try_into().ok());
    let usage = build_tenant_usage(
        &object.metadata.name.unwrap_or_default(),
        settings.get_effective_mode(object.spec.mode),
        namespace_limit,
        status.size,
    );
    Policy::new(usage, []).with_not_ready_message(not_ready_message)
}

fn convert_quota(settings: &ClusterSettings, quota: GlobalResourceQuota) -> Policy {
    let tenant = quota.tenant().map(Into::into);
    let GlobalResourceQuota { metadata, spec, status } = quota;
    let (name, status) = (metadata.name.clone().unwrap_or_default(), status.unwrap_or_default());
    let get_limit_usage = |key: &plimsoll_policy::quota::standard::QuotaKey| {
        LimitUsage {
            key: key.name.clone(),
            hard: key.hard,
            used: status.total.used.get(&key.name).copied().unwrap_or_default(),
            ..LimitUsage::default()
        }
        .with_held(status.held.values().filter_map(|held| held.get(&key.name)).sum())
    };
    let usage = PolicyUsage {
        kind: "GlobalResourceQuota".into(),
        mode: settings.get_effective_mode(spec.mode),
        namespace_count: status.namespace_count,
        limits: Quota::compile(&name, &spec).0.keys().iter().map(get_limit_usage).collect(),
        name,
        tenant,
        ..PolicyUsage::default()
    };
    let not_ready_message =
        find_not_ready_message(&metadata, status.observed_generation, &status.conditions);
    let consumers =
        status.namespace_usage.into_iter().map(|(name, it)| Consumer { name, used: it.used });
    Policy::new(usage, consumers).with_not_ready_message(not_ready_message)
}

fn convert_custom_quota(
    settings: &ClusterSettings,
    (kind, metadata): (&str, ObjectMeta),
    spec: &plimsoll_api::CustomQuotaSpec,
    status: &CustomQuotaStatus,
    consumers: impl Iterator<Item = (String, Quantity)>,
) -> Policy {
    let limit = LimitUsage {
        key: CUSTOM_KEY.into(),
        hard: spec.limit.parse().unwrap_or(status.usage.limit),
        used: status.usage.used,
        ..LimitUsage::default()
    }
    .with_held(status.held.values().flat_map(ResourceList::values).sum());
    let not_ready_message =
        find_not_ready_message(&metadata, status.observed_generation, &status.conditions);
    let usage = PolicyUsage {
        kind: kind.into(),
        name: metadata.name.unwrap_or_default(),
        mode: settings.get_effective_mode(spec.mode),
        namespace_count: 1,
        limits: vec![limit],
        ..PolicyUsage::default()
    };
    let consumers =
        consumers.map(|(name, used)| Consumer { name, used: [(CUSTOM_KEY.into(), used)].into() });
    Policy {
        namespace: metadata.namespace,
        ..Policy::new(usage, consumers).with_not_ready_message(not_ready_message)
    }
}

fn convert_pool(settings: &ClusterSettings, object: ResourcePool) -> Policy {
    let (metadata, pool) = (object.metadata.clone(), Pool::from(object));
    let not_ready_message =
        find_not_ready_message(&metadata, pool.status.observed_generation, &pool.status.conditions);
    let holders = pool.status.claims.keys();
    let consumers =
        holders.map(|name| Consumer { name: name.clone(), used: pool.sum_namespace_grants(name) });
    let policy = Policy::new(pool.build_usage(None, settings.mode), consumers)
        .with_not_ready_message(not_ready_message);
    Policy { defaults: pool.status.allocation.defaults.clone(), ..policy }
}
