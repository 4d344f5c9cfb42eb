//! Watches each counted resource only while a quota or the caller check needs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ResourceQuota;
use plimsoll_ledger::{Name, QuotaDefinition};
use plimsoll_policy::objects::cost::{self, CostModel, CostSource, PODS};
use plimsoll_policy::quota::custom::RequiredFields;
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::informer::{
    InformerSet, InformerStarter, Subscription, WatchHandle, WatchSource,
};

use super::decoders::{CostOnly, WithJson};
use super::objects::{ObjectSink, publish_pod_watch_state};
use crate::cache::namespaces;
use crate::features::quota::cache::{CompiledQuota, QuotaCache};
use crate::features::quota::state::{CountedResource, Quotas};
use crate::resource_discovery::get_cost_model_endpoint;

/// The fields that custom quotas read of a resource. None if only the usage of namespaced objects
/// is needed.
type DetailLevel = Option<RequiredFields>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum RequiredWatch {
    NativeQuotas,
    Counted(Name, DetailLevel),
}

fn get_detail_level(quota: &CompiledQuota, group_resource: &str) -> DetailLevel {
    let is_count_only = CostModel::from_group_resource(group_resource) == CostModel::CountOnly;
    let level = quota.find_evaluator(group_resource).and_then(|it| match it.required_fields {
        RequiredFields::Nothing => it.target.is_cluster_scoped().then_some(RequiredFields::Nothing),
        RequiredFields::Labels | RequiredFields::Metadata if is_count_only => {
            Some(RequiredFields::Metadata)
        }
        _ => Some(RequiredFields::Whole),
    });
    level.or((group_resource == namespaces::RESOURCE).then_some(RequiredFields::Nothing))
}

fn list_counted_resources(cache: &QuotaCache) -> BTreeMap<Name, DetailLevel> {
    let mut resources = BTreeMap::<Name, DetailLevel>::new();
    for quota in cache.entries.values().map(|entry| &entry.quota) {
        for group_resource in quota.group_resources() {
            let level = resources.entry(group_resource.into()).or_default();
            *level = get_detail_level(quota, group_resource).max(*level);
        }
    }
    resources
}

/// Returns the counted resources, and pods if the caller check needs their addresses.
fn list_required_resources(quotas: &Quotas) -> BTreeMap<Name, DetailLevel> {
    let mut resources = list_counted_resources(&quotas.cache.lock());
    let context = &quotas.context;
    if context.options.checks_caller_addresses()
        && (!resources.is_empty() || context.pod_ips.is_required())
    {
        resources.entry(PODS.into()).or_default();
    }
    resources
}

/// Whether pods are required, and their first list has neither succeeded nor failed.
pub(crate) fn is_listing_pods(quotas: &Quotas) -> bool {
    quotas.read(|state| !state.replica.is_counted(PODS) && state.get_watch_error(PODS).is_none())
        && list_required_resources(quotas).contains_key(PODS)
}

pub(crate) fn find_startup_reason(quotas: &Quotas) -> Option<String> {
    let mut required = list_required_resources(quotas).into_keys();
    let uncounted = quotas.read(|state| {
        required.find(|group_resource| {
            // An aggregated API can be unavailable for long, and must not block a rollout.
            let is_ignored = state.get_watch_error(group_resource).is_some_and(|error| {
                !matches!(error, ResourceError::Transient(_))
                    || CostModel::from_group_resource(group_resource) == CostModel::CountOnly
            });
            !state.replica.is_counted(group_resource) && !is_ignored
        })
    });
    Some(format!("counting {}", uncounted?))
}

/// `prerequisites` are the watches of quotas and namespaces. An object that was listed before its
/// quota would have to be listed again for its evaluation.
pub(crate) async fn run(quotas: Arc<Quotas>, prerequisites: Vec<Arc<WatchHandle>>) {
    for handle in prerequisites {
        handle.wait_for_list_since(quotas.context.started_at).await;
    }
    let informers = InformerSet::new(quotas.context.informers.clone());
    let (mut changes, mut running) = (quotas.context.policies_changed.subscribe(), BTreeMap::new());
    loop {
        let mut required = list_required_resources(&quotas);
        // A detail level never decreases, so that edits of a quota cannot cause repeated lists.
        for (group_resource, level) in &mut required {
            *level = running.remove(group_resource).flatten().max(*level);
        }
        let counted =
            required.iter().map(|(name, level)| RequiredWatch::Counted(name.clone(), *level));
        let takes_holds =
            quotas.cache.lock().entries.values().any(|it| !it.quota.is_namespace_limit());
        let watches = counted.chain(takes_holds.then_some(RequiredWatch::NativeQuotas));
        informers.update(watches, |watch, starter| start_watch(&quotas, watch, starter));
        running.keys().for_each(|group_resource| remove_resource(&quotas, group_resource));
        running = required;
        if changes.changed().await.is_err() {
            return;
        }
    }
}

fn start_watch(
    quotas: &Arc<Quotas>,
    watch: &RequiredWatch,
    starter: InformerStarter<RequiredWatch>,
) -> Subscription {
    let RequiredWatch::Counted(group_resource, level) = watch else {
        let source = WatchSource::All(ResourceEndpoint::for_type::<ResourceQuota>());
        return starter.subscribe(source, quotas.native_quotas.sink(|_| {}));
    };
    let subscribe = match CostModel::from_group_resource(group_resource) {
        CostModel::Pod => subscribe_to_objects::<cost::Pod>,
        CostModel::Service => subscribe_to_objects::<cost::Service>,
        CostModel::VolumeClaim => subscribe_to_objects::<cost::VolumeClaim>,
        CostModel::DeviceClaim => subscribe_to_objects::<cost::DeviceClaim>,
        CostModel::CountOnly => subscribe_to_objects::<cost::CountedObject>,
    };
    // Under the lock, so that the sink finds its entry however soon the list ends.
    quotas.update(|state, _| {
        let subscription = subscribe(quotas.clone(), group_resource.clone(), *level, starter);
        let resource =
            CountedResource { handle: subscription.handle.clone(), endpoint: None, error: None };
        state.resources.entry(group_resource.clone()).or_insert(resource);
        publish_pod_watch_state(quotas, state);
        subscription
    })
}

fn subscribe_to_objects<S: CostSource>(
    quotas: Arc<Quotas>,
    group_resource: Name,
    level: DetailLevel,
    starter: InformerStarter<RequiredWatch>,
) -> Subscription {
    let source = match (get_cost_model_endpoint(&group_resource), level) {
        (Some(endpoint), _) => WatchSource::All(endpoint),
        (None, None) => WatchSource::Namespaced(group_resource.to_string()),
        (None, Some(fields)) => WatchSource::AnyScope {
            group_resource: group_resource.to_string(),
            needs_full_objects: fields == RequiredFields::Whole,
        },
    };
    match level.unwrap_or(RequiredFields::Nothing) {
        fields @ RequiredFields::Nothing => starter
            .subscribe(source, ObjectSink::<CostOnly<S>>::new(quotas, group_resource, fields)),
        fields => starter
            .subscribe(source, ObjectSink::<WithJson<S>>::new(quotas, group_resource, fields)),
    }
}

/// Drops the objects of a resource whose watch has stopped.
fn remove_resource(quotas: &Quotas, group_resource: &Name) {
    let cache = quotas.cache.lock();
    // A quota that has just required the resource again may already have holds in it.
    let is_counted_again = list_counted_resources(&cache).contains_key(group_resource);
    quotas.update(|state, _| {
        state.resources.remove(group_resource);
        if !is_counted_again {
            state.replica.remove_resource(group_resource);
        }
        publish_pod_watch_state(quotas, state);
    });
    if !is_counted_again && group_resource == PODS {
        *quotas.context.pod_ips.index.write() = Default::default();
    }
}
