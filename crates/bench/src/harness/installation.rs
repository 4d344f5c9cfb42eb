//! A subject's namespace, Service and credentials.

use std::path::PathBuf;

use anyhow::Result;
use plimsoll_sandbox::{Replica, Sandbox};

use super::binary::get_plimsoll_binary;
use super::webhook_service::WebhookService;

/// The Service and kubeconfig of a subject that serves a webhook and calls the API server.
pub(crate) struct Installation {
    pub(crate) service: WebhookService,
    pub(crate) kubeconfig: PathBuf,
}

impl Installation {
    pub(crate) async fn start_replica(&self) -> Result<Replica> {
        self.start_replica_with(&[]).await
    }

    pub(crate) async fn start_replica_with(&self, flags: &[&str]) -> Result<Replica> {
        let args = ["--shutdown-delay", "0s", "--service-port", &WebhookService::PORT.to_string()];
        Replica::start(get_plimsoll_binary()?, &self.kubeconfig, &[&args, flags].concat()).await
    }

    pub(crate) async fn build(
        sandbox: &Sandbox,
        namespace: &'static str,
        name: &'static str,
    ) -> Result<Self> {
        sandbox.create_namespace(namespace, &[]).await?;
        let kubeconfig = sandbox.create_service_account_kubeconfig(namespace, name).await?;
        Ok(Self { service: WebhookService::create(sandbox, namespace, name).await?, kubeconfig })
    }
}
