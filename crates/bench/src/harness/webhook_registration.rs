//! Writes and reads the webhook configuration of a subject's Service.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use plimsoll_sandbox::Endpoint;
use serde_json::json;

use super::cluster::BenchmarkCluster;
use super::namespaces::build_namespace_selector;
use super::webhook_service::{WebhookService, WebhookType, format_service_host};

/// A webhook's endpoint and path, for sending reviews directly instead of through the API server.
pub(crate) struct WebhookEndpoint {
    pub(crate) endpoint: Endpoint,
    pub(crate) path: String,
}

impl WebhookService {
    /// Registers a webhook at `path` for pod creates in the first `namespace_count` namespaces.
    pub(crate) async fn register_webhook(
        &self,
        cluster: &BenchmarkCluster,
        webhook_type: WebhookType,
        path: &str,
        namespace_count: usize,
    ) -> Result<()> {
        let mut client = self.build_client_config();
        client["service"]["path"] = path.into();
        let mut webhook = json!({
            "name": format!("{}.bench.plimsoll.dev", self.name),
            "clientConfig": client,
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "namespaceSelector": build_namespace_selector(namespace_count),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": 30,
        });
        if webhook_type == WebhookType::Mutating {
            webhook["reinvocationPolicy"] = "IfNeeded".into();
        }
        cluster
            .create(
                &webhook_type.collection_path(),
                &json!({"metadata": {"name": self.name}, "webhooks": [webhook]}),
            )
            .await
            .map(drop)
    }

    /// Returns the endpoint at `backend`, with the path and CA of the webhook that is registered
    /// for `plural`.
    pub(crate) async fn resolve_webhook(
        &self,
        cluster: &BenchmarkCluster,
        backend: SocketAddr,
        webhook_type: WebhookType,
        plural: &str,
    ) -> Result<WebhookEndpoint> {
        let webhooks =
            cluster.get(&self.configuration_path(webhook_type)).await?["webhooks"].take();
        let webhooks: Option<Vec<ValidatingWebhook>> = serde_json::from_value(webhooks)?;
        let matches_resource = |webhook: &ValidatingWebhook| {
            webhook
                .rules
                .iter()
                .flatten()
                .flat_map(|rule| &rule.resources)
                .flatten()
                .any(|resource| resource == plural)
        };
        let webhook = webhooks.into_iter().flatten().find(matches_resource);
        let client = webhook
            .with_context(|| format!("no webhook is registered for {plural}"))?
            .client_config;
        let ca_pem = client.ca_bundle.context("the webhook's clientConfig has no caBundle")?.0;
        Ok(WebhookEndpoint {
            endpoint: Endpoint::https(
                backend,
                &format_service_host(self.namespace, self.name),
                &ca_pem,
            )?,
            path: client.service.and_then(|service| service.path).unwrap_or_else(|| "/".into()),
        })
    }
}
