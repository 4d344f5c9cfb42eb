//! Injects an admission failure that is independent of Plimsoll's decision.

use anyhow::Result;
use serde_json::json;

use crate::Sandbox;

impl Sandbox {
    /// Fails every pod create in `namespace`, through a validating webhook whose Service does not
    /// exist. The API server still calls the other validating webhooks.
    pub async fn reject_pod_creates(&self, namespace: &str) -> Result<()> {
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": format!("reject-{namespace}")},
            "webhooks": [{
                "name": "reject.example.test",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"service": {"namespace": namespace, "name": "missing"}},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "rules": [{
                    "operations": ["CREATE"],
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["pods"],
                }],
            }],
        });
        self.apply_manifests(&configuration.to_string()).await.map(drop)
    }
}
