//! The API calls that a warning may need. Each returns None if it fails.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use plimsoll_policy::forecast::{
    CostedObject, LivePod, NamespaceContext, ScaleDefinition, Workload, get_owner,
};
use plimsoll_policy::objects::cost::PODS;
use plimsoll_policy::objects::{Target, WorkloadKind};
use plimsoll_policy::{Labels, split_group_resource};
use plimsoll_runtime::client::discovery::find_resource;
use plimsoll_runtime::client::{ApiClient, ResourceEndpoint};
use plimsoll_runtime::informer::{ListPager, find_by_name};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::features::forecast::state::Forecast;
use crate::resource_discovery::discover_counted_resource;

const PAGE_SIZE: usize = 250;
const MAX_PAGES: usize = 20;
/// A workload with more pods and claims than this is not checked against custom quotas.
pub(super) const MAX_WHOLE_OBJECTS: usize = 250;
/// The maximum number of controllers that are read to find the pods of one custom workload.
const MAX_OWNER_READS: usize = 32;
const VOLUME_CLAIMS: &str = "persistentvolumeclaims";

/// Also makes sure that the share protocol knows the namespace, which is often applied together
/// with its workloads and so may be newer than the watch.
pub(super) async fn get_namespace_labels(forecast: &Forecast, namespace: &str) -> Option<Labels> {
    let get_cached =
        || forecast.quotas.read(|it| Some(it.replica.get_selecting_quotas(namespace)?.1.clone()));
    if get_cached().is_none() {
        let _permit = forecast.read_permits.acquire().await;
        forecast.quotas.refresh_namespace(namespace).await.ok()?;
    }
    get_cached()
}

/// Returns the `plural.group` of the kind of `target`.
pub(super) async fn find_group_resource(forecast: &Forecast, target: &Target) -> Option<String> {
    if let Some(kind) = target.workload_kind() {
        return Some(build_workload_endpoint(kind).display_name());
    }
    let (group, _permit) = (target.group.as_deref()?, forecast.read_permits.acquire().await);
    let discovered =
        find_resource(&forecast.context.client, group, |it| it.kind == target.kind).await.ok()?;
    Some(
        ResourceEndpoint::new(group, &discovered.version, &discovered.resource.name).display_name(),
    )
}

fn build_workload_endpoint(kind: WorkloadKind) -> ResourceEndpoint {
    let (group, _, plural) = kind.group_kind_plural();
    ResourceEndpoint::new(group, "v1", plural)
}

async fn find_endpoint(client: &ApiClient, group_resource: &str) -> Option<ResourceEndpoint> {
    let (plural, group) = split_group_resource(group_resource);
    match WorkloadKind::from_resource(group, plural) {
        Some(kind) => Some(build_workload_endpoint(kind)),
        None => discover_counted_resource(client, group_resource).await.ok(),
    }
}

/// Plimsoll may read a custom resource only if the chart grants that.
pub(super) async fn fetch_object(
    forecast: &Forecast,
    group_resource: &str,
    namespace: &str,
    name: &str,
) -> Option<Value> {
    let (client, _permit) = (&forecast.context.client, forecast.read_permits.acquire().await);
    let endpoint =
        find_endpoint(client, group_resource).await?.with_full_objects().in_namespace(namespace);
    client.get(&endpoint, name).await.ok()?
}

/// Reads the scale subresource of the version of `object` from the CRD `group_resource`.
pub(super) async fn fetch_scale_definition(
    forecast: &Forecast,
    group_resource: &str,
    object: &Value,
) -> Option<ScaleDefinition> {
    // These types skip the schemas, which can take megabytes.
    #[derive(Deserialize)]
    struct Crd {
        spec: CrdSpec,
    }
    #[derive(Deserialize)]
    struct CrdSpec {
        versions: Vec<CrdVersion>,
    }
    #[derive(Deserialize)]
    struct CrdVersion {
        name: String,
        #[serde(default)]
        subresources: Value,
    }
    let (_, version_name) = object["apiVersion"].as_str()?.split_once('/')?;
    let _permit = forecast.read_permits.acquire().await;
    let endpoint = ResourceEndpoint::for_type::<CustomResourceDefinition>();
    let (crd, _) =
        find_by_name::<Crd>(&forecast.context.client, &endpoint, group_resource).await.ok()?;
    let version = crd?.spec.versions.into_iter().find(|version| version.name == version_name)?;
    ScaleDefinition::from_crd_version(&json!({"subresources": version.subresources}))
}

/// Lists the pods of `workload`, and the volume claims of its namespace if it creates claims.
pub(super) async fn list_own_objects(
    forecast: &Forecast,
    namespace_context: &NamespaceContext<'_>,
    workload: &Workload<'_>,
) -> Option<(Vec<LivePod>, BTreeMap<String, CostedObject>)> {
    let (client, _permit) = (&forecast.context.client, forecast.read_permits.acquire().await);
    let (mut pods, mut claims) = (Vec::new(), BTreeMap::new());
    let keeps_object = |count: usize| namespace_context.keeps_objects && count <= MAX_WHOLE_OBJECTS;
    let (namespace, target, now) =
        (namespace_context.namespace, workload.target(), Timestamp::now());
    let build_endpoint = |plural| ResourceEndpoint::new("", "v1", plural).in_namespace(namespace);
    let may_be_owned = |pod: &LivePod| {
        pod.is_owned_by(&target) || (workload.kind.is_none() && pod.get_top_controller().is_some())
    };
    visit_objects(client, build_endpoint(PODS), &workload.build_pod_selector(), |pod| {
        pods.extend(LivePod::from_json(pod, keeps_object(pods.len()), now).filter(may_be_owned));
    })
    .await?;
    if workload.kind.is_none() {
        // A custom quota cannot evaluate the pods whose JSON was dropped.
        (!namespace_context.keeps_objects || pods.len() <= MAX_WHOLE_OBJECTS).then_some(())?;
        resolve_owners(client, namespace, &mut pods).await?;
        pods.retain(|pod| pod.is_owned_by(&target));
    }
    if workload.creates_claims() {
        visit_objects(client, build_endpoint(VOLUME_CLAIMS), "", |claim| {
            let name = claim["metadata"]["name"].as_str().map(str::to_owned);
            let object =
                CostedObject::from_json(VOLUME_CLAIMS, claim, "", keeps_object(claims.len()));
            claims.extend(name.zip(object.ok()));
        })
        .await?;
    }
    Some((pods, claims))
}

/// Follows the controller references of `pods` through built-in workloads.
async fn resolve_owners(client: &ApiClient, namespace: &str, pods: &mut [LivePod]) -> Option<()> {
    let mut owners = Vec::<(Target, Option<Target>)>::new();
    for pod in pods {
        loop {
            let find_cached = |target: &Target| owners.iter().find(|it| it.0 == *target);
            pod.resolve_owners(|target| find_cached(target)?.1.clone());
            let controller = pod.get_top_controller().filter(|it| find_cached(it).is_none());
            let Some((controller, kind)) =
                controller.and_then(|it| Some((it.clone(), it.workload_kind()?)))
            else {
                break;
            };
            (owners.len() < MAX_OWNER_READS).then_some(())?;
            let endpoint = build_workload_endpoint(kind).in_namespace(namespace).metadata_only();
            let object: Option<Value> = client.get(&endpoint, &controller.name).await.ok()?;
            owners.push((controller, object.as_ref().and_then(get_owner)));
        }
    }
    Some(())
}

/// Visits each object of `group_resource` in `namespace`. Only metadata is read, unless the resource
/// has a cost model or `needs_objects` is set.
pub(super) async fn visit_resource(
    forecast: &Forecast,
    group_resource: &str,
    namespace: &str,
    needs_objects: bool,
    visit: impl FnMut(&Value),
) -> Option<()> {
    let (client, _permit) = (&forecast.context.client, forecast.read_permits.acquire().await);
    let endpoint = find_endpoint(client, group_resource).await?.in_namespace(namespace);
    visit_objects(
        client,
        if needs_objects { endpoint.with_full_objects() } else { endpoint },
        "",
        visit,
    )
    .await
}

/// Also returns None if the list has more than [`MAX_PAGES`] pages.
async fn visit_objects(
    client: &ApiClient,
    endpoint: ResourceEndpoint,
    label_selector: &str,
    mut visit: impl FnMut(&Value),
) -> Option<()> {
    let mut pager = ListPager::new(client, endpoint, PAGE_SIZE).with_label_selector(label_selector);
    for _ in 0..MAX_PAGES {
        pager.visit_page(|object: Value| visit(&object)).await.ok()?;
        if !pager.has_more() {
            return Some(());
        }
    }
    None
}
