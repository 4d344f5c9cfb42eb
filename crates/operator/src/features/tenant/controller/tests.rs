use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use plimsoll_api::{Subject, SubjectKind};
use plimsoll_policy::tenant::MetadataTarget;
use serde_json::{Value, json};

use super::creator_binding::compute_desired_subjects;
use super::event_handler::{enqueue_snapshot_changes, handle_namespace_change};
use super::state::{Operation, TenantController};
use super::status::build_tenant_status;
use crate::features::tenant::projections::BindingSubjects;
use crate::features::tenant::testing::*;
use crate::features::testing::*;

/// Has Tenant `shop` with namespace `shop-1`, Tenant `other`, and empty queues.
fn build_controller(fixture: &mut Fixture) -> (Arc<TenantController>, impl Sized + use<>) {
    fixture.publish(&build_tenants(1, json!({})), &[]);
    let quotas = build_quotas(&fixture.cache.context);
    let controller = Arc::new(TenantController::new(fixture.cache.clone(), quotas));
    let shared = controller.clone();
    let sink = controller
        .namespaces
        .sink(move |changes| changes.iter().for_each(|it| handle_namespace_change(&shared, it)));
    deliver_list(&sink, &[build_provisioned_namespace("shop-1", "shop")]);
    controller.has_synced.store(true, Relaxed);
    take_work(&controller);
    (controller, sink)
}

fn build_tenants(shop_generation: i64, shop_spec: Value) -> [Value; 2] {
    [build_tenant("shop", shop_generation, shop_spec), build_tenant("other", 1, json!({}))]
}

/// Empties the queues, and returns each item as `queue:key`.
fn take_work(controller: &TenantController) -> Vec<String> {
    let queues = [
        ("budgets", &controller.budget_queue),
        ("namespace", &controller.namespace_queue),
        ("pods", &controller.propagation_queues[MetadataTarget::Pods as usize]),
        ("services", &controller.propagation_queues[MetadataTarget::Services as usize]),
        ("status", &controller.status_queue),
    ];
    let items = queues.into_iter().flat_map(|(name, queue)| {
        take_ready_keys(queue).into_iter().map(move |key| format!("{name}:{key}"))
    });
    items.collect()
}

#[tokio::test]
async fn an_edit_of_a_tenant_enqueues_only_the_work_that_reads_it() {
    let pod_options = json!({"additionalMetadata": {"labels": {"zone": "a"}}});
    let rules = json!([{"quota": [{"name": "all", "hard": {"pods": 9}}]}]);
    for (spec, expected) in [
        (json!({"data": {"any": 1}}), "status:shop"),
        (json!({"nodeSelector": {"pool": "a"}}), "namespace:shop-1 status:shop"),
        (json!({"podOptions": pod_options}), "namespace:shop-1 pods:shop-1 status:shop"),
        (json!({"rules": rules}), "budgets:shop namespace:shop-1 status:shop"),
    ] {
        let mut fixture = Fixture::new();
        let (controller, _sink) = build_controller(&mut fixture);
        let old = fixture.cache.current_snapshot().unwrap();
        let new = fixture.publish(&build_tenants(2, spec.clone()), &[]);
        enqueue_snapshot_changes(&controller, &old, &new);
        assert_eq!(take_work(&controller).join(" "), expected, "{spec}");
    }
}

#[tokio::test]
async fn a_moved_namespace_enqueues_the_status_of_both_tenants() {
    let mut fixture = Fixture::new();
    let (controller, _sink) = build_controller(&mut fixture);
    let mut moved = build_provisioned_namespace("shop-1", "other");
    moved["metadata"]["resourceVersion"] = "2".into();
    controller.namespaces.upsert_from_response(decode(&moved));
    let expected = "namespace:shop-1 pods:shop-1 services:shop-1 status:other status:shop";
    assert_eq!(take_work(&controller).join(" "), expected);
    assert_eq!(controller.list_members("other"), ["shop-1"]);
    assert!(controller.list_members("shop").is_empty());
}

#[tokio::test]
async fn a_shared_failure_is_reported_once_in_the_status_of_every_tenant() {
    let mut fixture = Fixture::new();
    let (controller, _sink) = build_controller(&mut fixture);
    let describe_status = || {
        let (_, status) = build_tenant_status(&controller, "shop").unwrap();
        format!("{}: {}", status.conditions[0].reason, status.conditions[0].message)
    };
    assert_eq!(describe_status(), "Reconciling: registering the webhook");
    for expected in ["status:other status:shop", ""] {
        controller.record_failure("", Operation::List, Some("forbidden".into()));
        assert_eq!(take_work(&controller).join(" "), expected);
    }
    assert_eq!(describe_status(), "Failed: forbidden");
}

#[tokio::test]
async fn no_creator_is_added_before_the_webhooks_are_registered_but_one_is_revoked() {
    let mut fixture = Fixture::new();
    let (controller, _sink) = build_controller(&mut fixture);
    let snapshot = fixture.cache.current_snapshot().unwrap();
    let compute_names = |stored_names: &[&str]| {
        let to_subject = |name: &&str| Subject { kind: SubjectKind::User, name: name.to_string() };
        let subjects = BTreeSet::from_iter(stored_names.iter().map(to_subject));
        let stored = BindingSubjects { uid: "uid".into(), version: "1".into(), subjects };
        let desired = compute_desired_subjects(&controller, &snapshot, &stored);
        Vec::from_iter(desired.into_iter().map(|subject| subject.name))
    };
    assert_eq!(compute_names(&[]), [""; 0]);
    assert_eq!(compute_names(&["alice", "former-owner"]), ["alice"]);
}
