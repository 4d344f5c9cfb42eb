use std::sync::Arc;

use plimsoll_api::TENANT_LABEL;
use serde_json::{Value, json};

use super::{Handler, review};
use crate::admission::Review;
use crate::features::namespace_labels::NamespaceLabels;
use crate::features::pool::Pools;
use crate::features::tenant::testing::*;
use crate::features::testing::*;

fn build_handler(fixture: &Fixture) -> Handler {
    let context = &fixture.cache.context;
    Handler {
        tenants: fixture.cache.clone(),
        labels: Arc::new(NamespaceLabels::new(context.clone())),
        quotas: build_quotas(context),
        pools: Arc::new(Pools::new(context.clone())),
    }
}

async fn send_review(fixture: &Fixture, path: &str, request: TestReview) -> Value {
    decode_response(review(&build_handler(fixture), request.at_path(path)).await)
}

#[tokio::test]
async fn an_unverified_caller_gets_no_decision() {
    let request = TestReview::new("namespaces", Value::Null, build_namespace("new", json!({})));
    let request = Review { is_caller_verified: false, ..request.at_path("/namespaces/tenancy") };
    let error = review(&build_handler(&Fixture::new()), request).await.unwrap_err();
    assert_eq!(error.code, 503);
    assert!(error.message.contains("pods are still being listed"), "{}", error.message);
}

#[tokio::test]
async fn a_budget_is_protected_while_its_deleted_tenant_has_a_namespace() {
    let mut fixture = Fixture::new();
    fixture.publish(&[], &[build_provisioned_namespace("shop-1", "shop")]);
    let build_request = |tenant: &str| {
        let quota = json!({"metadata": {"name": "shop-all", "labels": {TENANT_LABEL: tenant}}});
        TestReview::new("globalresourcequotas.plimsoll.dev", quota, Value::Null)
    };
    let response = send_review(&fixture, "/guard/tenancy", build_request("shop")).await;
    assert_denied(&response, 403, "manages shop-all");
    let response = send_review(&fixture, "/guard/tenancy", build_request("unknown")).await;
    assert_eq!(response["allowed"], true);
}

#[tokio::test]
async fn a_new_pod_gets_the_metadata_of_its_tenant() {
    let mut fixture = Fixture::new();
    let spec = json!({"podOptions": {"additionalMetadata": {"labels": {"zone": "east"}}}});
    fixture.publish(
        &[build_tenant("shop", 1, spec)],
        &[build_provisioned_namespace("shop-1", "shop")],
    );
    let pod = json!({"metadata": {"name": "web", "namespace": "shop-1"}, "spec": {}});
    let request = TestReview::new("pods", Value::Null, pod);
    let response = send_review(&fixture, "/fill-in/tenancy", request).await;
    assert!(response["patch"].as_str().unwrap().contains("east"), "{response}");
}

#[tokio::test]
async fn a_namespace_that_an_administrator_labels_gets_the_metadata_of_its_tenant() {
    let mut fixture = Fixture::new();
    fixture.publish(&[build_tenant("shop", 1, json!({"nodeSelector": {"pool": "east"}}))], &[]);
    let namespace = build_namespace("shop-1", json!({TENANT_LABEL: "shop"}));
    let request = TestReview::new("namespaces", Value::Null, namespace);
    let response = send_review(&fixture, "/place-openly/tenancy", request).await;
    assert!(response["patch"].as_str().unwrap().contains("pool=east"), "{response}");
}
