//! Builders for autoscalers, which the overcommit tests also use.

use super::*;

pub(crate) const VPA_GROUP: &str = "autoscaling.k8s.io";
pub(crate) const KATALYST_GROUP: &str = "autoscaling.katalyst.kubewharf.io";

fn build_autoscaler(api_version: &str, kind: &str, field: &str, namespace: &str) -> Object {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    Object::new(api_version, kind).in_namespace(namespace).with(&format!("spec/{field}"), target)
}

/// A VerticalPodAutoscaler that targets the Deployment `web`, as all autoscalers built here do.
pub(crate) fn build_vpa(namespace: &str) -> Object {
    build_autoscaler(&format!("{VPA_GROUP}/v1"), "VerticalPodAutoscaler", "targetRef", namespace)
}

pub(crate) fn build_katalyst_vpa(namespace: &str) -> Object {
    build_autoscaler(
        &format!("{KATALYST_GROUP}/v1alpha1"),
        "KatalystVerticalPodAutoscaler",
        "targetRef",
        namespace,
    )
    .with("spec/updatePolicy", json!({"podUpdatingStrategy": "Inplace"}))
}

/// An HPA with no metrics, which defaults to CPU utilization.
pub(crate) fn build_hpa(namespace: &str) -> Object {
    build_autoscaler("autoscaling/v2", "HorizontalPodAutoscaler", "scaleTargetRef", namespace)
        .with("spec/maxReplicas", 9)
}

/// The CRD of the vertical autoscaler kind in `group`.
pub(crate) fn build_vpa_crd(group: &str) -> Object {
    let approval = json!({"api-approved.kubernetes.io": "unapproved, for tests"});
    match group {
        VPA_GROUP => build_crd(group, "VerticalPodAutoscaler", &["v1"])
            .with("metadata/annotations", approval),
        _ => build_crd(group, "KatalystVerticalPodAutoscaler", &["v1alpha1", "v1alpha2"]),
    }
}

impl Object {
    /// Sets one container policy of a VPA. `containerName` defaults to `app`.
    pub(crate) fn with_container_policy(self, mut fields: Value) -> Self {
        if fields.get("containerName").is_none() {
            fields["containerName"] = "app".into();
        }
        self.with("spec/resourcePolicy/containerPolicies", json!([fields]))
    }
}
