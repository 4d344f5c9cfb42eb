//! Generates and parses a certificate with its key and authority.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use pem::Pem;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyUsagePurpose,
};
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;

const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// The API server opens a connection for about one call in five under load, and a handshake with
/// the library's default, P-384, costs each side several times more.
fn generate_key() -> Result<rcgen::KeyPair, rcgen::Error> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the client uses it too")]
pub(crate) fn build_crypto_provider() -> rustls::crypto::CryptoProvider {
    use rustls::crypto::ring::{self, kx_group};
    // P-384 would be chosen whenever it is listed. It costs the API server a second round trip,
    // and both sides about a millisecond for each connection.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1];
    rustls::crypto::CryptoProvider { kx_groups, ..ring::default_provider() }
}

/// The three files of a TLS Secret.
#[derive(Clone, PartialEq)]
pub(crate) struct CertificateFiles {
    pub authority: Vec<u8>,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl CertificateFiles {
    pub(crate) const NAMES: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

    pub(crate) fn read_with(mut read: impl FnMut(&str) -> Result<Vec<u8>>) -> Result<Self> {
        let [authority, certificate, key] = Self::NAMES;
        Ok(Self { authority: read(authority)?, certificate: read(certificate)?, key: read(key)? })
    }

    /// Generates a certificate for `host`, and a CA that signs only that. The CA's key is discarded.
    pub(crate) fn issue(host: &str, now: Timestamp) -> Result<Self> {
        let build_params = |name: &str, hosts: Vec<String>| -> Result<CertificateParams> {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = SystemTime::from(now.checked_sub(CLOCK_SKEW)?).into();
            params.not_after = SystemTime::from(now.checked_add(LIFETIME)?).into();
            Ok(params)
        };
        let mut authority =
            build_params(&format!("plimsoll-ca-{}", now.as_millisecond()), Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, generate_key()?)?;

        let mut server = build_params("plimsoll", vec![host.into()])?;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let key = generate_key()?;
        Ok(Self {
            authority: authority.pem().into(),
            certificate: server.signed_by(&key, &authority)?.pem().into(),
            key: key.serialize_pem().into(),
        })
    }
}

#[derive(Debug)]
pub(crate) struct KeyPair {
    pub key: Arc<CertifiedKey>,
    pub authorities: Vec<Pem>,
    not_before: Timestamp,
    pub not_after: Timestamp,
}

impl PartialEq for KeyPair {
    fn eq(&self, other: &Self) -> bool {
        self.key.cert == other.key.cert && self.authorities == other.authorities
    }
}

impl KeyPair {
    pub(crate) fn from_pem(authority: &[u8], certificate: &[u8], key: &[u8]) -> Result<Self> {
        let authorities = pem::parse_many(authority).context("ca.crt is not PEM")?;
        ensure!(
            !authorities.is_empty() && authorities.iter().all(|it| it.tag() == "CERTIFICATE"),
            "ca.crt must hold one or more certificates, and nothing else"
        );
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificate).collect();
        let chain = chain.context("tls.crt is not PEM")?;
        let leaf = chain.first().context("tls.crt holds no certificate")?;
        let (_, leaf) =
            x509_parser::parse_x509_certificate(leaf).context("tls.crt is not valid")?;
        let not_before = Timestamp::from_second(leaf.validity().not_before.timestamp())?;
        let not_after = Timestamp::from_second(leaf.validity().not_after.timestamp())?;
        let key = PrivateKeyDer::from_pem_slice(key).context("tls.key holds no private key")?;
        let key = CertifiedKey::from_der(chain, key, &build_crypto_provider())
            .context("tls.key does not go with tls.crt")?;
        Ok(Self { key: Arc::new(key), authorities, not_before, not_after })
    }

    pub(crate) fn from_files(files: &CertificateFiles, host: &str) -> Result<Self> {
        let pair = Self::from_pem(&files.authority, &files.certificate, &files.key)?;
        let leaf = ParsedCertificate::try_from(pair.key.end_entity_cert()?)?;
        verify_server_name(&leaf, &ServerName::try_from(host)?)
            .with_context(|| format!("tls.crt is not for {host}"))?;
        Ok(pair)
    }

    /// Whether two thirds of the validity period have passed.
    pub(crate) fn is_renewal_due(&self, now: Timestamp) -> bool {
        self.not_after.duration_since(now) < self.not_after.duration_since(self.not_before) / 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "plimsoll.plimsoll-system.svc";

    #[test]
    fn a_certificate_is_due_after_two_thirds_of_its_life() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let pair = KeyPair::from_files(&CertificateFiles::issue(HOST, now).unwrap(), HOST).unwrap();
        assert!(!pair.is_renewal_due(now + SignedDuration::from_hours(243 * 24)));
        assert!(pair.is_renewal_due(now + SignedDuration::from_hours(244 * 24)));
    }

    #[test]
    fn an_unusable_file_is_named_in_the_error() {
        let issue = |host| CertificateFiles::issue(host, Timestamp::now()).unwrap();
        let get_error =
            |files: CertificateFiles| KeyPair::from_files(&files, HOST).unwrap_err().to_string();
        assert_eq!(get_error(issue("127.0.0.1")), format!("tls.crt is not for {HOST}"));
        let other_key = CertificateFiles { key: issue(HOST).key, ..issue(HOST) };
        assert_eq!(get_error(other_key), "tls.key does not go with tls.crt");
        let key_as_authority = CertificateFiles { authority: issue(HOST).key, ..issue(HOST) };
        assert!(get_error(key_as_authority).starts_with("ca.crt must hold"));
    }
}
