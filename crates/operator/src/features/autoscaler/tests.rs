use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_policy::autoscaler::{Autoscaler, Kind, Rule};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::informer::SyncState;
use plimsoll_runtime::informer::store::Change;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::admission::review;
use super::cache::recheck_queue::RecheckQueue;
use super::cache::state::{Autoscalers, OVERCOMMIT_CLASSES, RequiredWatch};
use super::controller::recheck::Rechecker;
use crate::context::Context;
use crate::features::testing::*;

type WatchStates = watch::Sender<BTreeMap<RequiredWatch, SyncState>>;

fn build_cache() -> (Arc<Autoscalers>, WatchStates) {
    let (context, states) = (Context::for_test(), WatchStates::default());
    let cache = Autoscalers::new(context.clone(), build_quotas(&context), states.subscribe());
    cache.configure(&Default::default());
    (Arc::new(cache), states)
}

/// Has the CRD of VerticalPodAutoscalers, no classes, and every required watch in `state`.
fn build_cache_in_state(state: SyncState) -> Arc<Autoscalers> {
    let (cache, states) = build_cache();
    cache_crds(&cache.context, &[Kind::Upstream.crd_name()]);
    cache.set_overcommit_classes(Arc::default());
    states.send_replace(
        cache.list_required_watches().into_iter().map(|it| (it, state.clone())).collect(),
    );
    cache
}

fn build_autoscaler(name: &str, year: u16, spec: Value) -> Value {
    let mut autoscaler = json!({
        "metadata": {
            "name": name, "namespace": "shop", "uid": name,
            "creationTimestamp": format!("{year}-01-01T00:00:00Z"),
        },
        "spec": spec,
    });
    autoscaler["spec"]["targetRef"] =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    autoscaler
}

#[tokio::test]
async fn nothing_is_watched_without_a_class_or_an_autoscaler_crd() {
    let (cache, _states) = build_cache();
    assert_eq!(cache.find_syncing(), Some(OVERCOMMIT_CLASSES));
    cache.set_overcommit_classes(Arc::default());
    assert_eq!(cache.find_syncing(), Some("customresourcedefinitions"));
    cache_crds(&cache.context, &["widgets.example.test"]);
    assert_eq!((cache.find_syncing(), cache.list_required_watches().len()), (None, 0));
}

#[tokio::test]
async fn a_failed_list_is_not_reported_as_syncing() {
    assert_eq!(build_cache_in_state(SyncState::Pending).find_syncing(), Some("limitranges"));
    let failed = SyncState::Failed(ResourceError::Forbidden);
    assert_eq!(build_cache_in_state(failed).find_syncing(), None);
}

#[tokio::test]
async fn an_invalid_autoscaler_is_denied_unless_its_namespace_is_exempt() {
    let cache = build_cache_in_state(SyncState::Synced);
    let policy =
        json!({"containerName": "app", "minAllowed": {"cpu": "2"}, "maxAllowed": {"cpu": "1"}});
    let spec = json!({"resourcePolicy": {"containerPolicies": [policy]}});
    let review_in = async |namespace: &str| {
        let mut autoscaler = build_autoscaler("web", 2020, spec.clone());
        autoscaler["metadata"]["namespace"] = namespace.into();
        let request = TestReview::new(Kind::Upstream.crd_name(), Value::Null, autoscaler);
        decode_response(review(&cache, request.at_path("/autoscalers")).await)
    };
    assert_denied(&review_in("shop").await, 422, "containerPolicies[0]");
    assert_eq!(review_in("kube-system").await["allowed"], true);
}

#[tokio::test]
async fn the_recheck_flags_the_later_of_two_autoscalers_until_the_earlier_is_deleted() {
    let cache = build_cache_in_state(SyncState::Synced);
    let mut changes = [("first", 2020), ("second", 2021)].map(|(name, year)| {
        let object = decode(&build_autoscaler(name, year, json!({})));
        let new = Some(Autoscaler::from_object(Kind::Upstream, &object).into());
        Change { key: ("shop".into(), name.into()), old: None, new }
    });
    let mut rechecker = Rechecker::new(cache.clone());
    let mut count_overlaps_after = async |changes: &[Change<Autoscaler>]| {
        cache.get_verticals(Kind::Upstream).apply_changes(changes, &cache.recheck_queue);
        rechecker.check_invalidated_scopes().await;
        rechecker.emit_events();
        cache.metrics.flagged_counts.lock()[&Rule::Overlap]
    };
    assert_eq!(count_overlaps_after(&changes).await, 1);
    changes[0].old = changes[0].new.take();
    assert_eq!(count_overlaps_after(&changes[..1]).await, 0);
}

#[tokio::test]
async fn too_many_invalidated_scopes_become_one_scope_for_all() {
    let queue = RecheckQueue::default();
    (0..5000).for_each(|index| queue.invalidate([Name::from(index.to_string())]));
    assert_eq!(Vec::from_iter(queue.take_scopes()), [Vec::<Name>::new()]);
}
