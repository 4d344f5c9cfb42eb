//! The TLS settings of the webhook.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::info;

use crate::certificates::directory::FILE_POLL_INTERVAL;
use crate::certificates::{Certificates, build_crypto_provider};
use plimsoll_runtime::throttled_log::log_failure;

pub(crate) struct TlsConfig {
    pub(crate) server_config: Arc<ServerConfig>,
    client_verifier: Arc<dyn ClientCertVerifier>,
    /// The PEM file from which `client_verifier` was built.
    authorities: Vec<u8>,
}

impl TlsConfig {
    pub(crate) fn new(certificates: Arc<Certificates>, client_ca: Option<&Path>) -> Result<Self> {
        let (client_verifier, authorities) = match client_ca {
            None => (WebPkiClientVerifier::no_client_auth(), Vec::new()),
            Some(file) => read_client_ca(file)
                .with_context(|| format!("cannot use {} as --client-ca", file.display()))?,
        };
        Ok(Self {
            server_config: build_server_config(certificates, client_verifier.clone())?.into(),
            client_verifier,
            authorities,
        })
    }

    fn trusts_client(&self, chain: &[CertificateDer<'_>]) -> bool {
        chain.split_first().is_some_and(|(leaf, others)| {
            self.client_verifier.verify_client_cert(leaf, others, UnixTime::now()).is_ok()
        })
    }
}

fn read_client_ca(file: &Path) -> Result<(Arc<dyn ClientCertVerifier>, Vec<u8>)> {
    let (pem, mut roots) = (std::fs::read(file)?, RootCertStore::empty());
    for authority in CertificateDer::pem_slice_iter(&pem) {
        roots.add(authority?)?;
    }
    let builder =
        WebPkiClientVerifier::builder_with_provider(roots.into(), build_crypto_provider().into());
    Ok((builder.build()?, pem))
}

pub(crate) async fn poll_client_ca(
    tls: watch::Sender<TlsConfig>,
    certificates: Arc<Certificates>,
    file: PathBuf,
) {
    loop {
        sleep(FILE_POLL_INTERVAL).await;
        match TlsConfig::new(certificates.clone(), Some(&file)) {
            Ok(new) if new.authorities == tls.borrow().authorities => {}
            Ok(new) => {
                tls.send_replace(new);
                info!("trusting the changed --client-ca");
            }
            Err(error) => log_failure("keeping the last client CA", &format_args!("{error:#}")),
        }
    }
}

/// Returns once a change of `--client-ca` no longer trusts `chain`.
pub(super) async fn wait_until_distrusted(
    mut tls: watch::Receiver<TlsConfig>,
    chain: Vec<CertificateDer<'_>>,
) {
    while tls.changed().await.is_ok() {
        if !tls.borrow().trusts_client(&chain) {
            return;
        }
    }
    // The sender is dropped only at shutdown.
    std::future::pending().await
}

fn build_server_config(
    certificates: Arc<Certificates>,
    client_verifier: Arc<dyn ClientCertVerifier>,
) -> Result<ServerConfig> {
    let mut config = ServerConfig::builder_with_provider(build_crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(client_verifier)
        .with_cert_resolver(certificates);
    // The API server offers HTTP/2 only on loopback, and tests should behave as production does.
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    // The API server never resumes a session, so tickets would only slow each handshake.
    config.send_tls13_tickets = 0;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok(config)
}

/// Whether the verified client certificate has a common name in `names`, or `names` is empty.
pub(super) fn has_allowed_name(chain: &[CertificateDer<'_>], names: &[String]) -> bool {
    let has_name = |leaf: &CertificateDer<'_>| {
        x509_parser::parse_x509_certificate(leaf).is_ok_and(|(_, leaf)| {
            let mut common =
                leaf.subject().iter_common_name().filter_map(|name| name.as_str().ok());
            common.any(|common| names.iter().any(|name| name == common))
        })
    };
    names.is_empty() || chain.first().is_some_and(has_name)
}
