//! A webhook that admits everything, on the same server. It is the baseline of the benchmarks.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::Uri;
use serde::de::IgnoredAny;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::http_error::HttpError;
use super::request::AdmissionRequest;
use super::response::{AdmissionResponse, Mutation};
use super::server::{Handler, Server};
use super::tls::TlsConfig;
use crate::certificates::{Certificates, KeyPair};

struct AdmitAll {
    patch: Option<Arc<str>>,
}

impl Handler for AdmitAll {
    async fn handle_review(
        &self,
        _caller: IpAddr,
        _uri: &Uri,
        review: &[u8],
    ) -> Result<Vec<u8>, HttpError> {
        let mutation = self.patch.as_deref().map(|patch| Mutation { patch, class: "" });
        AdmissionResponse::default()
            .encode_with_mutation(&AdmissionRequest::<IgnoredAny>::decode(review)?.uid, mutation)
    }
}

/// Never returns. Every response carries `patch`, a JSON Patch, if there is one.
pub async fn serve_noop(
    listen: SocketAddr,
    cert_pem: &[u8],
    key_pem: &[u8],
    patch: Option<&str>,
) -> anyhow::Result<()> {
    let certificates = Arc::new(Certificates::default());
    certificates.set_serving(Arc::new(KeyPair::from_pem(cert_pem, cert_pem, key_pem)?));
    let handler = AdmitAll { patch: patch.map(Into::into) };
    let (_, tls) = watch::channel(TlsConfig::new(certificates, None)?);
    let server = Server::new(handler, tls, Vec::new(), Arc::default());
    Ok(server.start(TcpListener::bind(listen).await?, CancellationToken::new())?.await?)
}
