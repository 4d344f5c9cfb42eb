use serde_json::Value;

use super::*;
use crate::mock_server::{MockResponse, MockServer};

fn build_endpoint(plural: &str) -> ResourceEndpoint {
    ResourceEndpoint::new("", "v1", plural).in_namespace("shop")
}

#[tokio::test]
async fn an_impersonation_denial_is_distinguished_from_a_denial_of_the_request() {
    let build_denial =
        |kind: &str| MockResponse::new(403, json!({"details": {"kind": kind, "name": "deployer"}}));
    let server =
        MockServer::start(["serviceaccounts", "secrets", "serviceaccounts"].map(build_denial))
            .await;
    let client = server.client.impersonate("system:serviceaccount:shop:deployer");
    for (plural, expected) in [("secrets", true), ("secrets", false), ("serviceaccounts", false)] {
        let error = client.get::<Value>(&build_endpoint(plural), "deployer").await.unwrap_err();
        assert!(error.is_forbidden());
        assert_eq!(matches!(error, ApiError::ImpersonationDenied(_)), expected, "{plural}");
    }
    let head = &server.take_requests()[0].head;
    assert!(head.contains("impersonate-user: system:serviceaccount:shop:deployer"), "{head}");
}

#[tokio::test]
async fn each_patch_type_has_its_content_type_and_parameters() {
    let cases = [
        (PatchType::Merge, "application/merge-patch+json", "/secrets/a?"),
        (PatchType::Json, "application/json-patch+json", "/secrets/a?"),
        (PatchType::Apply, "application/apply-patch+yaml", "force=true&fieldManager=plimsoll"),
    ];
    let server = MockServer::start(cases.map(|_| MockResponse::new(200, json!({})))).await;
    let endpoint = build_endpoint("secrets");
    for (patch_type, content_type, url_part) in cases {
        server.client.patch::<Value>(&endpoint, "a", patch_type, &json!({})).await.unwrap();
        let head = &server.take_requests()[0].head;
        assert!(head.contains(content_type) && head.contains(url_part), "{head}");
    }
}

#[tokio::test]
async fn a_name_with_a_slash_is_rejected_without_a_request() {
    let server = MockServer::start([]).await;
    let error = server.client.delete(&build_endpoint("secrets"), "../a").await.unwrap_err();
    assert!(matches!(error, ApiError::InvalidRequest(_)), "{error}");
}
