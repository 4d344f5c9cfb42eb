//! The Service through which the API server reaches a webhook. It is the same for every subject.

use anyhow::Result;
use k8s_openapi::ByteString;
use plimsoll_sandbox::{Balancer, CertificateAuthority, Sandbox, TempDirectory};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WebhookType {
    Validating,
    Mutating,
}

impl WebhookType {
    pub(super) fn collection_path(self) -> String {
        let prefix = if self == Self::Validating { "validating" } else { "mutating" };
        format!("/apis/admissionregistration.k8s.io/v1/{prefix}webhookconfigurations")
    }
}

/// A Service with a balancer on its address. Its webhook configuration has the same name.
pub(crate) struct WebhookService {
    pub(crate) balancer: Balancer,
    /// Contains `tls.crt` and `tls.key`, for subjects that do not generate a certificate.
    pub(crate) certificates: TempDirectory,
    ca_pem: String,
    pub(super) namespace: &'static str,
    pub(super) name: &'static str,
}

pub(super) fn format_service_host(namespace: &str, name: &str) -> String {
    format!("{name}.{namespace}.svc")
}

impl WebhookService {
    /// Not 9443, which Inditex's operator binds on every address.
    pub(crate) const PORT: u16 = 8443;

    pub(crate) async fn create(
        sandbox: &Sandbox,
        namespace: &'static str,
        name: &'static str,
    ) -> Result<Self> {
        let (authority, certificates) = (CertificateAuthority::new()?, TempDirectory::new()?);
        let identity = authority.issue_certificate(&[&format_service_host(namespace, name)])?;
        certificates.write_file("tls.crt", identity.cert_pem)?;
        certificates.write_file("tls.key", identity.key_pem)?;
        let balancer = sandbox.expose_service(namespace, name, Self::PORT).await?;
        Ok(Self { balancer, certificates, ca_pem: authority.cert_pem(), namespace, name })
    }

    pub(crate) fn configuration_path(&self, webhook_type: WebhookType) -> String {
        format!("{}/{}", webhook_type.collection_path(), self.name)
    }

    /// Builds the `clientConfig` of a webhook behind this Service.
    pub(crate) fn build_client_config(&self) -> Value {
        let service = json!({"namespace": self.namespace, "name": self.name, "port": Self::PORT});
        json!({"service": service, "caBundle": ByteString(self.ca_pem.clone().into())})
    }
}
