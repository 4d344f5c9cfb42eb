//! Ephemeral certificates and tokens.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use ring::rand::SystemRandom;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// A certificate authority that exists only in memory.
pub struct CertificateAuthority(CertifiedIssuer<'static, KeyPair>);

/// A serving certificate and its key.
#[derive(Clone)]
pub struct ServingCertificate {
    pub cert_pem: String,
    pub key_pem: String,
}

impl CertificateAuthority {
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Plimsoll sandbox authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, generate_key()?)?))
    }

    pub fn cert_pem(&self) -> String {
        self.0.pem()
    }

    /// Issues a certificate for the host names or addresses in `names`.
    pub fn issue_certificate(&self, names: &[&str]) -> Result<ServingCertificate> {
        let key = generate_key()?;
        let mut params =
            CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, "Plimsoll sandbox server");
        Ok(ServingCertificate {
            cert_pem: params.signed_by(&key, &self.0)?.pem(),
            key_pem: key.serialize_pem(),
        })
    }
}

impl ServingCertificate {
    pub(crate) fn build_server_config(&self) -> Result<Arc<ServerConfig>> {
        let chain = vec![CertificateDer::from_pem_slice(self.cert_pem.as_bytes())?];
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes())?;
        let builder = ServerConfig::builder_with_provider(build_crypto_provider())
            .with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?))
    }
}

pub(crate) fn build_client_config(ca_pem: &[u8]) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(ca_pem) {
        roots.add(certificate?)?;
    }
    let builder = ClientConfig::builder_with_provider(build_crypto_provider())
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which loopback traffic can do without"
)]
pub(crate) fn build_crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn generate_token() -> Result<String> {
    let random = ring::rand::generate::<[u8; 24]>(&SystemRandom::new());
    Ok(encode_hex(
        &random.map_err(|_| anyhow!("the system's random number generator failed"))?.expose(),
    ))
}

pub(crate) fn encode_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Generates a P-256 key, since the library's default algorithm makes every handshake several times
/// slower.
pub(crate) fn generate_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}
