//! A client that calls a replica directly.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use plimsoll_sandbox::{HttpResponse, ServingCertificate};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::*;

/// A loopback client of the webhook that is not the API server.
#[derive(Clone)]
pub(crate) struct WebhookClient {
    ca_pem: String,
    address: IpAddr,
    identity: Option<ServingCertificate>,
}

impl WebhookClient {
    pub(crate) fn new(ca_pem: &str) -> Self {
        Self { ca_pem: ca_pem.into(), address: Ipv4Addr::LOCALHOST.into(), identity: None }
    }

    pub(crate) fn with_source_address(self, address: IpAddr) -> Self {
        Self { address, ..self }
    }

    pub(crate) fn with_client_certificate(self, identity: ServingCertificate) -> Self {
        Self { identity: Some(identity), ..self }
    }

    pub(crate) async fn post(
        &self,
        replica: &TestReplica,
        path: &str,
        body: &str,
    ) -> Result<HttpResponse> {
        let framing_header = format!("Content-Length: {}", body.len());
        self.send(replica, &format!("POST {path}"), &framing_header, body).await
    }

    /// Sends a request whose `framing_header` need not match `body`.
    pub(crate) async fn send(
        &self,
        replica: &TestReplica,
        method_and_path: &str,
        framing_header: &str,
        body: &str,
    ) -> Result<HttpResponse> {
        let exchange = async {
            let mut stream = self.connect(replica).await?;
            let head =
                format!("{method_and_path} HTTP/1.1\r\nHost: {WEBHOOK_HOST}\r\nConnection: close");
            stream
                .write_all(format!("{head}\r\n{framing_header}\r\n\r\n{body}").as_bytes())
                .await?;
            stream.flush().await?;
            let mut response = Vec::new();
            // A connection reset can follow the response to a request that the server did not read
            // to its end.
            if let Err(error) = stream.read_to_end(&mut response).await
                && response.is_empty()
            {
                return Err(error.into());
            }
            anyhow::Ok(String::from_utf8(response)?)
        };
        let response = tokio::time::timeout(WAIT_TIMEOUT, exchange).await??;
        let (head, body) =
            response.split_once("\r\n\r\n").context("the replica sent no response")?;
        let code = head.split(' ').nth(1).context("the response has no status line")?.parse()?;
        Ok(HttpResponse { code, body: body.to_owned().into() })
    }

    async fn connect(&self, replica: &TestReplica) -> Result<TlsStream<TcpStream>> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((self.address, 0).into())?;
        let stream = socket.connect(replica.address()).await?;
        Ok(self.build_connector()?.connect(WEBHOOK_HOST.try_into()?, stream).await?)
    }

    /// Sends `review` and reads the status line. Returns a future that completes when the replica
    /// closes the connection.
    pub(crate) async fn keep_connection_open(
        &self,
        replica: &TestReplica,
        review: &str,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let mut stream = self.connect(replica).await?;
        let head = format!("POST /audit HTTP/1.1\r\nContent-Length: {}", review.len());
        stream.write_all(format!("{head}\r\n\r\n{review}").as_bytes()).await?;
        stream.flush().await?;
        let mut status = [0; 12];
        stream.read_exact(&mut status).await?;
        ensure_equal(&status, b"HTTP/1.1 200")?;
        Ok(async move {
            let result =
                tokio::time::timeout(WAIT_TIMEOUT, stream.read_to_end(&mut Vec::new())).await;
            result.map(drop).context("the connection stays open")
        })
    }

    #[expect(deprecated, reason = "loopback traffic needs no post-quantum key exchange")]
    fn build_connector(&self) -> Result<TlsConnector> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(self.ca_pem.as_bytes()).flatten(),
        );
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some(ServingCertificate { cert_pem, key_pem }) => builder.with_client_auth_cert(
                vec![CertificateDer::from_pem_slice(cert_pem.as_bytes())?],
                PrivateKeyDer::from_pem_slice(key_pem.as_bytes())?,
            )?,
        };
        Ok(Arc::new(config).into())
    }
}

pub(crate) async fn build_webhook_client(cluster: &Cluster) -> Result<WebhookClient> {
    Ok(WebhookClient::new(&cluster.get_ca_bundle().await?))
}

pub(crate) async fn create_pod_client(cluster: &Cluster, namespace: &str) -> Result<WebhookClient> {
    let caller = build_pod(namespace).named("caller");
    cluster.api.create(&caller).await?;
    let address = wait_until(async || {
        Ok(get_text(&cluster.api.get(&caller.path()).await?["status"]["podIP"]).parse()?)
    });
    Ok(build_webhook_client(cluster).await?.with_source_address(address.await?))
}

impl Cluster {
    pub(crate) async fn ensure_replicas_use_ca(&self, ca_pem: &str) -> Result<()> {
        for replica in &self.replicas {
            WebhookClient::new(ca_pem).post(replica, "/", "").await?;
        }
        Ok(())
    }
}
