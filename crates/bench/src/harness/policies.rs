//! Builds the benchmarks' quotas, and recognizes their denials and status.

use plimsoll_sandbox::HttpRequest;
use serde_json::{Value, json};

use super::capsule;

pub(crate) const PLIMSOLL_API_PATH: &str = "/apis/plimsoll.dev/v1alpha1";
pub(crate) const QUOTA_NAME: &str = "measured";
pub(crate) const DENIAL_MESSAGE: &str = "exceeded quota";
/// Part of Plimsoll's denial when other requests hold the remaining capacity.
const HELD_DENIAL_MESSAGE: &str = "held by requests in flight";

/// Whether the response is a quota's denial. Any other failure counts as an error.
pub(crate) fn is_quota_denial(code: u16, message: &str) -> bool {
    code == 403
        && [
            DENIAL_MESSAGE,
            HELD_DENIAL_MESSAGE,
            capsule::DENIAL_MESSAGE,
            capsule::CUSTOM_DENIAL_MESSAGE,
        ]
        .iter()
        .any(|text| message.contains(text))
}

/// Only the pod count limit can be reached, but every create is charged to all three keys.
pub(crate) fn build_hard_limits(pods: usize) -> Value {
    json!({"pods": pods.to_string(), "requests.cpu": "1M", "requests.memory": "1Pi"})
}

/// Plimsoll and Capsule accept the same GlobalResourceQuota spec.
pub(crate) fn build_global_quota(api: &str, name: &str, selector: &Value, pods: usize) -> Value {
    json!({
        "apiVersion": api.trim_start_matches("/apis/"),
        "kind": "GlobalResourceQuota",
        "metadata": {"name": name},
        "spec": {"namespaceSelectors": [selector], "quota": {"hard": build_hard_limits(pods)}},
    })
}

/// Plimsoll and Capsule accept the same GlobalCustomQuota spec.
pub(crate) fn build_custom_quota(api: &str, selector: &Value) -> Value {
    let path = ".spec.containers[*].resources.requests.cpu";
    let source = json!({"apiVersion": "v1", "kind": "Pod", "op": "add", "path": path});
    json!({
        "apiVersion": api.trim_start_matches("/apis/"),
        "kind": "GlobalCustomQuota",
        "metadata": {"name": QUOTA_NAME},
        "spec": {"namespaceSelectors": [selector], "limit": "1M", "sources": [source]},
    })
}

/// Builds the create request of a Plimsoll quota that selects no namespace.
pub(crate) fn build_background_quota_request(index: usize) -> HttpRequest {
    let name = format!("other-{index}");
    let quota =
        build_global_quota(PLIMSOLL_API_PATH, &name, &json!({"matchLabels": {"team": name}}), 100);
    HttpRequest::post(format!("{PLIMSOLL_API_PATH}/globalresourcequotas"), quota.to_string())
}

pub(crate) fn is_ready(status: &Value) -> bool {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
