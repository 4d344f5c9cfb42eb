use std::sync::Arc;

use plimsoll_policy::pool::{NamespaceAllocation, READY_LABEL};
use serde_json::{Value, json};

use super::state::{PoolController, PoolDesiredState};
use crate::cache::namespaces::CachedNamespace;
use crate::context::Context;
use crate::features::pool::cache::Pools;
use crate::features::testing::*;

fn build_controller() -> Arc<PoolController> {
    Arc::new(PoolController::new(Arc::new(Pools::new(Context::for_test()))))
}

fn build_claim(version: &str, generation: i64, status: Value) -> Value {
    json!({
        "metadata": {
            "name": "web", "namespace": "shop", "uid": "claim",
            "resourceVersion": version, "generation": generation,
        },
        "spec": {"claim": {"requests.cpu": generation}},
        "status": status,
    })
}

#[tokio::test]
async fn the_response_to_a_status_write_enqueues_only_if_it_has_a_new_spec() {
    let controller = build_controller();
    let shared = controller.clone();
    let sink = controller.claims.sink(move |changes| shared.handle_claim_changes(changes));
    deliver_list(&sink, &[build_claim("1", 1, Value::Null)]);
    assert_eq!(take_ready_keys(&controller.namespace_queue), ["shop"]);

    let status = json!({"observedGeneration": 1});
    controller.claims.upsert_from_response(decode(&build_claim("2", 1, status.clone())));
    assert_eq!(take_ready_keys(&controller.namespace_queue), [""; 0]);

    controller.claims.upsert_from_response(decode(&build_claim("3", 2, status)));
    assert_eq!(take_ready_keys(&controller.namespace_queue), ["shop"]);
}

#[tokio::test]
async fn a_namespace_is_enqueued_only_if_it_has_the_ready_label_and_its_labels_change() {
    let controller = build_controller();
    let build_cached = |labels: Value, annotations: Value| CachedNamespace {
        uid: "uid".into(),
        labels: decode(&labels),
        annotations: decode(&annotations),
        is_terminating: false,
    };
    let build_ready = |annotations| Some(build_cached(json!({READY_LABEL: "true"}), annotations));
    controller.handle_namespace_changes(&[
        build_change("annotated", build_ready(json!({})), build_ready(json!({"note": "new"}))),
        build_change(
            "unlabelled",
            build_ready(json!({})),
            Some(build_cached(json!({}), json!({}))),
        ),
        build_change("other", None, Some(build_cached(json!({"team": "shop"}), json!({})))),
    ]);
    assert_eq!(take_ready_keys(&controller.namespace_queue), ["unlabelled"]);
}

#[tokio::test]
async fn a_new_desired_state_enqueues_the_namespaces_whose_allocation_differs() {
    let controller = build_controller();
    let set_namespaces = |names: &[&str]| {
        let allocations = names.iter().map(|name| (name.to_string(), NamespaceAllocation::empty()));
        let state = PoolDesiredState { allocations: allocations.collect(), ..Default::default() };
        controller.set_desired_state("shared", Some(state));
        take_ready_keys(&controller.namespace_queue)
    };
    assert_eq!(set_namespaces(&["kept", "removed"]), ["kept", "removed"]);
    assert_eq!(set_namespaces(&["added", "kept"]), ["added", "removed"]);
    controller.set_desired_state("shared", None);
    assert_eq!(take_ready_keys(&controller.namespace_queue), ["added", "kept"]);
}
