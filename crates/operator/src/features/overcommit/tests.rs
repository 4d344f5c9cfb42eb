use std::sync::Arc;
use std::time::Instant;

use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::informer::{Sink, SyncState};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::admission::{pods, validation};
use super::cache::{self, Overcommit};
use super::controller::pod_monitor::PodMonitor;
use crate::context::Context;
use crate::features::autoscaler::{Autoscalers, RequiredWatch};
use crate::features::testing::*;
use crate::metrics::build_label;

/// Its watch of LimitRanges is in `limit_range_state`. The classes have not been listed.
fn build_overcommit(limit_range_state: SyncState) -> Arc<Overcommit> {
    let context = Context::for_test();
    cache_crds(&context, &[]);
    let states = watch::Sender::new([(RequiredWatch::LimitRanges, limit_range_state)].into());
    let autoscalers = Autoscalers::new(context.clone(), build_quotas(&context), states.subscribe());
    let overcommit = Arc::new(Overcommit::new(Arc::new(autoscalers)));
    overcommit.configure(&Default::default());
    overcommit
}

fn build_class(cpu_overcommit: f64) -> Value {
    json!({
        "metadata": {"name": "dense", "uid": "dense", "generation": 1},
        "spec": {"cpuOvercommit": cpu_overcommit, "memoryOvercommit": 1},
    })
}

/// Namespace `shop` has class `dense` until the second value is dropped.
fn build_synced_overcommit() -> (Arc<Overcommit>, impl Sized) {
    let overcommit = build_overcommit(SyncState::Synced);
    let (classes, limit_ranges) =
        (cache::build_sink(&overcommit), overcommit.autoscalers.limit_ranges.sink(|_| ()));
    deliver_list(&classes, &[build_class(0.25)]);
    deliver_list(&limit_ranges, &[]);
    let namespace = build_namespace("shop", json!({"plimsoll.dev/overcommit-class": "dense"}));
    let namespaces = cache_namespaces(&overcommit.context, &[namespace]);
    (overcommit, (classes, limit_ranges, namespaces))
}

fn build_unscaled_pod() -> Value {
    let resources = json!({"requests": {"cpu": "2"}, "limits": {"cpu": "2"}});
    json!({
        "metadata": {"name": "web", "namespace": "shop", "uid": "web"},
        "spec": {"containers": [{"name": "app", "resources": resources}]},
    })
}

#[tokio::test]
async fn a_pod_is_scaled_by_the_class_of_its_namespace_and_counted() {
    let (overcommit, _sinks) = build_synced_overcommit();
    let request = TestReview::new("pods", Value::Null, build_unscaled_pod());
    let response = decode_response(pods::review(&overcommit, request.at_path("/overcommit")).await);
    assert!(response["patch"].as_str().unwrap().contains("500m"), "{response}");
    let classes = overcommit.get_classes();
    let samples = classes.call_counters["dense"].creates.samples("outcome");
    let counted = samples.filter(|(_, counter)| counter.get() > 0).map(|(labels, _)| labels);
    assert_eq!(Vec::from_iter(counted), [build_label("outcome", "scaled")]);
}

#[tokio::test]
async fn no_pod_is_scaled_if_limit_ranges_cannot_be_listed() {
    let overcommit = build_overcommit(SyncState::Failed(ResourceError::Forbidden));
    let sink = cache::build_sink(&overcommit);
    deliver_list(&sink, &[build_class(0.25)]);
    let request = TestReview::new("pods", Value::Null, build_unscaled_pod());
    let error = pods::review(&overcommit, request.at_path("/overcommit")).await.unwrap_err();
    assert_eq!(error.message, "Plimsoll cannot decide now: limitranges are still being listed");
}

#[tokio::test]
async fn a_failed_list_of_classes_blocks_pods_but_not_autoscalers() {
    let overcommit = build_overcommit(SyncState::Synced);
    assert_eq!(overcommit.autoscalers.find_syncing(), Some("overcommitclasses"));
    cache::build_sink(&overcommit).on_error(&ResourceError::Forbidden, Instant::now());
    assert_eq!(overcommit.autoscalers.find_syncing(), None);
    assert_eq!(overcommit.find_unsynced_for_pods(), Some("overcommitclasses"));
}

#[tokio::test]
async fn a_class_with_a_ratio_above_one_is_invalid() {
    let (overcommit, _sinks) = build_synced_overcommit();
    let request = TestReview::new("overcommitclasses.plimsoll.dev", Value::Null, build_class(1.5));
    let response =
        decode_response(validation::review(&overcommit, request.at_path("/classes")).await);
    assert_denied(&response, 422, "spec.cpuOvercommit");
}

#[tokio::test]
async fn the_monitor_records_a_missed_pod_until_it_is_dropped() {
    let (overcommit, _sinks) = build_synced_overcommit();
    let count_missed = || {
        let records = overcommit.pod_records.lock();
        Some(records.as_ref()?.values().filter(|record| record.missed_by.is_some()).count())
    };
    let monitor = PodMonitor(overcommit.clone());
    deliver_list(&monitor, &[build_unscaled_pod()]);
    assert_eq!(count_missed(), Some(1));
    deliver_list(&monitor, &[]);
    assert_eq!(count_missed(), Some(0));
    drop(monitor);
    assert_eq!(count_missed(), None);
}
